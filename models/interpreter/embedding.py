"""Label scores from the embeddings of a pretrained encoder."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.special import log_softmax

from slu_prob.inference.optimization.log_linear import fit_log_linear
from slu_prob.models.features.encoder import SentenceEncoder
from slu_prob.models.interpreter.features import NONE, Examples, TokenizedText, flatten_hypotheses
from slu_prob.models.interpreter.scorers import FacetScorer

_PRIOR_VARIANCE = 10.0  # of each coefficient; the embeddings have unit norm
_MAX_ITERATIONS = 60
_NAME_SCALE = 10.0  # scales cosines to about the magnitude of log-odds


class EmbeddingScorer(FacetScorer):
    """Scorer of sentence embeddings, computed from the lower-cased tokens.

    Channel 0 is a softmax regression's log posterior minus its log prior; it is computed out of
    fold for training utterances. Channel 1 is the scaled cosine between the text and the label's
    name, centred on its training mean. Underscores in names are read as spaces.

    ``encoder`` must be fitted. Clones share it, including its embedding cache.
    """

    def __init__(self, encoder: SentenceEncoder) -> None:
        self.encoder = encoder

    def __sklearn_clone__(self) -> Self:
        return type(self)(self.encoder)

    def fit(self, examples: Examples) -> Self:
        self._reset_fitted_state()
        self.labels_ = examples.unique_labels
        vectors, targets = self._encode_texts(examples.texts), examples.targets(self.labels_)
        soft_targets = targets / targets.sum(axis=1, keepdims=True)
        counts = examples.weights @ soft_targets
        self.log_prior_ = np.log(counts / counts.sum())
        self.mean_vector_ = np.average(vectors, axis=0, weights=examples.weights).astype(np.float32)
        _, self.coef_ = fit_log_linear(
            soft_targets,
            examples.weights,
            exclusive=True,
            item_features=self._build_features(vectors),
            offset=self.log_prior_,
            prior_precision=1 / _PRIOR_VARIANCE,
            dtype=np.float32,
            maxiter=_MAX_ITERATIONS,
            ftol=1e-6,
        )
        return self

    def score(self, texts: Sequence[TokenizedText], labels: Sequence[str]) -> np.ndarray:
        """Return both channels. Channel 1 needs no examples, so it also covers unseen labels."""
        name_vectors = self.encoder.transform([label.replace("_", " ") for label in labels])
        name_vectors[[label == NONE for label in labels]] = 0
        plain_texts, weights = flatten_hypotheses(texts)
        similarity = (
            _NAME_SCALE
            * (weights @ self._encode_texts(plain_texts) - self.mean_vector_)
            @ name_vectors.T
        )
        return np.concatenate([super().score(texts, labels), similarity[None, ..., None]], axis=3)

    def _score(self, texts: Sequence[TokenizedText]) -> np.ndarray:
        logits = self._build_features(self._encode_texts(texts)) @ self.coef_ + self.log_prior_
        return np.asarray(log_softmax(logits, axis=1) - self.log_prior_)[..., None]

    def _encode_texts(self, texts: Sequence[TokenizedText]) -> np.ndarray:
        return self.encoder.transform([" ".join(text.tokens) for text in texts])

    def _build_features(self, vectors: np.ndarray) -> np.ndarray:
        # An intercept no larger than the other columns keeps the problem well conditioned.
        return np.pad(vectors - self.mean_vector_, [(0, 0), (0, 1)], constant_values=0.2)
