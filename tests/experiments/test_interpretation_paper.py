"""The baselines, the statistics and the folds of experiments/papers/interpretation.py."""

import numpy as np
import pytest

from experiments.accuracy.genre_errors import format_error_rate, format_mcnemar_p
from experiments.papers import interpretation
from experiments.papers.interpretation_baselines import (
    predict_with_dictionary,
    predict_with_language_model,
)
from slu_prob.data import Record
from slu_prob.models import KneserNeyLM
from slu_prob.models.base.folds import make_validation_masks
from slu_prob.models.interpreter.features import TokenizedText, TokenSpan


def make_text(line, slot_length=0):
    return TokenizedText(
        line.split(), [TokenSpan("genre", 0, slot_length, 1.0)] if slot_length else []
    )


def test_the_dictionary_learns_its_entries_and_prefers_the_longest():
    train = [make_text("dark film", 1), make_text("dark comedy film", 2), make_text("any film")]
    test = [make_text("a dark comedy"), make_text("a dark one"), make_text("darkness")]
    assert list(predict_with_dictionary(train, np.eye(3, dtype=bool), test)) == [1, 0, 2]


def test_only_naive_bayes_reads_outside_the_slots():
    model = KneserNeyLM(1).fit([["joke"] * 5, ["ghost"] * 5], [["comedy"], ["horror"]])
    arguments = (
        model,
        np.eye(3, dtype=bool),
        [make_text("joke ghost ghost ghost", 1), make_text("ghost")],
    )
    assert list(predict_with_language_model(*arguments)) == [0, 2]
    assert list(predict_with_language_model(*arguments, naive_bayes=True)) == [
        1,
        2,
    ]


def test_the_paired_test_counts_only_disagreements():
    errors, reference = np.arange(100) < 50, np.arange(100) < 45
    assert float(format_mcnemar_p(errors, reference)) == pytest.approx(2 / 2**5, abs=1e-3)
    assert format_error_rate(errors) == "50.0 (40.4-59.6)"


def test_no_tagger_trains_on_the_test_fold_or_on_the_records_it_tags(monkeypatch):
    class SpyTagger:
        def __init__(self, random_state):
            pass

        def fit(self, records):
            self.fitted_records = set(records)
            return self

        def predict_spans(self, records, min_probability):
            tagged = list(records)
            assert self.fitted_records.isdisjoint(tagged)
            training_records.update(self.fitted_records)
            return [[] for _ in tagged]

    monkeypatch.setattr(interpretation, "SemiCRFTagger", SpyTagger)
    records, training_records = [Record(text=str(n)) for n in range(20)], set()
    folds = make_validation_masks(20, 5, 0)
    for test_mask, _ in zip(folds, interpretation.estimate_slots(records, folds), strict=True):
        assert [record not in training_records for record in records] == list(test_mask)
        training_records.clear()
