"""The loop that runs every Gibbs kernel: warm-up, chunking, stored draws and capacity growth.

A kernel is a pure function ``(key, state, data) -> (state, info)``. The key of a sweep depends
only on the seed, the chain index and the sweep index, so draws do not depend on the number of
chains, the number of devices or the chunk sizes.

Sweeps run in chunks of about half a second with no transfers; afterwards every device receives
each chain's state. Chains in one program share a capacity: on overflow all of them grow, and the
chunk is replayed.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from slu_prob.inference.mcmc.runners import MAX_CHUNK_SIZE, ShardedChainRunner, SingleChainRunner
from slu_prob.inference.runtime.compilation import guarded_jit

type SweepInfo = dict[str, Array]
type Kernel[State] = Callable[[Array, State, Any], tuple[State, SweepInfo]]
type ChainStart[State] = tuple[int, State]  # the completed sweep count, and the state

CHUNK_SECONDS = 0.5  # long enough to amortise dispatch, short enough for progress and Ctrl-C


@dataclass(frozen=True)
class Sampler[State]:
    """A kernel, the data that it conditions on, and the initialiser of its chains.

    Parameters
    ----------
    init : callable
        Maps a PRNG key to an initial state.
    kernel : Kernel
        One sweep. It must be hashable, since it is part of the compilation key.
    data : pytree
        The kernel's third argument.
    grow : callable, optional
        Returns the same state with a larger capacity. The kernel must then report
        ``info["overflow"]``.
    resize, capacity : callable, optional
        Set and get a state's capacity, for chains that share a program and for loops that
        cannot call ``grow``.
    """

    init: Callable[[Array], State]
    kernel: Kernel[State]
    data: Any
    grow: Callable[[State], State] | None = None
    resize: Callable[[State, int], State] | None = None
    capacity: Callable[[State], int] | None = None


@dataclass(frozen=True)
class Schedule:
    """The sweep counts of a chain.

    Parameters
    ----------
    n_sweeps : int
        The total number of sweeps, including warm-up.
    n_warmup : int
        The number of initial sweeps that are discarded.
    n_stored : int
        The maximum number of full states that are stored.
    """

    n_sweeps: int
    n_warmup: int
    n_stored: int

    def __post_init__(self) -> None:
        if not 0 <= self.n_warmup < self.n_sweeps:
            raise ValueError(
                f"n_sweeps ({self.n_sweeps}) must be positive and above n_warmup ({self.n_warmup})"
            )
        if self.n_stored < 1:
            raise ValueError(f"n_stored must be at least 1, not {self.n_stored}")

    @property
    def stored_sweeps(self) -> list[int]:
        """The sweeps after which the state is stored: evenly spaced, ending at the last."""
        n_draws = self.n_sweeps - self.n_warmup
        n_stored = min(self.n_stored, n_draws)
        return [self.n_warmup + n_draws * (i + 1) // n_stored for i in range(n_stored)]


class SweepChunk[State](NamedTuple):
    """Consecutive sweeps: the state after the last one, and the info of each."""

    n_sweeps: int
    state: State
    info: dict[str, np.ndarray]
    is_warmup: bool
    is_stored: bool


def run_chain[State](
    sampler: Sampler[State],
    schedule: Schedule,
    seed: int,
    chain: int = 0,
    start: ChainStart[State] | None = None,
) -> Iterator[SweepChunk[State]]:
    """Run one chain on this host's default device.

    Parameters
    ----------
    sampler : Sampler
        The kernel and its data.
    schedule : Schedule
        The sweep counts.
    seed : int
        The seed that all chains share.
    chain : int
        The chain index.
    start : tuple of (int, State), optional
        The completed sweep count and the state to resume from. With None, the chain is initialised.

    Returns
    -------
    iterator of SweepChunk
        The chunks, each computed on demand.
    """
    starts = {chain: start or initialize_chain(sampler, seed, chain)}
    runner = SingleChainRunner(sampler.kernel, sampler.data)
    return (chunks[chain] for chunks in _run_chunks(sampler, schedule, seed, starts, runner))


def run_sharded_chains[State](
    sampler: Sampler[State], schedule: Schedule, seed: int, starts: dict[int, ChainStart[State]]
) -> Iterator[dict[int, SweepChunk[State]]]:
    """Run several chains as one program on all devices.

    The draws equal those of `run_chain`, up to rounding.

    Parameters
    ----------
    sampler, schedule, seed
        As in `run_chain`.
    starts : dict of int to (int, State)
        The completed sweep count and the state of each chain, by chain index.

    Returns
    -------
    iterator of dict of int to SweepChunk
        For each chunk, the results of the chains that advanced, by chain index.
    """
    runner = ShardedChainRunner(sampler.kernel, sampler.data, len(starts))
    return _run_chunks(sampler, schedule, seed, starts, runner)


def initialize_chain[State](sampler: Sampler[State], seed: int, chain: int) -> ChainStart[State]:
    """Return a sweep count of 0 and the initial state of the chain with index ``chain``."""
    return 0, sampler.init(_derive_chain_keys(np.uint32(seed), chain)[0])


def _run_chunks[State](
    sampler: Sampler[State],
    schedule: Schedule,
    seed: int,
    starts: dict[int, ChainStart[State]],
    runner: SingleChainRunner | ShardedChainRunner,
) -> Iterator[dict[int, SweepChunk[State]]]:
    """Yield chunks. A chain resumed from a later sweep is inactive until the others reach it."""
    keys = {chain: _derive_chain_keys(np.uint32(seed), chain)[1] for chain in starts}
    states = {chain: state for chain, (_, state) in starts.items()}
    start_sweeps = {chain: n_done for chain, (n_done, _) in starts.items()}
    sweep_count, stored_sweeps, chunk_size = (
        min(start_sweeps.values()),
        set(schedule.stored_sweeps),
        1,
    )
    for stop in sorted({schedule.n_warmup, *stored_sweeps, *start_sweeps.values()}):
        active_chains = [chain for chain in starts if start_sweeps[chain] < stop]
        while sweep_count < stop:
            count, states = (
                runner.synchronize_count(min(chunk_size, stop - sweep_count)),
                _resize_to_max_capacity(sampler, states),
            )
            start_time = time.perf_counter()
            results = runner.advance_chains(
                [(keys[chain], states[chain]) for chain in active_chains], sweep_count, count
            )
            infos = [
                {name: np.asarray(x)[:count] for name, x in chain_info.items()}
                for _, chain_info in results
            ]
            if (
                sampler.grow
                and (
                    overflow := np.array([chain_info.pop("overflow") for chain_info in infos])
                ).any()
            ):
                # Replay with the same keys, and grow exactly at the sweep that overflows.
                for chain in compress(active_chains, overflow[:, 0]):
                    states[chain] = sampler.grow(states[chain])
                chunk_size = max(int(overflow.any(axis=0).argmax()), 1)
                continue
            seconds_per_sweep = (time.perf_counter() - start_time) / count
            chunk_size = min(max(int(CHUNK_SECONDS / seconds_per_sweep), 1), MAX_CHUNK_SIZE)
            states.update(zip(active_chains, (state for state, _ in results), strict=True))
            sweep_count += count
            yield {
                chain: SweepChunk(
                    count,
                    states[chain],
                    info,
                    sweep_count <= schedule.n_warmup,
                    sweep_count in stored_sweeps,
                )
                for chain, info in zip(active_chains, infos, strict=True)
            }


def _resize_to_max_capacity[State](
    sampler: Sampler[State], states: dict[int, State]
) -> dict[int, State]:
    if sampler.capacity is None or sampler.resize is None:
        return states
    max_capacity = max(map(sampler.capacity, states.values()))
    return {
        chain: state
        if sampler.capacity(state) == max_capacity
        else sampler.resize(state, max_capacity)
        for chain, state in states.items()
    }


@guarded_jit
def _derive_chain_keys(seed: np.uint32, chain: int) -> tuple[Array, ...]:
    return tuple(jax.random.split(jax.random.fold_in(jax.random.key(seed), chain)))
