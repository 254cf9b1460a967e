"""A blocked Gibbs kernel for an HMM whose transitions and emissions are back-off hierarchies.

A sweep samples all rows given the paths, and then all hidden paths given the rows. Sequences whose
paths are known contribute only counts. State 0 is the boundary between sequences.
"""

import math
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from slu_prob.inference.mcmc.driver import SweepInfo
from slu_prob.inference.runtime.compilation import exported_jit, guarded_jit
from slu_prob.inference.runtime.numerics import lookup_rows
from slu_prob.inference.samplers.hmm import backoff
from slu_prob.inference.samplers.hmm.backoff import BackoffHierarchy, Counts, HierarchyDraw
from slu_prob.inference.structured.linear_chain import (
    LinearChain,
    forward,
    sample_path,
    to_weights,
)
from slu_prob.inference.structured.semiring import SUM


class HiddenSequences(NamedTuple):
    """Sequences with unknown paths, and the cell that each step of a path would use."""

    symbols: Int[Array, "batch step sequence"]
    transition_cell: Int[Array, "state state"]
    emission_cell: Int[Array, "symbol tag"]
    tag: Int[Array, " state"]


class HMMData(NamedTuple):
    """The data of the kernel. One hierarchy holds both transitions and emissions.

    ``counts`` are those of the known paths. Each sweep reports the probabilities of the ``traced``
    cells, and the customer counts at the ``monitored`` indices. These index the cells followed by
    the rows, and an out-of-range index reports 0.
    """

    hierarchy: BackoffHierarchy
    counts: Counts
    hidden: HiddenSequences | None
    traced: Int[Array, " traced"]
    monitored: Int[Array, " monitored"]


class HMMState(NamedTuple):
    """The rows, and each cell's count over all paths, from which the next rows are sampled."""

    draw: HierarchyDraw
    counts: Counts


@exported_jit()
def init(key: Array, data: HMMData) -> HMMState:
    """Return an initial state, with hidden paths sampled under the mean rows of the known paths.

    Sampled rows are sparse: under them an unseen word would get an arbitrary tag, and keep it.

    Parameters
    ----------
    key : Array
        The PRNG key.
    data : HMMData
        The hierarchy and the sequences.

    Returns
    -------
    HMMState
    """
    draw = backoff.initialize_draw(key, data.hierarchy, data.counts)
    counts, _ = draw_paths(jax.random.fold_in(key, 1), backoff.flatten_cells(draw.log_cell), data)
    return HMMState(draw, counts)


def kernel(key: Array, state: HMMState, data: HMMData) -> tuple[HMMState, SweepInfo]:
    """Run one sweep.

    Parameters
    ----------
    key : Array
        The PRNG key.
    state : HMMState
        The current state.
    data : HMMData
        The hierarchy and the sequences.

    Returns
    -------
    state : HMMState
        The next state.
    info : dict of str to Array
        ``concentration`` by group, ``traced`` and ``monitored`` (see `HMMData`), and the log joint
        density ``lp``. With hidden sequences, ``tag_counts`` counts each tag in their paths.
    """
    row_key, path_key = jax.random.split(key)
    # Inside a loop on a CPU, XLA's generator is faster than JAX's default. But under `vmap`, as on
    # a GPU, it would derive every chain's random numbers from the first chain's key.
    if not data.hierarchy.profile.batches_chains:
        row_key = jax.random.wrap_key_data(jax.random.bits(row_key, (4,), jnp.uint32), impl="rbg")
    draw = backoff.update_draw(row_key, data.hierarchy, state.draw, state.counts)
    log_cell = backoff.flatten_cells(draw.log_cell)
    counts, info = draw_paths(path_key, log_cell, data)
    customers = jnp.append(draw.counts.T.ravel(), backoff.sum_by_row(data.hierarchy, draw.counts))
    return HMMState(draw, counts), info | {
        "concentration": jnp.exp(draw.log_concentration),
        "traced": jnp.exp(log_cell[data.traced]),
        "monitored": jnp.take(customers, data.monitored, mode="fill", fill_value=0),
        "lp": backoff.log_prior(data.hierarchy, draw) + info["lp"],
    }


def draw_paths(key: Array, log_cell: Array, data: HMMData) -> tuple[Counts, SweepInfo]:
    """Sample hidden paths. Return all paths' counts, and info whose ``lp`` is `log_likelihood`."""
    counts, log_known = data.counts, _log_known_paths(log_cell, data.counts)
    if (hidden := data.hidden) is None:
        return counts, {"lp": log_known}
    uniform = jax.random.uniform if data.hierarchy.profile.batches_chains else _sample_uniforms
    paths, log_hidden = _sample_paths(uniform(key, hidden.symbols.shape), log_cell, hidden)
    # A packed sequence ends with a boundary, so rolling it puts one before its first step.
    transition_counts = (
        jnp.zeros_like(hidden.transition_cell).at[jnp.roll(paths, 1, axis=1), paths].add(1)
    )
    counts = counts.at[hidden.transition_cell].add(transition_counts)
    counts = counts.at[hidden.emission_cell[hidden.symbols, hidden.tag[paths]]].add(1)
    tag_counts = jax.ops.segment_sum(
        transition_counts.sum(axis=0), hidden.tag, hidden.emission_cell.shape[1]
    )
    return counts, {"lp": log_known + log_hidden, "tag_counts": tag_counts}


def log_joint(draw: HierarchyDraw, data: HMMData) -> Float[Array, ""]:
    """Return the log joint density of the concentrations, rows, words and known paths.

    Parameters
    ----------
    draw : HierarchyDraw
        The rows and concentrations.
    data : HMMData
        The hierarchy and the sequences.

    Returns
    -------
    Array of shape ()
        The density over log concentrations and the rows' log ratios, with hidden paths summed out.
    """
    likelihood = log_likelihood(backoff.flatten_cells(draw.log_cell), data)
    return backoff.log_prior(data.hierarchy, draw) + likelihood


def log_likelihood(log_cell: Float[Array, " all_cells"], data: HMMData) -> Float[Array, ""]:
    """Return the log probability of the words and the known paths, given the rows."""
    density = _log_known_paths(log_cell, data.counts)
    return density if data.hidden is None else density + log_step_probs(log_cell, data.hidden).sum()


@guarded_jit
def log_step_probs(log_cell: Array, hidden: HiddenSequences) -> Float[Array, "batch step sequence"]:
    """Return the log probability of each word or boundary given its prefix, summed over paths."""
    table, shift = _build_symbol_table(log_cell, hidden)

    def score_batch(symbols: Array) -> Array:
        return jnp.log(forward(SUM, _build_chain(table, hidden, symbols)).scale) + shift[symbols]

    return cast(Array, lax.map(score_batch, hidden.symbols))


def _log_known_paths(log_cell: Array, counts: Counts) -> Array:
    return jnp.where(counts > 0, counts * log_cell, 0).sum()


def _sample_paths(
    uniforms: Float[Array, "batch step sequence"], log_cell: Array, hidden: HiddenSequences
) -> tuple[Int[Array, "batch step sequence"], Float[Array, ""]]:
    """Sample paths, and return their words' log probability, a by-product of forward filtering."""
    table, shift = _build_symbol_table(log_cell, hidden)

    def sample_batch(batch: tuple[Array, Array]) -> tuple[Array, Array]:
        symbols, uniforms = batch
        chain = _build_chain(table, hidden, symbols)
        messages = forward(SUM, chain)
        return sample_path(chain, messages, uniforms), messages.scale

    paths, scales = lax.map(sample_batch, (hidden.symbols, uniforms))
    return paths, jnp.log(scales).sum() + shift[hidden.symbols].sum()


def _sample_uniforms(key: Array, shape: tuple[int, ...]) -> Array:
    """Sample with XLA's Threefry, which on a CPU is twice as fast as `jax.random.uniform`."""
    state = jnp.pad(jax.random.key_data(key)[:2], (0, 2))  # the key, then a counter
    _, bits = lax.rng_bit_generator(
        state, (math.prod(shape),), algorithm=lax.RandomAlgorithm.RNG_THREE_FRY
    )
    return jnp.reshape(bits >> 8, shape) * 2.0**-24


def _build_symbol_table(
    log_cell: Array, hidden: HiddenSequences
) -> tuple[LinearChain, Float[Array, " symbol"]]:
    """Build a one-step chain with one sequence per symbol, so that tokens need no exponentials."""
    transitions = log_cell[hidden.transition_cell]
    emissions = log_cell[hidden.emission_cell.T][None]
    table, shift = to_weights(LinearChain(transitions, emissions))
    return table, shift[0]


def _build_chain(
    table: LinearChain, hidden: HiddenSequences, symbols: Int[Array, "step sequence"]
) -> LinearChain:
    return table._replace(
        emissions=lookup_rows(table.emissions[0].T, symbols)[..., hidden.tag].swapaxes(1, 2)
    )
