"""Jobs for one sweep of each Gibbs sampler, on synthetic corpora."""

from functools import partial

import jax
import numpy as np
from jax import Array
from scipy.sparse import csr_array

from slu_prob.gpu_check.comparison import SweepJob
from slu_prob.gpu_check.inputs import sample_boundaries, sample_zipf, split_batches
from slu_prob.inference.runtime.profile import get_device_profile
from slu_prob.inference.runtime.shapes import pad_array
from slu_prob.inference.samplers.hmm import kernel as hmm
from slu_prob.inference.samplers.hmm.backoff import (
    CERTAIN,
    IMPOSSIBLE,
    BackoffHierarchy,
    BackoffLevel,
)
from slu_prob.inference.samplers.ncrp import corpus as tree_corpus
from slu_prob.inference.samplers.ncrp.joint import Hyperpriors, LogNormal
from slu_prob.inference.samplers.ncrp.kernel import TreeData, TreeKernel
from slu_prob.inference.samplers.ncrp.predictive import TreeProbes
from slu_prob.inference.samplers.ncrp.seating import SeatingPrior
from slu_prob.inference.samplers.ncrp.state import (
    ROOT,
    Assignment,
    Hyperparameters,
    TreeState,
    build_state,
)
from slu_prob.inference.samplers.pitman_yor import franchise, joint
from slu_prob.inference.samplers.pitman_yor.initialization import build_pitman_yor_sampler
from slu_prob.inference.samplers.pitman_yor.kernel import PitmanYorKernel
from slu_prob.inference.structured.linear_chain import get_max_sequences


def build_tree_sweep(generator: np.random.Generator, is_large: bool) -> SweepJob:
    """Build a sweep over 20-word documents from a depth-3 tree, initialized at their true paths."""
    n_documents, n_words, width = (60_000, 16_384, 12) if is_large else (7000, 1024, 4)
    depth, length, capacity = 3, 20, 2 * width * width + 32
    leaf = generator.integers(width * width, size=n_documents)
    paths = ROOT + np.column_stack([0 * leaf, 1 + leaf // width, 1 + width + leaf])
    nodes = np.take_along_axis(paths, generator.integers(depth, size=(n_documents, length)), 1)
    words = (sample_zipf(generator, n_words, nodes.shape) + 97 * nodes) % n_words
    cells = np.arange(n_documents).repeat(length), words.ravel()
    counts = csr_array((np.ones(words.size), cells), (n_documents, n_words))
    corpus, layout = tree_corpus.pack_corpus(counts, np.ones((n_documents, 1), bool))

    priors = Hyperpriors(LogNormal(5.0, 1.0), LogNormal(0.1, 1.0, 0.05), LogNormal(1.0, 1.0))
    probes = TreeProbes(*jax.device_put((words[:8, :8], np.zeros(8, int))))
    data = TreeData(corpus, SeatingPrior(1, 1, 1.0, 0.0, None), priors, probes)
    document_capacity = len(corpus.n_rows)
    levels = generator.integers(depth, size=corpus.words.shape)
    assignment = Assignment(
        *jax.device_put(
            (pad_array(paths, document_capacity), np.zeros(document_capacity, int), levels)
        )
    )
    hyper = Hyperparameters(
        *jax.device_put((np.full(depth, 5.0), np.full(depth, 0.1), np.ones(())))
    )
    return SweepJob(
        f"{words.size:,} tokens, {capacity} node slots; exact kernel",
        TreeKernel(layout),
        data,
        build_state(layout.n_words, capacity, assignment, hyper, corpus),
        TreeKernel(layout).compute_log_joint,
        partial(_count_tree_mismatches, jax.device_get(corpus)),
        statistics=("lp", "acceptance_rate", "level_weights", "eta"),
        has_blocks=True,
    )


def _count_tree_mismatches(corpus: tree_corpus.PackedCorpus, state: TreeState) -> int:
    paths, _, levels = state.assignment
    row, column = np.nonzero(corpus.repeats)
    document, level = corpus.document[row], levels[row, column]
    node = paths[document, level]
    return (
        _count_mismatches(state.word_counts, corpus.words[row, column], node)
        + _count_mismatches(state.level_counts, document, level)
        + _count_mismatches(state.nodes.total, node)
        + _count_mismatches(state.nodes.size, paths[corpus.allowed.any(axis=1)])
    )


def _count_mismatches(counts: Array, *events: Array) -> int:
    recount = np.zeros(counts.shape, int)
    np.add.at(recount, events, 1)
    return int(np.count_nonzero(recount != counts))


def build_hmm_sweep(generator: np.random.Generator, is_large: bool) -> SweepJob:
    """Build an HMM sweep over unlabelled utterances.

    Each state's rows back off to shared rows, with inferred concentrations.
    """
    n_sequences, n_states, n_words = (1 << 15, 32, 4096) if is_large else (1 << 10, 16, 128)
    n_steps = 64
    is_boundary = sample_boundaries(generator, n_sequences, n_steps)
    symbols = np.where(is_boundary, n_words, sample_zipf(generator, n_words, is_boundary.shape))

    # Rows 0 and 1 are shared. Every other row has one cell per cell of its parent row.
    sizes = [n_states] * n_states + [n_words] * (n_states - 1)
    row, parent = np.repeat(2 + np.arange(len(sizes)), sizes), np.hstack([*map(np.arange, sizes)])
    parent[n_states**2 :] += n_states
    top_row = np.repeat([0, 1], [n_states, n_words])
    log_fraction = pad_array(-np.log(np.where(top_row, n_words, n_states)), len(row), -np.inf)
    is_child_row = np.arange(2 + len(sizes)) >= 2
    parts = (
        (pad_array(top_row, len(row)), row),
        (0 * row, parent),
        (log_fraction, np.zeros(len(row))),
    )
    levels = BackoffLevel(
        *jax.device_put([np.stack(part) for part in (*parts, (is_child_row, ~is_child_row))])
    )
    group = np.repeat(np.arange(4), [1, 1, n_states, n_states - 1])
    group, log_median, spread = jax.device_put((group, np.log([10, 1000, 10, 100]), np.ones(4)))
    hierarchy = BackoffHierarchy(levels, group, log_median, spread, get_device_profile())

    transitions, emissions = np.split(2 * np.arange(len(row)) + 1, [n_states**2])
    emission_cell = np.full((n_words + 1, n_states), IMPOSSIBLE)
    emission_cell[:-1, 1:], emission_cell[-1, 0] = emissions.reshape(-1, n_words).T, CERTAIN
    batches = split_batches(symbols, get_max_sequences(n_steps, n_states))
    arrays = batches, transitions.reshape(n_states, -1), emission_cell, np.arange(n_states)
    observed_counts = np.zeros(2 * len(row) + 2, int)
    observed_counts[1:CERTAIN:2] = generator.poisson(0.5, len(row))
    counts, traced = jax.device_put((observed_counts, transitions[:4]))
    data = hmm.HMMData(
        hierarchy, counts, hmm.HiddenSequences(*jax.device_put(arrays)), traced, traced
    )

    def count_mismatches(state: hmm.HMMState) -> int:
        """Count violated invariants, since the paths are not stored for a recount.

        Each token is emitted once, and each visit to a state has one transition in and one out.
        """
        path_counts = np.asarray(state.counts) - observed_counts
        emission_counts, transition_counts = (
            path_counts[emissions].reshape(-1, n_words),
            path_counts[transitions].reshape(n_states, -1),
        )
        visits = np.append(is_boundary.sum(), emission_counts.sum(axis=1))
        is_mismatch = (visits != transition_counts.sum(axis=0)) | (
            visits != transition_counts.sum(axis=1)
        )
        return _count_mismatches(emission_counts.sum(axis=0), symbols[~is_boundary]) + int(
            is_mismatch.sum()
        )

    return SweepJob(
        f"{symbols.size:,} steps, {n_states} states",
        hmm.kernel,
        data,
        hmm.init(jax.random.key(0), data._replace(hidden=None)),  # the same on every device
        lambda state, data: hmm.log_joint(state.draw, data),
        count_mismatches,
        statistics=("lp", "concentration", "traced"),
    )


def build_pitman_yor_sweep(generator: np.random.Generator, is_large: bool) -> SweepJob:
    """Build a sweep of a trigram model over a single word sequence."""
    n_tokens, n_words = (1_000_000, 20_000) if is_large else (20_000, 500)
    words = sample_zipf(generator, n_words, n_tokens)
    layers: list[franchise.FranchiseLayer] = []
    shorter = context = np.zeros(n_tokens, int)
    for length in range(3):
        keys = context * n_words + words
        _, first, cell = np.unique(keys, return_index=True, return_inverse=True)
        observed = np.bincount(cell) * (length == 2)
        layers.append(
            franchise.FranchiseLayer(max(length - 1, 0), context[first], shorter[first], observed)
        )
        shorter, context = cell, np.roll(cell, 1)
    packed, bounds, _ = franchise.pack_franchise(layers, n_words)
    free = franchise.get_free_layers(packed)
    data = joint.PitmanYorData(packed, joint.PitmanYorPriors((1.0, 1.0), (1.0, 1.0)))
    sampler = build_pitman_yor_sampler(PitmanYorKernel(bounds), data)

    def count_mismatches(state: joint.PitmanYorState) -> int:
        observed = [layer.observed for layer in free]
        tables = [np.asarray(state.tables[k, : len(counts)]) for k, counts in enumerate(observed)]
        recounts = franchise.add_child_tables(free, observed, lambda k, _: tables[k])
        return sum(
            int(np.count_nonzero((n[: len(t)] != recount) | (t < 1) | (t > recount)))
            for n, t, recount in zip(state.customers, tables, recounts, strict=True)
        )

    return SweepJob(
        f"{n_tokens:,} tokens, order 3",
        sampler.kernel,
        data,
        sampler.init(jax.random.key(0)),
        partial(joint.log_joint, bounds=bounds),
        count_mismatches,
        statistics=("lp", "n_tables", "discount"),
    )
