import json
import sys
from types import SimpleNamespace

import pytest

from experiments.harness import BenchmarkRow, ResourceUsage, time_command
from experiments.speed import benchmark, feature_inputs
from slu_prob import example
from slu_prob.data import Record, read_records, words


def make_row(seconds, **fields):
    return BenchmarkRow(
        "job",
        "peer",
        ResourceUsage(6, 1),
        ResourceUsage(seconds, 1),
        ResourceUsage(9, 1),
        floor=2,
        goal=5,
        **fields,
    )


def run_benchmark(monkeypatch, results_directory, run_benchmarks, *arguments):
    module = SimpleNamespace(run_benchmarks=run_benchmarks)
    monkeypatch.setitem(sys.modules, "experiments.speed.language_models", module)
    benchmark.main(["language_models", "--results", str(results_directory), *arguments])


@pytest.mark.parametrize(
    ("seconds", "expected_suffix"), [(3, "2.0x | 2x | 5x | floor"), (1, "| goal |")]
)
def test_a_floor_that_is_met_is_printed_and_resumed(
    monkeypatch, tmp_path, capsys, seconds, expected_suffix
):
    run_benchmark(monkeypatch, tmp_path, lambda n_runs: [make_row(seconds)])
    output = capsys.readouterr().out
    assert expected_suffix in output
    run_benchmark(monkeypatch, tmp_path, None, "--resume")
    assert capsys.readouterr().out == output


@pytest.mark.parametrize(
    "failing_row", [make_row(3.1), make_row(1, invalid_reason="not converged")]
)
def test_a_missed_floor_fails_even_when_resumed(monkeypatch, tmp_path, failing_row):
    for run_benchmarks, arguments in (lambda n_runs: [failing_row], []), (None, ["--resume"]):
        with pytest.raises(SystemExit, match="Floor not met: job"):
            run_benchmark(monkeypatch, tmp_path, run_benchmarks, *arguments)


def test_results_with_different_settings_are_not_resumed(monkeypatch, tmp_path):
    run_benchmark(monkeypatch, tmp_path, lambda n_runs: [make_row(1)], "--runs", "1")
    with pytest.raises(SystemExit, match="Floor not met"):
        run_benchmark(monkeypatch, tmp_path, lambda n_runs: [make_row(4)], "--resume")


def test_a_failed_benchmark_leaves_no_earlier_result_to_resume(monkeypatch, tmp_path):
    run_benchmark(monkeypatch, tmp_path, lambda n_runs: [make_row(1)])
    with pytest.raises(SystemExit, match="Failed: language_models"):
        run_benchmark(monkeypatch, tmp_path, lambda n_runs: 1 / 0)
    assert not list(tmp_path.iterdir())


def test_a_command_that_fails_is_not_timed():
    with pytest.raises(RuntimeError, match="expected failure"):
        time_command(sys.executable, "-c", "raise SystemExit('expected ' + 'failure')")


def test_an_expanded_corpus_has_new_words_under_the_same_labels():
    records = example.utterances()[:50]
    expanded = feature_inputs.resize_corpus(records, 500)
    old_words, new_words = (
        {word for r in corpus for word in words(r.text)} for corpus in (records, expanded)
    )
    assert len(expanded) == 500
    assert len(new_words) > 1.5 * len(old_words)
    assert {(r.intent, r.slots) for r in expanded} == {(r.intent, r.slots) for r in records}


@pytest.mark.parametrize("format", feature_inputs.WRITERS)
def test_each_input_format_survives_a_round_trip(tmp_path, format):
    slots = [{"type": "time", "start": 8, "end": 15}]
    tree = "[IN:alarm wake at [SL:time five am ] ]" if format == "top" else None
    record = Record(text="wake at five am", intent="alarm", slots=slots, tree=tree)
    feature_inputs.WRITERS[format]([record], tmp_path / f"input.{format}")
    [actual] = read_records(tmp_path / f"input.{format}", format)
    assert (actual.text, actual.tree) == (record.text, tree)
    if format not in ("text", "slf", "mesh", "top"):
        assert actual.slots == record.slots
        assert actual.intent == (None if format == "massive" else "alarm")


def test_a_feature_is_timed_through_both_interfaces(monkeypatch, tmp_path):
    monkeypatch.setattr(
        feature_inputs, "load_cached_corpus", lambda name, split: example.utterances()
    )
    benchmark.main(["data", "--only", "read csv", "--scale", "0.005", "--results", str(tmp_path)])
    small, large = json.loads(next(tmp_path.iterdir()).read_text())["rows"]
    assert (small[1], large[1]) == ("10 of `massive_en`", "100 of `massive_en`")
    assert all(cells[column].endswith(" GB") for cells in (small, large) for column in (2, 5))
