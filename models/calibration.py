"""Probability calibration of classifier scores."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from slu_prob.inference.optimization.log_linear import compute_log_loss, fit_log_linear
from slu_prob.models.base import Model

_MIN_SCALE = 1e-3  # positive, so that calibrating never reorders predictions


class Calibrator(Model):
    """Temperature or Platt scaling, fitted on held-out scores.

    Parameters
    ----------
    exclusive : bool
        Whether each item has exactly one class. If so, the probabilities are
        ``softmax(scale * scores)``. Otherwise each is ``sigmoid(scale * score + shift)``, and
        scores may also be one-dimensional.
    scale : float
        Prior mean of the scale: 1 for scores that are already log-probabilities or log-odds.

    Attributes
    ----------
    scales_ : ndarray of shape (n_sources,)
        Positive scale of each source.
    shift_ : float
        Intercept of the logits.
    loss_ : float
        Mean log loss on the smoothed training targets.

    Notes
    -----
    Scores have shape (item, class). With a third axis of sources, each source gets a separate
    scale and the scaled scores are summed. With few items, a Gaussian prior shrinks the fit towards
    ``scale``, and target smoothing prevents probabilities of 0 or 1. With no items, the fit is the
    prior mean.
    """

    def __init__(self, exclusive: bool = False, scale: float = 1.0) -> None:
        self.exclusive = exclusive
        self.scale = scale

    def fit(
        self, scores: ArrayLike, targets: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the scales and the shift.

        Parameters
        ----------
        scores : array-like of shape (n_items[, n_classes[, n_sources]])
            Finite held-out scores.
        targets : array-like of shape (n_items[, n_classes])
            Class indicators, 0 or 1.
        sample_weight : array-like of shape (n_items,), optional
            Item weights.

        Returns
        -------
        self
        """
        self._reset_fitted_state()
        if not self.scale > 0:
            raise ValueError(f"scale must be positive, not {self.scale!r}")
        sources = _expand_to_3d(scores)
        target_probs = _expand_to_3d(targets)[..., 0]
        if target_probs.shape != sources.shape[:2] or not np.isfinite(sources).all():
            raise ValueError("scores must be finite, with one target for each item and class")
        weight = (
            np.ones(len(target_probs))
            if sample_weight is None
            else np.asarray(sample_weight, float)
        )
        target_probs = self._smooth_targets(target_probs, weight)
        n_sources = sources.shape[2]
        prior_std = np.append(np.full(n_sources, self.scale / 2), 1.0)
        total = max(weight.sum(), 1.0)  # the optimiser's tolerances apply to the mean loss
        weight = weight / total
        if self.exclusive:  # an item with several labels counts once per label
            row_sums = target_probs.sum(axis=1)
            target_probs, weight = target_probs / row_sums[:, None], weight * row_sums
        optimum, _ = fit_log_linear(
            target_probs,
            weight,
            exclusive=self.exclusive,
            shared_features=np.dstack([sources, np.ones(target_probs.shape)]),
            prior_mean=np.append(np.full(n_sources, self.scale / n_sources), 0.0),
            prior_precision=prior_std**-2 / total,
            lower_bounds=np.append(np.full(n_sources, _MIN_SCALE), -np.inf),
        )
        self.scales_, self.shift_ = optimum[:-1], float(optimum[-1])
        losses, _ = compute_log_loss(self.compute_logits(sources), target_probs, self.exclusive)
        self.loss_ = float(weight @ losses)
        return self

    def compute_logits(self, scores: ArrayLike) -> np.ndarray:
        """Scale and shift the scores.

        Parameters
        ----------
        scores : array-like of shape (n_items[, n_classes[, n_sources]])
            Uncalibrated scores.

        Returns
        -------
        ndarray of shape (n_items[, n_classes])
        """
        self._require_fitted()
        score_array = np.asarray(scores)
        logits: np.ndarray = _expand_to_3d(score_array) @ self.scales_ + self.shift_
        return logits.reshape(score_array.shape[:2])

    def predict_proba(self, scores: ArrayLike) -> np.ndarray:
        """Convert scores to calibrated probabilities.

        Parameters
        ----------
        scores : array-like of shape (n_items[, n_classes[, n_sources]])
            Uncalibrated scores.

        Returns
        -------
        ndarray of shape (n_items[, n_classes])
        """
        logits = self.compute_logits(scores)
        if not self.exclusive:
            return np.asarray(expit(logits))
        # SciPy's softmax has a high call overhead.
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def _smooth_targets(self, targets: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Apply Platt's smoothing: n correct predictions support odds of at most about n to 1."""
        if self.exclusive:
            smoothing = 1 / (weight.sum() + 2)
            return np.asarray((1 - smoothing) * targets + smoothing / targets.shape[1])
        n_true, n_false = (weight @ targets).sum(), (weight @ (1 - targets)).sum()
        return np.asarray(targets * (n_true + 1) / (n_true + 2) + (1 - targets) / (n_false + 2))


def _expand_to_3d(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values, float)
    return array.reshape(array.shape + (1,) * (3 - array.ndim))
