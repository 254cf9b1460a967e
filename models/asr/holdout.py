"""Fitting of the hypothesis weigher on validation dialogues, with models trained on the others."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import compress

import numpy as np
from scipy.special import expit
from sklearn.base import clone

from slu_prob.data import Record
from slu_prob.models.annotation.spans import is_complete
from slu_prob.models.asr.hypothesis_batch import HypothesisBatch
from slu_prob.models.asr.training_records import group_by_dialogue
from slu_prob.models.asr.value_cache import SlotValueCache
from slu_prob.models.asr.weigher import HypothesisWeigher
from slu_prob.models.base.folds import make_validation_masks
from slu_prob.models.intent.scorers import MarginScorer
from slu_prob.models.interpreter import NONE, Examples, TokenizedText
from slu_prob.models.interpreter.scorers import LinearScorer
from slu_prob.models.progress import reporting, start_task
from slu_prob.models.routing import JointPrediction, Router

_MIN_NBEST_RECORDS, _TARGET_VALIDATION_SIZE, _MIN_FOLDS = 20, 1000, 3


def fit_weigher(
    weigher: HypothesisWeigher,
    router: Router,
    cache: SlotValueCache,
    records: list[Record],
    seed: int,
) -> None:
    """Fit ``weigher`` in place, using a holdout model cloned from the template ``router``.

    The holdout model is a router and one linear model per facet, trained on the transcripts outside
    the validation set. It is skipped if too few records have hypotheses, or if both ``scale`` and
    ``decay`` are fixed.
    """
    is_validation = select_validation_dialogues(records, seed)
    if is_validation is None or None not in (weigher.scale, weigher.decay):
        weigher.fit()
        return
    advance = start_task("Weighing hypotheses", 1)
    with reporting(None):
        holdout_model = _HoldoutModel(
            router, cache, list(compress(records, ~is_validation)), records, seed
        )
        weigher.fit(compress(records, is_validation), holdout_model.score_hypotheses)
    advance(1)


def select_validation_dialogues(records: list[Record], seed: int) -> np.ndarray | None:
    """Return a mask of the validation records, or None if fewer than 20 records have hypotheses.

    The mask selects whole dialogues: up to a third of the records with hypotheses, or about 1,000.
    """
    has_hypotheses = np.array([record.has_hypotheses for record in records])
    if has_hypotheses.sum() < _MIN_NBEST_RECORDS:
        return None
    groups = group_by_dialogue(records)
    n_folds = max(_MIN_FOLDS, int(has_hypotheses.sum()) // _TARGET_VALIDATION_SIZE)
    return np.isin(
        groups,
        groups[has_hypotheses][make_validation_masks(groups[has_hypotheses], n_folds, seed)[0]],
    )


def fit_holdout_router(
    router: Router, training_records: list[Record], all_records: list[Record]
) -> Router:
    """Return a clone of ``router`` fitted on ``training_records``, a subset of ``all_records``."""
    template: Router = clone(router).set_params(tag_unlabelled=False)
    template.tagger = template.tagger and template.tagger.clone_for_fold(
        training_records, all_records
    )
    return template.fit(training_records)


class _HoldoutModel:
    """A router and one linear model per facet, fitted on the texts of ``training_records``."""

    def __init__(
        self,
        router: Router,
        cache: SlotValueCache,
        training_records: list[Record],
        all_records: list[Record],
        seed: int,
    ) -> None:
        self._router = fit_holdout_router(router, training_records, all_records)
        self._cache = cache
        texts = list(map(TokenizedText.from_record, training_records))
        self._scorers = {
            facet: LinearScorer(seed).fit(Examples.of(facet, training_records, texts))
            for facet in sorted({facet for record in training_records for facet in record.facets})
        }

    def score_hypotheses(
        self, records: list[Record], hypotheses: HypothesisBatch
    ) -> list[np.ndarray]:
        """Return each record's gold label probabilities: the ``evaluator`` of the weigher's fit."""
        predictions, texts = (
            self._router.predict(hypotheses.records),
            list(map(TokenizedText.from_record, hypotheses.records)),
        )
        probabilities = {
            facet: expit(
                MarginScorer.default_scale * scorer.score(texts, scorer.labels_)[0, ..., 0]
            )
            for facet, scorer in self._scorers.items()
        }
        scores = []
        for record, rows in zip(records, hypotheses.rows, strict=True):
            nbest = [(hypotheses.records[row].text, predictions[row]) for row in rows]
            gold_probabilities = [
                *self._score_intent(record, nbest),
                *self._score_slots(record, nbest),
            ]
            for facet in record.facets.keys() & probabilities.keys():
                is_gold = np.isin(self._scorers[facet].labels_, record.facets[facet] or [NONE])
                gold_probabilities += list(
                    np.where(is_gold, probabilities[facet][rows], 1 - probabilities[facet][rows]).T
                )
            scores.append(np.reshape(gold_probabilities, (-1, len(rows))).T)
        return scores

    def _score_intent(
        self, gold: Record, nbest: list[tuple[str, JointPrediction]]
    ) -> Iterator[np.ndarray]:
        classifier = self._router.classifier_
        if classifier is not None and gold.intent in classifier.intents_:
            column = classifier.intents_.index(gold.intent)
            yield np.array([prediction.intents[column] for _, prediction in nbest])

    def _score_slots(
        self, gold: Record, nbest: list[tuple[str, JointPrediction]]
    ) -> Iterator[np.ndarray]:
        """Yield, per predicted slot value, the probabilities of its gold presence or absence."""
        probabilities_by_value: dict[Hashable, np.ndarray] = defaultdict(
            lambda: np.zeros(len(nbest))
        )
        for row, (text, prediction) in enumerate(nbest):
            for span in prediction.tagging.likely if prediction.tagging else ():
                span_probabilities = probabilities_by_value[self._cache.get_value_key(text, span)]
                span_probabilities[row] = max(span_probabilities[row], span.probability)
        gold_values = {self._cache.get_value_key(gold.text, slot) for slot in gold.slots or ()}
        for value, probabilities in probabilities_by_value.items():
            if value in gold_values or is_complete(gold):
                yield probabilities if value in gold_values else 1 - probabilities
