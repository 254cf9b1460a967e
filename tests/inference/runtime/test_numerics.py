import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from slu_prob.inference.mcmc.slice_sampling import slice_sample
from slu_prob.inference.runtime.numerics import (
    add_compensated,
    cumulative_sum,
    log_beta,
    log_rising,
)
from slu_prob.inference.runtime.random import sample_log_gamma


def test_log_gamma_differences_are_precise_at_every_scale():
    a, n = np.meshgrid(np.geomspace(1e-5, 1e7, 25), [1, 2, 7, 100, 1e4, 1e6])
    rising = special.gammaln(a + n) - special.gammaln(a)
    np.testing.assert_allclose(jax.jit(log_rising)(a, n), rising, rtol=2e-6, atol=1e-5)
    np.testing.assert_allclose(jax.jit(log_beta)(a, n), special.betaln(a, n), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("n", [1, 32, 33, 5000])
def test_cumulative_sum_matches_numpy(n):
    values = np.random.default_rng(n).integers(-1000, 1000, (2, n))
    np.testing.assert_array_equal(jax.jit(cumulative_sum)(values), values.cumsum(axis=1))


@pytest.mark.parametrize("shape", [1e-3, 0.5, 3.0, 1e5])
def test_log_gamma_draws(shape):
    draws = np.asarray(jax.jit(sample_log_gamma)(jax.random.key(0), jnp.full(20_000, shape)), float)
    assert stats.kstest(draws, stats.loggamma(shape).cdf).pvalue > 1e-3
    assert stats.kstest(draws, stats.loggamma(shape * 1.1).cdf).pvalue < 1e-3


def test_slice_sampling_converges_to_its_target():
    def step(x, key):
        return slice_sample(key, lambda x: 2 * x - jnp.exp(x), x), None

    draws, _ = jax.lax.scan(step, jnp.full(5000, 3.0), jax.random.split(jax.random.key(0), 60))
    assert stats.kstest(draws, stats.loggamma(2).cdf).pvalue > 1e-3
    assert stats.kstest(draws, stats.loggamma(2.2).cdf).pvalue < 1e-3


@pytest.mark.parametrize("first_term", [-7.3, -np.inf])
def test_a_compiled_compensated_sum_does_not_accumulate_rounding_error(first_term):
    terms = np.append(first_term, np.full(50_000, -7.3)).astype(np.float32)
    zeros = np.zeros((), np.float32), np.zeros((), np.float32)
    (total, _), _ = jax.lax.scan(lambda pair, x: (add_compensated(pair, x), None), zeros, terms)
    assert float(total) == pytest.approx(terms.sum(dtype=float), abs=0.05)
