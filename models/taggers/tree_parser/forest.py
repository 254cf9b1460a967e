"""Decision forests whose leaves are smoothed by deleted interpolation.

A node's distribution is λ times its relative frequencies plus 1 - λ times its parent's
distribution; the root backs off to the uniform distribution. Nodes with similar counts share a λ,
which EM fits to held-out decisions (Magerman, "Statistical Decision-Tree Models for Parsing").
"""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from slu_prob.inference.runtime.shapes import pad_array
from slu_prob.inference.structured.parsing.decisions import PackedForest
from slu_prob.models.base.concurrency import map_in_threads

_MAX_HEIGHT = 24
_MAX_LEAVES = 2048
_MIN_SAMPLES_LEAF = 4
_FEATURE_FRACTION = 0.4  # fraction of features considered at each node, if n_trees > 1
_N_BUCKETS = 16
_EM_ITERATIONS = 20
_MAX_VALIDATION_EXAMPLES = 8000


class DecisionExamples(NamedTuple):
    """Training decisions. ``inclusion_prob`` is the probability of being in a tree's sample."""

    features: np.ndarray
    outcome: np.ndarray
    weight: np.ndarray
    inclusion_prob: np.ndarray

    def select_rows(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in self))


class InterpolatedForest(NamedTuple):
    """The nodes of a `PackedForest`, with the counts and λs that determine its smoothed leaves.

    Each row of ``cells`` is a (leaf, outcome) pair, whose total weight is in ``counts``.
    """

    roots: np.ndarray
    split_feature: np.ndarray
    threshold: np.ndarray
    child: np.ndarray
    cells: np.ndarray
    counts: np.ndarray
    lambdas: np.ndarray

    @classmethod
    def from_examples(cls, examples: DecisionExamples, n_trees: int, seed: int) -> Self:
        """Grow trees with empty counts. A single tree considers every feature at every node."""
        feature_fraction = 1.0 if n_trees == 1 else _FEATURE_FRACTION
        seeds = np.random.default_rng(seed).integers(2**31, size=n_trees).tolist()
        trees = list(map_in_threads(partial(_grow_tree, examples, feature_fraction), seeds))
        split_feature, threshold, child = map(np.concatenate, zip(*trees, strict=True))
        sizes = np.array([len(tree[0]) for tree in trees])
        roots = sizes.cumsum() - sizes
        return cls(
            roots.astype(np.int32),
            split_feature.astype(np.int32),
            threshold.astype(np.float32),
            (child + roots.repeat(sizes)).astype(np.int32),
            np.zeros((0, 2), np.int32),
            np.zeros(0, np.float32),
            _make_prior_lambdas(),
        )

    def add_counts(self, examples: DecisionExamples) -> Self:
        """Return a copy with ``examples`` added to the counts."""
        leaves = self.find_leaves(examples.features)
        stride = max(examples.outcome.max(initial=0), self.cells[:, 1].max(initial=0)) + 1
        cells = np.r_[self.cells @ [stride, 1], (leaves * stride + examples.outcome).ravel()]
        totals = np.bincount(cells, np.r_[self.counts, np.tile(examples.weight, len(leaves))])
        nonzero = np.flatnonzero(totals)
        return self._replace(
            cells=np.column_stack(np.divmod(nonzero, stride)).astype(np.int32),
            counts=totals[nonzero].astype(np.float32),
        )

    def fit_lambdas(self, validation: DecisionExamples, n_outcomes: int) -> Self:
        """Return a copy with λs fitted by EM to the likelihood of the trees' mean prediction."""
        validation = validation.select_rows(
            np.arange(len(validation.outcome))[:_MAX_VALIDATION_EXAMPLES]
        )
        frequencies, buckets = self._compute_frequencies(n_outcomes)
        parent = self._compute_parents()
        path = [self.find_leaves(validation.features)]
        while (path[-1] >= 0).any():
            path.append(np.where(path[-1] >= 0, parent[path[-1]], -1))
        nodes = np.array(path)  # (step up from the leaf, tree, example); -1 above the root
        likelihood = np.where(nodes >= 0, frequencies[nodes, validation.outcome], 1 / n_outcomes)
        node_bucket = np.where(nodes >= 0, buckets[nodes], _N_BUCKETS)
        prior = _make_prior_lambdas()
        # High initial values would give a leaf's ancestors almost no responsibility in EM.
        lambdas = np.full_like(prior, 0.2)
        for _ in range(_EM_ITERATIONS):
            stop_mass = np.append(lambdas, np.float32(1))[node_bucket]
            stop_mass[1:] *= np.cumprod(1 - stop_mass[:-1], axis=0)
            stop_mass *= likelihood
            stop_mass *= validation.weight / stop_mass.sum((0, 1))
            reach_mass = np.cumsum(stop_mass[::-1], axis=0)[::-1]
            stop_counts, reach_counts = (
                np.bincount(node_bucket.ravel(), mass.ravel(), _N_BUCKETS + 1)[:-1]
                for mass in (stop_mass, reach_mass)
            )
            # One pseudo-observation keeps each λ in (0, 1), and gives empty buckets the prior.
            lambdas = ((stop_counts + prior) / (reach_counts + 1)).astype(np.float32)
        return self._replace(lambdas=lambdas)

    def find_leaves(self, features: np.ndarray) -> np.ndarray:
        """Return the leaf indices, of shape (tree, example)."""
        leaves = np.zeros((len(self.roots), len(features)), int)
        for node, root in zip(leaves, self.roots, strict=True):
            node[:], active = root, np.arange(len(features))
            while len(active := active[self.threshold[node[active]] < np.inf]):
                current = node[active]
                node[active] = self.child[current] + (
                    features[active, self.split_feature[current]] > self.threshold[current]
                )
        return leaves

    def build_forest(self, n_outcomes: int, exponents: np.ndarray) -> PackedForest:
        """Return the smoothed forest, padded so that similar grammars share compiled code."""
        smoothed, buckets = self._compute_frequencies(n_outcomes)
        parent, levels = self._compute_parents(), self._list_levels()
        for depth, nodes in enumerate(levels):
            parent_probs = smoothed[parent[nodes]] if depth else 1 / n_outcomes
            weight = self.lambdas[buckets[nodes], None]
            smoothed[nodes] = weight * smoothed[nodes] + (1 - weight) * parent_probs
        is_leaf = self.threshold == np.inf
        size = 2 * _MAX_LEAVES * len(self.roots)
        columns = (
            self.split_feature,
            self.threshold,
            self.child,
            (is_leaf.cumsum() - 1).astype(np.int32),
        )
        # Mix in the uniform distribution: n decisions support odds of at most about n to 1.
        uniform_weight = np.float32(1 / (self.counts.sum() / len(self.roots) + 1))
        leaves = pad_array(
            (1 - uniform_weight) * smoothed[is_leaf] + uniform_weight / n_outcomes, size // 2
        )
        height = np.int32(len(levels) - 1)
        return PackedForest._make(
            [
                self.roots,
                *(pad_array(column, size) for column in columns),
                leaves,
                height,
                exponents,
            ]
        )

    def _compute_frequencies(self, n_outcomes: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each node's relative frequencies and count bucket."""
        counts = np.zeros((len(self.child), n_outcomes), np.float32)
        counts[*self.cells.T] = self.counts
        for nodes in reversed(self._list_levels()):
            nodes = nodes[self.threshold[nodes] < np.inf]
            counts[nodes] = counts[self.child[nodes]] + counts[self.child[nodes] + 1]
        totals = counts.sum(1)
        counts[totals == 0] = 1
        counts /= counts.sum(1, keepdims=True)
        return counts, np.minimum(np.log2(1 + totals), _N_BUCKETS - 1).astype(int)

    def _compute_parents(self) -> np.ndarray:
        parent, inner = np.full(len(self.child), -1), np.flatnonzero(self.threshold < np.inf)
        parent[self.child[inner]] = parent[self.child[inner] + 1] = inner
        return parent

    def _list_levels(self) -> list[np.ndarray]:
        levels = [self.roots]
        while len(left := self.child[levels[-1]][self.threshold[levels[-1]] < np.inf]):
            levels.append(np.r_[left, left + 1])
        return levels


def _make_prior_lambdas() -> np.ndarray:
    counts = 2.0 ** np.arange(_N_BUCKETS, dtype=np.float32)
    return np.asarray(np.minimum(counts / (counts + 1), 0.9))


def _grow_tree(
    examples: DecisionExamples, feature_fraction: float, seed: int
) -> tuple[np.ndarray, ...]:
    """Grow a tree by entropy on a sample; return split features, thresholds and left children."""
    from sklearn.tree import DecisionTreeClassifier  # slow to import

    is_sampled = (
        np.random.default_rng(seed).random(len(examples.inclusion_prob)) < examples.inclusion_prob
    )
    if not is_sampled.any():
        return np.zeros(1, int), np.full(1, np.inf), np.zeros(1, int)
    features, outcome, weight, inclusion_prob = examples.select_rows(is_sampled)
    classifier = DecisionTreeClassifier(
        criterion="entropy",
        max_depth=_MAX_HEIGHT,
        min_samples_leaf=_MIN_SAMPLES_LEAF,
        max_features=feature_fraction,
        max_leaf_nodes=_MAX_LEAVES,  # best-first growth also gives siblings consecutive indices
        random_state=seed,
    )
    # Rounding the margins greatly reduces the number of candidate thresholds.
    tree = classifier.fit(np.round(features * 4) / 4, outcome, weight / inclusion_prob).tree_
    is_leaf = tree.children_left < 0
    return (
        np.where(is_leaf, 0, tree.feature),
        np.where(is_leaf, np.inf, tree.threshold),
        np.where(is_leaf, np.arange(tree.node_count), tree.children_left),
    )
