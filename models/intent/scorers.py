"""Intent scorers. `IntentClassifier` provides folds, calibration, rankings and decisions."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from slu_prob.models.base import Model
from slu_prob.models.base.linear_svm import compute_svm_margins, fit_svm
from slu_prob.models.features.ngrams import TfIdf

_COSINE_EPSILON = 1e-3  # keeps the log cosine finite for an intent that shares no n-gram
# Log-odds of a typical training utterance's intent against the mean of the other intents.
_TYPICAL_MARGIN = 8.0


class IntentScorer(Model, ABC):
    """The interface for a ``kind`` of `IntentClassifier`, which only fits and scores.

    Scores times ``default_scale`` are approximately logits. If ``has_correction`` is true, one
    temperature is insufficient, and the calibrator also weights `compute_correction`.
    """

    default_scale: ClassVar[float]
    has_correction: ClassVar[bool] = False

    def create_vectorizer(self) -> TfIdf:
        """Return the unfitted vectorizer for this scorer's features."""
        return TfIdf()

    def prepare_features(self, features: csr_array) -> None:
        """Fit the unsupervised state, which the folds' shallow copies share."""

    @abstractmethod
    def fit(self, features: csr_array, targets: np.ndarray, weights: np.ndarray) -> Self:
        """Fit to boolean ``targets`` (utterance, intent). Rows with weight 0 are ignored."""

    @abstractmethod
    def compute_scores(self, features: csr_array) -> np.ndarray:
        """Return scores (utterance, intent), which are equal for a text with no known feature."""

    def compute_support(self, scores: np.ndarray) -> np.ndarray:
        """Return the best intent's margin over the others' mean, scaled to about 1 if typical."""
        best = scores.max(axis=1)
        mean_of_rest = (scores.sum(axis=1) - best) / max(scores.shape[1] - 1, 1)
        return np.asarray((best - mean_of_rest) * self.default_scale / _TYPICAL_MARGIN)

    def compute_correction(self, scores: np.ndarray) -> np.ndarray:
        """Return a second set of scores that ranks the intents in the same order.

        These are damped scores, which let the temperature increase with `compute_support`.
        """
        damping = 0.5 + np.maximum(self.compute_support(scores), 0)
        return scores / damping[:, None]

    def compute_likelihoods(self, scores: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Return the likelihoods that a ranking reports; by default, the probabilities."""
        return probabilities


class MarginScorer(IntentScorer):
    """A linear SVM on word 1-2-grams, character 2-4-grams and the dialogue state.

    Scores are margins. The intercept scales with the known part of the feature vector.
    """

    default_scale = 4.0
    has_correction = True

    def __init__(self, cost: float = 1.0, seed: int = 0) -> None:
        self.cost = cost
        self.seed = seed

    def fit(self, features: csr_array, targets: np.ndarray, weights: np.ndarray) -> Self:
        self.coef_ = fit_svm(features, targets, self.cost * weights, self.seed)
        return self

    def compute_scores(self, features: csr_array) -> np.ndarray:
        return compute_svm_margins(features, self.coef_)


class CosineScorer(IntentScorer):
    """The action classifier of Ekanadham and Huerta, on word 1-3-grams and the dialogue state.

    Each intent is one document: the sum of its utterances' vectors, weighted by inverse document
    frequency over intents. The likelihood is the cosine with that document, and the score is
    ``log(cosine + 0.001)``. An intent's odds against the best are therefore a fitted increasing
    function of the ratio of their cosines, each plus 0.001. With at least 200 validation
    utterances, calibration adds a multiple of each cosine's ratio to the best.
    """

    default_scale = 3.0
    has_correction = True

    def create_vectorizer(self) -> TfIdf:
        return TfIdf(order=3, characters=False)

    def fit(self, features: csr_array, targets: np.ndarray, weights: np.ndarray) -> Self:
        documents = _clip_row_norms(features).T @ (targets * weights[:, None])
        document_frequency = np.maximum(np.count_nonzero(documents, axis=1, keepdims=True), 1)
        documents *= np.log((targets.shape[1] + 1) / document_frequency)
        norms = np.linalg.norm(documents, axis=0)
        self.coef_ = np.asarray(documents / np.where(norms > 0, norms, 1), np.float32)
        return self

    def compute_scores(self, features: csr_array) -> np.ndarray:
        cosines = (_clip_row_norms(features) @ self.coef_).astype(float)
        return np.asarray(np.log(cosines + _COSINE_EPSILON))

    def compute_support(self, scores: np.ndarray) -> np.ndarray:
        """Return 3 times the best cosine, which rarely exceeds 1/3 for a single utterance."""
        return np.asarray(3 * np.exp(scores.max(axis=1)))

    def compute_correction(self, scores: np.ndarray) -> np.ndarray:
        """Return each likelihood as a fraction of the best.

        The exponent of a pure power of the cosine is dominated by the rare intents with a cosine
        near zero, which makes the best intent underconfident.
        """
        return np.exp(scores - scores.max(axis=1, keepdims=True))

    def compute_likelihoods(self, scores: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return np.asarray(np.maximum(np.exp(scores) - _COSINE_EPSILON, 0).round(12))


def _clip_row_norms(features: csr_array) -> csr_array:
    """Scale rows down to unit norm. Rows that unknown n-grams made shorter are unchanged."""
    norms = np.sqrt(features.power(2).sum(axis=1))
    return csr_array(features / np.maximum(norms, 1)[:, None])
