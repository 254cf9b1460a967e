"""The calibration error and the F1 floors of experiments/accuracy/taggers.py."""

from importlib import import_module

import pytest
from support.utterances import ERRANDS, make_record

from slu_prob.results import ScoredSlot

pytestmark = pytest.mark.full  # the module under test imports pycrfsuite


@pytest.fixture
def experiment():
    return import_module("experiments.accuracy.taggers")


def test_calibration_gaps_cancel_within_a_bin_but_not_between_bins(experiment):
    predictions = [("city", 0.5), ("contact", 0.5), ("city", 0.7), ("contact", 1.0)]
    slots = [[ScoredSlot(name, 0, 4, "Rome", "Rome", p)] for name, p in predictions]
    error = experiment.compute_calibration_error([make_record("[city: Rome]")] * 4, slots)
    assert error == pytest.approx((0 + 0.3 + 1) / 4)


def test_each_accuracy_threshold_is_enforced(experiment):
    row = {"CRFsuite": 90, "Pipeline": 91, "memm": 87, "hmm": 85}
    table = dict.fromkeys([*experiment.CORPORA, "mean"], row) | {"cais": row | {"Pipeline": 89}}
    failures = [line.split(":")[0] for line in experiment.find_floor_violations(table)]
    assert failures == ["memm, atis", "memm, snips", "Pipeline, cais", "Pipeline, mean"]


def test_a_missed_threshold_fails_the_run_after_the_table_is_printed(
    experiment, monkeypatch, capsys
):
    monkeypatch.setattr(experiment, "load_corpus", lambda *_: ERRANDS)
    monkeypatch.setattr(experiment, "MAX_DEFICIT", {"semicrf": -100})
    monkeypatch.setattr("sys.argv", ["", "--taggers", "semicrf", "--corpora", "atis"])
    with pytest.raises(SystemExit, match="semicrf, atis"):
        experiment.main()
    expected_header = "| CRFsuite | semicrf | Pipeline | Pipeline calibration error |"
    assert expected_header in capsys.readouterr().out
