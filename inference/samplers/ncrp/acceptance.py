"""The Metropolis-Hastings test of each document's proposal, against the collapsed joint density.

Documents are tested in order, each against the counts after all earlier decisions. So the kernel is
exact for any block size, and one rejection does not reject the rest of the block.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from slu_prob.inference.mcmc.block_metropolis import (
    NEW,
    OLD,
    build_prefix_counts,
    solve_fixed_point,
)
from slu_prob.inference.runtime.numerics import log_product_unrolled, log_rising, sum_unrolled
from slu_prob.inference.samplers.ncrp.corpus import DocumentBlock, PackedCorpus
from slu_prob.inference.samplers.ncrp.proposal import BlockMove
from slu_prob.inference.samplers.ncrp.seating import SeatingPrior, count_restaurants
from slu_prob.inference.samplers.ncrp.state import NULL_NODE, TreeState

# A term of the log joint density: maps the decisions to each document's value at (OLD, NEW).
type JointTerm = Callable[[Bool[Array, " member"]], Float[Array, "member 2"]]


def accept_moves(
    uniform: Float[Array, " member"],
    move: BlockMove,
    tokens: Int[Array, "member level 2"],
    state: TreeState,
    cavity: TreeState,
    block: DocumentBlock,
    corpus: PackedCorpus,
    seating: SeatingPrior,
    arrival_weights: Float[Array, "2 customers"],
) -> Bool[Array, " member"]:
    """Return the mask of accepted moves.

    ``state`` includes the block and ``cavity`` excludes it. ``state.word_counts`` is not read.
    """
    n_members, depth, _ = move.paths.shape
    # A proposal's new nodes are private to it, so they get unique ids after the last slot.
    capacity = len(state.nodes.size)
    new_node_ids = capacity + jnp.arange(n_members * depth).reshape(n_members, depth, 1)
    node_ids = jnp.where(move.paths == NULL_NODE, new_node_ids, move.paths)
    n_node_ids = capacity + new_node_ids.size

    word_term = _build_word_term(move, cavity, block, corpus)
    path_term = _build_path_term(
        move, node_ids, n_node_ids, tokens, state, cavity, corpus, seating, arrival_weights
    )
    threshold = jnp.log(uniform)

    def compute_decisions(accepted: Array) -> Array:
        log_weight = word_term(accepted) + path_term(accepted) - move.log_proposal
        return block.is_valid & (log_weight[:, NEW] - log_weight[:, OLD] > threshold)

    return solve_fixed_point(compute_decisions, block.is_valid)


def _build_word_term(
    move: BlockMove, cavity: TreeState, block: DocumentBlock, corpus: PackedCorpus
) -> JointTerm:
    """Build the term of the word probabilities' numerators, with one count per (word, node)."""
    words = corpus.words[block.rows][..., None]
    token_mask = jnp.broadcast_to(corpus.repeats[block.rows][..., None] > 0, move.levels.shape)
    on_path = block.owner[:, None, None], move.levels, jnp.arange(2)
    owner = jnp.broadcast_to(block.owner[:, None], token_mask.shape[:2])
    nodes, depth = move.paths[on_path], move.paths.shape[1]
    # A new node's cell id is the offset of its word's first token in the block. An id from the word
    # and the node would overflow 32 bits in a large block.
    word_starts = jnp.arange(owner.size).reshape(owner.shape) - corpus.occurrence[block.rows]
    n_cells, capacity = cavity.word_counts.size, cavity.word_counts.shape[1]
    new_cell_ids = n_cells + word_starts[..., None] * depth + move.levels
    cells = jnp.where(nodes == NULL_NODE, new_cell_ids, words * capacity + nodes)
    prefix_counts = build_prefix_counts(cells, n_cells + owner.size * depth, owner)
    amounts = token_mask.astype(int)
    counts = cavity.word_counts[words, nodes] + prefix_counts.sum_old_amounts(amounts)
    compute_counts, eta = prefix_counts.track_counts(counts, amounts), cavity.hyper.eta[move.levels]

    def log_word_term(accepted: Array) -> Array:
        rows = log_product_unrolled(jnp.where(token_mask, compute_counts(accepted) + eta, 1), 1)
        return jax.ops.segment_sum(rows, block.owner, len(accepted))

    return log_word_term


def _build_path_term(
    move: BlockMove,
    node_ids: Array,
    n_node_ids: int,
    tokens: Array,
    state: TreeState,
    cavity: TreeState,
    corpus: PackedCorpus,
    seating: SeatingPrior,
    arrival_weights: Array,
) -> JointTerm:
    """Build the term of the label, the seating along the path, and each node's normaliser."""
    n_members, depth, _ = move.paths.shape
    n_labels, level = len(state.label_counts), jnp.arange(depth)[:, None]
    owner = jnp.broadcast_to(jnp.arange(n_members)[:, None], (n_members, depth))
    ones = jnp.broadcast_to(move.paths[:, :1] != NULL_NODE, node_ids.shape).astype(int)
    is_private = ~cavity.nodes.is_active[move.paths]

    by_node = build_prefix_counts(node_ids, n_node_ids, owner)
    size = by_node.track_counts(state.nodes.size[move.paths], ones)
    total = by_node.track_counts(state.nodes.total[move.paths], tokens)

    # The root is in no restaurant, so its entry in these prefix counts tracks the label counts.
    is_root, is_labelled = level == 0, level == seating.label_level
    label = jnp.where(is_root | is_labelled, move.labels[:, None], 0)
    parent = jnp.where(is_root, NULL_NODE, jnp.roll(node_ids, 1, axis=1))
    by_restaurant = build_prefix_counts(parent * n_labels + label, n_node_ids * n_labels, owner)
    restaurants = count_restaurants(state.nodes, seating, n_labels)
    restaurant_index = jnp.roll(move.paths, 1, axis=1), label
    customer_counts = jnp.where(
        is_root, state.label_counts[label], restaurants.customers[restaurant_index]
    )
    customers = by_restaurant.track_counts(customer_counts, ones)
    tables = by_restaurant.track_counts(restaurants.tables[restaurant_index], ones * is_private)
    mass = corpus.n_words * state.hyper.eta[:, None]

    def log_path_term(accepted: Array) -> Array:
        n_others, n = size(accepted), customers(accepted)
        rate = seating.compute_table_rate(state.hyper.gamma, level, tables(accepted))
        seat_weight = (
            jnp.where(is_private, rate, n_others) * arrival_weights[is_labelled.astype(int), n]
        )
        weight = jnp.where(is_root, n + seating.label_concentration, seat_weight)
        terms = jnp.log(weight) - log_rising(total(accepted) + mass, tokens)
        # A node shared only within the block cannot be proposed, so the move has no reverse.
        return sum_unrolled(jnp.where(is_private & (n_others > 0), jnp.inf, terms), 1)

    return log_path_term
