"""Folds and searches agree when run sequentially, in threads, in processes and on Dask."""

import json
import logging
import os
import pickle
from contextlib import contextmanager
from threading import Event, get_ident

import jax
import numpy as np
import pytest
from compatibility.predictions import MODEL_NAMES, get_predictions, load_models
from joblib import parallel_config
from sklearn import model_selection
from sklearn.base import clone
from support.utterances import ERRANDS

import slu_prob
from slu_prob import DataError, Pipeline, Record, example
from slu_prob.cli import main
from slu_prob.data import words, write_records
from slu_prob.evaluation import RecordFolds, Scorer
from slu_prob.models import (
    BoostedStumps,
    FacetInterpreter,
    HMMTagger,
    IntentClassifier,
    KneserNeyLM,
    MEMMTagger,
    Router,
    TopicTagger,
)
from slu_prob.models.base.concurrency import map_jobs, run_in_background
from slu_prob.models.features.ngrams import TfIdf
from slu_prob.models.intent.features import IntentFeatureExtractor
from slu_prob.models.progress import reporting, start_task

INTENT_RECORDS = [Record(text=r.text, intent=r.intent) for r in example.utterances()[::3]]
BACKENDS = ["threading", "loky", pytest.param("dask", marks=pytest.mark.full)]


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    # Dask serves /health even without a dashboard.
    scheduler_options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=2, threads_per_worker=2, scheduler_kwargs=scheduler_options, **options
    ) as local_cluster:
        yield local_cluster


@pytest.fixture
def use_backend(request):
    @contextmanager
    def use_backend(backend):
        if backend == "dask":
            with request.getfixturevalue("cluster").get_client(), parallel_config("dask"):
                yield
        else:
            with parallel_config(backend, n_jobs=2):
                yield

    return use_backend


@pytest.mark.parametrize("backend", BACKENDS)
def test_jobs_run_in_workers_and_forward_results_progress_and_warnings(
    backend, use_backend, caplog
):
    def run_job(number):
        logging.getLogger("slu_prob.models").warning("job %d", number)
        start_task("inner", 1)
        return number**2, (os.getpid(), get_ident())

    steps, tasks = [], []
    with use_backend(backend), reporting(lambda *task: tasks.append(task)):
        squares, worker_ids = zip(*map_jobs(run_job, range(5), steps.append), strict=True)
    assert (squares, steps, tasks) == ((0, 1, 4, 9, 16), [1] * 5, [])
    assert (os.getpid(), get_ident()) not in worker_ids
    messages = [r.message for r in caplog.records if r.name.startswith("slu_prob")]
    assert sorted(messages) == [f"job {number}" for number in range(5)]


def test_threads_inherit_the_callers_device_and_respect_its_parallel_config():
    def get_thread_and_device(_):
        return get_ident(), jax.config.values["jax_default_device"]

    with jax.default_device("cpu"):
        assert {
            device for _, device in map_jobs(get_thread_and_device, range(4), threads=True)
        } == {"cpu"}
    with parallel_config(n_jobs=1):
        assert set(map_jobs(get_thread_and_device, range(4), threads=True)) == {(get_ident(), None)}


def test_a_background_task_reports_progress_and_stops_when_the_block_fails():
    reported, steps, finished_threads = Event(), [], []

    def run_forever():
        advance = start_task("endless", 1)
        try:
            while True:
                advance(1)
                reported.set()
        finally:
            finished_threads.append(get_ident())

    def interrupt_block():
        with run_in_background(run_forever):
            reported.wait(60)
            raise KeyboardInterrupt

    with reporting(lambda *task: steps.append), pytest.raises(KeyboardInterrupt):
        interrupt_block()
    assert steps
    assert len(finished_threads) == 1
    assert finished_threads != [get_ident()]
    with parallel_config(n_jobs=1), run_in_background(get_ident) as result:
        assert result() == get_ident()


def test_a_fold_does_not_modify_rows_shared_between_threads():
    rows, test_mask = (
        IntentFeatureExtractor(TfIdf()).fit_transform(INTENT_RECORDS),
        np.arange(len(INTENT_RECORDS)) % 2 == 0,
    )
    columns = rows.features.indices.copy()
    rows.select_validation_rows(test_mask, ~test_mask)
    np.testing.assert_array_equal(rows.features.indices, columns)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_fit_and_its_errors_are_the_same_on_every_backend(backend, use_backend):
    expected = IntentClassifier().fit(INTENT_RECORDS).predict_proba(INTENT_RECORDS)
    with use_backend(backend):
        actual = IntentClassifier().fit(INTENT_RECORDS).predict_proba(INTENT_RECORDS)
        np.testing.assert_allclose(actual, expected, atol=1e-6)
        with pytest.raises(DataError, match="cannot fit: no record"):
            slu_prob.cross_validate(Pipeline(), ["a", "b"], n_folds=2)


@pytest.mark.parametrize("backend", BACKENDS)
def test_cross_validate_matches_scikit_learn(backend, use_backend):
    scoring = Scorer("intent_accuracy", "neg_intent_log_loss")
    with use_backend(backend):
        result = slu_prob.cross_validate(Pipeline(), INTENT_RECORDS, n_folds=3)
        reference = model_selection.cross_validate(
            Pipeline(), INTENT_RECORDS, cv=RecordFolds(3), scoring=scoring, error_score="raise"
        )
    expected = model_selection.cross_val_score(
        IntentClassifier(), INTENT_RECORDS, cv=RecordFolds(3)
    )
    assert [fold.intent_accuracy for fold in result.folds] == pytest.approx(expected)
    assert reference["test_intent_accuracy"] == pytest.approx(expected)
    losses = [-fold.intent_log_loss for fold in result.folds]
    assert reference["test_neg_intent_log_loss"] == pytest.approx(losses)
    sizes = [fold.n_records for fold in result.folds]
    assert result.overall.intent_accuracy == pytest.approx(np.average(expected, weights=sizes))


def test_folds_test_each_record_once_and_keep_groups_and_the_lexicon():
    records = [Record(text=f"text {n}", fold_group=n // 3) for n in range(12)]
    records.append(Record(text="", weight=0.0, lexicon={"lookups": {"city": ["Rome"]}}))
    splits = list(RecordFolds(4).split(records))
    assert sorted(test.tolist() for _, test in splits) == np.arange(12).reshape(4, 3).tolist()
    assert all(sorted([*train, *test]) == list(range(13)) for train, test in splits)
    with pytest.raises(DataError, match="5 folds need as many records or groups, not 4"):
        list(RecordFolds(5).split(records))


def test_scores_agree_with_evaluate(pipeline):
    originals = example.utterances()[::8]
    records = [*originals, *(r.replace(text=r.text[::-1]) for r in originals)]
    scores = slu_prob.evaluate(pipeline, records)
    error = scores.facet_error["genre"]
    assert 0 < error < 1
    assert Scorer("neg_facet_error:genre")(pipeline, records) == pytest.approx(-error)
    mean = (scores.intent_accuracy + scores.slot_f1 + 1 - error) / 3
    assert pipeline.score(records) == pytest.approx(mean)
    assert pipeline.interpreter_.score(records) == pytest.approx(1 - error, abs=0.05)
    router_score = (scores.intent_accuracy + scores.slot_f1) / 2
    assert pipeline.router_.score(records) == pytest.approx(router_score, abs=0.02)
    with pytest.raises(ValueError, match="neg_facet_error"):
        Scorer("facet_error")
    with pytest.raises(DataError, match="no tree_exact_match"):
        Scorer("tree_exact_match")(pipeline, records)


@pytest.mark.full
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_a_model_can_be_pickled_after_predicting(name):
    model = load_models()[name]
    expected = get_predictions(model)
    assert get_predictions(pickle.loads(pickle.dumps(model))) == expected


def generate_searches():
    rng, films = np.random.default_rng(0), example.utterances()[::4]
    X = rng.normal(size=(90, 4))
    tagger = MEMMTagger(n_epochs=2, random_state=0)
    yield Pipeline(tagger=tagger), {"tagger__variance": [0.1, 9]}, [ERRANDS]
    yield Router(tagger=tagger), {"mode": ["staged", "summed"]}, [ERRANDS]
    yield TopicTagger(tagger, min_records=5), {"weights": [(1, 8)]}, [ERRANDS]
    yield HMMTagger(n_sweeps=20, n_chains=1, random_state=0), {}, [ERRANDS]
    yield FacetInterpreter(["lm", "linear"], n_folds=2), {}, [films]
    yield BoostedStumps(), {"max_rounds": [1, 100]}, [X, X[:, :2] > X[:, 2:]]
    yield KneserNeyLM(), {"order": [1, 2]}, [[words(r.text) for r in films]]


@pytest.mark.full
@pytest.mark.parametrize("backend", ["loky", "dask"])
def test_grid_searches_and_their_refits_equal_sequential_ones(backend, use_backend):
    for model, grid, data in generate_searches():
        folds = model_selection.KFold(2, shuffle=True, random_state=0)
        search = model_selection.GridSearchCV(model, grid, cv=folds, error_score="raise")
        sequential = clone(search).fit(*data)
        with use_backend(backend):
            search.fit(*data)
        scores = (fitted.cv_results_["mean_test_score"] for fitted in (search, sequential))
        np.testing.assert_allclose(*scores, rtol=1e-5, err_msg=str(model))
        assert search.score(*data) == pytest.approx(sequential.score(*data)), model


@pytest.fixture
def run_command(tmp_path, capsys):
    write_records(INTENT_RECORDS, tmp_path / "intents.jsonl")

    def run(*options):
        with pytest.raises(SystemExit) as exit_info:
            main(["cross-validate", str(tmp_path / "intents.jsonl"), *options])
        return exit_info.value.code, capsys.readouterr().out

    return run


def test_the_command_prints_each_folds_scores(run_command):
    expected = slu_prob.cross_validate(Pipeline(), INTENT_RECORDS, n_folds=2)
    actual = json.loads(run_command("--folds", "2", "--jobs", "2", "--json")[1])
    accuracies = [fold.intent_accuracy for fold in expected.folds]
    assert [fold["intent_accuracy"] for fold in actual["folds"]] == accuracies
    assert f"{accuracies[1]:.1%}" in run_command("--folds", "2")[1]
    assert "intents.jsonl: 999 folds need" in run_command("--folds", "999")[0]


@pytest.mark.full
def test_the_command_runs_on_a_cluster(run_command, cluster):
    options = "--folds", "2", "--json"
    before = cluster.scheduler.n_tasks
    actual = json.loads(run_command(*options, "--scheduler", cluster.scheduler_address)[1])
    assert cluster.scheduler.n_tasks >= before + 2
    assert actual["intent_accuracy"] == json.loads(run_command(*options)[1])["intent_accuracy"]
