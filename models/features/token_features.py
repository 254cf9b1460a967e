"""Token features as row indices into a weight table, computed once per distinct word."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from slu_prob.inference.runtime.feature_table import ABSENT
from slu_prob.models.annotation.utterances import Utterances

MARGIN = 3  # maximum offset of a template from its token
PAIR = "pair"
UNSEEN, EDGE = 0, 1  # reserved value ids in every view

_LETTERS, _DIGIT = re.compile(r"[^\W\d_]+"), re.compile(r"\d")


def _get_word_shape(word: str) -> str:
    return "a" if word.isalpha() else _DIGIT.sub("0", _LETTERS.sub("a", word))


VIEWS: dict[str, Callable[[str], str]] = {
    "word": str,
    "shape": _get_word_shape,
    **{f"prefix{n}": itemgetter(slice(n)) for n in range(1, 5)},
    **{f"suffix{n}": itemgetter(slice(-n, None)) for n in range(1, 5)},
}


class Template(NamedTuple):
    """A feature template: one of `VIEWS` of the word at ``offset``, or its `PAIR` with the next."""

    view: str
    offset: int = 0


class TokenStream(NamedTuple):
    """Concatenated utterances, with `MARGIN` edge symbols before, between and after them.

    ``symbols`` index ``vocabulary``, and are -1 at an edge. ``positions`` holds each token's
    index in ``symbols``.
    """

    vocabulary: list[str]
    symbols: np.ndarray
    positions: np.ndarray

    @classmethod
    def from_token_lists(cls, token_lists: Sequence[Sequence[str]]) -> Self:
        tokens = list(chain.from_iterable(token_lists))
        index = {word: n for n, word in enumerate(dict.fromkeys(tokens))}
        ids = np.fromiter(map(index.__getitem__, tokens), int, len(tokens))
        return cls.from_ids(list(index), ids, np.fromiter(map(len, token_lists), int))

    @classmethod
    def from_utterances(cls, utterances: Utterances) -> Self:
        return cls.from_ids(utterances.words, utterances.ids, utterances.lengths)

    @classmethod
    def from_ids(cls, vocabulary: list[str], ids: np.ndarray, lengths: np.ndarray) -> Self:
        margins = np.arange(MARGIN, MARGIN * (len(lengths) + 1), MARGIN)
        positions = np.arange(len(ids)) + margins.repeat(lengths)
        symbols = np.full(len(ids) + MARGIN * (len(lengths) + 1), -1)
        symbols[positions] = ids
        return cls(vocabulary, symbols, positions)

    def lookup_ids(self, index: dict[str, int]) -> np.ndarray:
        """Return each symbol's id in ``index``; `UNSEEN` if it is missing, `EDGE` at an edge."""
        return np.array(_lookup_ids(index, self.vocabulary), np.int32).take(self.symbols)


def build_index(values: Sequence[str]) -> dict[str, int]:
    """Map ``values`` to ids for `TokenStream.lookup_ids`, starting after the reserved ids."""
    return {value: value_id for value_id, value in enumerate(values, EDGE + 1)}


def _lookup_ids(index: dict[str, int], values: Iterable[str]) -> list[int]:
    """Return the id of each value, followed by `EDGE` so that symbol -1 selects it."""
    return [*map(index.get, values, repeat(UNSEEN)), EDGE]


def search_sorted(keys: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return the index of each query in the sorted ``keys``, or -1 if it is missing."""
    if not len(keys):
        return np.full(len(queries), -1)
    indices = keys.searchsorted(queries)
    indices[keys.take(indices, mode="clip") != queries] = -1
    return indices


@dataclass(frozen=True)
class TokenFeatures:
    """A mapping to one weight row per template and per value of its view seen in training.

    Rows range from 1 to ``n_rows - 1``; an unseen value maps to `ABSENT`. A model stores
    ``values`` and ``pairs``.
    """

    templates: Sequence[Template]
    values: dict[str, list[str]]
    pairs: np.ndarray

    @classmethod
    def from_stream(
        cls, templates: Sequence[Template], stream: TokenStream, min_pair_count: int = 1
    ) -> Self:
        views = {"word", *(template.view for template in templates)} - {PAIR}
        values = {v: list(dict.fromkeys(map(VIEWS[v], stream.vocabulary))) for v in sorted(views)}
        words = stream.lookup_ids(build_index(values["word"]))
        pairs, counts = np.unique(_compute_pair_keys(words), return_counts=True)
        has_pairs = any(template.view == PAIR for template in templates)
        return cls(templates, values, pairs[has_pairs & (counts >= min_pair_count)])

    @property
    def n_rows(self) -> int:
        return int(self._first_rows[-1])

    def compute_rows(self, stream: TokenStream) -> np.ndarray:
        """Return the weight row indices, of shape (token, template)."""
        by_symbol = [
            _lookup_ids(index, map(VIEWS[v], stream.vocabulary))
            for v, index in self._indices.items()
        ]
        # Shape (view, position). The last row repeats the word ids, then becomes the pair ids.
        words = by_symbol[list(self._indices).index("word")]
        value_ids = np.array([*by_symbol, words], np.int32).take(stream.symbols, axis=1)
        value_ids[-1, :-1] = search_sorted(self.pairs, _compute_pair_keys(value_ids[-1])) + 1
        view, offset, shift = self._columns
        values = value_ids.take(view * len(stream.symbols) + offset + stream.positions)
        return np.where(values == UNSEEN, ABSENT, values + shift).T

    @cached_property
    def _columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Per template: the view index, the token offset, and the shift from value id to row."""
        views = [*self._indices, PAIR]
        view, offset = np.array([(views.index(v), offset) for v, offset in self.templates]).T
        return view[:, None], offset[:, None], self._first_rows[:-1, None] - 1

    @cached_property
    def _indices(self) -> dict[str, dict[str, int]]:
        return {view: build_index(values) for view, values in self.values.items()}

    @cached_property
    def _first_rows(self) -> np.ndarray:
        sizes = {view: len(values) + 1 for view, values in self.values.items()}
        sizes[PAIR] = len(self.pairs)
        return np.cumsum(
            [1, *(sizes[template.view] for template in self.templates)], dtype=np.int32
        )


def build_design_matrix(rows: np.ndarray, n_table_rows: int) -> csr_array:
    """Return the matrix whose product with a weight table sums each example's table ``rows``."""
    offsets, shape = np.arange(len(rows) + 1) * rows.shape[1], (len(rows), n_table_rows)
    return csr_array((np.ones(rows.size, np.float32), rows.ravel(), offsets), shape)


def _compute_pair_keys(words: np.ndarray) -> np.ndarray:
    return np.asarray(words[:-1].astype(np.int64) << 32 | words[1:])
