"""Moves of many documents at once, between modes that single-document moves cannot connect.

Each acceptance test recounts the whole corpus. In a large corpus that is expensive, and a random
change to a large branch is never accepted, so these moves run only on small corpora.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from slu_prob.inference.runtime.numerics import log_beta
from slu_prob.inference.samplers.ncrp.corpus import ROW_WIDTH, PackedCorpus
from slu_prob.inference.samplers.ncrp.state import (
    NULL_NODE,
    ROOT,
    Assignment,
    TreeNodes,
    TreeState,
    build_state,
)

TOKEN_BUDGET = 100_000  # tokens recounted per sweep
MAX_MOVES = 16
N_MOVE_UNIFORMS = 6  # random numbers that a move uses, besides one for each document


class _MoveState(NamedTuple):
    """The loop carry between moves. It omits the word counts, which are expensive to carry."""

    assignment: Assignment
    nodes: TreeNodes
    log_density: Array


def restructure_tree(
    key: Array,
    state: TreeState,
    corpus: PackedCorpus,
    label_level: int,
    log_density: Callable[[TreeState], Array],
) -> tuple[TreeState, Array]:
    """Take split, merge and level-swap Metropolis-Hastings steps.

    Returns the new state, and whether any step found no free node slot.
    """
    if corpus.words.size > TOKEN_BUDGET:
        return state, jnp.array(False)
    n_moves = jnp.minimum(TOKEN_BUDGET // (ROW_WIDTH * corpus.sizes.n_rows), MAX_MOVES)
    n_uniforms, stride = (
        N_MOVE_UNIFORMS + len(corpus.n_rows),
        N_MOVE_UNIFORMS + corpus.sizes.n_documents,
    )
    uniforms = jax.random.uniform(key, ((1 + MAX_MOVES) * n_uniforms,))

    def to_tree_state(assignment: Assignment) -> TreeState:
        n_words, capacity = state.word_counts.shape
        return build_state(n_words, capacity, assignment, state.hyper, corpus)

    def try_move(i: Array, carry: tuple[_MoveState, Array]) -> tuple[_MoveState, Array]:
        current, was_full = carry
        uniform = lax.dynamic_slice_in_dim(uniforms, i * stride, n_uniforms)
        kind, threshold, *move_uniforms = uniform[:N_MOVE_UNIFORMS]
        level = 1 + (move_uniforms.pop() * (len(state.hyper.eta) - 1)).astype(int)
        free_slot = jnp.argmax(~current.nodes.is_active.at[NULL_NODE].set(True))
        assignment, log_hastings = lax.cond(
            kind < 0.5,
            lambda: _split_or_merge(
                current,
                level,
                level == label_level,
                free_slot,
                move_uniforms,
                uniform[N_MOVE_UNIFORMS:],
            ),
            lambda: (
                _swap_levels(current.assignment, level, corpus, move_uniforms),
                jnp.array(0.0),
            ),
        )
        # Iteration 0 makes no move: it evaluates the density of the current state.
        proposed = to_tree_state(_select_pytree(i == 0, current.assignment, assignment))
        candidate = _MoveState(proposed.assignment, proposed.nodes, log_density(proposed))
        log_ratio = candidate.log_density - current.log_density + log_hastings
        accepted = (i == 0) | (jnp.log(threshold) < log_ratio)
        return _select_pytree(accepted, candidate, current), was_full | (free_slot == NULL_NODE)

    start = _MoveState(state.assignment, state.nodes, jnp.array(0.0)), jnp.array(False)
    final, is_full = lax.fori_loop(0, 1 + n_moves, try_move, start)
    return to_tree_state(final.assignment), is_full


def _split_or_merge(
    state: _MoveState,
    level: Array,
    is_labelled: Array,
    free_slot: Array,
    uniforms: list[Array],
    side_uniforms: Float[Array, " doc"],
) -> tuple[Assignment, Array]:
    """Sample two documents of one restaurant. Merge their tables or, if they share one, split it.

    A split assigns each other child (or document, at a leaf) to a random side. Splitting off a
    child and merging it elsewhere moves a whole subtree.
    """
    paths, labels, _ = state.assignment
    n_documents, depth = paths.shape
    first = (uniforms[0] * state.nodes.size[ROOT]).astype(int)
    is_sibling = paths[:, level - 1] == paths[first, level - 1]
    second = _sample_index(uniforms[1], is_sibling & (~is_labelled | (labels == labels[first])))
    node = paths[:, level]
    is_split = node[first] == node[second]

    # A unit's documents move together, and its id is the index of its first document.
    document, child = jnp.arange(n_documents), paths[:, jnp.minimum(level + 1, depth - 1)]
    first_document = jax.ops.segment_min(document, child, len(state.nodes.size))
    unit = jnp.where(level == depth - 1, document, first_document[child])
    is_with_second = (unit != unit[first]) & (
        (unit == unit[second]) | (side_uniforms[unit] < uniforms[2])
    )
    is_moved = (node == node[second]) & (is_with_second | ~is_split)
    is_unmoved = (node == node[first]) & ~is_moved
    log_split = log_beta(*((side & (unit == document)).sum() for side in (is_moved, is_unmoved)))

    target = jnp.where(is_split, free_slot, node[first])
    paths = jnp.where(is_moved[:, None] & (jnp.arange(depth) == level), target, paths)
    log_hastings = jnp.where(is_split, -log_split, log_split)
    is_degenerate = unit[first] == unit[second]
    return state.assignment._replace(paths=paths), jnp.where(is_degenerate, -jnp.inf, log_hastings)


def _swap_levels(
    assignment: Assignment, level: Array, corpus: PackedCorpus, uniforms: list[Array]
) -> Assignment:
    """Swap the tokens of two adjacent levels under one node, for one word or for all words."""
    paths, _, levels = assignment
    row, column = jnp.unravel_index(
        _sample_index(uniforms[0], corpus.repeats.ravel() > 0), levels.shape
    )
    node = paths[corpus.document, level - 1]
    is_selected = (node == node[row])[:, None] & (
        (corpus.words == corpus.words[row, column]) | (uniforms[1] < 0.25)
    )
    swapped = levels + (levels == level - 1) - (levels == level)
    return assignment._replace(levels=jnp.where(is_selected, swapped, levels))


def _sample_index(uniform: Array, is_candidate: Array) -> Array:
    ranks = jnp.cumsum(is_candidate)
    return jnp.argmax(ranks > uniform * ranks[-1])


def _select_pytree[Tree](condition: Array, if_true: Tree, if_false: Tree) -> Tree:
    return cast(Tree, jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false))
