"""Random variates that the Gibbs kernels share."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float


def to_numpy_generator(key: Array) -> np.random.Generator:
    """Return a NumPy generator seeded by ``key``, to initialise a chain outside compiled code."""
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


def sample_log_gamma(key: Array, shape: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
    """Sample logs of Gamma(shape, 1) variates: finite for any positive ``shape``, -inf for zero.

    This is Marsaglia and Tsang's method, vectorised over all elements; `jax.random.loggamma` loops
    over them on a CPU. An element's draw does not depend on later elements.
    """
    boost_key, proposal_key = jax.random.split(key)
    d = shape + 2 / 3  # draw at shape + 1, then scale by U ** (1 / shape)

    def run_rejection_step(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        i, log_v, pending = carry
        normal_key, uniform_key = jax.random.split(jax.random.fold_in(proposal_key, i))
        x = jax.random.normal(normal_key, d.shape)
        proposed = 3 * jnp.log1p(x * lax.rsqrt(9 * d))  # NaN, so rejected, outside the support
        bound = x * x / 2 + d * (proposed - jnp.expm1(proposed))
        accepted = jnp.log(jax.random.uniform(uniform_key, d.shape)) < bound
        return i + 1, jnp.where(pending, proposed, log_v), pending & ~accepted

    start = (jnp.array(0), jnp.zeros_like(d), jnp.isfinite(d))
    _, log_v, _ = lax.while_loop(lambda carry: carry[2].any(), run_rejection_step, start)
    boost = jnp.log1p(-jax.random.uniform(boost_key, d.shape)) / shape
    return jnp.where(shape > 0, jnp.log(d) + log_v + boost, -jnp.inf)


def sample_log_dirichlet(
    key: Array, concentration: Float[Array, "*batch n"]
) -> Float[Array, "*batch n"]:
    """Sample logs of Dirichlet variates along the last axis."""
    return jax.nn.log_softmax(sample_log_gamma(key, concentration))
