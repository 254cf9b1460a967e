"""Path sums and beam search over an acyclic word graph.

Time is linear in the arc count. The cost of a null arc also grows with the length of the strings.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import nlargest
from operator import itemgetter
from typing import NamedTuple, cast

import numpy as np

# Beam width in excess of k, because merging paths can change the ranking of the prefixes.
EXTRA_BEAM_WIDTH = 32

_NULL = ""
_EMPTY = (-1, _NULL)


class OutgoingArc(NamedTuple):
    """An entry of a node's adjacency list. `word` is one word, or empty for a null arc."""

    end: int
    word: str
    score: float


class _PrefixTrie:
    """A trie of word prefixes, keyed by (parent id, last word). Id 0 is the empty prefix."""

    def __init__(self) -> None:
        self.keys = [_EMPTY]
        self._ids = {_EMPTY: 0}

    def get_or_add_id(self, key: tuple[int, str]) -> int:
        prefix_id = self._ids.setdefault(key, len(self.keys))
        if prefix_id == len(self.keys):
            self.keys.append(key)
        return prefix_id

    def add_text(self, text: str) -> int:
        prefix_id = 0
        for word in text.split():
            prefix_id = self.get_or_add_id((prefix_id, word))
        return prefix_id

    def decode_key(self, key: tuple[int, str]) -> str:
        words = []
        while key != _EMPTY:
            words.append(key[1])
            key = self.keys[key[0]]
        return " ".join(reversed(words))

    def iter_transitions(self) -> Iterator[tuple[str, tuple[np.ndarray, np.ndarray]]]:
        """Yield each word with the parent and child prefix ids of its transitions."""
        pairs = defaultdict(list)
        for prefix_id, (parent_id, word) in enumerate(self.keys[1:], 1):
            pairs[word].append((parent_id, prefix_id))
        for word, rows in pairs.items():
            yield word, (np.array([row[0] for row in rows]), np.array([row[1] for row in rows]))


class WordGraph:
    """A topologically sorted word graph, in which `arcs[n]` lists the arcs that leave node n.

    Paths run from node 0 to node `len(arcs)`, and every node must lie on such a path.
    """

    def __init__(self, arcs: Sequence[Sequence[OutgoingArc]]) -> None:
        self._arcs = arcs

    def find_candidates(self, k: int, scale: float) -> list[str]:
        """Run a beam search over distinct prefixes, with one beam per node.

        Prefixes at the same node have the same continuations, so their weights are comparable.
        """
        width, prefixes = k + EXTRA_BEAM_WIDTH, _PrefixTrie()
        node_weights: dict[int, dict[tuple[int, str], float]] = defaultdict(
            dict, {0: {_EMPTY: 0.0}}
        )
        for node, arcs in enumerate(self._arcs):
            best = nlargest(width, node_weights.pop(node).items(), key=itemgetter(1))
            beam = [(key, prefixes.get_or_add_id(key), weight) for key, weight in best]
            for end, word, score in arcs:
                weights, scaled = node_weights[end], scale * score
                for key, prefix_id, weight in beam:
                    next_key, total = (prefix_id, word) if word else key, weight + scaled
                    if next_key in weights:
                        other = weights[next_key]
                        total = max(total, other) + math.log1p(math.exp(-abs(total - other)))
                    weights[next_key] = total
        best = nlargest(width, node_weights[len(self._arcs)].items(), key=itemgetter(1))
        return [prefixes.decode_key(key) for key, _ in best]

    def compute_log_probs(self, texts: Sequence[str], scales: np.ndarray) -> np.ndarray:
        """Run the unpruned forward algorithm over the prefixes of `texts`, for all `scales`."""
        prefixes = _PrefixTrie()
        text_ids = [prefixes.add_text(text) for text in texts]
        transitions: dict[str, tuple[np.ndarray | slice, np.ndarray | slice]] = dict(
            prefixes.iter_transitions()
        )
        transitions[_NULL] = slice(None), slice(None)
        forward: dict[int, np.ndarray] = defaultdict(
            lambda: np.full((len(prefixes.keys), len(scales)), -np.inf)
        )
        forward[0][0] = 0.0
        for node, arcs in enumerate(self._arcs):
            if (source := forward.pop(node, None)) is None:
                continue
            for end, word, score in arcs:
                if word in transitions:
                    parents, children = transitions[word]
                    target = forward[end]
                    target[children] = np.logaddexp(
                        target[children], source[parents] + scales * score
                    )
        log_probs: np.ndarray = forward[len(self._arcs)][text_ids] - self._compute_log_normalizer(
            scales
        )
        return log_probs.T

    def _compute_log_normalizer(self, scales: np.ndarray) -> np.ndarray:
        backward = np.zeros((len(self._arcs) + 1, len(scales)))
        for node in reversed(range(len(self._arcs))):
            ends, _, scores = zip(*self._arcs[node], strict=True)
            backward[node] = np.logaddexp.reduce(backward[list(ends)] + np.outer(scores, scales))
        return cast(np.ndarray, backward[0])
