"""The "bayesian" intent scorer: softmax regression with a variational posterior."""

from functools import cached_property
from threading import Lock
from typing import Self

import jax
import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array
from scipy.special import log_softmax, logsumexp

from slu_prob.models.intent.scorers import IntentScorer

_N_STEPS, _BATCH_SIZE = 1500, 256
_N_PREDICTIVE_DRAWS = 32  # draws averaged in a prediction
_MAX_NGRAMS = 12_000  # those with the largest column norms; bounds SVD time and model size
_NUMPYRO_LOCK = Lock()  # NumPyro's handler stack is shared by all threads


class PosteriorScorer(IntentScorer):
    """A scorer whose scores are log posterior predictive probabilities.

    The regression inputs are projections on the leading singular vectors of the 12,000
    highest-weighted n-grams. They are few enough for the data to inform each weight, and
    uncorrelated, as a mean-field posterior assumes. SVI fits it with optax's Adam.

    Attributes
    ----------
    columns_ : ndarray of shape (n_selected,)
        Indices of the selected features.
    basis_ : ndarray of shape (n_selected, n_components)
        Their singular vectors.
    mean_, std_ : ndarray of shape (n_components, n_intents)
        Posterior mean and standard deviation of each weight.
    """

    default_scale = 1.0

    def __init__(self, prior_scale: float = 5.0, n_components: int = 256, seed: int = 0) -> None:
        self.prior_scale = prior_scale
        self.n_components = n_components
        self.seed = seed

    def prepare_features(self, features: csr_array) -> None:
        from sklearn.utils.extmath import randomized_svd

        squared_norms = features.power(2).sum(axis=0)
        self.columns_ = np.sort(np.argsort(-squared_norms, kind="stable")[:_MAX_NGRAMS])
        self.basis_ = np.zeros((0, 1), np.float32)
        if self.columns_.size:
            selected = features[:, self.columns_]
            rank = min(self.n_components, *selected.shape)
            *_, directions = randomized_svd(selected, rank, n_iter=2, random_state=self.seed)
            self.basis_ = np.ascontiguousarray(directions.T)

    def transform_features(self, features: csr_array) -> Float[np.ndarray, "utterance component"]:
        return np.asarray(features[:, self.columns_] @ self.basis_)

    def fit(self, features: csr_array, targets: np.ndarray, weights: np.ndarray) -> Self:
        # NumPyro is slow to import.
        from slu_prob.inference.optimization.regression import fit_weights

        # Rows are sampled in proportion to their weights, so all share one likelihood scale.
        total, generator = weights.sum(), np.random.default_rng(self.seed)
        probabilities = weights / total if total else None
        batches = generator.choice(len(weights), (_N_STEPS, _BATCH_SIZE), p=probabilities)
        data = (
            self.transform_features(features),
            targets.argmax(axis=1),
            batches,
            total / _BATCH_SIZE,
        )
        with _NUMPYRO_LOCK, jax.enable_x64(False):
            fitted = fit_weights(self.seed, *data, targets.shape[1], float(self.prior_scale))
        self.mean_, self.std_ = map(np.asarray, fitted)
        return self

    def compute_scores(self, features: csr_array) -> np.ndarray:
        components = self.transform_features(features)
        total = np.full((len(components), self.mean_.shape[1]), -np.inf)
        for weights in self._antithetic_draws:
            total = np.logaddexp(total, _compute_log_probs(components, weights))
        return np.asarray(total - logsumexp(total, axis=1, keepdims=True))

    def sample_weights(self, n_draws: int) -> Float[np.ndarray, "draw component intent"]:
        """Sample independent weight matrices. The seed is fixed, so calls are repeatable."""
        noise = np.random.default_rng(self.seed).standard_normal((n_draws, *self.mean_.shape))
        return np.asarray(self.mean_ + self.std_ * noise, np.float32)

    def log_likelihood(
        self, features: csr_array, labels: np.ndarray, n_draws: int
    ) -> Float[np.ndarray, "draw utterance"]:
        """Return the log probability of each utterance's label under each `sample_weights` draw."""
        components, rows = self.transform_features(features), np.arange(len(labels))
        return np.array(
            [
                _compute_log_probs(components, weights)[rows, labels]
                for weights in self.sample_weights(n_draws)
            ]
        )

    @cached_property
    def _antithetic_draws(self) -> np.ndarray:
        """Draws paired with their reflections about the mean, to reduce Monte Carlo variance."""
        half = self.sample_weights(_N_PREDICTIVE_DRAWS // 2)
        return np.concatenate([half, 2 * self.mean_ - half])


def _compute_log_probs(components: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.asarray(log_softmax(components @ weights, axis=1))
