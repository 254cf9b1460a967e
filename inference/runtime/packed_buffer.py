"""Packing of many small arrays into one buffer, since a compiled call has a per-argument cost."""

from math import prod
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array


class BufferSpec(NamedTuple):
    """The static layout of a packed buffer: a pytree structure, and each leaf's shape and dtype."""

    structure: Any
    leaves: tuple[tuple[tuple[int, ...], np.dtype[Any]], ...]


def pack_buffer(tree: Any) -> tuple[BufferSpec, np.ndarray]:
    """Return the layout of a pytree of boolean and 32-bit arrays, and its data as int32."""
    leaves, structure = jax.tree.flatten(tree)
    bits = [leaf.view(np.int32) if leaf.dtype == np.float32 else leaf for leaf in leaves]
    spec = BufferSpec(structure, tuple([(leaf.shape, leaf.dtype) for leaf in leaves]))
    return spec, np.concatenate(bits, axis=None, dtype=np.int32, casting="safe")


def unpack_buffer(spec: BufferSpec, buffer: Array) -> Any:
    """Invert `pack_buffer` inside compiled code."""
    leaves, start = [], 0
    for shape, dtype in spec.leaves:
        bits = buffer[start : (start := start + prod(shape))].reshape(shape)
        leaves.append(bits.view(dtype) if dtype == np.float32 else bits.astype(dtype))
    return jax.tree.unflatten(spec.structure, leaves)
