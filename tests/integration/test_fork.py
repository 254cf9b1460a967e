"""A forked child returns a result or raises a clear error, and never hangs."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.hosts import run_on_hosts

import slu_prob
from slu_prob import example, models
from slu_prob.forking import ForkError

SAMPLES = Path(__file__).parents[1] / "stored" / "format-1"
TEXT = "find a scary movie from 1985"
TIMEOUT_SECONDS = 120
EXIT_SUCCESS, EXIT_FAILURE, EXIT_FORK_ERROR = range(3)


def run_in_child(operation):
    """Run `operation` in a forked child, and return its exit code, negative after a timeout."""
    if process_id := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1])
    exit_code = EXIT_FAILURE
    try:
        signal.alarm(TIMEOUT_SECONDS)
        operation()
        exit_code = EXIT_SUCCESS
    except ForkError as error:
        exit_code = EXIT_FORK_ERROR if "spawn" in str(error) else EXIT_FAILURE
    finally:
        os._exit(exit_code)


def fork_before_and_after_parsing():
    pipeline = slu_prob.load(SAMPLES / "default.slu")
    classifier = pipeline.intent_classifier_
    before = run_in_child(lambda: pipeline.parse(TEXT))
    pipeline.parse(TEXT)
    operations = {
        "compiled": lambda: pipeline.parse(TEXT),
        "not compiled": lambda: pipeline.parse(TEXT, k_best=2),
        "fit": lambda: models.PitmanYorLM(order=2).fit([TEXT.split()]),
        "no JAX": lambda: classifier.predict([TEXT]),
    }
    after = {name: run_in_child(operation) for name, operation in operations.items()}
    return before, after, pipeline.parse(TEXT).intent.name


def test_a_child_answers_unless_it_needs_the_jax_that_its_parent_started():
    [(before, after, intent)] = run_on_hosts(fork_before_and_after_parsing)
    assert before == EXIT_SUCCESS
    assert after == {
        "compiled": EXIT_FORK_ERROR,
        "not compiled": EXIT_FORK_ERROR,
        "fit": EXIT_FORK_ERROR,
        "no JAX": EXIT_SUCCESS,
    }
    assert intent == "find_movie"


JAX_STARTED_BY_THE_USER = f"""
import os, signal, jax, slu_prob
jax.numpy.ones(3).sum().block_until_ready()
if not os.fork():
    signal.alarm({TIMEOUT_SECONDS})
    try:
        slu_prob.load({str(SAMPLES / "default.slu")!r}).parse({TEXT!r})
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""


def test_a_child_is_protected_though_its_parent_imported_no_model():
    output = subprocess.check_output([sys.executable, "-c", JAX_STARTED_BY_THE_USER], text=True)
    assert "forked after JAX had started" in output


def fork_after_each_operation():
    """Run each operation in the parent, which compiles it, and then in a child."""
    records = example.utterances()[::24]
    texts = [record.text.split() for record in records]
    chains = {"n_sweeps": 8, "n_chains": 2, "random_state": 0}
    pipelines = {path.stem: slu_prob.load(path) for path in SAMPLES.glob("*.slu")}
    samplers = pipelines["bayesian"].samplers
    encoder = pipelines["trees"].intent_classifier_.feature_extractor_.encoder
    operations = {
        "encode": lambda: encoder.transform([TEXT]),
        "fit the HMM": lambda: models.HMMTagger(**chains).fit(records),
        "fit the MEMM": lambda: models.MEMMTagger().fit(records),
        "fit the semi-CRF": lambda: models.SemiCRFTagger().fit(records),
        "fit the parser": lambda: models.TreeParser(n_trees=2).fit(records),
        "fit the tree": lambda: models.TopicTree(**chains).fit(texts),
        "fit the language model": lambda: models.PitmanYorLM(**chains).fit(texts),
        "fit intents": lambda: models.IntentClassifier("bayesian", n_components=4).fit(records),
    }
    tagger = samplers["tagger"]
    operations["k best tags"] = lambda: tagger.k_best([TEXT], 8)
    operations["sample tags"] = lambda: tagger.sample([TEXT])
    operations["fit by SCGIS"] = lambda: models.MEMMTagger(trainer="scgis").fit(records)
    for name, pipeline in pipelines.items():
        operations[f"parse {name}"] = lambda model=pipeline: model.parse(TEXT)
        operations[f"rank {name}"] = lambda model=pipeline: model.parse(TEXT, k_best=2)
        operations[f"diagnose {name}"] = lambda model=pipeline: slu_prob.diagnose(model)
    for name, sampler in samplers.items():
        operations[f"trace {name}"] = sampler.to_datatree
    exit_codes = {}
    for name, operation in operations.items():
        operation()
        exit_codes[name] = run_in_child(operation)
    return exit_codes


@pytest.mark.full
def test_no_operation_hangs_in_a_child():
    [exit_codes] = run_on_hosts(fork_after_each_operation, timeout=1200)
    assert {
        name for name, code in exit_codes.items() if code not in (EXIT_SUCCESS, EXIT_FORK_ERROR)
    } == set()
