import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.infer import MCMC
from support.language_models import LABELS, TEXTS

from slu_prob.inference.mcmc.driver import Sampler
from slu_prob.inference.mcmc.numpyro_adapter import GibbsKernel
from slu_prob.models import PitmanYorLM


def advance_random_walk(key, state, data):
    """Append one random walk increment to a fixed-size buffer."""
    n, buffer = state
    buffer = buffer.at[n].set(jax.random.normal(key))
    return (n + 1, buffer), {"n": n + 1, "position": buffer.sum(), "overflow": n >= len(buffer)}


def resize_state(state, capacity):
    return state[0], jnp.pad(state[1], (0, capacity - len(state[1])))


RANDOM_WALK = Sampler(
    lambda key: (jnp.int32(0), jnp.zeros(2)),
    advance_random_walk,
    None,
    lambda state: state,
    resize_state,
)


def run_mcmc(kernel, key=None, **settings):
    settings = {"num_warmup": 3, "num_samples": 5, "progress_bar": False} | settings
    mcmc = MCMC(kernel, **settings)
    mcmc.run(jax.random.key(0) if key is None else key)
    return mcmc


def test_chains_differ_and_do_not_depend_on_how_they_are_run():
    sequential, vectorized = (
        run_mcmc(GibbsKernel(RANDOM_WALK, 8), key, num_chains=2, chain_method=method).get_samples(
            True
        )
        for method, key in [("sequential", None), ("vectorized", jax.random.PRNGKey(0))]
    )
    np.testing.assert_array_equal(sequential["n"], [range(4, 9)] * 2)
    np.testing.assert_allclose(sequential["position"], vectorized["position"], atol=1e-5)
    assert len(np.unique(sequential["position"])) == 10
    assert set(sequential) == {"n", "position"}


def test_a_run_resumes_from_its_last_state():
    mcmc = run_mcmc(GibbsKernel(RANDOM_WALK, 16))
    mcmc.post_warmup_state = mcmc.last_state
    mcmc.run(mcmc.last_state.rng_key)
    uninterrupted = run_mcmc(GibbsKernel(RANDOM_WALK, 16), num_samples=10).get_samples()["position"]
    np.testing.assert_allclose(mcmc.get_samples()["position"], uninterrupted[5:], atol=1e-5)


@pytest.mark.parametrize("progress_bar", [False, True])
def test_an_overflow_is_an_error_that_names_the_setting(progress_bar):
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="exceeded capacity=7"):
        np.asarray(
            run_mcmc(GibbsKernel(RANDOM_WALK, 7), progress_bar=progress_bar).get_samples()[
                "position"
            ]
        )


def test_an_unsupported_chain_method_raises_an_error_listing_the_supported_ones():
    with pytest.raises(ValueError, match="'sequential' or 'vectorized'"):
        run_mcmc(GibbsKernel(RANDOM_WALK, 8), num_chains=2, chain_method=jax.vmap)


@pytest.mark.full
@pytest.mark.parametrize("x64", [False, True])
def test_a_language_model_has_the_same_posterior_under_numpyro(x64):
    from arviz_stats import mcse

    model, data = PitmanYorLM(n_sweeps=1000, n_warmup=200, random_state=0), (TEXTS, LABELS)
    with jax.enable_x64(x64):
        mcmc = run_mcmc(model.mcmc_kernel(*data), num_warmup=200, num_samples=1600)
    trees = model.from_mcmc(mcmc, *data), model.fit(*data).to_datatree()
    for group in "posterior", "predictions":
        numpyro_draws, native_draws = (tree[group].to_dataset() for tree in trees)
        difference = numpyro_draws.mean(["chain", "draw"]) - native_draws.mean(["chain", "draw"])
        z_scores = abs(difference) / np.hypot(mcse(numpyro_draws), mcse(native_draws))
        assert max(z_scores.max().values()) < 4.5
