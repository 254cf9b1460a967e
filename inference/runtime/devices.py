"""Device placement: all JAX devices of all hosts, or only `jax.default_device` if it is set.

Under `jax.distributed` all hosts run the same program on the same data, so they must call
`fetch_to_host`, `broadcast_from_first_host` and any sharded computation in the same order. Threads
run in no fixed order, so all but the main thread use a single device, except through
`bind_device_context`.
"""

import threading
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from slu_prob.forking import check_not_forked

AXIS = "devices"
SHARDED, REPLICATED = PartitionSpec(AXIS), PartitionSpec()

_thread_state = threading.local()


def get_default_device() -> Any:
    """Return this host's device for unsharded computations."""
    check_not_forked()
    default_device = jax.config.jax_default_device
    return (
        jax.local_devices(backend=default_device)[0]
        if isinstance(default_device, str | None)
        else default_device
    )


def get_available_devices() -> list[Any]:
    """Return the devices that the calling thread may use."""
    check_not_forked()
    can_shard = getattr(
        _thread_state, "can_shard", threading.current_thread() is threading.main_thread()
    )
    has_default_device = jax.config.jax_default_device is not None
    return jax.devices() if can_shard and not has_default_device else [get_default_device()]


def bind_device_context[Item, Result](
    function: Callable[[Item], Result],
) -> Callable[[Item], Result]:
    """Wrap ``function`` so that a worker thread uses this thread's devices while this one waits."""
    default_device, can_shard = jax.config.jax_default_device, len(get_available_devices()) > 1

    def call_in_context(item: Item) -> Result:
        _thread_state.can_shard = can_shard
        with jax.default_device(default_device):
            return function(item)

    return call_in_context


def get_mesh() -> Mesh:
    """Return a one-dimensional mesh of the available devices, with the axis name `AXIS`."""
    return Mesh(np.array(get_available_devices()), (AXIS,), axis_types=(AxisType.Auto,))


def put_on_mesh[Tree](tree: Tree, spec: PartitionSpec = REPLICATED) -> Tree:
    """Put on the mesh arrays that every host holds in full. `SHARDED` splits their first axis."""
    sharding = NamedSharding(get_mesh(), spec)

    def put_array(array: Any) -> Any:
        if sharding.is_fully_addressable:
            return jax.device_put(array, sharding)
        local = jnp.asarray(array)
        return jax.make_array_from_callback(local.shape, sharding, local.__getitem__)

    return cast(Tree, jax.tree.map(put_array, tree))


def get_local_copy[Tree](tree: Tree) -> Tree:
    """Return the first local device's copy of each replicated array in ``tree``."""
    return cast(Tree, jax.tree.map(lambda array: array.addressable_data(0), tree))


def fetch_to_host[Tree](tree: Tree) -> Tree:
    """Return ``tree`` as NumPy arrays, gathered in full on every host."""

    def gather_array(array: Any) -> Any:
        is_local = not isinstance(array, jax.Array) or array.is_fully_addressable
        return array if is_local else multihost_utils.process_allgather(array, tiled=True)

    return cast(Tree, jax.device_get(jax.tree.map(gather_array, tree)))


def broadcast_from_first_host[Tree](value: Tree) -> Tree:
    """Return host 0's ``value``, for a decision that depends on a host's clock or file system."""
    if not get_mesh().is_multi_process:
        return value
    return cast(Tree, multihost_utils.broadcast_one_to_all(value))


def gather_from_hosts(value: Any) -> np.ndarray:
    """Return every host's ``value``, stacked on a new first axis."""
    if not get_mesh().is_multi_process:
        return np.asarray(value)[None]
    return np.asarray(multihost_utils.process_allgather(np.asarray(value)))


def is_same_on_all_hosts(digest: str) -> bool:
    """Return whether all hosts have the same ``digest``, whose length must not vary by host."""
    digests = gather_from_hosts(list(digest.encode()))
    return bool((digests == digests[0]).all())


def is_first_host() -> bool:
    """Return whether this process is host 0, which writes the output files."""
    return not jax.distributed.is_initialized() or jax.process_index() == 0
