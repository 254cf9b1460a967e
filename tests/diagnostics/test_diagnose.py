"""`diagnose` on real fits, its report and its command."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from support.pages import read_page
from support.utterances import ERRANDS

import slu_prob
from slu_prob import Pipeline, diagnose, example
from slu_prob.cli import main
from slu_prob.config import configure_pipeline
from slu_prob.diagnostics.verdicts import Status
from slu_prob.models import HMMTagger, KneserNeyLM, PitmanYorLM, TopicTagger, TopicTree
from slu_prob.models.bayesian import Pointwise, compare

TEXTS = [text.split() for text in ["a b a c", "b a a", "c a b b", "a a a b", "b c"] * 4]
MARKUP = "<script>alert('$x^2$')</script>{{7*7}}北京&amp;"


@pytest.fixture(scope="module")
def short_fit():
    return PitmanYorLM(order=1, n_sweeps=5, n_chains=4, random_state=0).fit(TEXTS)


def run_command(*arguments):
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, arguments)))


def test_four_chains_of_five_sweeps_have_not_converged(short_fit):
    diagnosis = diagnose(short_fit)
    assert diagnosis["PitmanYorLM"].summary == "not converged (4 chains of 5 sweeps)"
    assert "n_sweeps = 1000" in str(diagnosis)


@pytest.mark.full
def test_the_recommended_settings_converge(short_fit):
    model = short_fit
    while settings := diagnose(model)["PitmanYorLM"].advice.settings:
        assert settings["n_sweeps"] <= 20_000
        model = clone(model).set_params(**settings).fit(TEXTS)
    assert diagnose(model)["PitmanYorLM"].is_converged


def test_the_report_has_plots_and_the_r_hat_and_ess_of_the_datatree(short_fit, tmp_path):
    from arviz_stats import ess, rhat

    model = clone(short_fit).set_params(n_sweeps=40).fit(TEXTS)
    diagnose(model, tmp_path / "report.html")
    page, tree = read_page(tmp_path / "report.html"), model.to_datatree()
    assert page.plots["trace plot"] == page.plots["rank plot"] > 4
    assert page.plots["simulated values, and the observed one"] > 0
    [row] = [row for row in page.rows if row and row[0].startswith("discount")]
    assert row[2] == f"{rhat(tree)['discount'].item():.3f}"
    assert row[3] == f"{ess(tree, method='bulk')['discount'].item():.0f}"


def test_a_chains_draws_do_not_depend_on_the_number_of_chains(short_fit):
    two_chains = clone(short_fit).set_params(n_chains=2).fit(TEXTS)
    for name, trace in two_chains.traces.items():
        np.testing.assert_array_equal(trace.values, short_fit.traces[name].values[:2])
    assert len(np.unique(short_fit.traces["lp"].values[:, -1])) == 4


@pytest.mark.full
def test_draws_do_not_depend_on_the_number_of_devices(short_fit, tmp_path):
    slu_prob.save(short_fit, path := tmp_path / "model.slu")
    refit = f"import slu_prob as s; s.save(s.load({str(path)!r}).fit({TEXTS}), {str(path)!r})"
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3"}
    subprocess.run([sys.executable, "-c", refit], env=environment, check=True)
    for name, trace in slu_prob.load(path).traces.items():
        np.testing.assert_array_equal(trace.values, short_fit.traces[name].values)


def test_loo_runs_though_one_log_likelihood_is_constant():
    values = np.random.default_rng(0).normal(-2, 0.1, (2, 200, 5))
    values[..., 0] = -7
    model = SimpleNamespace(pointwise=lambda: Pointwise("loo", values, "data", "words"))
    assert compare({"a": model, "b": model}).pointwise["a"][0] == pytest.approx(-7)


def test_the_command_prints_keys_that_a_config_file_accepts(model_file, tmp_path, capsys):
    run_command("diagnose", model_file, "--json", "-o", tmp_path / "report.html")
    tree = json.loads(capsys.readouterr().out)["samplers"]["genre_tree"]
    assert tree["structure"]["status"] == tree["predictions"]["status"] == "not assessed"
    assert "comedy" in read_page(tmp_path / "report.html").text

    run_command("diagnose", model_file)
    settings = [line for line in capsys.readouterr().out.splitlines() if " = " in line]
    (tmp_path / "config.toml").write_text("\n".join(settings))
    template = configure_pipeline(tmp_path / "config.toml").interpreter.tree
    assert (template.n_chains, template.n_sweeps) == (4, 1000)


def test_a_model_without_samplers_is_reported_and_an_unfitted_one_is_rejected(tmp_path):
    diagnosis = diagnose(KneserNeyLM().fit(TEXTS), tmp_path / "report.html")
    assert "nothing to diagnose" in str(diagnosis)
    assert str(diagnosis) in read_page(tmp_path / "report.html").text
    with pytest.raises(NotFittedError):
        diagnose(TopicTree())
    with pytest.raises(ValueError, match="fitted model"):
        diagnose("films.slu")


def test_words_and_labels_are_escaped_in_the_report(pipeline, tmp_path):
    settings, fitted = pipeline.samplers["genre_tree"].export_state()
    overrides = {
        "vocabulary_": {MARKUP + word: column for word, column in fitted["vocabulary_"].items()},
        "labels_": [f"<b>{label}" for label in fitted["labels_"]],
    }
    diagnose(TopicTree.from_state(settings, fitted | overrides), tmp_path / "report.html")
    text = read_page(tmp_path / "report.html").text
    assert MARKUP in text
    assert "<b>comedy" in text


@pytest.mark.full
def test_train_prints_every_samplers_status_without_importing_arviz(tmp_path):
    data = example._DATA_DIRECTORY / "utterances.jsonl"
    train = ["train", data, "--bayesian", "-o", tmp_path / "model.slu"]
    command = [sys.executable, "-X", "importtime", "-m", "slu_prob", *train]
    stderr = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "Sampler tagger: not converged (2 chains of 40 sweeps)" in stderr
    assert "Sampler genre_tree: not assessed (1 chain of 4 sweeps)" in stderr
    assert "arviz" not in stderr
    diagnosis = diagnose(slu_prob.load(tmp_path / "model.slu"), tmp_path / "report.html")
    assert "interpreter.language_model.n_chains" in diagnosis["genre_lm_utterances"].advice.settings


@pytest.mark.full
def test_a_topic_taggers_samplers_are_set_by_its_template():
    tagger = TopicTagger(HMMTagger(n_sweeps=4))
    diagnosis = diagnose(Pipeline(tagger=tagger).fit(ERRANDS))["tagger"]
    assert diagnosis.structure.status is Status.NOT_CONVERGED
    assert set(diagnosis.advice.settings) == {
        "tagger.template.n_chains",
        "tagger.template.n_sweeps",
    }
