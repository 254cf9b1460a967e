"""Conversion of the sampler's padded state to a compact draw, and to and from packed arrays."""

from typing import NamedTuple

import jax
import numpy as np
from scipy.sparse import csr_array

from slu_prob.inference.runtime.shapes import pad_array
from slu_prob.inference.samplers.ncrp.corpus import PackedCorpus
from slu_prob.inference.samplers.ncrp.kernel import TreeData, summarize_state
from slu_prob.inference.samplers.ncrp.state import (
    Assignment,
    Hyperparameters,
    TreeState,
    build_state,
)
from slu_prob.models.topic_tree.draw import NEW_NODE, TreeDraw


class TreeSnapshot(NamedTuple):
    draw: TreeDraw
    paths: np.ndarray  # (document, level)
    level_weights: np.ndarray  # (document, level)


def create_snapshot(state: TreeState, data: TreeData) -> TreeSnapshot:
    prior, level, is_active = jax.device_get(summarize_state(state, data))
    assignment, hyper, nodes, word_counts, label_counts, tokens = jax.device_get(state)
    n_documents = label_counts.sum()

    slots = np.flatnonzero(is_active)
    slots = slots[np.lexsort(nodes.path[slots].T[::-1])]
    node_index = np.full(len(is_active), NEW_NODE, np.int32)
    node_index[slots] = np.arange(len(slots))
    counts = csr_array(word_counts[: int(data.corpus.n_words)])[:, slots]
    weights = tokens[:n_documents].astype(np.float32) + hyper.alpha
    weights /= weights.sum(axis=1, keepdims=True)
    draw = TreeDraw(
        lineage=node_index[nodes.path[slots]],
        label=np.where(level >= data.seating.label_level, nodes.label, -1)[slots],
        size=nodes.size[slots],
        token_counts=nodes.total[slots],
        prior=prior[slots, : data.seating.n_labels],
        eta=hyper.eta,
        alpha=hyper.alpha,
        gamma=hyper.gamma,
        level_weights=weights.mean(axis=0, dtype=float).astype(np.float32),
        count_data=counts.data,
        count_nodes=counts.indices,
        count_starts=counts.indptr,
    )
    return TreeSnapshot(draw, node_index[assignment.paths[:n_documents]], weights)


def pack_state(state: TreeState, corpus: PackedCorpus) -> dict[str, np.ndarray]:
    """Pack the assignments, at one byte per token, and the hyperparameters.

    `unpack_state` recomputes the counts.
    """
    (paths, labels, levels), hyper = jax.device_get((state.assignment, state.hyper))
    n_documents, capacity = np.asarray(state.label_counts).sum(), len(state.nodes.size)
    return {
        "paths": paths[:n_documents].astype(np.min_scalar_type(capacity)),
        "labels": labels[:n_documents].astype(np.min_scalar_type(len(state.label_counts))),
        "levels": levels[np.asarray(corpus.repeats) > 0].astype(np.uint8),
        "table_shape": np.array(state.word_counts.shape),
        **hyper._asdict(),
    }


def unpack_state(arrays: dict[str, np.ndarray], corpus: PackedCorpus) -> TreeState:
    levels = np.zeros(corpus.words.shape, np.int32)
    levels[np.asarray(corpus.repeats) > 0] = arrays["levels"]
    by_document = (
        pad_array(arrays[n].astype(np.int32), len(corpus.n_rows)) for n in ("paths", "labels")
    )
    assignment = Assignment._make(jax.device_put([*by_document, levels]))
    hyper = Hyperparameters._make(jax.device_put([arrays[n] for n in Hyperparameters._fields]))
    n_words, capacity = arrays["table_shape"].tolist()
    return build_state(n_words, capacity, assignment, hyper, corpus)
