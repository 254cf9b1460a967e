"""Per-document log densities of training and held-out documents.

Both sum over labels and paths, and integrate out the level weights, exactly.
"""

from collections.abc import Callable

import jax
import numpy as np
from scipy.sparse import csr_array

from slu_prob.inference.runtime.shapes import pad_array, round_to_bucket
from slu_prob.inference.samplers.ncrp.corpus import MIN_CAPACITY, pack_corpus
from slu_prob.inference.samplers.ncrp.kernel import TreeData
from slu_prob.inference.samplers.ncrp.predictive import ScoringState, log_densities
from slu_prob.inference.samplers.ncrp.seating import SeatingPrior
from slu_prob.inference.samplers.ncrp.state import (
    NULL_NODE,
    ROOT,
    Hyperparameters,
    TreeNodes,
    TreeState,
)
from slu_prob.models.topic_tree.draw import TreeDraw
from slu_prob.models.topic_tree.initialization import MIN_SLOTS


def compute_training_likelihoods(
    state: TreeState, generator: np.random.Generator, data: TreeData
) -> np.ndarray:
    """Return the log-likelihood of each training document.

    It conditions on the state's hyperparameters, the other documents' paths, and topics sampled
    from their posterior. The topics of a new branch are integrated out.
    """
    nodes, counts, eta = jax.device_get((state.nodes, state.word_counts, state.hyper.eta))
    n_words, active = int(data.corpus.n_words), np.flatnonzero(nodes.size)
    gammas = generator.standard_gamma(counts[:n_words, active] + eta[nodes.level[active]])
    topics = np.zeros(counts.shape, np.float32)
    topics[:n_words, active] = gammas / np.maximum(gammas.sum(axis=0), np.finfo(float).tiny)
    paths, labels, _ = state.assignment
    inputs = ScoringState._make(
        (nodes, state.label_counts, state.hyper, topics, np.True_, paths, labels)
    )
    seed = generator.integers(2**32, dtype=np.uint32)
    scores = log_densities(len(paths), seed, inputs, data.seating, data.corpus)
    return np.asarray(scores)[: nodes.size[ROOT]]


def compute_holdout_densities(
    draws: list[TreeDraw],
    build_seating: Callable[[int], SeatingPrior],
    counts: csr_array,
    allowed: np.ndarray,
) -> np.ndarray:
    """Return log densities of shape (draw, text), with each draw's topics integrated out."""
    corpus, layout = pack_corpus(counts, allowed)
    (n_documents, n_labels), depth = corpus.allowed.shape, len(draws[0].alpha)
    max_customers = round_to_bucket(draws[0].size[0] + 1, MIN_CAPACITY.n_documents)
    capacity = round_to_bucket(ROOT + max(len(draw.size) for draw in draws), MIN_SLOTS)
    seating = build_seating(max_customers)
    unassigned = np.full((n_documents, depth), NULL_NODE, np.int32)

    def pad_to_slots(by_node: np.ndarray) -> np.ndarray:
        return np.roll(pad_array(by_node, capacity), ROOT, axis=0)

    def score_draw(seed: int, draw: TreeDraw) -> np.ndarray:
        nodes = TreeNodes._make(
            map(pad_to_slots, (draw.lineage + ROOT, draw.label, draw.size, draw.token_counts))
        )
        is_leaf = draw.level == depth - 1
        label_counts = np.bincount(draw.label[is_leaf], draw.size[is_leaf], n_labels)
        hyper = Hyperparameters._make((draw.alpha, draw.eta, draw.gamma))
        topics = pad_array(
            pad_to_slots(draw.counts.T.astype(np.float32).toarray()).T, layout.n_words
        )
        inputs = ScoringState._make(
            (
                nodes,
                label_counts.astype(np.int32),
                hyper,
                topics,
                np.False_,
                unassigned,
                unassigned[:, 0],
            )
        )
        scores = log_densities(max_customers, np.uint32(seed), inputs, seating, corpus)
        return np.asarray(scores)[: counts.shape[0]]

    with jax.enable_x64(False):
        return np.stack([score_draw(seed, draw) for seed, draw in enumerate(draws)])
