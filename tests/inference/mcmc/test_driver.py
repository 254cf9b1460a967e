import jax
import jax.numpy as jnp
import numpy as np
import pytest

from slu_prob.inference.mcmc import driver
from slu_prob.inference.mcmc.driver import Sampler, Schedule
from slu_prob.models.bayesian.chains import ChainLog, run_chains


def append_draw(key, state, data):
    """Append one normal draw to a fixed-size buffer."""
    n, buffer = state
    draw = jax.random.normal(key)
    return (n + 1, buffer.at[n].set(draw)), {"draw": draw, "overflow": n >= len(buffer)}


def run_sampler(n_chains=1, capacity=64, seed=0):
    sampler = Sampler(
        init=lambda key: (jnp.array(0), jnp.zeros(capacity)),
        kernel=append_draw,
        data=None,
        grow=lambda state: (state[0], jnp.pad(state[1], (0, len(state[1])))),
    )
    logs = [ChainLog(lambda state: np.asarray(state[1][: state[0]])) for _ in range(n_chains)]
    traces = run_chains(sampler, Schedule(n_sweeps=30, n_warmup=10, n_stored=4), seed, logs, "test")
    return [log.draws for log in logs], traces


def test_warm_up_is_dropped_and_stored_draws_are_evenly_spaced():
    [stored], traces = run_sampler()
    assert [len(draw) for draw in stored] == [15, 20, 25, 30]
    np.testing.assert_array_equal(traces["draw"], [stored[-1][10:]])


def test_draws_depend_only_on_the_seed_and_the_chain_index(monkeypatch):
    one_chain, three_chains = run_sampler()[1]["draw"], run_sampler(n_chains=3)[1]["draw"]
    np.testing.assert_array_equal(one_chain[0], three_chains[0])
    assert len(np.unique([*three_chains, *run_sampler(seed=1)[1]["draw"]])) == 4 * 20
    monkeypatch.setattr(driver, "CHUNK_SECONDS", 0)
    np.testing.assert_array_equal(run_sampler()[1]["draw"], one_chain)


def test_an_overflow_is_replayed_with_more_capacity():
    np.testing.assert_array_equal(run_sampler(capacity=4)[0][0][-1], run_sampler()[0][0][-1])


@pytest.mark.parametrize("arguments", [(0, 0, 1), (5, 5, 1), (5, -1, 1), (5, 1, 0)])
def test_an_invalid_schedule_is_rejected(arguments):
    with pytest.raises(ValueError, match="must"):
        Schedule(*arguments)
