"""Calibration metrics: whether predictions made with probability p are correct at rate p."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

N_BINS = 15
_MIN_PROBABILITY = 1e-7  # float32 cannot resolve a probability closer to 1 than this
_N_SIMULATIONS = 1000


class Reliability(NamedTuple):
    """Predicted probabilities with their outcomes, as returned by `reliability`.

    Attributes
    ----------
    probability : ndarray of shape (n_predictions,)
        Probability of each prediction.
    is_right : ndarray of shape (n_predictions,)
        Whether each prediction was correct.
    """

    probability: np.ndarray
    is_right: np.ndarray

    @property
    def bins(self) -> np.ndarray:
        """The index of each prediction's bin, out of 15 equal-width bins."""
        return np.asarray(np.minimum(self.probability * N_BINS, N_BINS - 1), int)

    @property
    def gaps(self) -> np.ndarray:
        return np.asarray(self.probability - self.is_right)

    @property
    def losses(self) -> np.ndarray:
        outcome_prob = np.where(self.is_right, self.probability, 1 - self.probability)
        return np.asarray(-np.log(np.maximum(outcome_prob, _MIN_PROBABILITY)))

    @property
    def error(self) -> float:
        """The expected calibration error: the mean absolute gap per bin, weighted by bin size."""
        return float(np.abs(np.bincount(self.bins, self.gaps)).sum() / len(self.probability))

    @property
    def log_loss(self) -> float:
        """The mean negative log-likelihood of the outcomes, in nats."""
        return float(self.losses.mean())

    @property
    def chance_error(self) -> float:
        """The simulated 95th percentile of `error` under perfect calibration."""
        bins = self.bins
        sizes, expected = np.bincount(bins), np.bincount(bins, self.probability)
        mean = expected / np.maximum(sizes, 1)
        n_correct = np.random.default_rng(0).binomial(sizes, mean, (_N_SIMULATIONS, len(sizes)))
        return float(np.quantile(np.abs(expected - n_correct).sum(axis=1), 0.95) / len(bins))


def reliability(probability: ArrayLike, is_right: ArrayLike) -> Reliability:
    """Measure the calibration of predicted probabilities.

    Parameters
    ----------
    probability : array-like of shape (n_predictions,)
        Probability of each prediction, in [0, 1].
    is_right : array-like of shape (n_predictions,)
        Whether each prediction was correct.

    Returns
    -------
    Reliability
        The metrics are its properties ``error``, ``log_loss`` and ``chance_error``.
    """
    predicted, outcomes = np.asarray(probability, float), np.asarray(is_right, bool)
    if predicted.ndim != 1 or predicted.shape != outcomes.shape or not len(predicted):
        raise ValueError(
            "probabilities and outcomes must be non-empty 1-D arrays of equal length, but"
            f" `probability` has shape {predicted.shape} and `is_right` has {outcomes.shape}"
        )
    if not ((predicted >= 0) & (predicted <= 1 + 1e-4)).all():  # sums may round to above 1
        raise ValueError("probabilities must be between 0 and 1")
    return Reliability(np.minimum(predicted, 1), outcomes)
