"""Intent features: n-grams, dialogue state and optional sentence embeddings."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from slu_prob.data import Record, words
from slu_prob.models.base import Model
from slu_prob.models.features.encoder import SentenceEncoder
from slu_prob.models.features.ngrams import TfIdf, is_blank


class FeatureRows(NamedTuple):
    """The tokens and feature row of each utterance. A punctuation-only text has no tokens."""

    token_lists: list[list[str]]
    features: csr_array

    def select_validation_rows(
        self, validation_mask: np.ndarray, training_mask: np.ndarray
    ) -> "FeatureRows":
        """Return the validation rows, zeroing the features that no training row has."""
        features = self.features[validation_mask]
        features.data *= (training_mask @ abs(self.features) > 0)[features.indices]
        return FeatureRows(
            [self.token_lists[row] for row in np.flatnonzero(validation_mask)], features
        )


class IntentFeatureExtractor(Model):
    """The concatenated features of ``ngrams`` and of an optional, already fitted ``encoder``."""

    def __init__(self, ngrams: TfIdf, encoder: SentenceEncoder | None = None) -> None:
        self.ngrams = ngrams
        self.encoder = encoder

    def fit_transform(self, records: list[Record]) -> FeatureRows:
        token_lists, states = _tokenize_records(records)
        rows = self._append_embeddings(token_lists, self.ngrams.fit_transform(token_lists, states))
        rows.features.sort_indices()  # else SciPy sorts in place while other folds are reading
        return rows

    def transform(self, records: list[Record]) -> FeatureRows:
        token_lists, states = _tokenize_records(records)
        return self._append_embeddings(token_lists, self.ngrams.transform(token_lists, states))

    def mask_state_features(self, features: csr_array) -> csr_array:
        """Zero the dialogue-state features; return ``features`` itself if it has none."""
        if (
            not self._state_columns.size
            or not (is_state := np.isin(features.indices, self._state_columns)).any()
        ):
            return features
        values = np.where(is_state, 0, features.data)
        return csr_array((values, features.indices, features.indptr), features.shape)

    @cached_property
    def _state_columns(self) -> np.ndarray:
        return self.ngrams.find_tag_columns()

    def _append_embeddings(self, token_lists: list[list[str]], ngrams: csr_array) -> FeatureRows:
        if self.encoder is None:
            return FeatureRows(token_lists, ngrams)
        vectors = self.encoder.transform([" ".join(tokens) for tokens in token_lists])
        vectors[[not tokens for tokens in token_lists]] = 0
        return FeatureRows(token_lists, hstack([ngrams, csr_array(vectors)], format="csr"))


def _tokenize_records(records: list[Record]) -> tuple[list[list[str]], list[tuple[str, ...]]]:
    token_lists = (words(record.text) for record in records)
    return [[] if is_blank(t) else t for t in token_lists], [record.state for record in records]
