"""An adapter from this package's Gibbs kernels to `numpyro.infer.MCMC`."""

from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.infer.mcmc import MCMCKernel

from slu_prob.inference.mcmc.driver import Sampler, SweepInfo
from slu_prob.inference.runtime.compilation import guarded_jit


class GibbsState(NamedTuple):
    """A chain's state in NumPyro. ``z`` is the last sweep's info, which NumPyro collects."""

    z: SweepInfo
    state: Any
    n_sweeps: Array
    rng_key: Array


class GibbsKernel[State](MCMCKernel):  # type: ignore[misc]
    """A NumPyro kernel whose step is one Gibbs sweep.

    Parameters
    ----------
    sampler : Sampler
        The kernel and its data, so `MCMC.run` takes only a key.
    capacity : int
        The fixed capacity of a growable state. NumPyro's loop cannot resize a state, so a sweep
        that overflows raises an error.

    Notes
    -----
    Chains are initialised outside compiled code, so ``chain_method`` must be "sequential" or
    "vectorized". `MCMC.get_samples` returns the kernel's raw arrays.
    """

    sample_field = "z"

    def __init__(self, sampler: Sampler[State], capacity: int) -> None:
        self.sampler = sampler
        self.capacity = capacity
        self._jitted_sweep = guarded_jit(self._run_sweep)
        self._sample_fn: Any = None  # NumPyro reads this to detect that `init` has run

    def init(
        self, rng_key: Array, num_warmup: int, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> GibbsState:
        """Return the initial state of one chain per key in ``rng_key``."""
        if isinstance(rng_key, jax.core.Tracer):
            raise ValueError(
                "rng_key cannot be a tracer: use chain_method='sequential' or 'vectorized'"
            )
        if init_params is not None or model_args or model_kwargs:
            raise ValueError(
                "init_params and model arguments are unsupported: pass `run` only a key"
            )
        if not jnp.issubdtype(rng_key.dtype, jax.dtypes.prng_key):
            rng_key = jax.random.wrap_key_data(rng_key)
        self._sample_fn = jax.vmap(self._jitted_sweep) if rng_key.ndim else self._jitted_sweep
        if not rng_key.ndim:
            return self._initialize_chain(rng_key)
        return cast(
            GibbsState, jax.tree.map(lambda *x: jnp.stack(x), *map(self._initialize_chain, rng_key))
        )

    def sample(self, state: GibbsState, model_args: Any, model_kwargs: Any) -> GibbsState:
        """Return the state after one more sweep."""
        return cast(GibbsState, self._sample_fn(state))

    def _initialize_chain(self, key: Array) -> GibbsState:
        init_key, key = jax.random.split(key)
        with jax.enable_x64(False):  # the kernels assume 32 bits; NumPyro users often enable 64
            state = self.sampler.init(init_key)
            if self.sampler.resize is not None:
                state = self.sampler.resize(state, self.capacity)
        start = GibbsState({}, state, jnp.int32(0), key)
        return start._replace(
            z=jax.tree.map(jnp.zeros_like, jax.eval_shape(self._jitted_sweep, start).z)
        )

    def _run_sweep(self, previous: GibbsState) -> GibbsState:
        key = jax.random.fold_in(previous.rng_key, previous.n_sweeps)
        with jax.enable_x64(False):
            state, info = self.sampler.kernel(key, previous.state, self.sampler.data)
        n_sweeps = previous.n_sweeps + 1
        if self.sampler.grow is not None:
            # The sweep count is the callback's result, so every later draw depends on the check.
            arguments = n_sweeps, info.pop("overflow")
            n_sweeps = jax.pure_callback(
                self._check_overflow, n_sweeps, *arguments, vmap_method="broadcast_all"
            )
        return GibbsState(info, state, n_sweeps, previous.rng_key)

    def _check_overflow(self, n_sweeps: np.ndarray, overflow: np.ndarray) -> np.ndarray:
        if np.asarray(overflow).any():
            raise OverflowError(
                f"the sampler exceeded capacity={self.capacity}: pass a larger `capacity`"
            )
        return n_sweeps
