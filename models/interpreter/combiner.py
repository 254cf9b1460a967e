"""Log-linear combination of the upstream models' scores."""

from typing import Self

import numpy as np
from jaxtyping import Float

from slu_prob.inference.optimization.log_linear import fit_log_linear
from slu_prob.models.base import Model

Channels = Float[np.ndarray, "texts labels channels"]
TextFeatures = Float[np.ndarray, "texts features"]

_MAX_ITERATIONS = 100


class LogLinearCombiner(Model):
    """Model whose logits are linear in each label's channels and in the text features.

    The channel weights are shared by all labels, so a few examples per label suffice. The text
    feature weights are per label. Every weight has a Gaussian prior with unit variance.

    Parameters
    ----------
    exclusive : bool
        Whether to apply a softmax over labels, rather than a sigmoid per label.
    prior_mean, lower_bounds : ndarray of shape (n_channels,)
        Prior mean and lower bound of each channel weight.
    """

    shared_weights_: Float[np.ndarray, " channels"]
    label_weights_: Float[np.ndarray, "features labels"]

    def __init__(self, exclusive: bool, prior_mean: np.ndarray, lower_bounds: np.ndarray) -> None:
        self.exclusive = exclusive
        self.prior_mean = prior_mean
        self.lower_bounds = lower_bounds

    def fit(
        self,
        channels: Channels,
        text_features: TextFeatures,
        targets: np.ndarray,
        weights: np.ndarray,
    ) -> Self:
        """Fit the MAP weights. If ``exclusive``, a text's labels share its loss equally."""
        self._reset_fitted_state()
        _, n_labels, n_channels = channels.shape
        padding = 0, text_features.shape[1] * n_labels
        # Precondition by the approximate posterior standard deviation, for faster convergence.
        curvature = np.append(
            channels.reshape(-1, n_channels).var(axis=0) * weights.sum(),
            np.repeat(weights @ text_features**2 / n_labels, n_labels),
        )
        self.shared_weights_, self.label_weights_ = fit_log_linear(
            targets / targets.sum(axis=1, keepdims=True) if self.exclusive else targets,
            weights,
            exclusive=self.exclusive,
            shared_features=channels,
            item_features=text_features,
            prior_mean=np.pad(self.prior_mean, padding),
            lower_bounds=np.pad(self.lower_bounds, padding, constant_values=-np.inf),
            step_scale=(1 + curvature / 10) ** -0.5,
            dtype=np.float32,
            maxiter=_MAX_ITERATIONS,
            ftol=1e-6,
        )
        return self

    def compute_logits(
        self, channels: Channels, text_features: TextFeatures
    ) -> Float[np.ndarray, "texts labels"]:
        shared_logits = channels.reshape(-1, len(self.shared_weights_)) @ self.shared_weights_
        return np.asarray(
            shared_logits.reshape(channels.shape[:2]) + text_features @ self.label_weights_
        )

    def expand_labels(self, is_fitted: np.ndarray) -> Self:
        """Add the labels where ``is_fitted`` is false, with the fitted values' mean weights."""
        value_weights = self.label_weights_[:, :-1]
        mean_weights = value_weights.sum(axis=1, keepdims=True) / max(value_weights.shape[1], 1)
        label_weights = np.repeat(mean_weights, len(is_fitted), axis=1)
        label_weights[:, is_fitted] = self.label_weights_
        self.label_weights_ = label_weights
        return self
