"""`exported_jit` gives the results of `jax.jit`, and traces a signature once for all processes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_equal
from support.hosts import run_on_hosts

from slu_prob.inference.mcmc import driver
from slu_prob.inference.runtime import devices
from slu_prob.inference.runtime.compilation import exported_jit
from slu_prob.inference.runtime.feature_table import TableWeights
from slu_prob.inference.samplers.pitman_yor.kernel import PitmanYorKernel

X = np.arange(3, dtype=np.float32)
traced_values = []


def scale_array(static, x):
    traced_values.append(static)
    return TableWeights(2 * x, {"sum": (x.sum(), None), "list": [x[0], 1.0]})


scale_array.__module__ = "slu_prob.inference.example"  # only that package's functions are exported


class ExternalTuple(NamedTuple):
    value: Any


def call_and_detect_tracing(static=1, x=X):
    """Call a new wrapper, which like a new process has only the on-disk cache."""
    traced_values.clear()
    result = exported_jit(n_static=1)(scale_array)(static, x)
    was_traced, expected = bool(traced_values), jax.jit(scale_array, static_argnums=0)(static, x)
    assert jax.tree.structure(result) == jax.tree.structure(expected)
    assert jax.tree.map(jax.typeof, result) == jax.tree.map(jax.typeof, expected)
    assert_equal(jax.device_get(result), jax.device_get(expected))
    return was_traced


def test_an_artifact_is_reused_unless_it_is_corrupted(isolated_artifacts):
    assert [call_and_detect_tracing(), call_and_detect_tracing()] == [True, False]
    [path] = isolated_artifacts.glob("scale_array-*.export")
    content = path.read_bytes()
    flipped = content[:200] + bytes([content[200] ^ 1]) + content[201:]
    for corrupted in content[:-30], flipped, content.replace(b"program", b"pogram!"):
        path.write_bytes(corrupted)
        assert [call_and_detect_tracing(), call_and_detect_tracing()] == [True, False]


@pytest.mark.usefixtures("isolated_artifacts")
def test_each_signature_and_configuration_has_a_separate_artifact():
    kernels = [PitmanYorKernel((1, 2), discount) for discount in (None, 0.5, 0.25)]
    calls = [(static, X) for static in (1, 2, True, (1,), driver.run_chain, *kernels)]
    calls += [(1, X[:2]), (1, X.astype(np.int32))]
    assert all(call_and_detect_tracing(*call) for call in calls)
    assert not any(call_and_detect_tracing(*call) for call in calls)
    with jax.default_matmul_precision("highest"):
        assert call_and_detect_tracing()


@pytest.mark.parametrize(
    "static", [lambda: 0, np.sum, ExternalTuple(1), (1, ExternalTuple), frozenset()]
)
def test_external_code_is_never_exported(static, isolated_artifacts):
    assert call_and_detect_tracing(static)
    assert not any(isolated_artifacts.glob("*.export"))


def test_an_unwritable_directory_only_disables_caching(isolated_artifacts):
    assert call_and_detect_tracing()
    for path in isolated_artifacts.iterdir():
        path.unlink()
    isolated_artifacts.rmdir()
    assert [call_and_detect_tracing(), call_and_detect_tracing()] == [True, True]


@pytest.mark.usefixtures("isolated_artifacts")
def test_a_call_can_be_batched_and_differentiated():
    function = exported_jit(n_static=1)(scale_array)
    assert_equal(np.asarray(jax.vmap(lambda x: function(1, x).table)(X[None])), 2 * X[None])
    assert_equal(np.asarray(jax.grad(lambda x: function(1, x).table.sum())(jnp.array(X))), 2)


@pytest.mark.usefixtures("isolated_artifacts")
def test_results_that_are_passed_back_need_no_second_compilation(compilations):
    function = exported_jit(n_static=1)(scale_array)
    result = function(1, X).table
    compilations.clear()
    function(1, result)
    assert not compilations


def get_result_devices():
    function = exported_jit(n_static=1)(scale_array)
    inputs = [X, jax.device_put(X, jax.devices()[1]), devices.put_on_mesh(X)]
    results = [function(1, x).table for x in inputs]
    with jax.default_device(jax.devices()[1]):
        results += [function(1, x).table for x in (X, devices.put_on_mesh(X, devices.SHARDED))]
    assert_equal(jax.device_get(results), [2 * X] * 5)
    return [sorted(device.id for device in result.devices()) for result in results]


def test_a_call_runs_on_the_devices_of_its_arguments(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))
    for _ in ("cold", "warm"):
        assert run_on_hosts(get_result_devices, n_devices=2) == [[[0], [1], [0, 1], [1], [1]]]
