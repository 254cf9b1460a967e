"""The proposal of a label, a path and levels for each document of a block.

The levels of most tokens are summed out of the path's score, which lets a document change branch.
Repeats of one word are coupled through the counts, so some of them keep their level and are
counted exactly. The proposal depends only on counts from outside the block.
"""

from itertools import accumulate
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from slu_prob.inference.runtime.numerics import (
    cumulative_sum,
    log_product_unrolled,
    matmul,
    sum_unrolled,
)
from slu_prob.inference.samplers.ncrp.corpus import ROW_WIDTH, DocumentBlock, PackedCorpus
from slu_prob.inference.samplers.ncrp.state import NULL_NODE, ROOT, Assignment, TreeState

# Every stride-th token of a repeated word is resampled. Short strides mix faster if they are
# accepted; long ones are accepted even in the longest documents. Each document samples its stride.
STRIDES = (1, 2, 4, 32)


class MoveNoise(NamedTuple):
    """The uniform variates that a move consumes."""

    free: Float[Array, " doc"]
    path: Float[Array, " doc"]
    label: Float[Array, " doc"]
    acceptance: Float[Array, " doc"]
    levels: Float[Array, "row column"]

    @staticmethod
    def from_key(key: Array, corpus: PackedCorpus) -> "MoveNoise":
        n_tokens, n_documents, sizes = corpus.words.size, len(corpus.n_rows), corpus.sizes
        uniform = jax.random.uniform(key, (n_tokens + 4 * n_documents,))
        starts = (ROW_WIDTH * sizes.n_rows + i * sizes.n_documents for i in range(4))
        by_document = (lax.dynamic_slice_in_dim(uniform, start, n_documents) for start in starts)
        return MoveNoise._make([*by_document, uniform[:n_tokens].reshape(-1, ROW_WIDTH)])

    def select_block(self, block: DocumentBlock) -> "MoveNoise":
        return MoveNoise._make([*(u[block.documents] for u in self[:-1]), self.levels[block.rows]])


class BlockMove(NamedTuple):
    """A block's current and proposed assignments, on a last axis of (OLD, NEW)."""

    paths: Int[Array, "member level 2"]  # NULL_NODE for a node that the proposal would create
    labels: Int[Array, "member 2"]
    levels: Int[Array, "row column 2"]
    log_proposal: Float[Array, "member 2"]  # up to a constant, and without the level weights


def propose_moves(
    noise: MoveNoise,
    cavity: TreeState,
    prior: Float[Array, "node label"],
    theta: Float[Array, "member level"],
    old: Assignment,
    block: DocumentBlock,
    corpus: PackedCorpus,
) -> BlockMove:
    """Sample a proposal for each document of ``block``. ``cavity`` is the state without them."""
    nodes, eta, owner = cavity.nodes, cavity.hyper.eta, block.owner
    n_members, depth = theta.shape
    words, token_mask = corpus.words[block.rows], corpus.repeats[block.rows] > 0
    allowed = corpus.allowed[block.documents]

    free = _choose_free_tokens(noise.free, block, corpus)
    fixed = (old.levels[..., None] == jnp.arange(depth)) & (token_mask & ~free)[..., None]
    weight = jnp.where(free[..., None], theta[owner, None], fixed)
    pseudocount = eta + _count_fixed_repeats(fixed, free, block, corpus)

    # A node's normaliser is linearised about the number of tokens that it is expected to get.
    expected = jax.ops.segment_sum(sum_unrolled(weight, 1), owner, n_members).T[..., None]
    mass = (nodes.total[nodes.path] + corpus.n_words * eta).T[:, None, :]
    scale = corpus.n_words / (mass + expected)  # times n_words, to keep products in range
    offset = sum_unrolled(expected - mass * jnp.log1p(expected / mass), 0)

    log_likelihood = _log_path_likelihood(
        cavity, words, token_mask, weight, pseudocount, scale, owner
    )
    allowed_prior = matmul(allowed.astype(prior.dtype), prior.T)
    score = jnp.log(allowed_prior) + offset + log_likelihood
    destination = _sample_categorical(noise.path, jnp.exp(score - score.max(axis=1, keepdims=True)))
    label = _sample_categorical(noise.label, prior[destination] * allowed)

    # In the cavity, the old path ends at its deepest node that other documents still occupy.
    n_shared = nodes.is_active[old.paths].sum(axis=1)
    members = jnp.arange(n_members)
    destinations = jnp.stack([old.paths[members, n_shared - 1], destination], axis=-1)
    labels = jnp.stack([old.labels, label], axis=-1)

    def compute_token_likelihood(destination: Array) -> Float[Array, "row column level"]:
        counts = cavity.word_counts[words[..., None], nodes.path[destination][owner, None]]
        return (counts + pseudocount) * scale[:, members, destination].T[owner, None]

    def log_token_likelihood(likelihood: Array, levels: Array) -> Float[Array, " member"]:
        selected = jnp.take_along_axis(likelihood, levels[..., None], axis=-1)[..., 0]
        return jax.ops.segment_sum(
            log_product_unrolled(jnp.where(token_mask, selected, 1), 1), owner, n_members
        )

    old_likelihood, new_likelihood = (
        compute_token_likelihood(destinations[:, 0]),
        compute_token_likelihood(destination),
    )
    levels = sample_level(noise.levels, weight * new_likelihood)
    log_proposal = (
        jnp.log(prior[destinations, labels])
        + offset[members[:, None], destinations]
        + jnp.stack(
            [
                log_token_likelihood(old_likelihood, old.levels),
                log_token_likelihood(new_likelihood, levels),
            ],
            axis=-1,
        )
    )
    paths = jnp.stack([old.paths, nodes.path[destination]], axis=-1)
    return BlockMove(
        paths=jnp.where(block.is_valid[:, None, None], paths, NULL_NODE),
        labels=labels,
        levels=jnp.stack([old.levels, levels], axis=-1),
        log_proposal=log_proposal,
    )


def _choose_free_tokens(
    uniform: Array, block: DocumentBlock, corpus: PackedCorpus
) -> Bool[Array, "row column"]:
    """Return the mask of tokens to resample: at least one per word, independent of the state."""
    phase = (uniform * (1 << 20)).astype(int)[block.owner, None]
    phase, stride_index = jnp.divmod(phase, len(STRIDES))
    repeats = corpus.repeats[block.rows]
    stride = jnp.clip(repeats, 1, jnp.array(STRIDES)[stride_index])
    return (repeats > 0) & ((corpus.occurrence[block.rows] + phase) % stride == 0)


def _count_fixed_repeats(
    fixed: Bool[Array, "row column level"], free: Array, block: DocumentBlock, corpus: PackedCorpus
) -> Int[Array, "row column level"]:
    """Count a word's fixed tokens by level: all for a free token, and otherwise earlier ones."""
    prefix_sums = cumulative_sum(jnp.pad(fixed.reshape(free.size, -1).T * 1, ((0, 0), (1, 0)))).T
    position = jnp.arange(free.size).reshape(free.shape)
    start = position - corpus.occurrence[block.rows]
    return (
        prefix_sums[jnp.where(free, start + corpus.repeats[block.rows], position)]
        - prefix_sums[start]
    )


def _log_path_likelihood(
    cavity: TreeState,
    words: Int[Array, "row column"],
    token_mask: Bool[Array, "row column"],
    weight: Float[Array, "row column level"],
    pseudocount: Float[Array, "row column level"],
    scale: Float[Array, "level member node"],
    owner: Int[Array, " row"],
) -> Float[Array, "member node"]:
    """Return each document's log likelihood on the path to each node. This dominates sweep time."""
    paths = cavity.nodes.path
    depth = paths.shape[1]
    product = jnp.ones(())
    # Unrolled, so that XLA fuses the loop into one pass with one log per row.
    for column in range(ROW_WIDTH):
        counts = cavity.word_counts[words[:, column]]
        middle = [counts[:, paths[:, level]] for level in range(1, depth - 1)]
        on_path = [counts[:, ROOT, None], *middle, counts * (paths[:, -1] != NULL_NODE)]
        product *= ~token_mask[:, column, None] + sum(
            weight[:, column, level, None]
            * (on_path[level] + pseudocount[:, column, level, None])
            * scale[level][owner]
            for level in range(depth)
        )
    log_rows = jnp.log(jnp.maximum(product, 1e-37))
    return jax.ops.segment_sum(log_rows, owner, scale.shape[1])


def _sample_categorical(
    uniform: Float[Array, "*batch"], weights: Float[Array, "*batch n"]
) -> Int[Array, "*batch"]:
    """Sample a category by inverse CDF, so that free slots consume no random numbers."""
    cumulative = cumulative_sum(weights)
    total = jnp.where(weights > 0, cumulative, 0).max(axis=-1, keepdims=True)
    reached = cumulative >= total * uniform[..., None]
    return jnp.argmax(reached & (weights > 0), axis=-1)


def sample_level(uniform: Array, weights: Float[Array, "*batch level"]) -> Int[Array, "*batch"]:
    """Sample as `_sample_categorical` does, unrolled. All-zero padding gets the last level."""
    *cumulative, total = accumulate(jnp.unstack(weights, axis=-1))
    return sum_unrolled(
        jnp.stack([threshold <= uniform * total for threshold in cumulative]) * 1, 0
    )
