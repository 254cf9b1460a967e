"""N-gram index of a corpus, built once and used to count any subset of its texts."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from slu_prob.data import Ragged
from slu_prob.inference.structured.ngram import ABSENT, ROOT
from slu_prob.models.annotation.utterances import expand_ranges
from slu_prob.models.lm.stream import START


class NgramCounts(NamedTuple):
    """N-gram counts of a set of texts, sorted by length, starting with the empty n-gram.

    ``prefixes`` (the n-gram without its last word), ``suffixes`` (without its first word) and
    ``levels`` (one slice per n-gram length, from 1) index into these same arrays.
    """

    nodes: Int[np.ndarray, " seen"]
    counts: Int[np.ndarray, " seen"]
    prefixes: Int[np.ndarray, " seen"]
    suffixes: Int[np.ndarray, " seen"]
    levels: list[slice]


class NgramTrie(NamedTuple):
    """N-grams sorted by length, then by word ids. The unigram ``w`` is node ``w + 1``."""

    level_offsets: list[int]  # first node of each n-gram length, then the node count
    words: Int[np.ndarray, " nodes"]
    prefixes: Int[np.ndarray, " nodes"]
    suffixes: Int[np.ndarray, " nodes"]

    @property
    def n_outcomes(self) -> int:
        """Number of predictable words, which excludes ``<s>``."""
        return self.level_offsets[1] - 2

    def select_nodes(self, nodes: Int[np.ndarray, " seen"], counts: np.ndarray) -> NgramCounts:
        """Select ``nodes``, which must be sorted and include their prefixes and suffixes."""
        ranks = np.empty(len(self.words), np.int32)
        ranks[nodes] = np.arange(len(nodes))
        levels = [slice(*run) for run in pairwise(np.searchsorted(nodes, self.level_offsets))]
        prefixes, suffixes = ranks[self.prefixes[nodes]], ranks[self.suffixes[nodes]]
        return NgramCounts(nodes, counts, prefixes, suffixes, levels)


class NgramIndex:
    """Trie of all n-grams in a stream of texts, with the node that ends at each position."""

    def __init__(self, stream: Ragged, n_words: int, order: int) -> None:
        self.stream = stream
        self._occurrences = np.full((order, len(stream.values)), ABSENT, np.int32)
        self._occurrences[0] = stream.values + 1
        level_offsets = [1, 1 + n_words]
        words = [np.arange(-1, n_words)]
        totals = [np.bincount(self._occurrences[0], minlength=1 + n_words)]
        prefixes, suffixes = [np.full(1 + n_words, ROOT)], [np.full(1 + n_words, ROOT)]

        word_bits = n_words.bit_length()
        continues = np.ones(len(stream.values) - 1, bool)
        continues[stream.offsets[1:-1] - 1] = False
        for shorter, longer in pairwise(self._occurrences):
            keys = np.left_shift(shorter[:-1], word_bits, dtype=np.int64)
            keys |= stream.values[1:]
            keys, positions = _sort_selected(keys, continues & (shorter[:-1] != ABSENT))
            is_new = np.ones(len(keys), bool)
            np.not_equal(keys[1:], keys[:-1], out=is_new[1:])
            run_starts = np.flatnonzero(is_new)
            longer[1:][positions] = np.cumsum(is_new, dtype=np.int32) + (level_offsets[-1] - 1)
            level_offsets.append(level_offsets[-1] + len(run_starts))
            distinct = keys[run_starts]
            prefixes.append(distinct >> word_bits)
            words.append(distinct & ((1 << word_bits) - 1))
            suffixes.append(shorter[1:].take(positions[run_starts]))
            totals.append(np.diff(run_starts, append=len(keys)))

        columns = (np.concatenate(parts, dtype=np.int32) for parts in (words, prefixes, suffixes))
        self.trie = NgramTrie(level_offsets, *columns)
        self._totals = np.concatenate(totals, dtype=np.int32)

    def get_text_nodes(self) -> Int[np.ndarray, " texts"]:
        """Return the node of each text. No text may be longer than the n-gram order."""
        return self._occurrences[self.stream.lengths - 1, self.stream.offsets[1:] - 1]

    def count_ngrams(self, texts: Int[np.ndarray, " texts"]) -> NgramCounts:
        """Count the n-grams of the distinct ``texts``; the cost depends only on their length."""
        if len(texts) == len(self.stream.lengths):  # all texts: counted during indexing
            nodes = np.append(ROOT, np.flatnonzero(self._totals))
            counts = self._totals[nodes]
        else:
            starts, lengths = self.stream.offsets[texts], self.stream.lengths[texts]
            occurrences = self._occurrences.take(expand_ranges(starts, lengths), axis=1)
            nodes, counts = np.unique(
                np.append(np.int32(ROOT), occurrences[occurrences != ABSENT]), return_counts=True
            )
        # The root and `<s>` are contexts only, and are never predicted.
        counts[np.searchsorted(nodes, [ROOT, START + 1])] = 0
        return self.trie.select_nodes(nodes, counts)


def _sort_selected(
    keys: Int[np.ndarray, " keys"], is_selected: Bool[np.ndarray, " keys"]
) -> tuple[Int[np.ndarray, " selected"], Int[np.ndarray, " selected"]]:
    """Return the selected keys, sorted, and their positions. Keys must be non-negative."""
    positions, position_bits = np.flatnonzero(is_selected), len(keys).bit_length()
    keys = keys[is_selected]
    if int(keys.max(initial=0)).bit_length() + position_bits > 63:
        order = np.argsort(keys)
        return keys[order], positions[order]
    # sort is several times faster than argsort, so pack each position into its key's low bits.
    keys <<= position_bits
    keys |= positions
    keys.sort()
    np.bitwise_and(keys, (1 << position_bits) - 1, out=positions)
    keys >>= position_bits
    return keys, positions
