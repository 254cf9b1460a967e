from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit, logsumexp
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from slu_prob import load, save
from slu_prob.data import DataError, Record, load_corpus
from slu_prob.models import (
    BoostedStumps,
    FacetInterpreter,
    HMMTagger,
    KneserNeyLM,
    Router,
    TopicTree,
)
from slu_prob.models.interpreter import FEATURES, Stack
from slu_prob.models.interpreter.features import Examples, TokenizedText, TokenSpan
from slu_prob.models.interpreter.scorers import LanguageModelScorer
from slu_prob.models.interpreter.selection import select_best_values
from slu_prob.models.taggers import Span, Tagging

DISHES = {
    "indian": ["curry", "naan", "masala", "korma", "biryani", "samosa", "dal", "paneer"],
    "italian": ["pizza", "pasta", "risotto", "gnocchi", "lasagne", "pesto", "gelato", "ravioli"],
    "japanese": ["sushi", "ramen", "tempura", "udon", "miso", "sashimi", "teriyaki", "soba"],
}
N_REQUESTED = 6  # the other dishes occur in documents only
FAST_FEATURES = ["lexical", "linear"]


def make_request(before, dish, after, **facets):
    slot = {"type": "dish", "start": len(before), "end": len(before + dish)}
    return Record(text=before + dish + after, slots=[slot], facets=facets)


REQUESTS = [
    make_request(before, dish, after, cuisine=[cuisine], **price)
    for cuisine, dishes in DISHES.items()
    for dish in dishes[:N_REQUESTED]
    for before, after, price in [
        ("i want ", " tonight", {"price": []}),
        ("find cheap ", "", {"price": ["low"]}),
        ("cheap ", " please", {}),
    ]
] + [
    Record(text=f"{question} {day}", slots=[], facets={"cuisine": [], "price": []})
    for question in ("are you open", "what time do you close", "cancel my table")
    for day in ("today", "on monday", "on friday", "tomorrow")
]
DOCUMENTS = [
    Record(text=f"we serve {first} and {second}", facets={"cuisine": [cuisine]})
    for cuisine, dishes in {**DISHES, "thai": ["satay", "laksa"]}.items()
    for first, second in zip(dishes, dishes[1:] + dishes[:1], strict=True)
]


def predict_best_values(model, texts, facet="cuisine"):
    return [choices[facet][0][0] if choices[facet] else None for choices in model.predict(texts)]


@pytest.fixture(scope="module")
def model():
    return FacetInterpreter(set(FEATURES) - {"tree"}, n_folds=2).fit(REQUESTS, DOCUMENTS)


def test_several_facets_and_none(model):
    assert model.values_ == {"cuisine": [*DISHES, "thai"], "price": ["low"]}
    texts = ["find cheap sushi", "i want pizza tonight", "are you open on sunday", "", "?!"]
    assert predict_best_values(model, texts[:3]) == ["japanese", "italian", None]
    assert predict_best_values(model, texts, "price") == ["low", None, None, None, None]


def test_a_missing_facet_is_unlabelled_and_not_none():
    labelled = [record for record in REQUESTS if "price" in record.facets]
    fits = [FacetInterpreter(FAST_FEATURES).fit(records) for records in (REQUESTS, labelled)]
    np.testing.assert_allclose(*(fit.predict_proba(REQUESTS)["price"] for fit in fits))


def test_a_small_separable_dataset_does_not_give_certainty(model):
    assert 0.9 < model.predict_proba(["cheap udon"])["cuisine"].max() < 0.9999


def test_passed_spans_give_the_same_result_as_internally_predicted_spans(model):
    texts = ["i want some curry", "cheap udon"]
    expected = model.predict_proba(texts)["cuisine"]
    spans = model.router_.predict_spans(texts, 0.001)
    np.testing.assert_allclose(model.predict_proba(texts, spans)["cuisine"], expected)
    assert not np.allclose(model.predict_proba(texts, [[], []])["cuisine"], expected, atol=0)
    with pytest.raises(DataError, match="spans for 1 records, not for 2"):
        model.predict(texts, spans[:1])


def test_batch_predictions_equal_per_record_predictions(model):
    texts = ["i want some curry", "", "cheap udon"]
    per_record = np.vstack([model.predict_proba([text])["cuisine"] for text in texts])
    np.testing.assert_allclose(model.predict_proba(texts)["cuisine"], per_record, atol=1e-5)
    assert model.predict([]) == []


def test_saving_keeps_predictions(model, tmp_path):
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").predict(REQUESTS[:5]) == model.predict(REQUESTS[:5])


def test_documents_add_values_unless_document_values_is_false(model):
    assert predict_best_values(model, ["i want satay tonight", "find cheap laksa"]) == [
        "thai",
        "thai",
    ]
    assert predict_best_values(model, REQUESTS[:54]) == [
        record.facets["cuisine"][0] for record in REQUESTS[:54]
    ]
    closed = FacetInterpreter(["retrieval"], document_values=False).fit(REQUESTS, DOCUMENTS)
    assert closed.values_["cuisine"] == sorted(DISHES)


def test_only_documents_are_searched_by_their_extra_fields():
    records = [record.replace(answer=list(record.facets["cuisine"])) for record in REQUESTS]
    fits = [FacetInterpreter(["retrieval"]).fit(dataset) for dataset in (REQUESTS, records)]
    np.testing.assert_array_equal(*(fit.predict_proba(["indian"])["cuisine"] for fit in fits))


@pytest.fixture(scope="module")
def boosted_model():
    booster = BoostedStumps(50, learning_rate=0.3, n_bins=32)
    features = set(FEATURES) - {"tree"}
    return FacetInterpreter(features, booster=booster, n_folds=2).fit(REQUESTS, DOCUMENTS)


@pytest.mark.parametrize("text", ["find cheap sushi sushi", "cheap laksa", "are you open", "?"])
def test_an_explanation_sums_to_the_log_odds(boosted_model, text):
    for facet, [probabilities] in boosted_model.predict_proba([text]).items():
        explained = boosted_model.explain(text, values={facet: boosted_model.values_[facet]})[facet]
        sums = [sum(part.logit for part in parts) for parts in explained.values()]
        np.testing.assert_allclose(sums, logit(probabilities), atol=1e-3)


def test_an_explanation_names_the_most_influential_word(model):
    explained = model.explain("i want pizza tonight")
    assert {facet: list(by_value) for facet, by_value in explained.items()} == {
        "cuisine": ["italian"],
        "price": [""],
    }
    strongest = next(part for part in explained["cuisine"]["italian"] if part.kind == "words")
    assert strongest.name == "pizza"
    assert strongest.logit > 0
    for values in {"cuisine": ["greek"]}, {"cuisine": "thai"}, {"mood": []}:
        with pytest.raises(ValueError, match=r"cuisine"):
            model.explain("pizza", values=values)


def test_a_probability_is_the_mean_over_draws_and_not_that_of_the_mean_score(model):
    stack, texts = model.stacks_["cuisine"], ["cheap soba", "cheap pesto"]
    evidence = model.transform(texts)["cuisine"]
    name = "retrieval/documents"

    def predict_from(scores):
        return stack.predict_proba(replace(evidence, scores=evidence.scores | {name: scores}))

    draws = np.concatenate([evidence.scores[name], evidence.scores[name][:, ::-1]])
    np.testing.assert_allclose(
        predict_from(draws), (predict_from(draws[:1]) + predict_from(draws[1:])) / 2
    )
    assert (
        np.abs(predict_from(draws) - predict_from(draws.mean(axis=0, keepdims=True))).max() > 0.01
    )
    assert not model.spread(texts)["cuisine"].any()


def test_a_stack_on_filtered_evidence_equals_a_fit_without_that_model():
    full_model = FacetInterpreter(["linear", "retrieval"])
    evidence = full_model.fit_transform(REQUESTS)["cuisine"].without("linear")
    targets = Examples.of("cuisine", REQUESTS, evidence.texts).targets(evidence.labels)
    stack = Stack([], full_model.default_templates()["booster"]).fit(evidence, targets)
    np.testing.assert_allclose(
        stack.predict_proba(full_model.transform(["cheap dal"])["cuisine"].without("linear"))[
            :, :-1
        ],
        FacetInterpreter(["retrieval"]).fit(REQUESTS).predict_proba(["cheap dal"])["cuisine"],
    )


@pytest.mark.parametrize("feature", ["lm", "retrieval"])
def test_documents_supply_words_that_no_utterance_has(feature):
    # Each dish occurs in one request, so out of fold it occurs only in the documents.
    requests = [record.replace(slots=None) for record in REQUESTS[: 9 * N_REQUESTED : 3]]
    unseen = {f"i want {d} tonight": name for name, ds in DISHES.items() for d in ds[N_REQUESTED:]}
    model = FacetInterpreter([feature])
    assert predict_best_values(clone(model).fit(requests, DOCUMENTS), list(unseen)) == list(
        unseen.values()
    )
    assert predict_best_values(model.fit(requests), list(unseen)) != list(unseen.values())


@pytest.mark.parametrize("feature", ["lm", "linear", "retrieval"])
def test_random_labels_do_not_leak_into_confidence(feature):
    """In-sample scores would separate the labels perfectly and make the stack overconfident."""
    rng = np.random.default_rng(0)
    texts = [" ".join(map(str, row)) for row in rng.integers(1000, 1600, (300, 4))]
    records = [{"text": text, "facets": {"coin": [rng.choice(["h", "t"])]}} for text in texts[:200]]
    probabilities = FacetInterpreter([feature]).fit(records).predict_proba(texts[200:])["coin"]
    assert probabilities.max(axis=1).mean() < 0.62


def test_several_values_at_once():
    pairs = [
        Record(text=f"{a} or {b}", facets={"cuisine": [first, second]})
        for first, second in [("indian", "italian"), ("italian", "japanese")]
        for a, b in zip(DISHES[first], DISHES[second], strict=True)
    ]
    (chosen,) = FacetInterpreter(FAST_FEATURES).fit(REQUESTS + pairs).predict(["curry or pasta"])
    assert {value for value, _ in chosen["cuisine"]} == {"indian", "italian"}


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [([0.3, 0.35, 0.2], "b"), ([0.3, 0.35, 0.4], ""), ([0.6, 0.9, 0.0], "ba")],
)
def test_none_is_chosen_only_if_more_probable_than_the_best_value(probabilities, expected):
    assert [value for value, _ in select_best_values(["a", "b"], np.array(probabilities))] == list(
        expected
    )


def test_a_fitted_router_is_reused_and_folds_never_tag_their_training_records():
    class SpyTagger(HMMTagger):
        def fit(self, records):
            self.seen_, self.slot_types_ = {record.extra["row"] for record in records}, ["dish"]
            sizes.append(len(records))
            return self

        def tag(self, records, min_probability, pins):
            assert self.seen_.isdisjoint(record.extra["row"] for record in records)
            return [Tagging([], []) for _ in records]

    sizes, records = [], [record.replace(row=row) for row, record in enumerate(REQUESTS)]
    router = Router(tagger=SpyTagger()).fit(records)
    model = FacetInterpreter(["slot_type"], n_folds=2).fit(records, fitted_router=router)
    assert model.router_ is router
    assert sizes == [66, 33, 33]


@pytest.mark.full
@pytest.mark.parametrize("labelled", [DOCUMENTS, []])
def test_documents_without_labels_reach_the_tree(labelled):
    records = [r.replace(facets={"cuisine": r.facets["cuisine"]}) for r in REQUESTS]
    model = FacetInterpreter(["tree"], n_folds=2).fit(records, [*labelled, "we serve haggis"])
    tree = model.samplers["cuisine_tree"]
    assert len(tree.paths_) == len(labelled or records) + 1
    assert "haggis" in tree.vocabulary_
    with pytest.raises(ValueError, match="keep_profiles"):
        tree.similarity([["curry"]])


@pytest.mark.full
def test_the_papers_similarity_can_replace_the_posterior():
    records = [r.replace(facets={"cuisine": r.facets["cuisine"]}) for r in REQUESTS]
    tree = FacetInterpreter.default_templates()["tree"].set_params(features="similarity")
    model = FacetInterpreter(["tree"], tree=tree, n_folds=2).fit(records, DOCUMENTS)
    scores = model.transform(["curry naan", "qzx"])["cuisine"].average_draws()["tree/documents"][
        ..., 0
    ]
    draws = model.samplers["cuisine_tree"].transform_draws([["curry", "naan"]])[:, 0]
    expected = np.log((draws / draws.mean(axis=1, keepdims=True) + 1) / 2).mean(axis=0)
    np.testing.assert_allclose(scores, [[*expected, 0], np.zeros(5)], atol=1e-6)
    assert scores[0].argmax() == 0


def test_documents_without_labels_are_reported_if_there_is_no_tree(caplog):
    FacetInterpreter(["lexical"]).fit(REQUESTS, ["we serve haggis"])
    assert "unlabelled documents are ignored" in caplog.text


def test_spans_become_token_features():
    spans = [Span("dish", 7, 15, 0.8), Span("dish", 11, 15, 0.1)]
    text = TokenizedText.from_record(Record(text="I want Pad Thai!"), spans)
    assert text.spans == [("dish", 2, 4, 0.8), ("dish", 3, 4, 0.1)]
    assert text.extract_indicators(["slot_value"]) == [" dish = pad thai"]


def test_language_model_scores_word_by_word():
    examples = Examples.of("cuisine", DOCUMENTS, list(map(TokenizedText.from_record, DOCUMENTS)))
    scorer = LanguageModelScorer(KneserNeyLM(3), ["dish"]).fit(examples)
    tokens, lm = ["we", "serve", "curry", "qzx"], scorer.model_
    prefixes = [tokens[:end] for end in range(4)]
    by_label = np.diff(lm.score_labels(prefixes, False)[:, lm.labels_.index("indian")])
    pooled = np.diff(lm.score_samples(prefixes, False))
    ratios = logsumexp([by_label, pooled], axis=0, b=0.5) - pooled
    [[scores]] = scorer.score(
        [TokenizedText(tokens, [TokenSpan("dish", 2, 3, 0.8)])], ["indian", "greek"]
    )
    np.testing.assert_allclose(scores, [[ratios.sum() / 2, 0.4 * ratios[2]], [0, 0]], atol=1e-5)


@pytest.mark.parametrize("values", [["low"], []])
def test_one_record_fits(values):
    model = FacetInterpreter(["lexical", "lm", "linear"])
    model.fit([{"text": "cheap", "facets": {"price": values}}])
    assert [value for value, _ in model.predict(["cheap"])[0]["price"]] == values


def test_bad_input():
    with pytest.raises(NotFittedError):
        FacetInterpreter().predict(["curry"])
    with pytest.raises(DataError, match="no record has facets"):
        FacetInterpreter().fit(["curry"])
    with pytest.raises(DataError, match="labelled for 'price' has an empty text"):
        FacetInterpreter().fit([{"text": " ", "facets": {"price": ["low"]}}])
    for features in "lm", [], ["words"]:
        with pytest.raises(ValueError, match="features must be"):
            FacetInterpreter(features).fit(REQUESTS)
    with pytest.raises(ValueError, match="n_folds"):
        FacetInterpreter(n_folds=1).fit(REQUESTS)
    with pytest.raises(ValueError, match="document_values"):
        FacetInterpreter(document_values="no").fit(REQUESTS)


@pytest.mark.full
def test_the_bayesian_setting_has_only_models_with_a_posterior(tmp_path):
    records = [r.replace(facets={"cuisine": r.facets["cuisine"]}) for r in REQUESTS]
    model = clone(FacetInterpreter.bayesian()).set_params(n_folds=2).fit(records, DOCUMENTS)
    assert isinstance(model.router_.tagger_, HMMTagger)
    assert set(model.samplers) == {"cuisine_lm_utterances", "cuisine_lm_documents", "cuisine_tree"}
    assert len(model.scorers_["cuisine"]) == 3
    texts = ["find cheap sushi", "i want paneer tonight", "are you open on sunday"]
    assert predict_best_values(model, texts) == ["japanese", "indian", None]

    save(model, tmp_path / "model")
    draws = load(tmp_path / "model").predict_draws(texts)["cuisine"]
    np.testing.assert_allclose(model.predict_proba(texts)["cuisine"], draws.mean(axis=0))
    np.testing.assert_allclose(model.spread(texts)["cuisine"], draws.std(axis=0))
    assert draws.std(axis=0).max() > 1e-3
    parts = model.explain(texts[1])["cuisine"]["indian"]
    assert sum(part.logit for part in parts) == pytest.approx(logit(draws[:, 1, 0].mean()), 1e-4)


@pytest.mark.full
def test_a_tree_learns_from_the_documents_that_have_its_facet_or_else_the_utterances():
    model = FacetInterpreter(n_folds=2).fit(REQUESTS, DOCUMENTS)
    sizes = {name: len(tree.paths_) for name, tree in model.samplers.items()}
    assert sizes == {"cuisine_tree": len(DOCUMENTS), "price_tree": 48}


@pytest.mark.full
@pytest.mark.parametrize("feature", FEATURES)
def test_each_feature_set_works_in_isolation(feature):
    model = FacetInterpreter([feature], tree=TopicTree(n_sweeps=40, n_chains=1, random_state=0))
    predicted = predict_best_values(model.fit(REQUESTS), [record.text for record in REQUESTS])
    is_correct = [
        (value,) == record.facets["cuisine"] or not (value or record.facets["cuisine"])
        for value, record in zip(predicted, REQUESTS, strict=True)
    ]
    assert np.mean(is_correct) > 0.4  # the majority-class baseline is 0.27


@pytest.mark.full
@pytest.mark.usefixtures("corpora")
def test_movie_genre_error_on_a_validation_split():
    records = load_corpus("movie_genre", "train")
    valid, train = records[::5], [record for i, record in enumerate(records) if i % 5]
    model = FacetInterpreter().fit(train, load_corpus("movie_genre", "documents"))
    predicted = predict_best_values(model, valid, "genre")
    is_wrong = [
        v not in (r.facets["genre"] or [None]) for v, r in zip(predicted, valid, strict=True)
    ]
    assert np.mean(is_wrong) < 0.085
