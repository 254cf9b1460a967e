import gc
import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

import slu_prob
from slu_prob import example
from slu_prob.inference.runtime.cache import enable_compilation_cache

enable_compilation_cache()  # importing the models does this, but some tests import none

gc.set_threshold(100_000)  # as in the CLI: tracing allocates many long-lived objects

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpora():
    """The local directory of the public corpora. Tests that use it are skipped if it is unset."""
    if not os.environ.get("SLU_PROB_DATA"):
        pytest.skip("set SLU_PROB_DATA to the directory of the public corpora")
    return Path(os.environ["SLU_PROB_DATA"]).resolve()


@pytest.fixture(scope="session")
def pipeline():
    """The default pipeline, trained on the bundled example."""
    return slu_prob.Pipeline().fit(example.utterances(), example.films())


@pytest.fixture(scope="session")
def model_file(pipeline, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "films.slu"
    pipeline.save(path)
    return path


@pytest.fixture
def compilations():
    """A list with one event for each function that JAX lowers during the test."""
    lowered = []

    def record_event(event, *_, **__):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            lowered.append(event)

    jax.monitoring.register_event_duration_secs_listener(record_event)
    yield lowered
    jax.monitoring.unregister_event_duration_listener(record_event)


@pytest.fixture
def isolated_artifacts(tmp_path):
    """An empty directory for exported programs, required by tests that patch a kernel.

    Otherwise a cached artifact would mask the patch, or the patched kernel would be cached.
    """
    jax.jit(abs)(0)  # JAX opens its own cache on first use, and keeps that directory
    shared_directory = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", str(directory := tmp_path / "artifacts"))
    yield directory
    jax.config.update("jax_compilation_cache_dir", shared_directory)
