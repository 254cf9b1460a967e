"""The workflow shared by all sampled models, tested on the Pitman-Yor model."""

import logging
import sys

import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from support.language_models import LABELS, QUERIES, TEXTS, fit_model

import slu_prob
from slu_prob.data import DataError
from slu_prob.data.files import _get_temporary_prefix
from slu_prob.inference.mcmc import driver, runners
from slu_prob.models import HMMTagger, PitmanYorLM, TopicTree
from slu_prob.models.bayesian import checkpoints, compare
from slu_prob.models.progress import reporting


@pytest.fixture(scope="module")
def model():
    return fit_model()


@pytest.fixture
def loaded(model, tmp_path):
    slu_prob.save(model, tmp_path / "model.slu")
    return slu_prob.load(tmp_path / "model.slu")


@pytest.fixture
def sweeps(monkeypatch):
    """A list with one item for each sweep that is run."""
    calls, advance = [], runners._advance_chain
    monkeypatch.setattr(driver, "CHUNK_SECONDS", 0)
    monkeypatch.setattr(
        runners, "_advance_chain", lambda *arguments: calls.append(1) or advance(*arguments)
    )
    return calls


def assert_same_posterior(model, other):
    assert model.to_datatree().identical(other.to_datatree())
    assert_array_equal(model.score_words(QUERIES), other.score_words(QUERIES))


def test_extending_a_loaded_model_equals_one_longer_run(loaded, sweeps):
    loaded.extend(iter(TEXTS), LABELS, n_sweeps=8)
    assert len(sweeps) == 2 * 8
    assert loaded.n_sweeps == 20
    assert_same_posterior(loaded, fit_model(n_sweeps=20))


def test_a_short_extension_stores_only_new_draws_and_keeps_the_traces(loaded):
    longer = fit_model(n_sweeps=13)
    loaded.extend(TEXTS, LABELS, n_sweeps=1)
    assert loaded.to_datatree().identical(longer.to_datatree())
    assert_array_equal(loaded.discounts_, longer.discounts_[1::2])


def test_an_extension_that_needs_dropped_sweeps_replays_them(loaded):
    loaded.set_params(n_warmup=2).extend(TEXTS, LABELS, n_sweeps=2)
    assert_same_posterior(loaded, fit_model(n_sweeps=14, n_warmup=2))


def test_an_unseeded_fit_is_extended_with_its_stored_seed():
    model = fit_model(random_state=None)
    seed = model.chains_["seed"]
    assert_same_posterior(
        model.extend(TEXTS, LABELS, n_sweeps=12), fit_model(n_sweeps=24, random_state=seed)
    )


def test_other_data_or_settings_are_rejected_and_the_model_is_unchanged(model, loaded):
    for data in (TEXTS[::-1], LABELS), (TEXTS, LABELS[::-1]):
        with pytest.raises(DataError, match="differs from the training data"):
            loaded.extend(*data, n_sweeps=4)
    with pytest.raises(ValueError, match="settings have changed"):
        loaded.set_params(strength_prior=(2, 2)).extend(TEXTS, LABELS, n_sweeps=4)
    assert loaded.n_sweeps == 12
    assert_same_posterior(loaded, model)


def test_the_error_names_each_changed_setting_until_it_is_restored(loaded):
    loaded.set_params(strength_prior=(2, 2), n_stored=1)
    with pytest.raises(ValueError, match=r"\(strength_prior was \(1.0, 2.0\) and is \(2, 2\)\)"):
        loaded.extend(TEXTS, LABELS, n_sweeps=1)
    loaded.set_params(strength_prior=[1.0, 2.0])
    assert loaded.extend(TEXTS, LABELS, n_sweeps=1).n_sweeps == 13


def test_a_setting_modified_in_place_is_rejected():
    model = fit_model(discount_prior=[1.0, 1.0])
    model.discount_prior[0] = 3.0
    with pytest.raises(ValueError, match="discount_prior was"):
        model.extend(TEXTS, LABELS, n_sweeps=1)


def interrupt_fit(directory, sweeps, n_sweeps):
    def raise_when_due(_):
        if len(sweeps) >= n_sweeps:
            raise KeyboardInterrupt

    progress_context = reporting(lambda *_: raise_when_due)
    with pytest.raises(KeyboardInterrupt), checkpoints(directory, every=0), progress_context:
        fit_model()


@pytest.mark.parametrize("n_sweeps", [4, 21], ids=["in warm-up", "after a stored draw"])
def test_an_interrupted_fit_resumes_to_the_same_draws(model, tmp_path, sweeps, n_sweeps):
    interrupt_fit(tmp_path / "run", sweeps, n_sweeps)
    with checkpoints(tmp_path / "run") as checkpointer:
        resumed = fit_model()
    assert checkpointer.n_resumed >= n_sweeps
    assert len(sweeps) == 2 * 12
    assert_same_posterior(resumed, model)
    assert not (tmp_path / "run").exists()


def test_resuming_removes_temporary_files_of_a_killed_write(tmp_path, sweeps):
    interrupt_fit(directory := tmp_path / "run", sweeps, 4)
    checkpoint = next(directory.iterdir())
    (directory / f"{_get_temporary_prefix(checkpoint)}killed").mkdir()
    with checkpoints(directory):
        fit_model()
    assert not directory.exists()


@pytest.mark.parametrize(
    "change", [{"random_state": 1}, {"strength_prior": (2, 2)}, {"labels": LABELS[::-1]}]
)
def test_another_run_neither_resumes_nor_deletes_a_checkpoint(tmp_path, sweeps, change):
    interrupt_fit(tmp_path, sweeps, 4)
    (tmp_path / "mine.checkpoint").touch()
    paths = set(tmp_path.iterdir())
    with checkpoints(tmp_path, every=0) as checkpointer:
        fit_model(**change)
    assert checkpointer.n_resumed == 0
    assert len(paths) > 1
    assert set(tmp_path.iterdir()) == paths


@pytest.mark.parametrize("fraction", [0, 0.5])
def test_a_corrupt_checkpoint_is_skipped(model, tmp_path, sweeps, caplog, fraction):
    interrupt_fit(tmp_path / "run", sweeps, 4)
    for path in (tmp_path / "run").iterdir():
        path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with checkpoints(tmp_path / "run"):
        assert_same_posterior(fit_model(), model)
    assert "is damaged" in caplog.text


def test_a_checkpoint_with_other_state_names_is_not_resumed(model, tmp_path, sweeps, caplog):
    interrupt_fit(tmp_path / "run", sweeps, 4)
    for path in (tmp_path / "run").iterdir():
        with np.load(path) as file:
            arrays = {name.replace("/discount", "/renamed"): file[name] for name in file}
        with path.open("wb") as file:
            np.savez(file, **arrays)
    with checkpoints(tmp_path / "run") as checkpointer:
        assert_same_posterior(fit_model(), model)
    assert checkpointer.n_resumed == 0
    assert "is damaged" in caplog.text


def test_a_checkpoint_that_cannot_be_written_does_not_stop_the_fit(model, tmp_path, caplog):
    (tmp_path / "file").touch()
    with caplog.at_level(logging.WARNING), checkpoints(tmp_path / "file", every=0):
        assert_same_posterior(fit_model(), model)
    assert "without a checkpoint" in caplog.text


def test_a_short_fit_writes_no_checkpoint_and_keeps_the_directory(tmp_path):
    with checkpoints(tmp_path, every=np.inf):
        fit_model()
        assert not any(tmp_path.iterdir())
    assert tmp_path.is_dir()


def test_the_datatree_round_trips_through_a_model_file(model, loaded):
    tree = loaded.to_datatree(posterior_predictive=True)
    groups = {"posterior", "sample_stats", "predictions", "posterior_predictive", "observed_data"}
    assert set(tree.children) == groups
    check = model.posterior_predictive_check()
    assert tree.observed_data["mean length"] == check.observed["mean length"]
    simulated = tree.posterior_predictive["mean length"]
    assert_array_equal(simulated, check.simulated["mean length"].reshape(2, -1))


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="h5py has no build for Python 3.15")
def test_the_datatree_round_trips_through_netcdf(loaded, tmp_path):
    tree = loaded.to_datatree(posterior_predictive=True)
    tree.to_netcdf(tmp_path / "tree.nc")
    with xarray.open_datatree(tmp_path / "tree.nc") as restored:
        assert restored.identical(tree)


@pytest.mark.parametrize("model_class", [HMMTagger, PitmanYorLM, TopicTree])
def test_no_base_class_shadows_a_method_of_another(model_class):
    first, second = (set(base.__mro__) for base in model_class.__bases__)
    names = [
        {n for cls in classes for n in vars(cls)} for classes in (first - second, second - first)
    ]
    assert not {n for n in names[0] & names[1] if not n.startswith(("__", "_abc", "_sklearn"))}


def test_requesting_an_undefined_log_likelihood_raises(model):
    with pytest.raises(ValueError, match="needs the training data"):
        model.to_datatree(log_likelihood=True)
    with pytest.raises(ValueError, match="no pointwise log-likelihood"):
        model.to_datatree(TEXTS, LABELS, log_likelihood=True)


def test_a_posterior_check_passes_simulated_texts_and_detects_misfit(model):
    simulated, _ = model.simulate(300, random_state=0)
    p_values = fit_model(simulated).posterior_predictive_check(40).p_values
    assert all(0.02 < p < 0.98 for p in p_values.values()), p_values
    equal_length = [(text * 6)[:6] for text in TEXTS if text]
    check = fit_model(equal_length, [["a"]] * len(equal_length)).posterior_predictive_check(40)
    assert check.p_values["spread of lengths"] == 1
    assert "spread of lengths" in str(check)


def test_a_prior_check_needs_no_fit_and_follows_the_prior():
    def measure_diversity(**settings):
        check = PitmanYorLM(**settings).prior_predictive_check(iter(TEXTS[:20]), n_replicates=10)
        return np.median(check.simulated["distinct pairs per pair"])

    assert (
        measure_diversity(discount=0.1, strength=0.1)
        < 0.1
        < 0.5
        < measure_diversity(strength_prior=(1000, 0.1))
    )


def test_sensitivity_analysis_finds_the_influential_prior(model):
    priors = {"same": {}, "strong": {"strength_prior": (1000, 0.05)}}
    result = clone(model).prior_sensitivity(iter(TEXTS), LABELS, priors=priors)
    assert {shift.shift for shift in result.shifts if shift.prior == "same"} == {0}
    first = result.shifts[0]
    assert (first.prior, first.quantity[:8]) == ("strong", "strength")
    assert first.shift > 4 * first.noise > 0
    assert "log_probability[training text 0]" in str(result)
    assert len({shift.prior for shift in model.prior_sensitivity(TEXTS, LABELS).shifts}) == 4


def test_language_models_compare_by_held_out_density(model):
    alternative = fit_model(strength_prior=(1000, 0.05))
    best, worst = compare({"alternative": alternative, "model": model}, iter(QUERIES)).standings
    assert (best.name, best.difference) == ("model", 0)
    assert worst.difference < -2 * worst.difference_error
    assert_allclose(best.elpd, model.score(QUERIES), rtol=0.01)
    with pytest.raises(DataError, match="different data"):
        compare({"model": model, "other": fit_model(TEXTS[::-1])}, QUERIES)
    with pytest.raises(DataError, match="are the training texts"):
        compare({"alternative": alternative, "model": model}, TEXTS)


def test_partial_overlap_with_the_training_texts_is_rejected(tmp_path):
    long_text = ["a"] * 8
    slu_prob.save(fit_model([long_text, *TEXTS[1:]]), tmp_path / "model.slu")
    model = slu_prob.load(tmp_path / "model.slu")
    model.pointwise([long_text[1:], [*long_text, "a"]])
    with pytest.raises(DataError, match="1 of the 2 held-out texts are training texts"):
        model.pointwise([long_text, ["a"]])
