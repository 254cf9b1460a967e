"""`HypothesisWeigher`, and the expansion of n-best hypotheses into training records."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import clone
from support.utterances import make_nbest_record

from slu_prob import Record
from slu_prob.models import HMMTagger, HypothesisWeigher, MEMMTagger, SemiCRFTagger
from slu_prob.models.asr import expand_hypotheses
from slu_prob.models.base.folds import GROUP_KEY


@pytest.mark.parametrize("scale", [0.05, 2.0])
def test_the_weigher_recovers_the_true_scale_and_decay(scale):
    rng, decay, n = np.random.default_rng(0), 2.0, 600
    scores = -np.sort(rng.exponential(1.5 / scale, (n, 4)))
    scored = [Record(nbest=list(zip("abcd", row.tolist(), strict=True))) for row in scores]
    by_rank = softmax(-decay * np.log([1, 2, 3, 4]))

    def fit_weigher(records, probabilities):
        targets = [np.eye(4)[:, [rng.choice(4, p=row)]] for row in probabilities]
        return HypothesisWeigher().fit(records, lambda *_: targets)

    # The grid's steps are 26%, and the standard error of each estimate is about 7%.
    assert fit_weigher(scored, softmax(scale * scores, axis=1)).scale_ == pytest.approx(
        scale, rel=0.3
    )
    unscored = fit_weigher([Record(nbest=list("abcd"))] * n, [by_rank] * n)
    assert (unscored.scale_, unscored.decay_) == pytest.approx((1, decay), rel=0.3)


@pytest.mark.parametrize("settings", [{"scale": -1}, {"decay": "a"}, {"max_hypotheses": 0}])
def test_bad_settings_are_rejected(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        HypothesisWeigher(**settings).fit()


def test_expanded_hypotheses_split_the_weight_and_inherit_the_slots():
    slots = [{"type": "food", "start": 2, "end": 6}]
    hypotheses = ("tie food", 0.6), ("a thai food", 0.39), ("zz", 0.01)
    record = make_nbest_record(*hypotheses, text="a thai food", slots=slots, weight=3.0)
    transcript, asr_error, other = expand_hypotheses([record, Record(text="hello")], False, 0)
    assert (transcript.weight, asr_error.weight) == pytest.approx((3 + 3 * 39 / 99, 3 * 60 / 99))
    assert [asr_error.text[slot.start : slot.end] for slot in asr_error.slots] == ["tie"]
    assert transcript.extra[GROUP_KEY] == asr_error.extra[GROUP_KEY] != other.extra[GROUP_KEY]
    sampled = expand_hypotheses([record] * 400, True, 0)
    assert {sample.weight for sample in sampled} == {3, 6}
    fraction = sum(sample.text == "tie food" for sample in sampled) / 400
    assert abs(fraction - 60 / 99) < 4 * np.sqrt(0.24 / 400)


@pytest.mark.full
@pytest.mark.parametrize("tagger", [SemiCRFTagger(), MEMMTagger(), HMMTagger()])
def test_calibration_folds_keep_grouped_records_in_one_fold(tagger, monkeypatch):
    """The slot types can only be memorised, so validation accuracy without leakage is 0.5."""
    rng, accuracies = np.random.default_rng(0), []
    names = ["".join(rng.choice(list("abcdefgh"), 7)) for _ in range(500)]
    records = [
        Record(
            text=f"{verb} {name}",
            slots=[{"type": "xy"[n % 2], "start": 4, "end": 11}],
            fold_group=n,
        )
        for n, name in enumerate(names)
        for verb in ("get", "got", "set", "let", "yet")
    ]
    fit = type(tagger)._fit

    def spy_on_fit(*arguments):
        evidence = fit(*arguments)
        accuracies.append(evidence.is_correct[evidence.probability > 0.5].mean())
        return evidence

    monkeypatch.setattr(type(tagger), "_fit", spy_on_fit)
    clone(tagger).fit(records)
    clone(tagger).fit([record.replace(fold_group=None) for record in records])
    assert accuracies[0] < 0.7 < 0.9 < accuracies[1]
