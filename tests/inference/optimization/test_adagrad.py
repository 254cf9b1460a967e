"""The AdaGrad trainer, on a problem whose optimum has a closed form."""

from unittest.mock import patch

import jax
import numpy as np
import pytest
from support.hosts import run_on_hosts

from slu_prob.inference.optimization import adagrad
from slu_prob.inference.optimization.adagrad import Batches, OptimiserConfig, train_weights
from slu_prob.inference.runtime.feature_table import ABSENT, TableWeights
from slu_prob.inference.runtime.profile import simulate_accelerator

N_ROWS, VARIANCE = 8, 0.2


def compute_squared_error(scores, bias, targets):
    return ((scores + bias - targets) ** 2).sum() / 2


@pytest.fixture(scope="module")
def batches():
    generator = np.random.default_rng(0)
    rows = generator.integers(N_ROWS - 1, size=(5, 20, 2))  # the last row is never active
    targets = generator.normal(size=(N_ROWS, 3))[rows].sum(axis=2) + 1
    return Batches(rows, targets.astype("f"))


def fit(batches, config, **settings):
    start = TableWeights(np.zeros((N_ROWS, 3), "f"), np.zeros(3, "f"))
    return train_weights(
        compute_squared_error, start, batches, config, n_epochs=300, seed=0, **settings
    )


@pytest.mark.parametrize("batches_per_step", [1, 2])
def test_it_reaches_the_ridge_solution(batches, batches_per_step, monkeypatch):
    monkeypatch.setattr(adagrad.BatchScaling, "get_batches_per_step", lambda *_: batches_per_step)
    counts = np.eye(N_ROWS)[batches.rows].sum(axis=2).reshape(-1, N_ROWS)
    design = np.c_[counts[:, 1:], np.ones(len(counts))]
    precision = design.T @ design + np.eye(N_ROWS) / VARIANCE
    expected = np.linalg.solve(precision, design.T @ batches.data.reshape(-1, 3))
    table, bias = fit(batches, OptimiserConfig(), variance=VARIANCE)
    np.testing.assert_allclose(np.vstack([table[1:], bias]), expected, atol=0.02)
    assert not table[ABSENT].any()


def test_dropout_shrinks_the_table_and_is_seeded(batches):
    plain, dropped, repeated = (
        fit(batches, OptimiserConfig(dropout=p)).table for p in (0.0, 0.5, 0.5)
    )
    assert np.linalg.norm(dropped) < 0.8 * np.linalg.norm(plain)
    np.testing.assert_array_equal(dropped, repeated)


def test_only_an_accelerator_with_a_large_dataset_takes_several_batches_per_step():
    sizes = 1, 23, 24, 54, 128, 10_000
    assert {adagrad.SEQUENCE_SCALING.get_batches_per_step(size) for size in sizes} == {1}
    with simulate_accelerator():
        assert [adagrad.SEQUENCE_SCALING.get_batches_per_step(size) for size in sizes] == [
            1,
            1,
            2,
            4,
            8,
            32,
        ]


def test_nothing_is_sent_to_the_device_between_epochs(batches):
    def set_transfer_guard(n_done, weights):
        jax.config.update("jax_transfer_guard", "disallow_explicit" if n_done < 300 else "allow")

    try:
        fit(batches, OptimiserConfig(dropout=0.5), after_epoch=set_transfer_guard)
    finally:
        jax.config.update("jax_transfer_guard", "allow")


def train_unsharded_and_sharded(batches_per_step):
    """Return both fits, and whether each device computes the scores of only its shard."""
    generator, programs = np.random.default_rng(0), []
    rows = generator.integers(N_ROWS, size=(5, 26, 2))
    batches = Batches(rows, generator.normal(size=(5, 26, 3)).astype("f"))
    epoch = jax.jit(adagrad._run_epoch.__wrapped__, static_argnums=(0, 1))

    def record_program(*arguments):
        if not programs:
            programs.append(epoch.lower(*arguments).compile().as_text())
        return epoch(*arguments)

    with patch.object(adagrad.BatchScaling, "get_batches_per_step", lambda *_: batches_per_step):
        with jax.default_device("cpu"):
            unsharded = fit(batches, OptimiserConfig(dropout=0.2), variance=VARIANCE)
        with patch.object(adagrad, "_run_epoch", record_program):
            sharded = fit(batches, OptimiserConfig(dropout=0.2), variance=VARIANCE)
    return (
        unsharded,
        sharded,
        ("f32[13,3]" if batches_per_step == 1 else "f32[1,26,3]") in programs[0],
    )


@pytest.mark.parametrize(
    ("batches_per_step", "cluster"),
    [
        (1, {"n_devices": 2}),
        pytest.param(2, {"n_devices": 2}, marks=pytest.mark.full),
        pytest.param(2, {"n_hosts": 2}, marks=pytest.mark.full),
        pytest.param(1, {"n_hosts": 2}, marks=pytest.mark.full),
    ],
)
def test_several_devices_or_hosts_reach_the_weights_of_one(batches_per_step, cluster):
    for unsharded, sharded, is_sharded in run_on_hosts(
        train_unsharded_and_sharded, batches_per_step, **cluster
    ):
        assert is_sharded
        for expected, actual in zip(unsharded, sharded, strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-5)


def collect_host_mismatch_errors():
    host, errors = jax.process_index(), []
    start = TableWeights(np.zeros((N_ROWS, 3), "f"), np.zeros(3, "f"))
    for row, seed in (1, host), (1 + host, 0):
        batches = Batches(np.full((5, 26, 2), row), np.ones((5, 26, 3), "f"))
        try:
            train_weights(
                compute_squared_error, start, batches, OptimiserConfig(), n_epochs=1, seed=seed
            )
        except ValueError as error:
            errors.append(str(error))
    return errors


@pytest.mark.full
def test_hosts_with_different_seeds_or_data_all_raise():
    message = "every host must fit the same data, with the same random_state"
    assert run_on_hosts(collect_host_mismatch_errors, n_hosts=2) == [[message] * 2] * 2


def fit_tagger_unsharded_and_sharded(name):
    from slu_prob import example, models

    def fit_weights():
        tagger = getattr(models, name)(n_epochs=4, random_state=0).fit(example.utterances())
        probabilities = [
            s.probability for spans in tagger.predict(example.utterances()) for s in spans
        ]
        return tagger.table_ if name == "SemiCRFTagger" else tagger.weights_, np.mean(probabilities)

    with jax.default_device("cpu"):
        unsharded = fit_weights()
    return unsharded, fit_weights()


@pytest.mark.full
@pytest.mark.parametrize("name", ["SemiCRFTagger", "MEMMTagger"])
@pytest.mark.parametrize("cluster", [{"n_devices": 2}, {"n_hosts": 2}], ids=["devices", "hosts"])
def test_a_tagger_learns_the_same_on_several_devices_or_hosts(name, cluster):
    for unsharded, sharded in run_on_hosts(fit_tagger_unsharded_and_sharded, name, **cluster):
        for expected, actual in zip(unsharded, sharded, strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-3)
