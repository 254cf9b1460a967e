"""The contract of every tagger in `TAGGERS`, tested through the public interface."""

import subprocess
import sys
import unicodedata
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pytest
from oracles.hmm import enumerate_segmentations
from scipy.special import logit
from scipy.stats import chisquare
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from support.tagged_records import RECORDS, get_surface_forms, make_record

import slu_prob
from slu_prob.data import DataError, load_corpus
from slu_prob.models.calibration import Calibrator
from slu_prob.models.taggers import TAGGERS, Pin

SHORT_TEXT = "yes ter day"  # word i is characters 4i to 4i + 3
EXHAUSTIVE_K = 64  # three words have 41 segmentations
TEXTS = [record["text"] for record in RECORDS]


@pytest.fixture(scope="module", params=TAGGERS)
def template(request):
    return TAGGERS[request.param](random_state=0)


@pytest.fixture(scope="module")
def tagger(template):
    """An uncalibrated tagger, whose span probabilities are sums over segmentations."""
    fitted = clone(template).fit(RECORDS * 3)
    fitted.calibrator_ = None
    return fitted


def to_span_keys(spans):
    return tuple((span.type, span.start, span.end) for span in spans)


def compute_distribution(tagger, record=SHORT_TEXT, pins=()):
    [frames] = tagger.k_best([record], EXHAUSTIVE_K, pins=[pins])
    return {to_span_keys(frame.slots): frame.probability for frame in frames}


def is_consistent(segmentation, pin):
    if pin.type is None:
        return all(end <= pin.start or pin.end <= start for _, start, end in segmentation)
    return pin in segmentation


PINS = [
    [],
    [Pin("date", 4, 7)],
    [Pin("title", 0, 7)],
    [Pin(None, 4, 7)],
    [Pin("date", 4, 7), Pin("date", 0, 3)],
]


def test_k_best_ranks_distinct_legal_segmentations_that_sum_to_one(tagger):
    [frames] = tagger.k_best([SHORT_TEXT], EXHAUSTIVE_K)
    segmentations = enumerate_segmentations(3, tagger.slot_types_)
    legal = {tuple((name, 4 * a, 4 * b - 1) for name, a, b in spans) for spans in segmentations}
    ranked, probabilities = [to_span_keys(f.slots) for f in frames], [f.probability for f in frames]
    assert len(set(ranked)) == len(ranked)
    assert set(ranked) <= legal
    assert sum(probabilities) == pytest.approx(1, abs=1e-4)
    assert probabilities == pytest.approx(sorted(probabilities, reverse=True), rel=1e-4)
    assert [to_span_keys(frame.slots) for frame in tagger.k_best([SHORT_TEXT], 5)[0]] == ranked[:5]


@pytest.mark.parametrize("pins", PINS)
def test_pins_condition_the_segmentations_and_spans_sum_over_them(tagger, pins):
    consistent = {
        r: p
        for r, p in compute_distribution(tagger).items()
        if all(is_consistent(r, pin) for pin in pins)
    }
    expected = {
        segmentation: p / sum(consistent.values()) for segmentation, p in consistent.items()
    }
    assert compute_distribution(tagger, pins=pins) == pytest.approx(expected, abs=1e-4)

    by_span = defaultdict(float)
    for segmentation, probability in expected.items():
        for span in segmentation:
            by_span[span] += probability
    [(best, likely)] = tagger.tag([SHORT_TEXT], 0.003, pins=[pins])
    assert to_span_keys(best) == max(expected, key=expected.get)
    assert set(to_span_keys(likely)) == {span for span, p in by_span.items() if p >= 0.003}
    for span in best + likely:
        assert span.probability == pytest.approx(by_span[span[:3]], abs=1e-4)


@pytest.mark.parametrize("pins", PINS[:2])
def test_sample_frequencies_match_segmentation_probabilities(tagger, pins):
    n, exact = 4000, compute_distribution(tagger, pins=pins)
    empty, frames = tagger.sample(["", SHORT_TEXT], n, random_state=0, pins=[[], pins])
    assert empty == [((), 1)] * n
    samples = [to_span_keys(frame.slots) for frame in frames]
    assert [f.probability for f in frames] == pytest.approx([exact[r] for r in samples], abs=1e-4)

    frequent = [segmentation for segmentation, p in exact.items() if n * p >= 5][:-1]
    observed, expected = np.array([(Counter(samples)[r], n * exact[r]) for r in frequent]).T
    assert (
        chisquare([*observed, n - observed.sum()], [*expected, n - expected.sum()]).pvalue > 0.001
    )
    assert tagger.sample(["", SHORT_TEXT], n, random_state=0, pins=[[], pins])[1] == frames
    assert tagger.sample(["", SHORT_TEXT], n, random_state=1, pins=[[], pins])[1] != frames


def test_an_intent_allows_only_its_slot_types_unless_pinned(tagger):
    def predict_types(intent, pins=()):
        distribution = compute_distribution(tagger, {"text": SHORT_TEXT, "intent": intent}, pins)
        assert sum(distribution.values()) == pytest.approx(1, abs=1e-4)
        return {name for segmentation in distribution for name, _, _ in segmentation}

    assert (predict_types("music"), predict_types("news"), predict_types("stop")) == (
        {"title"},
        {"date"},
        set(),
    )
    assert predict_types("never seen") == predict_types(None) == {"date", "title"}
    assert predict_types("stop", [Pin("date", 4, 7)]) == {"date"}


@pytest.mark.parametrize("pins", PINS[::3])
def test_log_allowed_is_the_mass_of_the_allowed_segmentations(tagger, pins):
    allowed = {"news": {"date"}, "stop": set(), "music": {"title"}, "other": {"date", "title"}}
    distribution = compute_distribution(tagger, pins=pins).items()
    masses = [
        sum(p for r, p in distribution if {s[0] for s in r} <= slot_types)
        for slot_types in allowed.values()
    ]
    log_masses = tagger.log_allowed(
        ["", {"text": SHORT_TEXT, "intent": "stop"}], list(allowed), pins=[[], pins]
    )
    assert log_masses == pytest.approx(np.array([np.zeros(4), np.log(masses)]), abs=1e-3)


@pytest.mark.parametrize(("scales", "shift"), [((1.0, 0.3), -0.5), ((1.5, 1.5), -1.0)])
def test_thresholds_apply_to_calibrated_probabilities(tagger, monkeypatch, scales, shift):
    [raw] = tagger.predict_spans([SHORT_TEXT], 1e-12)
    calibrator = Calibrator.from_state({}, {"scales_": np.array(scales), "shift_": shift})
    monkeypatch.setattr(tagger, "calibrator_", calibrator)
    [calibrated] = tagger.predict_spans([SHORT_TEXT], 1e-12)
    before, after = (np.array([span.probability for span in spans]) for spans in (raw, calibrated))
    odds = before.max() ** scales[0] / (1 - before.max()) ** scales[1] * np.exp(shift)
    assert after.max() == pytest.approx(odds / (1 + odds), rel=1e-3)
    assert np.argsort(before).tolist() == np.argsort(after).tolist()
    for threshold in 1.01 * after[after < 0.99]:
        assert tagger.predict_spans([SHORT_TEXT], threshold) == [
            [s for s in calibrated if s[3] >= threshold]
        ]
    assert ("date", 4, 7, 1) in tagger.predict([SHORT_TEXT], pins=PINS[1:2])[0]


def test_a_pin_may_split_a_word_and_be_longer_than_every_training_span(tagger):
    text = "playnow" + " and" * 30
    pins = [[Pin("date", 4, len(text))]]
    assert tagger.predict([text], pins=pins)[0][-1] == ("date", 4, len(text), 1)
    assert all(pins[0][0] in to_span_keys(f.slots) for f in tagger.k_best([text], 5, pins=pins)[0])


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_offsets_index_the_callers_text(tagger, form):
    title = unicodedata.normalize(form, "İzmir to Köln")
    cases = {
        f"  Play {title} today": [(title, "title"), ("today", "date")],
        "明天去上海": [("明天", "date"), ("上海", "title")],
        "play Nora's album": [("Nora", "title")],
        "start the art show": [("art", "title")],
        "call O'Neil & Co.": [("O'Neil & Co.", "title")],
    }
    predicted = tagger.predict(list(cases))
    assert list(map(get_surface_forms, cases, predicted)) == list(cases.values())
    assert predicted[3][0].start == len("start the ")


def test_an_ambiguous_word_has_spans_of_both_types(tagger):
    [spans] = tagger.predict_spans(["play yesterday"], 0.01)
    assert {("yesterday", "title"), ("yesterday", "date")} <= set(
        get_surface_forms("play yesterday", spans)
    )


def test_batched_equals_single_and_compilations_are_bounded(tagger, compilations):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(" ".join(TEXTS).split(), n)) for n in range(201)]
    singles = [tagger.tag([text])[0] for text in texts]
    assert len(compilations) <= 14
    for single, batched in zip(singles, tagger.tag(texts), strict=True):
        assert all(a.end <= b.start for a, b in pairwise(batched.best))
        for single_spans, batch_spans in zip(single, batched, strict=True):
            assert to_span_keys(single_spans) == to_span_keys(batch_spans)
            assert [span[3] for span in single_spans] == pytest.approx(
                [s[3] for s in batch_spans], abs=1e-3
            )


def test_batched_k_best_equals_single(tagger):
    texts = [
        "yesterday",
        "",
        "play qq zz now",
        "call Nora from last week please to start the art show",
    ]
    for text, batched in zip(texts, tagger.k_best(texts, 5), strict=True):
        [single] = tagger.k_best([text], 5)
        assert [frame.slots for frame in single] == [frame.slots for frame in batched]
        assert [f.probability for f in single] == pytest.approx([f[1] for f in batched], rel=1e-3)


def test_five_thousand_tokens_stay_finite(tagger):
    [spans] = tagger.predict(["play the news from yesterday " * 1000])
    assert spans
    assert all(0 < span.probability <= 1 for span in spans)


def test_empty_input(tagger):
    assert tagger.predict([]) == tagger.k_best([]) == tagger.sample([]) == []
    assert tagger.log_allowed([]).shape == (0, 3)
    assert tagger.predict(["", " "]) == [[], []]
    assert tagger.k_best([" "], 3) == [[((), 1)]]
    assert tagger.predict(["", "play yesterday", ""])[::2] == [[], []]


def test_score_is_by_exact_span_and_gold_slots_do_not_leak(tagger):
    exact_match, near_miss = (
        RECORDS[2],
        make_record("play ", ("Nora's", "title"), " album", intent="music"),
    )
    assert tagger.predict([exact_match]) == tagger.predict([near_miss])
    assert tagger.score([exact_match, near_miss, {**near_miss, "partial": True}, "play"]) == 0.5


def test_a_saved_model_and_a_refit_predict_the_same(tagger, tmp_path):
    slu_prob.save(tagger, tmp_path / "model")
    loaded = slu_prob.load(tmp_path / "model")
    assert loaded.get_params() == tagger.get_params()
    assert loaded.tag(TEXTS) == tagger.tag(TEXTS)
    assert loaded.fit(RECORDS * 3).k_best(TEXTS[:1], 5) == tagger.k_best(TEXTS[:1], 5)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.full
def test_another_process_predicts_the_same(tagger, tmp_path):
    slu_prob.save(tagger, tmp_path / "model")
    code = f"import slu_prob; print(ascii(slu_prob.load('model').predict({TEXTS!a})))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert output.strip() == ascii(tagger.predict(TEXTS))


@pytest.mark.full
def test_a_corpus_without_slots_finds_none(template):
    tagger = clone(template).fit([make_record("stop it"), make_record(""), make_record("go")])
    assert tagger.tag(["stop now"]) == [([], [])]
    assert tagger.k_best(["stop now"]) == tagger.sample(["stop now"]) == [[((), 1)]]


@pytest.mark.full
def test_one_fit_accepts_labelled_partial_and_unlabelled_utterances(template):
    cities = ["oslo", "rome", "lima", "kiev", "bern"]
    routes = [(a, b) for a in cities for b in cities if a != b]
    tagged = [make_record("fly from ", (a, "from.city"), " to ", (b, "to.city")) for a, b in routes]
    partial_records = [
        make_record("fly from rome to oslo on ", ("monday", "day"), partial=True)
    ] * 5
    raw = ["fly from paris to rome", "fly from oslo to paris"] * 100
    tagger = clone(template).fit(tagged + partial_records + raw)
    text = "fly from paris to lima on monday"  # in training, "day" is always the last slot
    expected = {("paris", "from.city"), ("lima", "to.city"), ("monday", "day")}
    assert expected <= set(get_surface_forms(text, tagger.predict([text])[0]))
    assert sum(compute_distribution(tagger, "monday on").values()) == pytest.approx(1, abs=1e-4)


@pytest.mark.full
def test_grid_search_scores_by_f1(template):
    search = GridSearchCV(template, {"random_state": [0, 1]}, cv=2, error_score="raise")
    assert 0.7 < search.fit(RECORDS * 4).best_score_ <= 1


@pytest.mark.full
@pytest.mark.usefixtures("corpora")
def test_predicted_spans_are_calibrated(template):
    valid = load_corpus("snips", "valid")
    predicted = clone(template).fit(load_corpus("snips", "train")).predict(r.text for r in valid)
    pairs = zip(valid, predicted, strict=True)
    outcomes = [
        (s.probability, s[:3] in to_span_keys(r.slots)) for r, spans in pairs for s in spans
    ]
    probability, is_correct = np.array(outcomes).T
    bin_errors = np.bincount(np.minimum(probability * 15, 14).astype(int), probability - is_correct)
    assert np.abs(bin_errors).sum() / len(outcomes) < 0.03


def test_calibration_also_uses_texts_without_their_intent(template, monkeypatch):
    """Only the intent distinguishes the two types, so its mask prevents every type error."""
    records = [
        make_record(
            f"try number {n} on ", (f"w{n % 7}", name), " for me now please thanks", intent=name
        )
        for n in range(500)
        for name in "ab"
    ]
    calls, fit = [], Calibrator.fit

    def record_fit(self, ends, is_correct, weight):
        calls.append((ends.sum(axis=(1, 2)), is_correct))
        return fit(self, ends, is_correct, weight)

    monkeypatch.setattr(Calibrator, "fit", record_fit)
    clone(template).fit(records)
    [(odds, is_correct)] = calls
    assert np.sum(~is_correct & (odds > logit(0.1))) > is_correct.sum() / 4


def test_invalid_calls_raise_descriptive_errors(template, tagger):
    for method in "predict", "predict_spans", "tag", "k_best", "sample", "log_allowed":
        with pytest.raises(NotFittedError):
            getattr(template, method)(["play"])
    for records in [], ["play it"]:
        with pytest.raises(DataError, match="cannot fit: no record"):
            clone(template).fit(records)
    with pytest.raises(DataError, match="list of records"):
        tagger.predict("play")
    with pytest.raises(DataError, match="item 1"):
        tagger.predict(["play", 7])
    with pytest.raises(ValueError, match="min_probability"):
        tagger.predict_spans(["play"], 0)
    with pytest.raises(ValueError, match="k must"):
        tagger.k_best(["play"], 0)


@pytest.mark.parametrize(
    ("pins", "message"),
    [
        ([], "fewer lists"),
        ([[], []], "more lists"),
        ([Pin("date", 0, 3)], "list of Pin"),
        ([[Pin("city", 0, 3)]], "unknown to this tagger"),
        ([[Pin("date", 8, 12)]], "<= 11"),
        ([[Pin("date", 3, 4)]], "only whitespace"),
        ([[Pin("date", 0, 7), Pin(None, 4, 11)]], "overlaps"),
    ],
)
def test_invalid_pins_are_rejected(tagger, pins, message):
    with pytest.raises(DataError, match=message):
        tagger.predict([SHORT_TEXT], pins=pins)


@pytest.mark.parametrize("literal", ["8.5", "1,250", "8:30", "-8", "3/4", "1.5kg"])
def test_no_span_starts_or_ends_inside_a_number_literal(tagger, literal):
    text = f"play {literal}"
    [tagging], [frames] = tagger.tag([text], 1e-4), tagger.k_best([text], 13)
    assert 2 < len(frames) <= 13
    spans = [*tagging.best, *tagging.likely, *(slot for frame in frames for slot in frame.slots)]
    offsets = {offset for span in spans for offset in (span.start, span.end)}
    assert len(text) in offsets
    assert offsets.isdisjoint(range(text.index(literal) + 1, len(text)))
