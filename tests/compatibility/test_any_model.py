"""Invariants of every model, tested on the stored samples to avoid fitting."""

import gc
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import jax
import pytest
from compatibility.files import CHECKSUMS_PATH, compute_checksum, read_expected
from compatibility.predictions import (
    FORMAT_1_DIRECTORY,
    MODEL_NAMES,
    NOW,
    PIPELINE_NAMES,
    TEXTS,
    describe_model,
    find_fitted_models,
    get_predictions,
    load_models,
    make_nbest,
    to_approx,
    to_json_value,
)
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import slu_prob
from slu_prob import example
from slu_prob.data import Record
from slu_prob.models import Router
from slu_prob.models.base import estimator
from slu_prob.pipeline.model import STORED_CODECS

TESTS_DIRECTORY = Path(__file__).parents[1]
parametrize_models = pytest.mark.parametrize("name", MODEL_NAMES)


@pytest.fixture(scope="module")
def models():
    return load_models()


@pytest.fixture(scope="module")
def descriptions(models):
    return {name: describe_model(model) for name, model in models.items()}


@parametrize_models
def test_a_model_of_format_1_gives_its_recorded_predictions(descriptions, name):
    expected = read_expected(name)
    assert descriptions[name]["settings"] == expected["settings"]
    assert descriptions[name]["answers"] == to_approx(expected["answers"])


def test_every_codec_has_a_stored_sample(models):
    sampled_classes = set(map(type, find_fitted_models(models)))
    assert sampled_classes == {codec.model_class for codec in STORED_CODECS}


@pytest.mark.parametrize("name", PIPELINE_NAMES)
def test_using_a_model_changes_no_byte_of_its_file(models, descriptions, name, tmp_path):
    """The `descriptions` fixture has already run predictions with the model."""
    models[name].save(tmp_path / "used")
    assert compute_checksum(tmp_path / "used") == json.loads(CHECKSUMS_PATH.read_text())[name]


@parametrize_models
def test_predicting_before_fitting_is_a_clear_error(models, name, tmp_path):
    slu_prob.save(clone(models[name]), tmp_path / "unfitted")
    for model in clone(models[name]), slu_prob.load(tmp_path / "unfitted"):
        with pytest.raises(NotFittedError, match=f"{type(model).__name__} is not fitted: call fit"):
            get_predictions(model)


def test_an_unfitted_router_raises_not_fitted_error_from_every_method():
    router, record = Router(), Record(text="a")
    for operation in (
        lambda: router.supports_trees,
        lambda: router.supports_slots("go", []),
        lambda: router.render_tree(record, 0, [], None),
    ):
        with pytest.raises(NotFittedError):
            operation()


def test_a_topic_tree_takes_its_texts_by_keyword(models):
    tree, texts = models["TopicTree"], [text.split() for text in TEXTS]
    assert (tree.transform(token_lists=texts) == tree.transform(texts)).all()


def describe_in_subprocess(python, models, directory):
    """Return each thread's descriptions, and assert that no file appears in ``directory``."""
    model_directory, temp_directory = directory / "models", directory / "scratch"
    model_directory.mkdir()
    temp_directory.mkdir()
    for name, model in models.items():
        slu_prob.save(model, model_directory / name)
    paths = os.pathsep.join(map(str, [TESTS_DIRECTORY, Path(slu_prob.__file__).parents[1]]))
    environment = os.environ | {"PYTHONPATH": paths, "TMPDIR": str(temp_directory)}
    command = [python, "-m", "compatibility.in_threads"]
    output = subprocess.check_output(command, cwd=model_directory, env=environment)
    assert set(directory.rglob("*")) == {
        model_directory,
        temp_directory,
        *map(model_directory.joinpath, models),
    }
    return json.loads(output)


@pytest.fixture(scope="module")
def subprocess_results(models, descriptions, tmp_path_factory):
    """Depends on `descriptions`, so that the subprocess can reuse the compilation cache."""
    return describe_in_subprocess(sys.executable, models, tmp_path_factory.mktemp("process"))


@parametrize_models
def test_every_thread_of_a_new_process_gets_the_same_predictions(
    descriptions, subprocess_results, name
):
    # The encoder caches vectors, whose low-order bits depend on the batch that computed them.
    is_exact = name not in ("trees", "SentenceEncoder")
    assert (
        subprocess_results[name]
        == [descriptions[name] if is_exact else to_approx(descriptions[name])] * 4
    )


@pytest.mark.full
def test_another_python_gets_the_same_predictions(models, descriptions, tmp_path):
    if not (python := shutil.which(os.environ.get("SLU_PROB_OTHER_PYTHON", ""))):
        pytest.skip("set SLU_PROB_OTHER_PYTHON to a Python that has slu-prob's dependencies")
    for name, thread_results in describe_in_subprocess(
        Path(python).absolute(), models, tmp_path
    ).items():
        assert thread_results == [to_approx(descriptions[name])] * 4, name


@pytest.fixture
def short_switch_interval():
    original_interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(original_interval)


@pytest.mark.parametrize("name", PIPELINE_NAMES)
def test_threads_with_different_texts_share_a_model_and_a_catalogue(
    name, tmp_path, short_switch_interval
):
    example.create_database(tmp_path / "films.db")
    pipeline = slu_prob.load(FORMAT_1_DIRECTORY / f"{name}.slu")
    with slu_prob.Catalogue(tmp_path / "films.db") as films, ThreadPoolExecutor(6) as pool:

        def parse_text(text):
            return to_json_value(pipeline.parse(text, films, now=NOW).to_dict())

        results = list(pool.map(parse_text, TEXTS * 3))
        assert results == to_approx(list(map(parse_text, TEXTS)) * 3)
    assert any(result.get("rows") for result in results)


def test_each_thread_resolves_dates_against_its_reference_time(models, short_switch_interval):
    resolve = partial(models["ValueResolver"].resolve, "year", "tomorrow at five pm")
    reference_times = [NOW + timedelta(days) for days in range(1, 120)]
    with ThreadPoolExecutor(6) as pool:
        values = list(pool.map(resolve, reference_times))
    assert values == [f"{now + timedelta(1):%F}T17:00" for now in reference_times]


def test_a_property_may_be_cached_while_another_thread_reads_the_attributes(monkeypatch):
    """Reproduce an intermittent race condition deterministically."""
    model, is_fitted_name = (
        slu_prob.load(FORMAT_1_DIRECTORY / "default.slu").weigher_,
        estimator._is_fitted_name,
    )

    def add_attribute_and_check(name):
        vars(model)[f"_cached{len(vars(model))}"] = None
        return is_fitted_name(name)

    monkeypatch.setattr(estimator, "_is_fitted_name", add_attribute_and_check)
    assert model.weigh(make_nbest("a comedy"))
    assert set(model.export_state()[1]) == {"scale_", "decay_"}


def measure_memory():
    """Return the number of allocated Python blocks, and the total bytes of live JAX arrays."""
    sys._clear_internal_caches()  # these retain a few thousand names and fill slowly
    gc.collect()
    return sys.getallocatedblocks(), sum(array.nbytes for array in jax.live_arrays())


FAST_MODELS = {"KneserNeyLM", "TopicTree", "IntentClassifier"}
MAX_COMPILATIONS = 30


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n in FAST_MODELS else pytest.mark.full) for n in MODEL_NAMES],
)
def test_lengths_1_to_200_need_few_compilations_and_constant_memory(models, name, compilations):
    def predict_lengths(step):
        for length in range(1, 201, step):
            get_predictions(models[name], [" ".join(islice(cycle(TEXTS[1].split()), length))])

    predict_lengths(1)
    assert len(compilations) <= MAX_COMPILATIONS
    compilations.clear()
    n_objects, device_bytes = measure_memory()
    predict_lengths(4)
    later_n_objects, later_device_bytes = measure_memory()
    assert not compilations
    assert later_n_objects - n_objects < 50  # less than one per call
    assert later_device_bytes <= device_bytes
