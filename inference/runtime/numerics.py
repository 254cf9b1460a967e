"""Small array routines, in the form that XLA runs fastest inside a loop on a CPU."""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Shaped

_TILE_SIZE = 32


def take_clipped(array: Array, indices: Array) -> Array:
    """Gather with clipped indices, the cheapest mode. Callers must mask out-of-bounds reads."""
    return array.at[indices].get(mode="clip", wrap_negative_indices=False)


def lookup_rows(table: Array, rows: Array) -> Array:
    """Return ``table[rows]`` without bounds checks, which would take as long as the copy."""
    return table.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def matmul(left: ArrayLike, right: ArrayLike) -> Array:
    """Return ``left @ right`` in full float32. A GPU would otherwise round to 10 bits (TF32)."""
    return jnp.matmul(left, right, precision="highest")


def sum_unrolled(values: Array, axis: int) -> Array:
    """Sum over a short axis, unrolled so that XLA fuses it with adjacent operations."""
    return reduce(jnp.add, jnp.unstack(values, axis=axis))


def log_product_unrolled(values: Array, axis: int) -> Array:
    """Sum logs over a short axis as the log of a product, which must not overflow or underflow."""
    return jnp.log(reduce(jnp.multiply, jnp.unstack(values, axis=axis)))


def cumulative_sum(values: Shaped[Array, "*batch n"]) -> Shaped[Array, "*batch n"]:
    """Return the cumulative sum by tiled matrix products. Integers are exact below 2**24."""
    *batch, n = values.shape
    if n <= _TILE_SIZE:
        triangle = np.tri(n, dtype=np.float32).T
        return matmul(values, triangle).astype(values.dtype)
    padded = jnp.pad(values, [(0, 0)] * len(batch) + [(0, -n % _TILE_SIZE)])
    tile_sums = cumulative_sum(padded.reshape(*batch, -1, _TILE_SIZE))
    tile_offsets = cumulative_sum(tile_sums[..., -1]) - tile_sums[..., -1]
    return (tile_sums + tile_offsets[..., None]).reshape(*batch, -1)[..., :n]


@jax.jit  # so that it is traced once for each shape
def log_rising(base: Array | float, n: Array) -> Float[Array, "..."]:
    """Return log Γ(base + n) − log Γ(base), without the cancellation of two large terms.

    Stirling's series is evaluated at ``base + 4``, where it is accurate to float32 precision.
    """
    low, high = base + 4.0, base + 4.0 + n
    steps = reduce(jnp.multiply, [(base + i) / (base + i + n) for i in range(4)])
    leading = (low - 0.5) * jnp.log1p(n / low) + n * (jnp.log(high) - 1)
    return leading + (1 / high - 1 / low) / 12 - (high**-3 - low**-3) / 360 + jnp.log(steps)


def log_beta(a: Array, b: Array) -> Float[Array, "..."]:
    """Return log B(a, b), with a tenth of the code of JAX's version, which shortens compilation."""
    small = jnp.minimum(a, b)
    log_gamma: Array = log_rising(1.0, small) - jnp.log(small)
    return jnp.subtract(log_gamma, log_rising(jnp.maximum(a, b), small))


def add_compensated(accumulator: tuple[Array, Array], term: Array) -> tuple[Array, Array]:
    """Add ``term`` to a (sum, rounding error) pair, by Kahan summation."""
    total, error = accumulator
    corrected = term - error
    new_total = total + corrected
    return new_total, jnp.where(jnp.isfinite(new_total), (new_total - total) - corrected, 0)
