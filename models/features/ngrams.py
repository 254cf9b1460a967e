"""Word and character n-gram features as sparse matrices."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property, lru_cache
from itertools import chain
from unicodedata import category

import numpy as np
from scipy.sparse import csr_array

from slu_prob.data import Ragged, build_vocabulary, encode
from slu_prob.models.base import Model

type TokenLists = Sequence[Sequence[str]]

# Tokens contain no spaces, so these prefixes prevent collisions between feature groups.
_CHARACTER_PREFIX, _TAG_PREFIX = " ", "  "
_CHARACTER_ORDERS = (2, 3, 4)


def is_blank(tokens: Sequence[str]) -> bool:
    """Return whether the tokens are empty or all punctuation, which alone is not evidence."""
    return all(category(character).startswith("P") for character in chain(*tokens))


def extract_word_ngrams(tokens: Sequence[str], order: int) -> list[str]:
    """Return all n-grams of 1 to ``order`` tokens, each joined by spaces."""
    shifted = [tokens[start:] for start in range(order)]
    ngrams = (map(" ".join, zip(*shifted[:n], strict=False)) for n in range(2, order + 1))
    return list(chain(tokens, *ngrams))


@lru_cache(maxsize=1 << 14)
def _extract_character_ngrams(token: str) -> list[str]:
    padded = f"<{token}>"
    return [
        _CHARACTER_PREFIX + padded[start : start + n]
        for n in _CHARACTER_ORDERS
        for start in range(len(padded) - n + 1)
    ]


@lru_cache(maxsize=4)
def _get_empty_matrix(n_rows: int, n_columns: int) -> csr_array:
    """Return a cached matrix to copy and fill; SciPy's validation costs more than one text."""
    return csr_array((n_rows, n_columns), dtype=np.float32)


def build_count_matrix(rows: Ragged, n_columns: int) -> csr_array:
    """Return a sparse matrix that counts each column index in each of ``rows``."""
    ones = np.ones(len(rows.values), np.float32)
    counts = csr_array((ones, *rows), shape=(len(rows.offsets) - 1, n_columns), copy=True)
    counts.sum_duplicates()
    return counts


class TfIdf(Model):
    """TF-IDF of word n-grams, of character 2-4-grams within words, and of tags.

    Each of the three groups is normalised to unit norm. Unknown features count toward that norm,
    so a text with many of them has a small vector and gets low scores.
    """

    def __init__(self, order: int = 2, characters: bool = True, min_count: int = 1) -> None:
        self.order = order
        self.characters = characters
        self.min_count = min_count

    def fit_transform(self, token_lists: TokenLists, tags: TokenLists | None = None) -> csr_array:
        self._reset_fitted_state()
        groups = self._extract_feature_groups(token_lists, tags)
        self.features_ = list(build_vocabulary(groups, self.min_count))
        counts = self._count_features(groups)
        frequency = np.bincount(counts[1], minlength=len(self.features_) + 1)
        frequency[-1] = 0
        self.idf_ = (1 + np.log((1 + len(token_lists)) / (1 + frequency))).astype(np.float32)
        return self._apply_tfidf(*counts, len(token_lists))

    def transform(self, token_lists: TokenLists, tags: TokenLists | None = None) -> csr_array:
        self._require_fitted()
        return self._apply_tfidf(
            *self._count_features(self._extract_feature_groups(token_lists, tags)), len(token_lists)
        )

    def find_tag_columns(self) -> np.ndarray:
        return np.flatnonzero([feature.startswith(_TAG_PREFIX) for feature in self.features_])

    @cached_property
    def _vocabulary(self) -> dict[str, int]:
        return {feature: column for column, feature in enumerate(self.features_)}

    def _extract_feature_groups(
        self, token_lists: TokenLists, tags: TokenLists | None
    ) -> list[list[str]]:
        """Return three consecutive lists per text: word n-grams, character n-grams and tags."""
        groups = []
        for tokens, text_tags in zip(token_lists, tags or [()] * len(token_lists), strict=True):
            character_ngrams = map(_extract_character_ngrams, tokens if self.characters else ())
            groups += [
                extract_word_ngrams(tokens, self.order),
                list(chain.from_iterable(character_ngrams)),
                [_TAG_PREFIX + tag for tag in text_tags],
            ]
        return groups

    def _count_features(self, groups: TokenLists) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each entry's group, column and count. Unknown features share an extra column."""
        width = len(self.features_) + 1
        encoded = encode(groups, self._vocabulary, unknown=width - 1)
        keys = np.arange(0, len(groups) * width, width).repeat(encoded.lengths) + encoded.values
        keys.sort()  # `np.unique` has too much overhead per call
        is_boundary = np.ones(len(keys) + 1, bool)
        is_boundary[1:-1] = keys[1:] != keys[:-1]
        [boundaries] = is_boundary.nonzero()
        group, column = np.divmod(keys[boundaries[:-1]], width)
        return group, column, boundaries[1:] - boundaries[:-1]

    def _apply_tfidf(
        self, groups: np.ndarray, columns: np.ndarray, counts: np.ndarray, n_texts: int
    ) -> csr_array:
        is_known = columns < len(self.features_)
        # Unknown features are assumed distinct, so their squared values are summed.
        values = np.where(is_known, 1 + np.log(counts), np.sqrt(counts)) * self.idf_[columns]
        values /= np.sqrt(np.bincount(groups, values**2))[groups]
        offsets = groups[is_known].searchsorted(np.arange(0, 3 * n_texts + 1, 3)).astype(np.int32)
        matrix = copy(_get_empty_matrix(n_texts, len(self.features_)))
        matrix.data = values[is_known].astype(np.float32)
        matrix.indices, matrix.indptr = columns[is_known].astype(np.int32), offsets
        return matrix
