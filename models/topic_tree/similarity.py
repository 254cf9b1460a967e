"""The similarity of a text to each label's closest path: the paper's Eq. 5 to 7."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from slu_prob.models.topic_tree.draw import NEW_NODE, TreeDraw

MAX_RADIUS = 2 * np.log(2)  # information radius of distributions with disjoint supports


@dataclass(frozen=True)
class PathProfiles:
    """Mean word distributions and level weights of each path's documents, in one draw."""

    words: np.ndarray  # (entry, level): p̄, as the CSR data of a (word, leaf) matrix
    leaves: np.ndarray  # (entry,)
    starts: np.ndarray  # (word + 1,)
    level_weights: np.ndarray  # (node, level): Eq. 4, averaged over a leaf's documents

    @classmethod
    def from_draw(
        cls, draw: TreeDraw, documents: csr_array, paths: np.ndarray, level_weights: np.ndarray
    ) -> Self:
        n_nodes, n_words, leaf = len(draw.size), documents.shape[1], paths[:, -1]
        weights = _sum_by_group(leaf, level_weights, n_nodes) / draw.size[:, None]
        entries = documents.tocoo()
        cells, cell = np.unique(
            entries.col * np.int64(n_nodes) + leaf[entries.row], return_inverse=True
        )
        words, leaves = np.divmod(cells, n_nodes)
        topics = draw.compute_topics(np.arange(n_words))[words[:, None], draw.lineage[leaves]]
        fractions = entries.data[:, None] * _normalize_weights(weights[leaves] * topics)[cell]
        fractions /= _sum_by_group(entries.row, fractions, len(leaf))[entries.row]
        profile = _sum_by_group(cell, fractions, len(cells))
        profile /= _sum_by_group(leaves, profile, n_nodes)[leaves]
        starts = np.searchsorted(words, np.arange(n_words + 1))
        return cls(profile.astype(np.float32), leaves.astype(np.int32), starts, weights)

    def compute_similarity(self, draw: TreeDraw, texts: csr_array) -> np.ndarray:
        """Return similarities of shape (text, label).

        The value is 0 for a label with no path and for a text with no known word.
        """
        leaves = np.flatnonzero(draw.lineage[:, -1] != NEW_NODE)
        words = np.unique(texts.indices)
        texts, depth = texts[:, words].astype(np.float32), draw.lineage.shape[1]

        # (word, leaf, level): responsibility of each level of a path for each word.
        responsibility = _normalize_weights(
            draw.compute_topics(words)[:, draw.lineage[leaves]] * self.level_weights[leaves]
        )
        tokens = (texts @ responsibility.reshape(len(words), len(leaves) * depth)).reshape(
            -1, len(leaves), depth
        )

        # Only words that the text and the path share bring the radius below its maximum.
        entries = texts.tocoo()
        table = csr_array(
            (np.arange(len(self.leaves)), np.searchsorted(leaves, self.leaves), self.starts),
            shape=(len(self.starts) - 1, len(leaves)),
        )
        shared = table[words[entries.col]].tocoo()
        text, leaf = entries.row[shared.row], shared.col
        p = entries.data[shared.row, None] * responsibility[entries.col[shared.row], leaf]
        overlap = _compute_overlap(p / tokens[text, leaf], self.words[shared.data])
        overlap = _sum_by_group(text * len(leaves) + leaf, overlap, tokens.size // depth)

        by_words = (
            10 ** (overlap.reshape(tokens.shape) - MAX_RADIUS) @ np.arange(1, depth + 1) / depth
        )
        level_overlap = _compute_overlap(
            _normalize_weights(tokens + draw.alpha), self.level_weights[leaves]
        )
        by_path = by_words * 10 ** (level_overlap.sum(axis=-1) - MAX_RADIUS)
        by_path *= (np.diff(texts.indptr) > 0)[:, None]
        labels = range(draw.prior.shape[1])
        return np.stack([by_path[:, draw.label[leaves] == g].max(1, initial=0) for g in labels], 1)


def _compute_overlap(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Return the amount by which each outcome reduces the information radius from `MAX_RADIUS`.

    The information radius is IR(p, q) = KL(p ‖ m) + KL(q ‖ m), with m = (p + q) / 2.
    """
    return np.asarray(xlogy(p + q, p + q) - xlogy(p, p) - xlogy(q, q))


def _normalize_weights(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=-1, keepdims=True)


def _sum_by_group(group: np.ndarray, rows: np.ndarray, n_groups: int) -> np.ndarray:
    sums = [np.bincount(group, column, n_groups) for column in rows.T]
    return np.stack(sums, axis=1).astype(np.float32)
