import json
from dataclasses import replace
from math import log
from types import SimpleNamespace

import jiwer
import numpy as np
import pytest
import xlsxwriter
from scipy.stats import binomtest
from sklearn.metrics import log_loss
from support.pages import read_page

from slu_prob import DataError, Parse, Record, SluProbError, compare, evaluate, example
from slu_prob.cli import main
from slu_prob.data import write_records
from slu_prob.metrics.bootstrap import N_RESAMPLES, Ratio, resample_ratios
from slu_prob.models import HypothesisWeigher, ValueResolver
from slu_prob.models.reliability import N_BINS, reliability
from slu_prob.results import FacetValue, Intent, ScoredSlot

# A constant prediction, so that each expected score can be computed manually.
FIXED_PARSE = Parse(
    "funny 80s",
    Intent("find", 0.9, unclear=False, out_of_scope=False),
    [ScoredSlot("genre", 0, 5, "funny", "funny", 0.9), ScoredSlot("year", 6, 9, "80s", "80s", 0.7)],
    {"genre": [FacetValue("comedy", 0.8), FacetValue("drama", 0.6)], "language": []},
    {"genre": [FacetValue("horror", 0.9)], "language": []},
)
MARKUP = "<script>alert('$x^2$')</script> {{ 7*7 }} 北京 שלום &amp;"


def make_stub_model(parse):
    return SimpleNamespace(
        parse_many=lambda records: map(parse, records),
        values_=ValueResolver().fit([]),
        weigher_=HypothesisWeigher().fit(),
    )


def make_intent_stub(key):
    """Return a stub model that predicts the intent in each record's extra field ``key``."""
    return make_stub_model(
        lambda record: Parse(record.text, Intent(record.extra[key], 0.8, False, False))
    )


CONSTANT_MODEL = make_stub_model(lambda _: FIXED_PARSE)


def make_record(*spans, **fields):
    slots = [{"type": kind, "start": start, "end": end} for kind, start, end in spans]
    return {"text": FIXED_PARSE.text, "slots": slots or None, **fields}


RECORDS = [
    make_record(("genre", 0, 6), intent="find", facets={"genre": ["war", "comedy"]}, set="a"),
    make_record(
        ("genre", 0, 4), ("year", 6, 9), intent="play", facets={"genre": ["drama"]}, set="b"
    ),
    make_record(("title", 0, 5), partial=True, facets={"genre": [], "language": []}, set="b"),
    make_record(facets={"language": ["french"]}),
]


def test_scores_count_only_what_is_labelled():
    scores = evaluate(CONSTANT_MODEL, RECORDS, by="set")
    assert scores.intent_accuracy == 1 / 2
    assert (scores.slot_precision, scores.slot_recall, scores.slot_f1) == (2 / 4, 2 / 3, 4 / 7)
    assert scores.facet_error == {"genre": 2 / 3, "language": 1 / 2}
    assert scores.to_dict()["groups"]["b"]["facet_error"] == {"genre": 1, "language": 0}


def test_calibration_is_of_the_top_intent_the_spans_and_the_top_value():
    scores = evaluate(CONSTANT_MODEL, RECORDS)
    assert scores.intent_calibration_error == pytest.approx(0.9 - 1 / 2)
    assert scores.slot_calibration_error == pytest.approx((0.4 + 0.2) / 2)
    assert scores.facet_calibration_error == {"genre": pytest.approx(0.8 - 1 / 3)}
    assert scores.intent_log_loss == pytest.approx(-log(0.9 * 0.1) / 2)
    assert scores.slot_log_loss == pytest.approx(log_loss([1, 0, 0, 1], [0.9, 0.7, 0.9, 0.7]))


def test_exclusions_are_scored_as_sets_where_labelled():
    references = [["horror"], ["horror", "war"], []]
    records = [
        *(make_record(excluded={"genre": values}) for values in references),
        make_record(intent="find"),
    ]
    assert evaluate(CONSTANT_MODEL, records).exclusion_error == {"genre": 2 / 3}


def test_scores_that_do_not_apply_are_omitted():
    scores = evaluate(
        CONSTANT_MODEL, [make_record(intent="find"), make_record(set="bare")], by="set"
    ).to_dict()
    prefixes = {key.split("_")[0] for key in scores}
    assert prefixes == {"n", "intent", "refusal", "intervals", "groups"}
    assert scores["groups"] == {"bare": {"n_records": 1, "intervals": {}}}
    with pytest.raises(DataError, match="cannot score: "):
        evaluate(CONSTANT_MODEL, ["funny 80s"])


def test_every_score_lies_within_its_interval():
    scores = evaluate(
        CONSTANT_MODEL, [*RECORDS, make_record(nbest=["sunny 80s"], excluded={"genre": []})]
    )
    keys = {key for key in scores.to_dict() if "chance" not in key} - {"n_records", "intervals"}
    assert set(scores.intervals) == keys >= {"word_error", "av_token_error", "exclusion_error"}
    for value, (low, high) in scores.get_estimates().values():
        assert 0 <= low <= value <= high + 1e-9
        assert high - low > 0.1


def test_word_error_rate_matches_jiwer():
    references = ["find a war film", "play it", "no", "the big sleep"]
    hypotheses = ["fine war film for me", "play it", "", "a big sheep"]
    records = [
        Record(text=text, nbest=[top]) for text, top in zip(references, hypotheses, strict=True)
    ]
    errors = evaluate(CONSTANT_MODEL, records).to_dict()
    assert errors["word_error"] == pytest.approx(jiwer.wer(references, hypotheses))


def assert_same_tail(estimate, exact):
    assert estimate == pytest.approx(exact, abs=4 * np.sqrt(exact / N_RESAMPLES) + 1 / N_RESAMPLES)


@pytest.mark.parametrize(("n_correct", "n"), [(4, 4), (0, 7), (3, 10), (1950, 2000)])
def test_the_accuracy_interval_matches_clopper_pearson(n_correct, n):
    records = [make_record(intent="find" if row < n_correct else "play") for row in range(n)]
    low, high = evaluate(CONSTANT_MODEL, records).intervals["intent_accuracy"]
    if n_correct:
        assert_same_tail(binomtest(n_correct, n, low, "greater").pvalue, 0.025)
    if n_correct < n:
        assert_same_tail(binomtest(n_correct, n, high, "less").pvalue, 0.025)
    assert (low == 0, high == 1) == (n_correct == 0, n_correct == n)


@pytest.mark.parametrize(("n_gained", "n_lost"), [(3, 0), (12, 2), (1, 9), (0, 0)])
def test_two_accuracies_compare_by_mcnemars_exact_test(n_gained, n_lost):
    predictions = ["ny"] * n_gained + ["yn"] * n_lost + ["yy"] * 60 + ["nn"] * 40
    records = [make_record(intent="y", old=old, new=new) for old, new in predictions]
    result = compare(make_intent_stub("old"), make_intent_stub("new"), records)["intent_accuracy"]
    exact = binomtest(n_gained, n_gained + n_lost).pvalue if n_gained + n_lost else 1
    assert_same_tail(result.p_value / 2, exact / 2)
    assert result.difference == pytest.approx((n_gained - n_lost) / len(records))
    assert result.better == {12: "second", 1: "first"}.get(n_gained)
    assert (result.interval[0] <= 0 <= result.interval[1]) == (result.better is None)


def test_a_lower_error_is_better_and_only_shared_scores_compare():
    empty_model = make_stub_model(lambda record: Parse(record.text, facets={"genre": []}))
    records = [make_record(intent="find", facets={"genre": ["comedy"]})] * 10
    comparison = compare(CONSTANT_MODEL, empty_model, records)
    assert comparison["facet_error"]["genre"].better == "first"
    assert "intent_accuracy" not in comparison.to_dict()
    with pytest.raises(DataError, match="no score in common"):
        compare(
            make_intent_stub("guess"),
            empty_model,
            [record | {"guess": "find"} for record in records],
        )


def test_intervals_have_nominal_coverage_when_span_errors_are_correlated():
    """Treating a record's five spans as independent would give about 60% coverage."""
    generator, n, n_trials = np.random.default_rng(0), 60, 200
    correct_counts = 5 * (generator.random((n_trials, n, 1)) < 0.8)
    intervals = [
        result.interval
        for result in resample_ratios([Ratio(counts, np.full(n, 5)) for counts in correct_counts])
    ]
    coverage = np.mean([low <= 0.8 <= high for low, high in intervals])
    assert 0.95 - 3 * np.sqrt(0.05 / n_trials) < coverage < 1


@pytest.mark.parametrize("overconfidence", [0, 0.15])
def test_a_calibration_errors_interval_and_chance_error_allow_for_noise(overconfidence):
    generator, n, n_trials = np.random.default_rng(1), 500, 60
    confidences = generator.uniform(0.3, 1, (n_trials, n))
    is_correct = generator.random((n_trials, n)) < confidences - overconfidence
    results = list(map(reliability, confidences, is_correct))
    ratios = [
        Ratio(np.eye(N_BINS)[result.bins] * result.gaps[:, None], np.ones(n)) for result in results
    ]
    lows, highs = np.array([result.interval for result in resample_ratios(ratios)]).T
    tolerance = 0.05 + 3 * np.sqrt(0.05 / n_trials)
    assert np.mean((lows > overconfidence) | (highs < overconfidence)) < tolerance
    flag_rate = np.mean([result.error > result.chance_error for result in results])
    assert (flag_rate == 1 and lows.mean() > 0.03) if overconfidence else flag_rate < tolerance


@pytest.mark.parametrize("probabilities", [[], [1.5], [float("nan")], [[0.5]], [0.5, 0.5]])
def test_reliability_requires_one_probability_per_outcome(probabilities):
    with pytest.raises(ValueError, match="probabilities"):
        reliability(probabilities, [True])


def test_the_report_shows_confusions_and_errors_and_escapes_markup(tmp_path):
    markup_parse = replace(
        FIXED_PARSE, text=MARKUP, facets={MARKUP: [FacetValue(MARKUP + "!", 1.0)]}
    )
    model = make_stub_model(lambda record: markup_parse if record.text == MARKUP else FIXED_PARSE)
    markup_record = {"text": MARKUP, "intent": "<b>", "facets": {MARKUP: []}, "set": MARKUP}
    evaluate(model, [*RECORDS, markup_record], by="set", report=tmp_path / "report.html")
    page = read_page(tmp_path / "report.html")
    assert page.plots["reliability diagram"] == 4
    assert ["play", "find", "1"] in page.rows
    assert ["funny 80s", "genre “funn”", "genre “funny”", "90.0%"] in page.rows
    assert ["funny 80s", "french", "nothing", ""] in page.rows
    assert [MARKUP, "<b>", "find", "90.0%"] in page.rows
    assert [MARKUP, "nothing", MARKUP + "!", "100.0%"] in page.rows


def test_a_report_replaces_only_a_report(tmp_path):
    report, model = tmp_path / "report.html", tmp_path / "model.slu"
    model.write_bytes(b"precious")
    for _ in range(2):
        evaluate(CONSTANT_MODEL, RECORDS, report=report)
    for path in model, tmp_path, tmp_path / "missing" / "report.html":
        with pytest.raises(SluProbError, match=r"not a report|cannot write"):
            evaluate(CONSTANT_MODEL, RECORDS, report=path)
    assert model.read_bytes() == b"precious"
    assert sorted(tmp_path.iterdir()) == [model, report]


def test_the_evaluate_and_compare_commands_print_scores(model_file, tmp_path, capsys):
    def run_command(*arguments):
        with pytest.raises(SystemExit, match="0"):
            main(list(map(str, arguments)))
        return capsys.readouterr().out

    data, report = tmp_path / "test.jsonl", tmp_path / "report.html"
    write_records(example.utterances()[::20], data)
    scores = json.loads(run_command("evaluate", model_file, data, "--json", "-o", report))
    assert scores["intervals"]["slot_f1"][0] < scores["slot_f1"]
    assert read_page(report).plots["reliability diagram"] == 3
    comparison = json.loads(run_command("compare", model_file, model_file, data, "--json"))
    assert comparison["slot_f1"]["first"] == scores["slot_f1"]
    assert comparison["facet_error"]["genre"]["p_value"] == 1
    assert "genre log loss" in run_command("compare", model_file, model_file, data)


@pytest.mark.parametrize("by_dialogue", [True, False], ids=["turns", "duplicates"])
def test_dependent_records_do_not_narrow_intervals_or_p_values(by_dialogue):
    records = [
        Record(text=f"text {n}", intent="a", first="ab"[n < 6], second="ab"[n < 2])
        for n in range(20)
    ]
    copies = [
        record.replace(text=f"{record.text} {turn}", dialogue=n) if by_dialogue else record
        for n, record in enumerate(records)
        for turn in range(5)
    ]
    first, second = make_intent_stub("first"), make_intent_stub("second")
    expected, actual = (evaluate(first, r).intervals["intent_accuracy"] for r in (records, copies))
    assert actual == pytest.approx(expected)
    difference = compare(first, second, copies)["intent_accuracy"]
    assert difference.p_value == pytest.approx(binomtest(4, 4).pvalue, abs=0.02)


@pytest.mark.parametrize("source", ["book.xlsx", "project"])
def test_commands_score_the_test_data_of_a_source_with_splits(
    tmp_path, monkeypatch, capsys, source
):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as workbook:
        for title, directory, intent in ("train", "data", "find"), ("test", "tests", "other"):
            sheet = workbook.add_worksheet(title)
            sheet.write_column("A1", ["text", "hi"])
            sheet.write_column("B1", ["intent", intent])
            (path := tmp_path / "project" / directory).mkdir(parents=True)
            write_records([Record(text="hi", intent=intent)], path / "nlu.yml", "rasa")
    model = make_stub_model(lambda record: Parse(record.text, FIXED_PARSE.intent))
    monkeypatch.setattr("slu_prob.pipeline.load_pipeline", lambda _: model)
    for arguments in ["evaluate", "a.slu"], ["compare", "a.slu", "b.slu"]:
        with pytest.raises(SystemExit, match="0"):
            main([*arguments, str(tmp_path / source), "--json"])
    scores, comparison = map(json.loads, capsys.readouterr().out.splitlines())
    assert scores["intent_accuracy"] == comparison["intent_accuracy"]["first"] == 0
