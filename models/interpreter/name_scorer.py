"""Label scores from occurrences of the label's name in the text."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
import regex

from slu_prob.data import build_vocabulary, encode, words
from slu_prob.models.features.ngrams import build_count_matrix
from slu_prob.models.interpreter.features import Examples, TokenizedText
from slu_prob.models.interpreter.scorers import FacetScorer


class NameScorer(FacetScorer):
    """Scorer of the weighted fraction of a value's name that occurs in the text, from 0 to 1.

    It covers values with too few examples to learn their vocabulary. A word's weight is inversely
    proportional to the number of names that contain it, so "thai" dominates "inform-food-thai".
    """

    def fit(self, examples: Examples) -> Self:
        self._reset_fitted_state()
        self.labels_ = examples.unique_labels
        return self

    def score(self, texts: Sequence[TokenizedText], labels: Sequence[str]) -> np.ndarray:
        # A name needs no examples, so a fold also scores values absent from its training set.
        scorer = (
            self if set(labels) <= set(self.labels_) else self.from_state({}, {"labels_": labels})
        )
        return FacetScorer.score(scorer, texts, labels)

    @cached_property
    def _word_weights(self) -> tuple[dict[str, int], np.ndarray]:
        """The vocabulary of the names, and word weights (word, label) normalised per name."""
        names = [words(regex.sub(r"\p{P}", " ", label)) for label in self.labels_]
        vocabulary = build_vocabulary(names)
        incidence = (
            build_count_matrix(encode(names, vocabulary), len(vocabulary)).sign().toarray().T
        )
        weights = incidence / incidence.sum(axis=1, keepdims=True)
        return vocabulary, weights / np.maximum(weights.sum(axis=0), np.finfo(np.float32).tiny)

    def _score(self, texts: Sequence[TokenizedText]) -> np.ndarray:
        vocabulary, weights = self._word_weights
        word_ids = encode([text.tokens for text in texts], vocabulary)
        return np.asarray(build_count_matrix(word_ids, len(vocabulary)).sign() @ weights)[..., None]
