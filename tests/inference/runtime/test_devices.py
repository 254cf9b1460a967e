"""Batched chains on an accelerator, several devices and two hosts, against threaded chains."""

import os
import signal
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_equal
from support.hosts import run_on_hosts

from slu_prob.inference.mcmc import driver, runners
from slu_prob.inference.mcmc.driver import Sampler, Schedule
from slu_prob.inference.runtime.profile import simulate_accelerator
from slu_prob.models.bayesian.chains import ChainLog, run_chains
from slu_prob.models.progress import reporting

SCHEDULE = Schedule(n_sweeps=30, n_warmup=10, n_stored=4)


def append_random_draw(key, state, probability):
    """Append a draw with `probability`, so that chains overflow at different sweeps."""
    n, buffer = state
    draw = jax.random.uniform(key)
    info = {"draw": draw, "overflow": n >= len(buffer)}
    return (n + (draw < probability), buffer.at[n].set(draw)), info


def resize_state(state, capacity):
    return state[0], jnp.pad(state[1], (0, capacity - len(state[1])))


SAMPLER = Sampler(
    init=lambda key: (jnp.int32(0), jnp.zeros(jax.random.randint(key, (), 6, 9).item())),
    kernel=append_random_draw,
    data=np.float32(0.4),
    grow=lambda state: resize_state(state, 3 * len(state[1])),
    resize=resize_state,
    capacity=lambda state: len(state[1]),
)


def run_sampler(n_chains=3, completed_sweeps=()):
    logs = [ChainLog(lambda state: np.asarray(state[1])[: state[0]]) for _ in range(n_chains)]
    for chain, n_sweeps in enumerate(completed_sweeps):
        for chunk in driver.run_chain(SAMPLER, SCHEDULE, 7, chain):
            logs[chain].add_chunk(chunk)
            if logs[chain].n_sweeps >= n_sweeps:
                break
    traces = run_chains(SAMPLER, SCHEDULE, 7, logs, "test")
    return [log.draws for log in logs], traces


def run_and_count_devices(*arguments):
    """Return the result of `run_sampler`, and the device counts of its sharded chunks."""
    sizes, advance = set(), runners._advance_sharded

    def record_device_count(*args):
        sizes.add(len(args[-1].devices()))
        return advance(*args)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runners, "_advance_sharded", record_device_count)
        patch.setattr(os, "cpu_count", lambda: 2)
        return run_sampler(*arguments), sizes


@pytest.fixture(scope="module")
def expected():
    (draws, traces), sizes = run_and_count_devices()
    assert not sizes, "one CPU device runs chains in threads"
    assert max(len(chain_draws[-1]) for chain_draws in draws) > 8, "no chain overflowed"
    return draws, traces


def test_an_accelerator_gives_the_same_draws_as_threads(expected):
    with simulate_accelerator():
        assert_equal(run_and_count_devices(), (expected, {1}))


def test_sharded_chains_resume_from_different_sweeps(expected):
    with simulate_accelerator():
        assert_equal(run_and_count_devices(3, (12, 30)), (expected, {1}))


def run_on_two_devices():
    with simulate_accelerator():
        batched = run_and_count_devices()
    with jax.default_device(jax.devices()[1]):
        chosen = run_and_count_devices()
    return run_and_count_devices(), batched, chosen


def test_two_devices_share_three_chains_unless_one_device_is_chosen(expected):
    [results] = run_on_hosts(run_on_two_devices, n_devices=2)
    assert_equal(results, ((expected, {2}), (expected, {2}), (expected, set())))


def fit_language_model(n_texts=30, **settings):
    from slu_prob.models import PitmanYorLM

    texts = np.random.default_rng(0).choice(list("abcdef"), (n_texts, 6)).tolist()
    settings = {"order": 1, "n_sweeps": 12, "n_chains": 3, "random_state": 0} | settings
    return PitmanYorLM(**settings).fit(texts), texts


def run_interrupted_fit(directory):
    """Interrupt a fit on the second host only, then resume it, with no shared directory."""
    from slu_prob.models.bayesian import checkpoints

    directory, n_chunks = directory / str(jax.process_index()), []

    def handle_progress(_):
        n_chunks.append(1)
        if len(n_chunks) == 4 and jax.process_index() == 1:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.5)  # lets the main thread handle the signal

    with (
        pytest.raises(KeyboardInterrupt),
        checkpoints(directory, 0),
        reporting(lambda *_: handle_progress),
    ):
        fit_language_model()
    n_files = len(list(directory.glob("*")))
    with checkpoints(directory) as checkpointer:
        model, texts = fit_language_model()
    return n_files, checkpointer.n_resumed, model.extend(texts, n_sweeps=12).traces_


def run_on_two_hosts(directory):
    from slu_prob import DataError

    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore SIGINT
    driver.CHUNK_SECONDS = jax.process_index()  # each host would choose a different chunk size
    with pytest.raises(DataError, match="every host"):
        fit_language_model(n_texts=30 + jax.process_index())
    unseeded = fit_language_model(random_state=None)[0].chains_["seed"]
    return run_and_count_devices(), unseeded, run_interrupted_fit(directory)


def test_two_hosts_each_end_with_the_model_of_one_process(expected, tmp_path):
    hosts = run_on_hosts(run_on_two_hosts, tmp_path, n_hosts=2)
    uninterrupted = fit_language_model(n_sweeps=24)[0].traces_
    for host, (toy_result, seed, (n_files, n_resumed, traces)) in enumerate(hosts):
        assert_equal(toy_result, (expected, {2}))
        assert seed == hosts[0][1]
        assert n_files == (0 if host else 3)
        assert 0 < n_resumed < 3 * 12
        assert_close(traces, uninterrupted)
    assert not any(tmp_path.iterdir())


def assert_close(traces, expected):
    assert traces.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(traces[name], expected[name], 1e-3, 1e-4, err_msg=name)
