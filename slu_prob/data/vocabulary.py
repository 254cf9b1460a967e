"""Encoding of token lists as flat arrays of word ids."""

import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slu_prob.data.errors import DataError

_DROPPED = -1


class Ragged(NamedTuple):
    """A ragged array, stored as concatenated rows and their offsets.

    Attributes
    ----------
    values : ndarray of shape (n_values,)
        Concatenated rows.
    offsets : ndarray of shape (n_rows + 1,)
        Row `i` is `values[offsets[i] : offsets[i + 1]]`.
    """

    values: NDArray[np.int32]
    offsets: NDArray[np.int32]

    @property
    def lengths(self) -> NDArray[np.int32]:
        return self.offsets[1:] - self.offsets[:-1]


def build_vocabulary(token_lists: Iterable[Sequence[str]], min_count: int = 1) -> dict[str, int]:
    """Assign ids from 0 to words, in order of first appearance.

    Parameters
    ----------
    token_lists : iterable of sequence of str
        Tokenised texts.
    min_count : int
        Minimum number of occurrences of a word.

    Returns
    -------
    dict of str to int
    """
    counts = Counter(chain.from_iterable(_validate_token_lists(token_lists)))
    frequent_words = (word for word, count in counts.items() if count >= min_count)
    return {word: word_id for word_id, word in enumerate(frequent_words)}


def encode(
    token_lists: Iterable[Sequence[str]], index: Mapping[str, int], unknown: int | None = None
) -> Ragged:
    """Encode token lists as a ragged array of word ids.

    Parameters
    ----------
    token_lists : iterable of sequence of str
        Tokenised texts.
    index : mapping of str to int
        Id of each word in the vocabulary.
    unknown : int or None
        Id of out-of-vocabulary words; None drops them.

    Returns
    -------
    Ragged
        One row per token list.
    """
    default_id = _DROPPED if unknown is None else unknown
    values, offsets = _encode_tokens(token_lists, index.get, repeat(default_id))
    if unknown is not None:
        return Ragged(values, offsets)
    known_positions = np.flatnonzero(values != _DROPPED)
    return Ragged(
        values[known_positions], np.searchsorted(known_positions, offsets).astype(np.int32)
    )


def encode_all_tokens(token_lists: Iterable[Sequence[str]], index: Mapping[str, int]) -> Ragged:
    """Encode `token_lists` with an `index` defined for every word, such as a `defaultdict`."""
    return _encode_tokens(token_lists, index.__getitem__)


def _encode_tokens(
    token_lists: Iterable[Sequence[str]], lookup: Callable[..., object], *lookup_args: Iterable[int]
) -> Ragged:
    rows = _validate_token_lists(token_lists)
    offsets = np.array([0, *map(len, rows)]).cumsum().astype(np.int32)
    ids = map(lookup, chain.from_iterable(rows), *lookup_args)
    return Ragged(np.fromiter(ids, np.int32, count=offsets[-1]), offsets)


def _validate_token_lists(token_lists: Iterable[Sequence[str]]) -> list[Sequence[str]]:
    """Return the rows as a list, rejecting strings, which would be encoded per character."""
    rows = list(token_lists)
    if set(map(type, rows)) <= {list, tuple}:  # fast path, ten times faster
        return rows
    for index, row in enumerate(rows):
        if isinstance(row, str | bytes | Mapping) or not hasattr(row, "__len__"):
            raise DataError(
                f"item {index}: expected a list of tokens, not {reprlib.repr(row)};"
                " split each text first, as with slu_prob.data.words"
            )
    return rows
