"""The sampler's latent variables, and the counts derived from them.

Nodes of all levels share one array of slots. A slot with no documents is free.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from slu_prob.inference.runtime.compilation import exported_jit
from slu_prob.inference.runtime.numerics import sum_unrolled
from slu_prob.inference.samplers.ncrp.corpus import PackedCorpus

NULL_NODE = 0  # a slot that stays empty, and so represents any new node
ROOT = 1


class Hyperparameters(NamedTuple):
    alpha: Float[Array, " level"]
    eta: Float[Array, " level"]
    gamma: Float[Array, ""]


class TreeNodes(NamedTuple):
    path: Int[Array, "node level"]  # from the root to the node, padded with NULL_NODE
    label: Int[Array, " node"]  # meaningful from the labelled level down
    size: Int[Array, " node"]  # documents
    total: Int[Array, " node"]  # tokens

    @property
    def level(self) -> Int[Array, " node"]:
        return (self.path[:, 1:] != NULL_NODE).sum(axis=1)

    @property
    def parent(self) -> Int[Array, " node"]:
        """Each node's parent. The root is its own parent."""
        return self.path[jnp.arange(len(self.size)), jnp.maximum(self.level - 1, 0)]

    @property
    def is_active(self) -> Bool[Array, " node"]:
        return (self.size > 0) | (jnp.arange(len(self.size)) == ROOT)


class Assignment(NamedTuple):
    paths: Int[Array, "doc level"]
    labels: Int[Array, " doc"]
    levels: Int[Array, "row column"]


class TreeState(NamedTuple):
    assignment: Assignment
    hyper: Hyperparameters
    nodes: TreeNodes
    word_counts: Int[Array, "word node"]
    label_counts: Int[Array, " label"]
    level_counts: Int[Array, "doc level"]


def count_levels(
    levels: Int[Array, "row column"],
    token_mask: Bool[Array, "row column"],
    document: Int[Array, " row"],
    shape: tuple[int, ...],
) -> Int[Array, "doc level"]:
    """Count each document's tokens at each level, among those in ``token_mask``."""
    row_counts = sum_unrolled(
        1 * ((levels[..., None] == jnp.arange(shape[1])) & token_mask[..., None]), 1
    )
    return jax.ops.segment_sum(row_counts, document, shape[0])


def seat_documents(
    nodes: TreeNodes,
    paths: Int[Array, "doc level"],
    labels: Int[Array, " doc"],
    tokens: Int[Array, "doc level"],
    sign: int = 1,
) -> TreeNodes:
    """Return ``nodes`` with documents added along ``paths``, or removed if ``sign`` is -1.

    A path may include free slots.
    """
    node_paths = paths[:, None, :] * jnp.tri(paths.shape[1], dtype=paths.dtype)
    return TreeNodes(
        path=nodes.path.at[paths].set(node_paths),
        label=nodes.label.at[paths].set(labels[:, None]),
        size=nodes.size.at[paths].add(sign * (paths != NULL_NODE)),
        total=nodes.total.at[paths].add(sign * tokens),
    )


@exported_jit(n_static=2)
def build_state(
    n_words: int,
    capacity: int,
    assignment: Assignment,
    hyper: Hyperparameters,
    corpus: PackedCorpus,
) -> TreeState:
    """Compute the counts of ``assignment``, for ``n_words`` words and ``capacity`` node slots."""
    paths, labels, levels = assignment
    token_mask, zeros = corpus.repeats > 0, jnp.zeros(capacity, int)
    empty = TreeNodes(jnp.zeros((capacity, paths.shape[1]), int), zeros, zeros, zeros)
    tokens = count_levels(levels, token_mask, corpus.document, paths.shape)
    nodes = seat_documents(empty, paths, labels, tokens)
    cells = corpus.words, paths[corpus.document[:, None], levels]
    word_counts = jnp.zeros((n_words, capacity), int).at[cells].add(token_mask.astype(int))
    document_mask = corpus.allowed.any(axis=1).astype(int)
    label_counts = jax.ops.segment_sum(document_mask, labels, corpus.allowed.shape[1])
    return TreeState(assignment, hyper, nodes, word_counts, label_counts, tokens)
