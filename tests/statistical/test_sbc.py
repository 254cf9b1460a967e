import jax
import jax.numpy as jnp
import numpy as np
import pytest

from experiments.accuracy import sbc_pitman_yor
from slu_prob.inference.mcmc.driver import Sampler
from slu_prob.models.bayesian.sbc import Case, SBCResult, calibrate


def sample_mean(key, state, data):
    observed, bias, scale = data
    mean = observed / 2 + bias + scale * 0.5**0.5 * jax.random.normal(key)
    return state, {"mean": mean, "is_positive": 1 * (mean > 0)}


def make_normal_case(bias, scale):
    def simulate_replicate(generator):
        mean = generator.normal()
        data = np.float32([mean + generator.normal(), bias, scale])
        sampler = Sampler(lambda key: jnp.int32(0), sample_mean, data)
        return sampler, {"mean": mean, "is_positive": int(mean > 0)}

    return Case(simulate_replicate, n_warmup=0, thin=1)


@pytest.mark.parametrize(("bias", "scale"), [(0, 1), (0.4, 1), (0, 0.6), (0, 1.8)])
def test_only_the_exact_posterior_passes_though_a_statistic_ties(bias, scale):
    assert calibrate(make_normal_case(bias, scale), 200).passed == ((bias, scale) == (0, 1))


def test_uniform_ranks_give_uniform_p_values():
    ranks = dict(enumerate(np.random.default_rng(0).integers(20, size=(4000, 200))))
    p_values = np.array(list(SBCResult(ranks, n_draws=19).p_values.values()))
    assert abs((p_values < 0.05).mean() - 0.05) < 3 * (0.05 * 0.95 / 4000) ** 0.5


def test_the_pitman_yor_kernel_is_calibrated_and_a_broken_one_is_not():
    correct = sbc_pitman_yor.CASES["Pitman-Yor"]
    broken = sbc_pitman_yor.BROKEN["Pitman-Yor, one dish short"]
    assert calibrate(correct._replace(n_warmup=32, thin=5), 100).passed
    assert not calibrate(broken._replace(n_warmup=32, thin=5), 100).passed
