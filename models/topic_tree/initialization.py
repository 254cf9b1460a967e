"""Chain initialisation by fast clustering of the documents, seeded per chain.

From a random tree, a cluster often occupies a whole branch and never joins its siblings. The
initial tree has surplus leaves, because a chain removes leaves much faster than it adds them.
"""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
from jax import Array
from scipy.sparse import csr_array, issparse

from slu_prob.inference.mcmc.driver import Sampler, Schedule, run_chain
from slu_prob.inference.runtime.random import to_numpy_generator
from slu_prob.inference.runtime.shapes import round_to_bucket, round_to_fine_bucket
from slu_prob.inference.samplers.ncrp.corpus import ROW_WIDTH, CorpusLayout, PackedCorpus
from slu_prob.inference.samplers.ncrp.kernel import TreeData, TreeKernel
from slu_prob.inference.samplers.ncrp.seating import SeatingPrior
from slu_prob.inference.samplers.ncrp.state import (
    NULL_NODE,
    ROOT,
    Assignment,
    Hyperparameters,
    TreeState,
    build_state,
)

LONG_DOCUMENT_TOKENS = 100
SMOOTHING = 0.1
N_KMEANS_ITERATIONS = 8
LEAF_RATE, MIN_LEAVES = 0.5, 12  # initial leaves: max(LEAF_RATE · √n_documents, MIN_LEAVES)
PILOT_WIDTHS = (None, 2, 3, 4, 2, 6, 3, 2)  # children of the root; None gives a balanced tree
PILOT_SWEEPS, PILOT_TOKENS, PILOT_LABELS = 12, 100_000, 32
GROWTH_FACTOR, MIN_SLOTS = 1.75, 128  # growth forces recompilation; unused slots slow each sweep
SLOTS_PER_LABEL = 5  # a chain opens leaves for a label under several parents


def build_tree_sampler(
    data: TreeData, layout: CorpusLayout, hyper: Hyperparameters, counts: csr_array
) -> Sampler[TreeState]:
    """Return the sampler of a topic tree.

    In a small corpus with up to 32 labels, a chain starts from the best of up to eight pilot runs
    of 12 sweeps, which ``n_sweeps`` does not count. Larger corpora get fewer pilot runs, or none.
    """
    corpus = data.corpus
    round_capacity = partial(
        round_to_bucket if corpus.is_small else round_to_fine_bucket, min_size=MIN_SLOTS
    )

    def resize_state(state: TreeState, capacity: int) -> TreeState:
        if capacity <= (max_node := np.asarray(state.assignment.paths).max()):
            raise ValueError(f"capacity must be above {max_node} for this tree, not {capacity}")
        return build_state(layout.n_words, capacity, state.assignment, state.hyper, corpus)

    def grow_state(state: TreeState) -> TreeState:
        return resize_state(state, round_capacity(GROWTH_FACTOR * len(state.nodes.size)))

    def init_from_clusters(
        key: Array, width: int | None, n_slots: float | None = None
    ) -> TreeState:
        start = _init_assignment(key, counts, data, len(hyper.alpha), width)
        max_node = np.asarray(start.paths).max()
        # A long document's likelihood dominates the prior, so it often opens a singleton leaf.
        n_long = np.count_nonzero(counts.sum(axis=1) > LONG_DOCUMENT_TOKENS)
        n_extra = min(n_long / 5, 500)
        if corpus.is_small:  # a second compilation would cost more than all the sweeps
            n_extra += min(SLOTS_PER_LABEL * data.seating.n_labels, counts.shape[0])
        n_slots = n_slots or GROWTH_FACTOR * max_node + n_extra
        return build_state(
            layout.n_words, round_capacity(max(n_slots, max_node + 2)), start, hyper, corpus
        )

    def run_pilot(n_slots: int, seed: int, width: int | None) -> tuple[float, TreeState]:
        pilot_sampler = replace(
            sampler, init=partial(init_from_clusters, width=width, n_slots=n_slots)
        )
        chunks = list(run_chain(pilot_sampler, Schedule(PILOT_SWEEPS, PILOT_SWEEPS // 2, 1), seed))
        log_joints = np.concatenate([chunk.info["lp"] for chunk in chunks if not chunk.is_warmup])
        return log_joints.mean(), chunks[-1].state

    def init(key: Array) -> TreeState:
        balanced = init_from_clusters(key, None)
        widths = PILOT_WIDTHS[: PILOT_TOKENS // (ROW_WIDTH * int(corpus.sizes.n_rows))]
        # With many labels the tree has many nodes, which makes pilot runs slow.
        if len(widths) < 2 or data.seating.n_labels > PILOT_LABELS:
            return balanced
        # Pilot runs use the balanced tree's capacity, so that they share a compilation.
        seeds = jax.random.randint(key, (len(widths),), 0, 2**30).tolist()
        runs = map(partial(run_pilot, len(balanced.nodes.size)), seeds, widths)
        return max(runs, key=lambda run: run[0])[1]

    sampler = Sampler(
        init, TreeKernel(layout), data, grow_state, resize_state, lambda s: len(s.nodes.size)
    )
    return sampler


def _init_assignment(
    key: Array, counts: csr_array, data: TreeData, depth: int, width: int | None
) -> Assignment:
    """Return an initial assignment, padded like the corpus.

    ``width`` is the branching factor above the leaf level; None gives a balanced tree.
    """
    generator = to_numpy_generator(key)
    n_documents, allowed = counts.shape[0], np.asarray(data.corpus.allowed)
    groups = _cluster_documents(generator, counts, depth, width)
    clusters = groups[:, -1]

    # Assign each document the allowed label that is most frequent in its cluster.
    label_probs = allowed[:n_documents] / allowed[:n_documents].sum(axis=1, keepdims=True)
    labels = np.zeros(len(allowed), int)
    labels[:n_documents] = (_sum_rows(label_probs, clusters)[clusters] * label_probs).argmax(1)

    paths = np.full((len(allowed), depth), NULL_NODE)
    paths[:n_documents] = _seat_documents(groups, labels[:n_documents], data.seating)
    parts = paths, labels, _draw_levels(generator, paths, counts, data.corpus)
    return Assignment(*(jax.device_put(part.astype(np.int32)) for part in parts))


def _cluster_documents(
    generator: np.random.Generator, counts: csr_array, depth: int, width: int | None
) -> np.ndarray:
    """Return cluster ids of shape (document, level), from top-down divisive clustering."""
    n_documents = counts.shape[0]
    idf = np.log((1 + n_documents) / np.bincount(counts.indices)).astype(np.float32)
    weighted = csr_array(counts.multiply(idf)).sqrt()
    n_leaves = max(LEAF_RATE * np.sqrt(n_documents), MIN_LEAVES)
    groups = np.zeros((n_documents, depth), int)
    for level in range(1, depth):
        parents = np.unique(groups[:, level - 1])
        balanced_width = max(round((n_leaves / len(parents)) ** (1 / (depth - level))), 2)
        n_children = width if width and level < depth - 1 else balanced_width
        for index, parent in enumerate(parents):
            members = np.flatnonzero(groups[:, level - 1] == parent)
            clusters = _run_k_means(generator, weighted[members], n_children)
            groups[members, level] = index * n_children + clusters
    return groups


def _run_k_means(generator: np.random.Generator, rows: csr_array, n_clusters: int) -> np.ndarray:
    """Run spherical k-means from a random partition, and return each row's cluster."""
    clusters = generator.integers(n_clusters, size=rows.shape[0])
    for _ in range(N_KMEANS_ITERATIONS):
        centres = _sum_rows(rows, clusters)
        centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-9)
        clusters = (rows @ centres.T).argmax(axis=1)
    return np.asarray(clusters)


def _seat_documents(groups: np.ndarray, labels: np.ndarray, seating: SeatingPrior) -> np.ndarray:
    """Return paths of slot indices. From the label level down, labels split the groups evenly."""
    paths, n_labels = np.full(groups.shape, ROOT), seating.n_labels
    for level in range(1, groups.shape[1]):
        table = groups[:, level]
        if level >= seating.label_level:
            n_tables = int(min(table.max() // n_labels + 1, seating.cap))
            table = table % n_tables * n_labels + labels
        seats = paths[:, level - 1] * (table.max() + 1) + table
        paths[:, level] = paths.max() + 1 + np.unique(seats, return_inverse=True)[1]
    return paths


def _draw_levels(
    generator: np.random.Generator, paths: np.ndarray, counts: csr_array, corpus: PackedCorpus
) -> np.ndarray:
    """Sample the initial level of each token.

    Each node takes the part of a word's frequency that is common to all its children.
    """
    words, rows = np.asarray(corpus.words), paths[np.asarray(corpus.document)]
    paths = paths[: counts.shape[0]]
    log_means = []
    for level in range(1, paths.shape[1]):
        children, first, child = np.unique(paths[:, level], return_index=True, return_inverse=True)
        child_counts = _sum_rows(counts, child) + SMOOTHING
        totals = child_counts.sum(axis=1, keepdims=True)
        log_frequency, parent = np.log(child_counts / totals), paths[first, level - 1]
        means = _sum_rows(totals * log_frequency, parent) / (_sum_rows(totals, parent) + 1e-9)
        log_means.append(means[rows[:, level - 1, None], words])  # log of the geometric mean
    leaf_log_freq = log_frequency[np.searchsorted(children, rows[:, -1, None]), words]
    thresholds = leaf_log_freq - generator.standard_exponential(words.shape, np.float32)
    return np.asarray(np.sum(np.maximum.accumulate(log_means) < thresholds, axis=0))


def _sum_rows(rows: csr_array | np.ndarray, groups: np.ndarray) -> np.ndarray:
    members = csr_array((np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))))
    sums = members @ rows
    return np.asarray(sums.toarray() if issparse(sums) else sums)
