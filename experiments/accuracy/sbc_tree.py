"""The topic tree's cases for simulation-based calibration, which `sbc.py` runs.

There are six documents, a vocabulary of three words, and two labels; half of the documents' labels
are hidden. α, η and γ are inferred. Ranks require independent draws, so the documents are short and
α's prior is narrow, which reduces the posterior coupling between α and the levels.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from slu_prob.inference.mcmc.driver import Sampler
from slu_prob.inference.samplers.ncrp.corpus import ROW_WIDTH, CorpusSizes, pack_corpus
from slu_prob.inference.samplers.ncrp.kernel import TreeData, TreeKernel
from slu_prob.inference.samplers.ncrp.predictive import TreeProbes
from slu_prob.inference.samplers.ncrp.state import ROOT, Assignment, build_state
from slu_prob.models import TopicTree
from slu_prob.models.bayesian.sbc import Case
from slu_prob.models.features.ngrams import build_count_matrix
from slu_prob.models.topic_tree.settings import TreeSettings
from slu_prob.models.topic_tree.simulation import draw_hyperparameters, simulate_from_prior

LENGTHS, N_WORDS, N_LABELS = np.array([2, 3, 2, 2, 1, 5]), 3, 2
CORPUS_SIZES, CAPACITY = CorpusSizes(8, 8, N_LABELS, N_WORDS, 8, 32), 16
PRIORS = {"alpha_prior": (2, 0.4), "eta_prior": (0.4, 0.6), "gamma_prior": (1, 0.7), "min_eta": 0.1}
PROBES = TreeProbes(np.zeros((1, 1), np.int32), np.zeros(1, np.int32))


@dataclass(frozen=True)
class TracedTreeKernel(TreeKernel):
    """Also reports statistics that depend on the words and on the hidden labels."""

    def __call__(self, key, state, data):
        state, info = super().__call__(key, state, data)
        n_cells = (state.word_counts > 0).sum()
        return state, info | {"n_cells": n_cells, "n_of_first_label": state.label_counts[0]}


def simulate_replication(generator, n_extra_words=0, **settings):
    tree = TreeSettings.from_params(TopicTree(**PRIORS, **settings).get_params())
    (medians, priors), seating = (
        tree.init_hyperparameters(),
        tree.build_seating(N_LABELS, CORPUS_SIZES.n_documents),
    )
    hyper = draw_hyperparameters(generator, medians, priors)
    words, labels, paths, levels = simulate_from_prior(generator, hyper, seating, N_WORDS, LENGTHS)
    document = np.repeat(np.arange(len(LENGTHS)), LENGTHS)
    weights = np.zeros(paths.shape) + hyper[0]
    np.add.at(weights, (document, levels), 1)
    truth = dict(zip(priors._fields, hyper, strict=True)) | {
        "n_nodes": [len(set(nodes)) for nodes in paths.T],
        "level_weights": (weights / weights.sum(axis=1, keepdims=True)).mean(axis=0),
        "n_cells": len(set(zip(words.values, paths[document, levels], strict=True))),
        "n_of_first_label": (labels == 0).sum(),
    }

    allowed = np.eye(N_LABELS, dtype=bool)[labels]
    allowed[::2] = True
    corpus, layout = pack_corpus(
        build_count_matrix(words, N_WORDS), allowed, block_size=3, capacity=CORPUS_SIZES
    )
    data = TreeData(
        corpus._replace(n_words=corpus.n_words + n_extra_words), seating, priors, PROBES
    )
    initial = _init_assignment(generator, allowed.argmax(axis=1), seating.label_level, tree.depth)
    state = build_state(N_WORDS, CAPACITY, initial, medians, corpus)
    return Sampler(lambda key: state, TracedTreeKernel(layout), data), truth


def _init_assignment(generator, labels, label_level, depth):
    """Return an initial assignment that is independent of the true parameters."""
    level = np.arange(depth)
    paths = ROOT + N_LABELS * level + labels[:, None] * (level >= label_level)
    padding = 0, CORPUS_SIZES.n_documents - len(labels)
    levels = generator.integers(depth, size=(CORPUS_SIZES.n_rows, ROW_WIDTH))
    return Assignment(np.pad(paths, [padding, (0, 0)]), np.pad(labels, padding), levels)


def make_case(**settings):
    return Case(partial(simulate_replication, **settings), n_warmup=30, thin=8)


CONSTRAINED = {"max_leaves_per_label": 1, "gamma_overflow": 0.3}
CASES = {
    "constrained tree": make_case(**CONSTRAINED),
    "supervised tree": make_case(kind="supervised"),
}
BROKEN = {
    "tree whose kernel counts each word twice": make_case(**CONSTRAINED, n_extra_words=N_WORDS)
}
