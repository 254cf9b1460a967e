from copy import copy

import numpy as np
import pytest
from support.utterances import BOOKINGS

import slu_prob
from slu_prob import Pipeline, evaluate, example
from slu_prob.data import load_corpus
from slu_prob.models import IntentClassifier

REQUESTS = {
    "alarm": [
        *("set an alarm for seven", "wake me up at six", "cancel the alarm", "snooze for a minute"),
        *("what time is the alarm", "how loud is my alarm", "turn off the alarm", "wake me early"),
    ],
    "music": [
        *("play some jazz", "put on the blues", "play the next song", "turn the music up"),
        *("who is the singer", "how long is this song", "pause the music", "play my playlist"),
    ],
}
RECORDS = [{"text": text, "intent": name} for name, texts in REQUESTS.items() for text in texts]


@pytest.fixture(scope="module", params=["svm", "tfidf"])
def model(request):
    return IntentClassifier(request.param).fit(RECORDS)


def get_out_of_scope_flags(model, records):
    return [decision.out_of_scope for decision in model.decide(records)]


@pytest.mark.parametrize(
    "text", ["qzx vrrp", "", "?!", "how deep is the lake", "what is the capital of Peru"]
)
def test_out_of_scope_texts_are_rejected_with_low_confidence(model, text):
    [decision] = model.decide([text])
    assert decision.out_of_scope
    assert decision.probability <= 0.5
    assert decision.name == model.predict([text])[0]


def test_a_small_model_accepts_new_in_scope_requests(model):
    texts = [
        *("play Beethoven", "play Nina Simone", "set an alarm for half past nine"),
        *("wake me tomorrow morning", "louder music please", "snooze", "jazz alarm"),
    ]
    assert not any(get_out_of_scope_flags(model, texts))


def test_known_words_of_an_unknown_intent_are_rejected(corpora):
    train, valid = (load_corpus("clinc150", split) for split in ("train", "valid"))
    known = sorted({record.intent for record in train})[:15]
    model = IntentClassifier().fit(record for record in train if record.intent in known)
    other_texts = [record.text for record in valid if record.intent not in known]
    overlapping = np.array(other_texts)[model.relevance(other_texts) > 0].tolist()
    assert np.mean(get_out_of_scope_flags(model, overlapping)) > 0.5
    assert (
        np.mean(get_out_of_scope_flags(model, [r.text for r in valid if r.intent in known])) < 0.1
    )


def test_short_requests_with_new_names_are_accepted():
    model = IntentClassifier().fit(example.utterances())
    assert all(get_out_of_scope_flags(model, ["how deep is the lake"]))
    in_scope = ["with Gong Li", "who directed Zardoz", "only the good ones", "from 1937"]
    assert not any(get_out_of_scope_flags(model, in_scope))


def test_fold_estimates_generalise_when_one_intent_dominates():
    """Counting a fold's rare n-grams as known would overestimate the most frequent intent."""
    records = example.utterances()
    model, test_records = IntentClassifier().fit(records[::2]), records[1::2]
    relevance = model.relevance(test_records)
    assert np.mean(relevance[relevance > 0] < model.min_relevance_) < 0.05
    residuals = model.predict_proba(test_records).max(axis=1) - (
        model.predict(test_records) == [r.intent for r in test_records]
    )
    assert abs(residuals.mean()) < 3 * residuals.std() / len(residuals) ** 0.5


def test_the_threshold_can_be_changed_after_the_fit(model):
    [relevance] = model.relevance(["play Beethoven"])
    for threshold, expected in (0, [False, False]), (1.001 * relevance, [True, True]):
        classifier = copy(model).set_params(min_relevance=threshold)
        assert get_out_of_scope_flags(classifier, ["play Beethoven", "qzx"]) == expected


@pytest.mark.parametrize("label", ["out_of_scope", "oos"])
def test_out_of_scope_examples_train_rejection_and_add_no_intent(label, tmp_path):
    games = [{"text": f"play a game of {name}", "intent": label} for name in ("chess", "go", "tag")]
    texts = ["play a game of poker", "play some polka"]
    assert get_out_of_scope_flags(IntentClassifier().fit(RECORDS), texts) == [False, False]
    slu_prob.save(IntentClassifier().fit(RECORDS + games), tmp_path / "model")
    loaded = slu_prob.load(tmp_path / "model")
    assert loaded.classes_.tolist() == ["alarm", "music"]
    assert get_out_of_scope_flags(loaded, texts) == [True, False]


def test_evaluation_excludes_out_of_scope_records_from_the_accuracy():
    out_of_scope = [{"text": text, "intent": "oos"} for text in ("qzx", "play some jazz")]
    scores = evaluate(Pipeline().fit(RECORDS), RECORDS + out_of_scope)
    assert (scores.intent_accuracy, scores.out_of_scope_recall) == (1, 0.5)


def test_evaluation_counts_rejected_in_scope_requests():
    requests = [*RECORDS[:3], {"text": "Beethoven", "intent": "music"}]
    scores = evaluate(Pipeline().fit(RECORDS), [*requests, {"text": "qzx", "intent": "oos"}])
    assert scores.refusal_error == 0.25


def test_a_state_makes_short_answers_in_scope_but_not_arbitrary_text():
    model = IntentClassifier().fit([*BOOKINGS, *RECORDS])
    texts = ["two", "the eleventh row", "qzx vrrp", "how deep is the lake"]
    queries = [{"text": text, "state": "ask_seats"} for text in texts]
    assert get_out_of_scope_flags(model, queries) == [False, False, True, True]
    assert get_out_of_scope_flags(model, ["the eleventh row"]) == [True]


def test_a_fixed_intent_has_probability_one_for_any_text():
    intent = Pipeline().fit(RECORDS).parse("qzx vrrp", intent="music").intent
    assert (intent.probability, intent.out_of_scope) == (1, False)


@pytest.mark.full
@pytest.mark.usefixtures("corpora")
@pytest.mark.parametrize("splits", [["train"], ["train", "oos_train"]])
def test_clinc150_recall_of_50_at_an_accuracy_of_90(splits):
    model = IntentClassifier().fit(r for split in splits for r in load_corpus("clinc150", split))
    valid = load_corpus("clinc150", "valid")
    is_correct = model.predict(valid) == [record.intent for record in valid]
    assert np.mean(is_correct & ~np.array(get_out_of_scope_flags(model, valid))) >= 0.9
    assert np.mean(get_out_of_scope_flags(model, load_corpus("clinc150", "oos_valid"))) >= 0.5
