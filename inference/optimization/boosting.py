"""Real AdaBoost.MH on stumps (Schapire and Singer, "BoosTexter").

Each example belongs to some *cells*, and a stump tests membership in a range of cells. A round
multiplies the weights outside the chosen stump by one factor per label, which rescales every
cell's sums equally. So the sums stay exact if only the examples inside it, usually few, are
updated.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from slu_prob.inference.runtime.compilation import exported_jit
from slu_prob.inference.runtime.numerics import matmul

_MAX_CANCELLATION = 64  # the factor by which the sums may shrink before they are recomputed
_PADDING_INDEX = 1 << 30  # an example index that is out of bounds in every array


class Tile(NamedTuple):
    """The number of examples, and of cells per example, that one scatter handles."""

    block: int
    strip: int


class CellMatrix(NamedTuple):
    """A binary matrix of examples by cells, in both CSR and CSC form.

    Stump ``c`` contains the examples of cells ``first[c]`` to ``c``, which must be disjoint.
    """

    by_example: Int[Array, " entries"]
    example_offsets: Int[Array, " examples+1"]
    by_cell: Int[Array, " entries"]
    cell_offsets: Int[Array, " cells+1"]
    first: Int[Array, " cells"]


class Stump(NamedTuple):
    """The increments of each label's margin, for examples inside the stump and outside it."""

    cell: Int[Array, ""]
    inside: Float[Array, " labels"]
    outside: Float[Array, " labels"]


class _BoostingState(NamedTuple):
    """Lazily scaled weights and their sums: the true values are these times ``scale``.

    ``scale`` accumulates the stumps' factors for outside examples, and ``margins`` likewise exclude
    the accumulated ``outside`` votes. Rounding errors are proportional to ``peak``.
    """

    weights: Float[Array, "examples 2*labels"]
    sums: Float[Array, "cells 2*labels"]
    total: Float[Array, " 2*labels"]
    peak: Float[Array, " 2*labels"]
    scale: Float[Array, " 2*labels"]
    margins: Float[Array, "examples labels"]
    outside: Float[Array, " labels"]


class _StumpBuffer(NamedTuple):
    """A preallocated buffer of ``stumps``, of which the first ``n_done`` are valid."""

    n_done: Int[Array, ""]
    stumps: Stump


class _ExampleRange(NamedTuple):
    """The slice ``examples[start:stop]``, whose length is unknown at compile time."""

    examples: Array
    start: Array | int
    stop: Array | int
    block: int

    def reduce_blocks[T](self, visit: Callable[[Array, T], T], value: T) -> T:
        """Fold ``visit`` over blocks of examples. The last one is padded with `_PADDING_INDEX`."""

        def visit_block(block_index: Array, value: T) -> T:
            offsets = self.start + block_index * self.block + jnp.arange(self.block)
            block = self.examples.at[offsets].get(mode="clip")
            return visit(jnp.where(offsets < self.stop, block, _PADDING_INDEX), value)

        return cast(
            T, lax.fori_loop(0, -((self.start - self.stop) // self.block), visit_block, value)
        )


@exported_jit(n_static=2)
def run_boosting(
    threshold_groups: tuple[int, int],
    tile: Tile,
    cells: CellMatrix,
    targets: Bool[Array, "examples labels"],
    example_weights: Float[Array, " examples"],
    margins: Float[Array, "examples labels"],
    smoothing: float,
    learning_rates: Float[Array, " rounds"],
) -> tuple[Float[Array, "examples labels"], Stump]:
    """Run boosting rounds, each of which adds one stump to ``margins``.

    Parameters
    ----------
    threshold_groups : tuple of int
        (n_groups, n_bins). The leading cells form ``n_groups`` runs of ``n_bins``, whose stumps
        are nested thresholds. Every later cell is a stump by itself.
    tile : Tile
        The size of one scatter.
    cells : CellMatrix
        The cells of each example.
    targets : Array of shape (n_examples, n_labels)
        Whether each example has each label.
    example_weights : Array of shape (n_examples,)
        Examples of weight zero are scored but do not affect training.
    margins : Array of shape (n_examples, n_labels)
        The margins before the first round.
    smoothing : float
        The pseudo-weight added to the positive and negative sums of a vote.
    learning_rates : Array of shape (n_rounds,)
        The factor on each round's votes.

    Returns
    -------
    margins : Array of shape (n_examples, n_labels)
        The margins after the last round.
    stumps : Stump
        The stumps, stacked on a leading axis of rounds.
    """
    n_rounds, n_labels = len(learning_rates), targets.shape[1]

    def is_accurate(carry: tuple[_StumpBuffer, _BoostingState]) -> Array:
        buffer, state = carry
        return (buffer.n_done < n_rounds) & (matmul(state.peak, state.scale) < _MAX_CANCELLATION)

    def add_stump(
        carry: tuple[_StumpBuffer, _BoostingState],
    ) -> tuple[_StumpBuffer, _BoostingState]:
        (n_done, stumps), state = carry
        state, stump = _run_round(
            state, cells, smoothing, learning_rates[n_done], threshold_groups, tile
        )
        stumps = jax.tree.map(lambda rows, row: rows.at[n_done].set(row), stumps, stump)
        return _StumpBuffer(n_done + 1, stumps), state

    def run_from_exact_sums(carry: tuple[_StumpBuffer, Array]) -> tuple[_StumpBuffer, Array]:
        buffer, margins = carry
        state = _recompute_state(cells, targets, example_weights, margins, tile)
        buffer, state = lax.while_loop(is_accurate, add_stump, (buffer, state))
        # NaN weights prevent any round, which must not cause an infinite loop.
        n_done = jnp.where(buffer.n_done > carry[0].n_done, buffer.n_done, n_rounds)
        return _StumpBuffer(n_done, buffer.stumps), state.margins + state.outside

    votes = jnp.zeros((n_rounds, n_labels), margins.dtype)
    start = _StumpBuffer(jnp.int32(0), Stump(jnp.zeros(n_rounds, int), votes, votes))
    buffer, margins = lax.while_loop(
        lambda carry: carry[0].n_done < n_rounds, run_from_exact_sums, (start, margins)
    )
    return margins, buffer.stumps


def _recompute_state(
    cells: CellMatrix, targets: Array, example_weights: Array, margins: Array, tile: Tile
) -> _BoostingState:
    losses = jnp.log(example_weights)[:, None] - jnp.where(targets, margins, -margins)
    distribution = jax.nn.softmax(losses, axis=None)
    # Positive pairs fill the first half of the columns, negative pairs the second.
    weights = jnp.concatenate([distribution * targets, distribution * ~targets], axis=1)

    def accumulate_block(block: Array, sums: Array) -> Array:
        return _add_to_cells(sums, cells, block, weights.at[block].get(mode="clip"), tile.strip)

    all_examples = _ExampleRange(jnp.arange(len(weights)), 0, len(weights), tile.block)
    sums = all_examples.reduce_blocks(
        accumulate_block, jnp.zeros((len(cells.first), weights.shape[1]), weights.dtype)
    )
    total, outside = weights.sum(0), jnp.zeros_like(margins[0])
    return _BoostingState(weights, sums, total, total, jnp.ones_like(total), margins, outside)


def _run_round(
    state: _BoostingState,
    cells: CellMatrix,
    smoothing: float,
    learning_rate: Array,
    threshold_groups: tuple[int, int],
    tile: Tile,
) -> tuple[_BoostingState, Stump]:
    weights, sums, total, peak, scale, margins, previous_outside = state
    cell = _find_best_stump(sums, total, scale, threshold_groups)
    edges = cells.cell_offsets[cells.first[cell]], cells.cell_offsets[cell + 1]
    members = _ExampleRange(cells.by_cell, *edges, tile.block)

    def sum_block(block: Array, partial_sum: Array) -> Array:
        return partial_sum + weights.at[block].get(mode="fill", fill_value=0).sum(0)

    def compute_votes(sums: Array) -> Array:
        positive, negative = jnp.split(sums * scale + smoothing, 2)
        return learning_rate * jnp.log(positive / negative) / 2

    def compute_factors(votes: Array) -> Array:
        return jnp.exp(jnp.concatenate([-votes, votes]))

    inside = members.reduce_blocks(sum_block, jnp.zeros_like(total))
    outside = jnp.maximum(total - inside, 0)
    stump = Stump(cell, compute_votes(inside), compute_votes(outside))
    vote_difference = stump.inside - stump.outside
    relative_change = compute_factors(vote_difference) - 1

    def update_weights(block: Array, arrays: tuple[Array, ...]) -> tuple[Array, ...]:
        weights, sums, margins = arrays
        change = weights.at[block].get(mode="clip") * relative_change
        return (
            weights.at[block].add(change, mode="drop"),
            _add_to_cells(sums, cells, block, change, tile.strip),
            margins.at[block].add(vote_difference, mode="drop"),
        )

    arrays: tuple[Array, ...] = (weights, sums, margins)
    weights, sums, margins = members.reduce_blocks(update_weights, arrays)
    total = outside + inside * compute_factors(vote_difference)
    scale *= compute_factors(stump.outside)
    scale, peak = scale / matmul(scale, total), jnp.maximum(peak, total)
    return _BoostingState(
        weights, sums, total, peak, scale, margins, previous_outside + stump.outside
    ), stump


def _find_best_stump(
    sums: Array, total: Array, scale: Array, threshold_groups: tuple[int, int]
) -> Array:
    """Return the stump with the smallest normaliser Z, which bounds the training loss."""

    def compute_geometric_mean(pairs: Array) -> Array:
        positive, negative = jnp.split(jnp.maximum(pairs, 0), 2, axis=-1)
        return jnp.sqrt(positive * negative)

    def compute_normalisers(inside: Array) -> Array:
        return matmul(
            compute_geometric_mean(inside) + compute_geometric_mean(total - inside),
            compute_geometric_mean(scale),
        )

    n_groups, n_bins = threshold_groups
    bins = sums[: n_groups * n_bins].reshape(n_groups, n_bins, len(total))
    nested = matmul(jnp.tri(n_bins, dtype=sums.dtype), bins).reshape(n_groups * n_bins, len(total))
    return jnp.concatenate(
        [compute_normalisers(nested), compute_normalisers(sums[n_groups * n_bins :])]
    ).argmin()


def _add_to_cells(
    sums: Array, cells: CellMatrix, block: Array, amounts: Array, width: int
) -> Array:
    """Add each example's row of ``amounts`` to the sums of all its cells."""
    begin = cells.example_offsets.at[block].get(mode="clip")
    end = cells.example_offsets.at[block + 1].get(mode="clip")
    repeated = jnp.tile(amounts, (width, 1))

    def add_strip(strip: Array, sums: Array) -> Array:
        offsets = begin + strip * width + jnp.arange(width)[:, None]
        cell_indices = cells.by_example.at[offsets].get(mode="clip")
        cell_indices = jnp.where(offsets < end, cell_indices, len(sums))
        return sums.at[cell_indices.ravel()].add(repeated, mode="drop")

    return jnp.asarray(lax.fori_loop(0, -((begin - end).min() // width), add_strip, sums))
