"""Univariate slice sampling, vectorised over conditionally independent scalars."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

MAX_SHRINKS = 50


def slice_sample(
    key: Array,
    log_density: Callable[[Array], Array],
    x: Float[Array, " n"],
    width: Array | float = 2.0,
    log_density_at_x: float | None = None,
) -> Float[Array, " n"]:
    """Take one slice-sampling step for each of ``n`` conditionally independent scalars.

    The interval is shrunk, and never stepped out (Neal, "Slice Sampling").

    Parameters
    ----------
    key : Array
        The PRNG key.
    log_density : callable
        Maps a vector of shape (n,) to its ``n`` log densities.
    x : Array of shape (n,)
        The current values.
    width : float or Array
        The width of the initial interval.
    log_density_at_x : float, optional
        The value of ``log_density(x)``, if known, which saves one evaluation.

    Returns
    -------
    Array of shape (n,)
        The new values.
    """
    height_key, offset_key, shrink_key = jax.random.split(key, 3)
    height = log_density(x) if log_density_at_x is None else log_density_at_x
    height -= jax.random.exponential(height_key, x.shape)
    low = x - width * jax.random.uniform(offset_key, x.shape)
    Carry = tuple[Array, Array, Array, Array, Array]

    def shrink_interval(carry: Carry) -> Carry:
        i, low, high, result, pending = carry
        candidate = low + (high - low) * jax.random.uniform(
            jax.random.fold_in(shrink_key, i), x.shape
        )
        inside = pending & (log_density(candidate) >= height)
        low, high = (
            jnp.where(candidate < x, candidate, low),
            jnp.where(candidate < x, high, candidate),
        )
        return i + 1, low, high, jnp.where(inside, candidate, result), pending & ~inside

    start = (jnp.array(0), low, low + width, x, jnp.ones(x.shape, bool))
    return lax.while_loop(lambda c: c[4].any() & (c[0] < MAX_SHRINKS), shrink_interval, start)[3]
