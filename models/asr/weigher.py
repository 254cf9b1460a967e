"""Conversion of ASR scores or ranks to hypothesis probabilities."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from numbers import Real
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from slu_prob.data import Record, RecordLike, as_record, as_records, best_hypotheses
from slu_prob.data.speech.hypotheses import MAX_HYPOTHESES
from slu_prob.models.asr.hypothesis_batch import HypothesisBatch, as_nbest
from slu_prob.models.base import Model, check_count

LabelProbabilities = Float[np.ndarray, "hypotheses labels"]
type HypothesisEvaluator = Callable[[list[Record], HypothesisBatch], Sequence[LabelProbabilities]]

_SEARCH_GRID = np.geomspace(1e-3, 10, 41)
_PRIOR_STD = 1.0  # of the zero-mean normal prior on log(scale) and log(decay)
# Added to each probability, so that a mislabelled record cannot dominate the fit.
_PROBABILITY_EPSILON = 1e-3


class HypothesisWeigher(Model):
    """Converter of ASR scores or ranks to hypothesis probabilities.

    Parameters
    ----------
    scale : float or None
        A scored path has weight ``exp(scale * score)``. None estimates it.
    decay : float or None
        An unscored hypothesis has weight ``rank ** -decay``. None estimates it.
    max_hypotheses : int
        Number of most probable distinct strings kept per record, with renormalised weights.

    Attributes
    ----------
    scale_, decay_ : float
        The fixed values or the estimates. An estimate is between 0.001 and 10, and is 1 without
        validation data. A lattice's scale is then the reciprocal of its ``lm_weight``.

    Notes
    -----
    To change a fitted pipeline's scale, set
    ``pipeline.weigher_ = HypothesisWeigher(scale=0.08).fit()``. Only the pipeline and an
    interpreter trained on n-best lists use hypotheses; other models use ``text``.
    """

    def __init__(
        self,
        scale: float | None = None,
        decay: float | None = None,
        max_hypotheses: int = MAX_HYPOTHESES,
    ) -> None:
        self.scale = scale
        self.decay = decay
        self.max_hypotheses = max_hypotheses

    def fit(
        self, records: Iterable[RecordLike] = (), evaluator: HypothesisEvaluator | None = None
    ) -> Self:
        """Estimate ``scale_`` and ``decay_`` by a grid search for the maximum a posteriori values.

        Parameters
        ----------
        records : iterable of RecordLike
            Labelled validation records. Those without hypotheses are ignored.
        evaluator : callable, optional
            ``evaluator(records, hypotheses)`` applies a model that was not trained on ``records``
            to their `HypothesisBatch`. For each record, it returns the probability of each gold
            label under each hypothesis, as an array of shape (n_hypotheses, n_labels).

        Returns
        -------
        HypothesisWeigher
            The fitted estimator.
        """
        self._reset_fitted_state()
        self._check_settings()
        self.scale_ = 1.0 if self.scale is None else float(self.scale)
        self.decay_ = 1.0 if self.decay is None else float(self.decay)
        asr_records = [record for record in as_records(records) if record.has_hypotheses]
        if evaluator is None or not asr_records:
            return self
        scale_scores, decay_scores = np.zeros((2, len(_SEARCH_GRID)))
        for record, label_probs in zip(
            asr_records, evaluator(asr_records, self.build_batch(asr_records)), strict=True
        ):
            if _is_scored(record):
                nbest = best_hypotheses(record, self.max_hypotheses, self._get_scale(record))
                log_weights = nbest.log_shares_at(_SEARCH_GRID)
                scale_scores += record.weight * _compute_log_likelihoods(log_weights, label_probs)
            if record.nbest is not None:  # the ranks of a scored list also inform the decay
                log_weights = -np.outer(_SEARCH_GRID, np.log1p(np.arange(len(label_probs))))
                decay_scores += record.weight * _compute_log_likelihoods(log_weights, label_probs)
        if self.scale is None:
            self.scale_ = _find_map_estimate(scale_scores)
        if self.decay is None:
            self.decay_ = _find_map_estimate(decay_scores)
        return self

    def weigh(self, record: RecordLike) -> list[tuple[str, float]]:
        """Compute the probabilities of a record's hypotheses.

        Parameters
        ----------
        record : RecordLike
            A record with ASR output.

        Returns
        -------
        list of (str, float)
            The distinct hypotheses and their probabilities, best first.
        """
        self._require_fitted()
        record = as_record(record)
        nbest = best_hypotheses(record, self.max_hypotheses, self._get_scale(record))
        return list(zip(nbest.texts, nbest.weights.tolist(), strict=True))

    def build_batch(self, records: Iterable[Record]) -> HypothesisBatch:
        """Collect the weighted hypotheses of ``records`` in one batch.

        Parameters
        ----------
        records : iterable of Record
            Utterances. One without ASR output is its own only hypothesis.

        Returns
        -------
        HypothesisBatch
            The hypotheses, each with its record's dialogue state. Those with the same text and
            state share one `Record` object.
        """
        make_record = cache(lambda **fields: Record(**fields))  # wrapping the class itself is slow
        return HypothesisBatch(
            [
                (make_record(text=text, state=record.state), weight)
                for text, weight in self.weigh(record)
            ]
            if record.has_hypotheses
            else [(record, 1.0)]
            for record in records
        )

    def rescore_record(self, record: Record) -> Record:
        """Replace a record's ASR output with an n-best list scored by log probability.

        Parameters
        ----------
        record : Record
            Any record.

        Returns
        -------
        Record
            A rescored copy, or ``record`` itself if it has no hypotheses.
        """
        if not record.has_hypotheses:
            return record
        nbest = as_nbest(self.weigh(record))
        return record.drop_hypotheses().model_copy(update={"nbest": nbest})

    def _get_scale(self, record: Record) -> float:
        if record.lattice is not None and self.scale is None and self.scale_ == 1:
            return 1 / record.lattice.lm_weight
        return self.scale_ if _is_scored(record) else self.decay_

    def _check_settings(self) -> None:
        check_count("max_hypotheses", self.max_hypotheses)
        for name in "scale", "decay":
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) < np.inf):
                raise ValueError(f"{name} must be None or a finite number >= 0, not {value!r}")


def _is_scored(record: Record) -> bool:
    return record.nbest is None or record.nbest[0].score is not None


def _compute_log_likelihoods(
    log_weights: Float[np.ndarray, "grid hypotheses"], label_probs: LabelProbabilities
) -> np.ndarray:
    return np.asarray(
        np.log(softmax(log_weights, axis=1) @ label_probs + _PROBABILITY_EPSILON).sum(axis=1)
    )


def _find_map_estimate(log_likelihoods: np.ndarray) -> float:
    log_prior = -((np.log(_SEARCH_GRID) / _PRIOR_STD) ** 2) / 2
    return float(_SEARCH_GRID[np.argmax(log_likelihoods + log_prior)].round(6))
