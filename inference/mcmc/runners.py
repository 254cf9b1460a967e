"""Runners that execute a chunk of sweeps as one compiled call, for one chain or for several.

========================================================  ===============================
Devices                                                   Execution of the chains
========================================================  ===============================
One CPU device, or fewer than both the chains and cores   one thread per chain
More CPU devices, or several hosts                        `shard_map`, sequential chains
One GPU                                                   `vmap`
Several GPUs                                              `shard_map`, batched chains
========================================================  ===============================
"""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from slu_prob.inference.runtime import devices
from slu_prob.inference.runtime.compilation import exported_jit, guarded_jit
from slu_prob.inference.runtime.devices import AXIS, REPLICATED, SHARDED
from slu_prob.inference.runtime.profile import get_device_profile

MAX_CHUNK_SIZE = 64

type SweepKernel = Callable[..., tuple[Any, dict[str, Array]]]
type KeyedState = tuple[Array, Any]  # a chain's PRNG key and state
# A state, and a buffer of `MAX_CHUNK_SIZE` entries for each info key.
type ChunkResult = tuple[Any, dict[str, Array]]


class SingleChainRunner:
    """A runner of one chain on this host's default device."""

    def __init__(self, kernel: SweepKernel, data: Any) -> None:
        self._kernel, self._data = kernel, data

    def advance_chains(self, chains: list[KeyedState], first: int, count: int) -> list[ChunkResult]:
        return [_advance_chain(self._kernel, chain, self._data, first, count) for chain in chains]

    def synchronize_count(self, count: int) -> int:
        return count


class ShardedChainRunner:
    """A runner that shards up to ``n_chains`` of equal shape. Every host receives all results."""

    def __init__(self, kernel: SweepKernel, data: Any, n_chains: int) -> None:
        self._kernel, self._data = kernel, devices.put_on_mesh(data)
        self._n_devices = devices.get_mesh().size
        self._chains_per_device = -(-n_chains // self._n_devices)

    def advance_chains(self, chains: list[KeyedState], first: int, count: int) -> list[ChunkResult]:
        # Pad with copies of the last chain. A device that has only padding runs no sweep.
        padded = chains + chains[-1:] * (self._n_devices * self._chains_per_device - len(chains))
        is_active = self._chains_per_device * np.arange(self._n_devices) < len(chains)
        stacked, counts = devices.put_on_mesh(
            (_stack_chains(padded), np.int32(count) * is_active), SHARDED
        )
        is_batched = get_device_profile().batches_chains and self._chains_per_device > 1
        results = _advance_sharded(self._kernel, is_batched, stacked, self._data, first, counts)
        return devices.get_local_copy(results[: len(chains)])

    def synchronize_count(self, count: int) -> int:
        return int(devices.broadcast_from_first_host(count))


def _run_sweeps(
    kernel: SweepKernel, chain: KeyedState, data: Any, first: int, count: int | Array
) -> ChunkResult:
    """Run ``count`` sweeps. ``count`` is traced, so all chunks share one compilation."""
    kernel = jax.jit(kernel)  # traced once, for both the shapes and the loop
    key, state = chain

    def run_sweep(i: Array, carry: ChunkResult) -> ChunkResult:
        state, buffers = carry
        state, info = kernel(jax.random.fold_in(key, first + i), state, data)
        return state, {name: buffers[name].at[i].set(info[name]) for name in buffers}

    shapes = jax.eval_shape(kernel, key, state, data)[1]
    buffers = {name: jnp.zeros((MAX_CHUNK_SIZE, *s.shape), s.dtype) for name, s in shapes.items()}
    return cast(ChunkResult, lax.fori_loop(0, count, run_sweep, (state, buffers)))


_advance_chain = exported_jit(n_static=1)(_run_sweeps)


@exported_jit(n_static=2)
def _advance_sharded(
    kernel: SweepKernel, is_batched: bool, chains: KeyedState, data: Any, first: int, counts: Any
) -> list[ChunkResult]:
    """Run a chunk on every shard, with no communication until the chunk ends.

    Batching is faster only on an accelerator: it evaluates both sides of every branch, and runs
    every loop until all chains have finished it.
    """

    def run_shard(chains: KeyedState, data: Any, first: int, counts: Array) -> Any:
        run_chain = partial(_run_sweeps, kernel, data=data, first=first, count=counts[0])
        results = jax.vmap(run_chain)(chains) if is_batched else lax.map(run_chain, chains)
        return lax.all_gather(results, AXIS, tiled=True)

    results = jax.shard_map(
        run_shard,
        mesh=jax.typeof(counts).sharding.mesh,
        in_specs=(SHARDED, REPLICATED, REPLICATED, SHARDED),
        out_specs=REPLICATED,
        check_vma=False,  # kernels initialise loop carries with unsharded constants
    )(chains, data, first, counts)
    return [jax.tree.map(lambda x, i=i: x[i], results) for i in range(len(chains[0]))]


@guarded_jit
def _stack_chains(chains: list[KeyedState]) -> Any:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *chains)
