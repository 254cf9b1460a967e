"""The duplicates of an utterance must not be on both sides of a split."""

import numpy as np
import pytest

import slu_prob
from slu_prob.data import DataError, Record
from slu_prob.evaluation import RecordFolds
from slu_prob.models import BoostedStumps
from slu_prob.models.base.folds import get_fold_groups


def make_records(count, **fields):
    return [Record(text=f"text {n}", **fields) for n in range(count)]


def assign_folds(records, n_folds=5):
    folds = np.full(len(records), -1)
    for fold, (_, test) in enumerate(RecordFolds(n_folds).split(records)):
        folds[test] = fold
    return folds


def test_random_labels_give_chance_accuracy_and_low_confidence():
    generator = np.random.default_rng(0)
    records = [
        Record(
            text=" ".join(map("".join, generator.choice(list("bdfgklmaeiou"), (4, 4)))),
            intent=str(generator.integers(4)),
        )
        for _ in range(100)
    ]
    records += [record.replace(text=record.text.upper()) for record in records]
    result = slu_prob.cross_validate(slu_prob.Pipeline(), records, n_folds=3)
    assert result.overall.intent_accuracy < 0.4
    assert result.overall.intent_log_loss < np.log(4) + 0.15


def test_equal_tokens_or_nbest_texts_share_a_group():
    records = [
        Record(text="It’s  on", state="a"),
        Record(text="it's on", nbest=["its on", "it on"]),
        Record(text="sit on", nbest=[["its on", -1], ["it on", -2]]),
        *make_records(2),
    ]
    assert get_fold_groups(records).tolist() == [0, 0, 0, 1, 2]


def test_a_frequent_utterance_fills_one_fold_and_the_others_are_balanced(caplog):
    folds = assign_folds([Record(text="yes")] * 60 + make_records(40))
    assert len(set(folds[:60])) == 1
    assert sorted(np.bincount(folds)) == [10, 10, 10, 10, 60]
    assert "60 of 100 records are duplicates of 'yes'" in caplog.text
    independent = [Record(text="yes", fold_group=n) for n in range(60)] + make_records(40)
    assert np.bincount(assign_folds(independent)).tolist() == [20] * 5


def test_internal_folds_split_only_unusually_frequent_utterances():
    groups = get_fold_groups([Record(text="yes")] * 60 + make_records(40) * 2)
    assert (len(set(groups[:60])), len(set(groups[60:]))) == (60, 40)
    assert len(set(get_fold_groups(make_records(20) * 30))) == 20


def test_duplicates_merge_dialogues_unless_they_are_common():
    records = [
        Record(text=text, dialogue=n) for n in range(40) for text in ("hello", f"ask {n // 2}")
    ]
    folds = assign_folds(records)
    assert (np.ptp(folds.reshape(20, 4), axis=1) == 0).all()
    assert np.bincount(folds).tolist() == [16] * 5


def test_a_class_of_two_utterances_is_in_every_training_set():
    records = [Record(text=f"text {n}", intent=n // 2) for n in range(60)]
    assert (np.ptp(assign_folds(records).reshape(30, 2), axis=1) > 0).all()


def test_too_few_distinct_utterances_are_an_error():
    with pytest.raises(DataError, match="not 2; the duplicates"):
        assign_folds(make_records(2) * 10)


def test_the_booster_is_not_confident_on_duplicated_noise():
    generator = np.random.default_rng(0)
    X, Y = generator.normal(size=(40, 8)), generator.integers(2, size=(40, 1))
    rows = np.arange(200) % 40
    grouped, ungrouped = (
        BoostedStumps(max_rounds=32).fit(X[rows], Y[rows], groups=groups) for groups in (rows, None)
    )
    assert grouped.predict_proba(X).std() < ungrouped.predict_proba(X).std() / 2


@pytest.mark.parametrize("key", ["dialogue", "call"])
def test_a_few_dialogues_are_never_split(key):
    records = [Record(text=f"text {n}", **{key: n // 5}) for n in range(20)]
    folds = assign_folds(records, 3).reshape(4, 5)
    assert (folds == folds[:, :1]).all()
    with pytest.raises(DataError, match=r"5 folds need .* not 4; .* a dialogue"):
        assign_folds(records, 5)
