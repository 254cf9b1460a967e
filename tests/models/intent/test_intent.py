from copy import copy

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import slu_prob
from slu_prob.data import DataError, load_corpus, words
from slu_prob.models.intent import IntentClassifier
from slu_prob.models.reliability import reliability

INTENT_OF = {
    **{f"play some {what}": "music" for what in ("jazz", "rock", "blues", "soul", "folk", "pop")},
    **{f"wake me at {hour}!": "alarm" for hour in ("five", "six", "seven", "eight", "nine")},
    **{f"will it {what} today?": "weather" for what in ("rain", "snow", "hail", "freeze")},
}
TEXTS, INTENTS = list(INTENT_OF), list(INTENT_OF.values())


@pytest.fixture(scope="module", params=["svm", "tfidf"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def model(kind):
    return IntentClassifier(kind).fit(TEXTS, INTENTS)


def test_new_and_misspelt_requests(model):
    texts = ["play some polka", "wakke me at ten", "will it thunder"]
    assert model.predict(texts).tolist() == ["music", "alarm", "weather"]
    probabilities = model.predict_proba(texts)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert model.classes_[probabilities.argmax(axis=1)].tolist() == ["music", "alarm", "weather"]
    assert probabilities[0].max() > 0.9


@pytest.mark.parametrize("text", ["qzx vrrp", "", "?!", "明天"])
def test_unknown_text_is_never_confident(model, text):
    assert model.predict_proba([text]).max() < 0.45
    assert model.decide([text])[0].out_of_scope


def test_decisions(model):
    confident, ambiguous = model.decide(["play some jazz", "jazz rain"])
    assert confident == (
        "music",
        pytest.approx(model.predict_proba(["play some jazz"]).max()),
        False,
        False,
    )
    assert ambiguous.unclear
    assert not ambiguous.out_of_scope


def test_unclear_ratio_determines_the_unclear_flag(model):
    text = ["play jazz at six"]
    best, second, _ = np.sort(model.predict_proba(text)[0])[::-1]
    for factor, unclear in (0.999, True), (1.001, False):
        classifier = copy(model).set_params(unclear_ratio=factor * second / best)
        assert classifier.decide(text)[0].unclear == unclear
        assert [entry.close for entry in classifier.rank(text)[0]] == [True, unclear, False]


def test_revised_probabilities_are_ranked(model):
    [ranking] = model.rank(["play jazz"], np.array([[0.1, 0.4, 0.5]]))
    assert [entry.name for entry in ranking] == ["weather", "music", "alarm"]
    assert [entry.gap for entry in ranking] == pytest.approx([0, 0.2, 0.75])
    assert len(model.rank(["play jazz"], k=2)[0]) == 2
    assert [entry.gap for entry in model.rank([""])[0]] == [0, 0, 0]
    assert model.rank([]) == []


def test_likelihoods_are_cosines_with_each_intents_document():
    vectorizer = TfidfVectorizer(tokenizer=words, token_pattern=None, ngram_range=(1, 3))
    rows = vectorizer.set_params(sublinear_tf=True).fit_transform(TEXTS).toarray()
    names = sorted(set(INTENTS))
    documents = np.array([rows[np.equal(INTENTS, name)].sum(axis=0) for name in names])
    documents *= np.log(4 / (documents > 0).sum(axis=0))
    cosines = cosine_similarity(rows, documents)
    for expected, ranking in zip(
        cosines, IntentClassifier("tfidf").fit(TEXTS, INTENTS).rank(TEXTS), strict=True
    ):
        assert {entry.name: entry.likelihood for entry in ranking} == pytest.approx(
            dict(zip(names, expected, strict=True)), abs=1e-6
        )
        assert ranking[1].gap == pytest.approx(1 - np.sort(expected)[-2] / expected.max(), abs=1e-5)


def test_loaded_and_cloned_models_match_the_original(model, tmp_path):
    slu_prob.save(model, tmp_path / "model")
    for other in slu_prob.load(tmp_path / "model"), clone(model).fit(TEXTS, INTENTS):
        assert other.rank(["jazz rain"]) == model.rank(["jazz rain"])


def test_the_dialogue_state_determines_the_intent(kind):
    records = [
        {"text": number, "state": f"ask_{intent}", "intent": intent}
        for number in ("two", "three", "four")
        for intent in ("seats", "time")
    ]
    queries = [{"text": "two", "state": "ask_time"}, {"text": "two", "state": "ask_seats"}]
    assert IntentClassifier(kind).fit(records).predict(queries).tolist() == ["time", "seats"]


@pytest.mark.parametrize(("weight", "expected"), [(5.0, "b"), (0.2, "a")])
def test_weights_resolve_conflicting_labels(weight, expected):
    records = [{"text": "go", "intent": "a"}, {"text": "go", "intent": "b", "weight": weight}]
    assert IntentClassifier().fit(records).predict(["go"])[0] == expected


def test_unlabelled_and_zero_weight_records_are_ignored(kind):
    records = [{"text": "go", "intent": "a"}, "stop", {"text": "no", "intent": "b", "weight": 0}]
    model = IntentClassifier(kind).fit(records)
    assert model.classes_.tolist() == ["a"]
    assert model.predict_proba(["stop"]).tolist() == [[1.0]]


def test_one_example_of_each_intent(kind):
    model = IntentClassifier(kind).fit(["lights on", "play jazz"], ["lights", "music"])
    assert model.predict(["jazz", "lights"]).tolist() == ["music", "lights"]


def test_texts_without_features_fit(kind):
    model = IntentClassifier(kind).fit(["", "?"], ["a", "b"])
    assert model.predict_proba(["go"]).tolist() == [[0.5, 0.5]]


def test_no_records_give_no_rows(model):
    assert model.predict_proba([]).shape == (0, 3)


def test_integer_intents_are_returned_as_integers(tmp_path):
    numbers = np.array([10, 2, -1])[np.unique(INTENTS, return_inverse=True)[1]]
    slu_prob.save(IntentClassifier().fit(TEXTS, iter(numbers)), tmp_path / "model")
    model = slu_prob.load(tmp_path / "model")
    assert model.classes_.tolist() == [-1, 2, 10]
    assert (model.classes_[model.predict_proba(TEXTS).argmax(axis=1)] == numbers).all()
    assert model.score(TEXTS, numbers) == 1
    assert model.rank(TEXTS)[0][0].name == model.decide(TEXTS)[0].name == str(numbers[0])
    assert model.fit(TEXTS, INTENTS).predict(TEXTS).tolist() == list(INTENTS)


def test_bad_input():
    with pytest.raises(NotFittedError):
        IntentClassifier().predict(["go"])
    with pytest.raises(DataError, match="no record has an intent"):
        IntentClassifier().fit(TEXTS)
    with pytest.raises(DataError, match="1 intents for 15 records"):
        IntentClassifier().fit(TEXTS, ["music"])
    with pytest.raises(DataError, match="must be a string"):
        IntentClassifier().fit(["go"], [0.5])
    with pytest.raises(ValueError, match="cost"):
        IntentClassifier(cost=0).fit(TEXTS, INTENTS)
    with pytest.raises(ValueError, match="kind must be one of"):
        IntentClassifier("bayes").fit(TEXTS, INTENTS)
    for name in "prior_scale", "n_components", "min_relevance":
        with pytest.raises(ValueError, match=name):
            IntentClassifier(**{name: -1}).fit(TEXTS, INTENTS)
    with pytest.raises(DataError, match="every record with an intent is out of scope"):
        IntentClassifier().fit(["go"], ["oos"])
    with pytest.raises(ValueError, match="unclear_ratio"):
        IntentClassifier(unclear_ratio=20).fit(TEXTS, INTENTS)


def test_grid_search():
    search = GridSearchCV(IntentClassifier(), {"cost": [0.5, 1]}, cv=2).fit(TEXTS, INTENTS)
    assert search.best_score_ == 1


@pytest.mark.full
@pytest.mark.usefixtures("corpora")
@pytest.mark.parametrize("corpus", ["atis", "snips", "cais", "clinc150"])
def test_accuracy_matches_an_svm_and_calibration_error_is_not_clearly_over_3_points(corpus):
    train, valid = load_corpus(corpus, "train"), load_corpus(corpus, "valid")
    labels = np.array([record.intent for record in valid])
    features = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True),
    )
    baseline = make_pipeline(features, LinearSVC(random_state=0))
    baseline.fit([record.text for record in train], [record.intent for record in train])
    model = IntentClassifier().fit(train)
    assert model.score(valid, labels) >= baseline.score([r.text for r in valid], labels) - 0.003
    assert_calibrated(model, valid)


@pytest.mark.full
@pytest.mark.usefixtures("corpora")
@pytest.mark.parametrize("corpus", ["atis", "snips", "massive_en"])
def test_the_action_classifier_is_calibrated(corpus):
    model = IntentClassifier("tfidf").fit(load_corpus(corpus, "train"))
    assert_calibrated(model, load_corpus(corpus, "valid"))


def assert_calibrated(model, valid):
    decisions = model.decide(valid)
    is_correct = [
        decision.name == record.intent for decision, record in zip(decisions, valid, strict=True)
    ]
    calibration = reliability([decision.probability for decision in decisions], is_correct)
    assert calibration.error < max(0.03, calibration.chance_error)
