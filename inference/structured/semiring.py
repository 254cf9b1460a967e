"""The semirings and the k-best search of linear and semi-Markov chains.

Linear chains store states before sequences, and semi-Markov chains store them last, so every
operation takes the state axis as a parameter. Goodman, "Semiring Parsing".
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from slu_prob.inference.runtime.numerics import matmul, sum_unrolled

type BinaryOp = Callable[[Array, Array], Array]

# A loop over at most this many states is unrolled, so that XLA fuses it with adjacent operations.
MAX_UNROLLED_STATES = 12


class Semiring(NamedTuple):
    """A semiring's identities and operations. `SUM` operates on weights, and `MAX` on log scores.

    Attributes
    ----------
    zero, one : float
        The additive and multiplicative identities.
    from_log : callable
        ``from_log(scores)`` converts log scores to semiring values.
    multiply, divide : callable
        Elementwise multiplication and its inverse.
    total : callable
        ``total(values, axis)`` sums along ``axis``. Pass the last axis as -1.
    step : callable
        ``step(transitions, values, axis)`` is the matrix product of ``transitions`` and a matrix of
        ``values`` whose state ``axis`` is 0 or -1.
    """

    zero: float
    one: float
    from_log: Callable[[Array], Array]
    multiply: BinaryOp
    divide: BinaryOp
    total: Callable[[Array, int], Array]
    step: Callable[[Array, Array, int], Array]


def _should_unroll(values: Array, axis: int) -> bool:
    """Return whether to unroll ``axis``. The last axis (-1) is vectorised, so never unrolled."""
    return axis != -1 and values.shape[axis] <= MAX_UNROLLED_STATES


def _reduce_sum(values: Array, axis: int) -> Array:
    return sum_unrolled(values, axis) if _should_unroll(values, axis) else values.sum(axis)


def _reduce_max(values: Array, axis: int) -> Array:
    if _should_unroll(values, axis):
        return reduce(_select_greater, jnp.unstack(values, axis=axis))
    return values.max(axis)


def _select_greater(left: Array, right: Array) -> Array:
    """Return `jnp.maximum` without NaN propagation, which makes an unrolled reduction faster."""
    return jnp.where(left > right, left, right)


def _sum_products(transitions: Array, weights: Array, axis: int) -> Array:
    if _should_unroll(weights, axis):
        return _reduce_sum(transitions[:, :, None] * weights[:, None], 0)
    return matmul(transitions.T, weights) if axis == 0 else matmul(weights, transitions)


def _maximise_sums(transitions: Array, scores: Array, axis: int) -> Array:
    if axis == 0:
        return _reduce_max(transitions[:, :, None] + scores[:, None], 0)
    # Transposing `scores` to share the branch above takes 2.0 times the CPU time in the semi-Markov
    # forward recursion, with 40 labels and 16 sequences.
    sums = (scores[:, state, None] + row for state, row in enumerate(jnp.unstack(transitions)))
    return reduce(_select_greater, sums)


SUM = Semiring(0.0, 1.0, jnp.exp, jnp.multiply, jnp.divide, _reduce_sum, _sum_products)
MAX = Semiring(-jnp.inf, 0.0, jnp.asarray, jnp.add, jnp.subtract, _reduce_max, _maximise_sums)


def find_k_best_paths[Messages](
    score_states: Callable[[Messages, Array], Array],
    messages: Messages,
    is_boundary: Bool[Array, "step sequence"],
    k: int,
) -> tuple[Int[Array, "step sequence k"], Float[Array, "step sequence k"]]:
    """Find the ``k`` best paths by Soong and Huang's tree-trellis search.

    The search runs backwards from state 0. The prefix scores are exact, so a beam of ``k`` suffixes
    loses no path. Ties are broken by the lower suffix rank, then by the lower state.

    Parameters
    ----------
    score_states : callable
        ``score_states(step_messages, next_states)`` takes one step of ``messages`` and the next
        step's states, of shape (sequence, k). It returns the score of the best prefix that ends in
        each state and continues to ``next_states``, of shape (sequence, k, state), up to an
        additive constant for each (sequence, rank).
    messages : pytree of Array
        Forward messages under `MAX`, with steps on the first axis.
    is_boundary : Array of shape (step, sequence)
        The steps at which the search restarts.
    k : int
        The number of paths.

    Returns
    -------
    states : Array of shape (step, sequence, k)
        The paths, best first.
    gaps : Array of shape (step, sequence, k)
        At a path's first step, its score minus the best path's, or -inf if no path has that rank.
    """
    n_sequences = is_boundary.shape[1]
    ranks = jnp.broadcast_to(jnp.arange(k), (n_sequences, k))
    initial_gaps = jnp.where(ranks == 0, 0.0, -jnp.inf)

    def extend_suffixes(
        carry: tuple[Array, Array], inputs: tuple[Messages, Array]
    ) -> tuple[tuple[Array, Array], tuple[Array, ...]]:
        (next_states, gaps), (step_messages, restarts) = carry, inputs
        gaps = jnp.where(restarts[:, None], initial_gaps, gaps)[..., None]
        scores = score_states(step_messages, next_states)
        candidate_gaps = jnp.where(
            gaps > -jnp.inf, gaps + (scores - scores.max(-1, keepdims=True)), gaps
        )
        gaps, indices = lax.top_k(candidate_gaps.reshape(n_sequences, -1), k)
        parents, states = jnp.divmod(indices, scores.shape[-1])
        return (states, gaps), (states, parents, gaps)

    def follow_parents(rank: Array, inputs: tuple[Array, ...]) -> tuple[Array, Array]:
        state, parent = (jnp.take_along_axis(column, rank, axis=1) for column in inputs[:2])
        return jnp.where(inputs[2][:, None], ranks, parent), state

    initial_carry = jnp.zeros(ranks.shape, jnp.int32), initial_gaps
    step_inputs = messages, is_boundary
    states, parents, gaps = lax.scan(extend_suffixes, initial_carry, step_inputs, reverse=True)[1]
    return lax.scan(follow_parents, ranks, (states, parents, is_boundary))[1], gaps
