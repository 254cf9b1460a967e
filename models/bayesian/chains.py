"""Parallel execution of a model's chains, in CPU threads or as one sharded program."""

import os
from collections.abc import Callable, Iterator, Sequence
from threading import Event

import jax
import numpy as np

from slu_prob.inference.mcmc.driver import (
    ChainStart,
    Sampler,
    Schedule,
    SweepChunk,
    initialize_chain,
    run_chain,
    run_sharded_chains,
)
from slu_prob.inference.runtime import devices
from slu_prob.inference.runtime.profile import get_device_profile
from slu_prob.models.base.concurrency import open_thread_pool
from slu_prob.models.progress import start_task

type Traces = dict[str, np.ndarray]


class ChainLog[State, Draw]:
    """Accumulated output of one chain. ``extract_draw`` converts a state to a stored draw."""

    def __init__(self, extract_draw: Callable[[State], Draw]) -> None:
        self.extract_draw = extract_draw
        self.resume_point: ChainStart[State] | None = None
        self.draws: list[Draw] = []
        self.infos: list[Traces] = []

    @property
    def n_sweeps(self) -> int:
        return self.resume_point[0] if self.resume_point else 0

    @property
    def info(self) -> Traces:
        """The kernel's info for every sweep after warm-up."""
        return merge_traces(self.infos, np.concatenate)

    def add_chunk(self, chunk: SweepChunk[State]) -> None:
        self.resume_point = self.n_sweeps + chunk.n_sweeps, chunk.state
        if not chunk.is_warmup:
            self.infos.append(chunk.info)
        if chunk.is_stored:
            self.draws.append(self.extract_draw(chunk.state))

    def close(self) -> None:
        """Handle the chain stopping between chunks, on completion or cancellation."""


def run_chains[State, Draw](
    sampler: Sampler[State],
    schedule: Schedule,
    seed: int,
    logs: Sequence[ChainLog[State, Draw]],
    label: str,
) -> Traces:
    """Run one chain per log, from its resume point to the end of ``schedule``."""
    advance = start_task(label, len(logs) * schedule.n_sweeps)
    advance(sum(log.n_sweeps for log in logs))
    cancelled = Event()

    def get_start(chain: int) -> ChainStart[State]:
        return logs[chain].resume_point or initialize_chain(sampler, seed, chain)

    def collect_chunks(
        group: Sequence[int], rounds: Iterator[dict[int, SweepChunk[State]]]
    ) -> bool:
        """Return whether the chains finished. If one host cancels, all stop at the same sweep."""
        is_cancelled = False
        for chunks in rounds:
            for chain, chunk in chunks.items():
                logs[chain].add_chunk(chunk)
            if is_cancelled := any(devices.gather_from_hosts(cancelled.is_set())):
                break
            advance(sum(chunk.n_sweeps for chunk in chunks.values()))
        for chain in group:
            logs[chain].close()
        return not is_cancelled

    def run_single_chain(chain: int) -> bool:
        chunks = run_chain(sampler, schedule, seed, chain, logs[chain].resume_point)
        return collect_chunks([chain], ({chain: chunk} for chunk in chunks))

    def run_sharded(starts: dict[int, ChainStart[State]]) -> bool:
        return collect_chunks(chains, run_sharded_chains(sampler, schedule, seed, starts))

    # The main thread only waits, so that Ctrl-C never interrupts the update of a log.
    chains, n_threads = range(len(logs)), min(len(logs), os.cpu_count() or 1)
    with open_thread_pool(n_threads) as map_items:
        try:
            if _should_shard_chains(len(logs), n_threads):
                starts = dict(enumerate(map_items(_disable_x64(get_start), chains)))
                [is_finished] = map_items(_disable_x64(run_sharded), [starts])
            else:
                is_finished = all(map_items(_disable_x64(run_single_chain), chains))
        finally:
            cancelled.set()  # after Ctrl-C or an error, the other chains stop at their next chunk
    if not is_finished:
        raise KeyboardInterrupt("another host was interrupted")
    return merge_traces([log.info for log in logs], np.stack)


def _should_shard_chains(n_chains: int, n_threads: int) -> bool:
    """Return whether to run all chains as one program instead of one thread per chain.

    On a CPU, threads are faster unless there are at least as many devices as threads.
    """
    mesh = devices.get_mesh()
    is_faster = n_chains > 1 and (
        get_device_profile().batches_chains or mesh.size >= max(n_threads, 2)
    )
    return is_faster or mesh.is_multi_process


def _disable_x64[Item, Result](function: Callable[[Item], Result]) -> Callable[[Item], Result]:
    def call_without_x64(item: Item) -> Result:
        # The kernels assume 32-bit types, and NumPyro users often enable x64.
        with jax.enable_x64(False):
            return function(item)

    return call_without_x64


def merge_traces(
    parts: Sequence[Traces], combine: Callable[[list[np.ndarray]], np.ndarray]
) -> Traces:
    """Combine the arrays that have the same name."""
    return {name: combine([part[name] for part in parts]) for name in (parts[0] if parts else ())}
