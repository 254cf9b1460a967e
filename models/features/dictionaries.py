"""Dictionaries (named phrase lists): loading them and matching them against utterances."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from slu_prob.data import words
from slu_prob.data.files import read_lines
from slu_prob.models.annotation.utterances import expand_ranges
from slu_prob.models.features.token_features import EDGE, TokenStream, build_index, search_sorted

type Source = str | os.PathLike[str] | Sequence[str]


class Matches(NamedTuple):
    """Token ranges ``[first, stop)``, indexed over the whole batch, and the ``kind`` of each."""

    first: np.ndarray
    stop: np.ndarray
    kind: np.ndarray

    @classmethod
    def from_parts(cls, parts: Iterable["Matches"]) -> "Matches":
        return cls(*np.concatenate([np.zeros((3, 0), int), *parts], axis=1))


class PhraseTrie:
    """A trie of distinct phrases, traversed from all tokens at once to find every occurrence.

    The tokens of a phrase are separated by single spaces.
    """

    def __init__(self, phrases: Sequence[str]) -> None:
        token_lists = [phrase.split(" ") for phrase in phrases]
        stream = TokenStream.from_token_lists(token_lists)
        self._word_index = build_index(stream.vocabulary)
        symbols = stream.lookup_ids(self._word_index)[stream.positions]
        lengths = np.array([len(tokens) for tokens in token_lists], int)
        starts = np.cumsum(lengths) - lengths

        # Per depth: the sorted incoming edge keys, and the phrase that ends at each node, or -1.
        self._levels: list[tuple[np.ndarray, np.ndarray]] = []
        phrase, node = np.arange(len(phrases)), np.zeros(len(phrases), np.int64)
        while len(phrase):
            depth = len(self._levels)
            edges, node = np.unique(node << 32 | symbols[starts[phrase] + depth], False, True)
            ends = lengths[phrase] == depth + 1
            terminal = np.full(len(edges), -1)
            terminal[node[ends]] = phrase[ends]
            self._levels.append((edges, terminal))
            phrase, node = phrase[~ends], node[~ends]

    def find_matches(self, stream: TokenStream) -> Matches:
        """Return every occurrence of a phrase, with the phrase index as its ``kind``."""
        symbols = stream.lookup_ids(self._word_index)
        [first] = (symbols[stream.positions] > EDGE).nonzero()
        node, parts = np.zeros(len(first), np.int64), []
        for depth, (edges, terminal) in enumerate(self._levels):
            node = search_sorted(edges, node << 32 | symbols[depth:][stream.positions[first]])
            [active] = (node >= 0).nonzero()
            if not len(active):
                break
            first, node = first[active], node[active]
            parts.append(Matches(first, first + (depth + 1), terminal[node]))
        first, stop, phrase = Matches.from_parts(parts)
        [ends] = (phrase >= 0).nonzero()
        return Matches(first[ends], stop[ends], phrase[ends])


class Dictionaries:
    """A matcher for the ``entries`` that `read_dictionaries` returns."""

    def __init__(self, entries: Mapping[str, Sequence[str]]) -> None:
        self.names = list(entries)
        self._tries = [PhraseTrie(phrases) for phrases in entries.values()]

    def find_matches(self, stream: TokenStream) -> Matches:
        """Return every occurrence of an entry, with the dictionary index as its ``kind``."""
        parts = (trie.find_matches(stream) for trie in self._tries)
        return Matches.from_parts(
            part._replace(kind=np.full_like(part.kind, kind)) for kind, part in enumerate(parts)
        )

    def tag_tokens(self, stream: TokenStream) -> np.ndarray:
        """Return tags (token, dictionary): 1 where an entry begins, else 2 inside one, else 0."""
        first, stop, kind = self.find_matches(stream)
        symbols = np.zeros((len(stream.positions), len(self.names)), np.int32)
        symbols[expand_ranges(first, stop - first), np.repeat(kind, stop - first)] = 2
        symbols[first, kind] = 1
        return symbols


def read_dictionaries(sources: Mapping[str, Source] | None) -> dict[str, list[str]]:
    """Return each dictionary's sorted, distinct entries as normalised tokens joined by spaces.

    A source is a list, tuple or set of phrases, or the path of a UTF-8 file with one per line.
    A string is always a path. Blank phrases are dropped.
    """
    if not isinstance(sources, Mapping | None) or not all(
        isinstance(n, str) for n in sources or ()
    ):
        raise ValueError(f"dictionaries must map names to their entries; got {sources!r}")
    return {
        name: sorted({" ".join(words(phrase)) for phrase in _read_phrases(name, source)} - {""})
        for name, source in (sources or {}).items()
    }


def _read_phrases(name: str, source: Source) -> Iterable[str]:
    if isinstance(source, str | os.PathLike):
        return (line.text for line in read_lines(source, "utf-8-sig"))
    if not (isinstance(source, list | tuple | set) and all(isinstance(p, str) for p in source)):
        raise ValueError(f"dictionary {name!r} must be a file path or a list of strings")
    return source
