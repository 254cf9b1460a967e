"""Boosting on MovieGenre's word 1-3-grams, compared with LightGBM at 300 stumps per label.

Every run is a new process, timed from records in memory, so both times include counting the same
n-grams. A prediction is an error if its top label, which may be "none", is not among the test
utterance's labels. slu-prob is timed twice: with the defaults, where the fit selects the number of
rounds and calibrates; and with the minimum number of rounds whose error is within 0.2 points of
LightGBM's on a held-out 20% of the training data, selected before timing.
"""

import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MultiLabelBinarizer

from experiments.harness import (
    N_RUNS,
    BenchmarkRow,
    Stopwatch,
    run_cold_and_warm,
    run_fastest_setting,
    run_in_subprocess,
    summarize_runs,
)
from slu_prob.data import Record, load_corpus

ERROR_TOLERANCE = 0.2  # percentage points of error above LightGBM's
PEER_ROUNDS = 300
CANDIDATE_ROUNDS = range(100, 2001, 100)
PEER_SETTINGS = {
    "objective": "binary",
    "num_leaves": 2,
    "learning_rate": 0.5,
    "max_delta_step": 2.0,  # without a cap, the steps on rare labels diverge
    "min_data_in_leaf": 3,
    "force_row_wise": True,
    "verbose": -1,
}

Trainer = Callable[[Any, np.ndarray], tuple[Callable[[Any], np.ndarray], int]]


class BoostingResult(NamedTuple):
    seconds: float
    error: float
    n_stumps: int


def make_lightgbm_trainer(n_threads: int) -> Trainer:
    import lightgbm

    settings = PEER_SETTINGS | {"num_threads": n_threads}

    def train(X, Y):
        data = lightgbm.Dataset(X, Y[:, 0], params=settings).construct()
        models = [lightgbm.train(settings, data.set_label(y), PEER_ROUNDS) for y in Y.T]
        n_stumps = sum(model.num_trees() for model in models)
        return lambda X: np.transpose([model.predict(X) for model in models]), n_stumps

    return train


def make_stumps_trainer(n_rounds: int | None) -> Trainer:
    from slu_prob.models import BoostedStumps

    def train(X, Y):
        model = BoostedStumps(n_rounds, calibrate=n_rounds is None).fit(X, Y)
        return model.decision_function, model.n_rounds_

    return train


def measure_trainer(trainer: Trainer, train: list[Record], test: list[Record]) -> BoostingResult:
    ngrams = CountVectorizer(
        token_pattern=r"\S+", ngram_range=(1, 3), min_df=3, binary=True, dtype=np.float32
    )
    labels = MultiLabelBinarizer()
    with Stopwatch() as training:
        X = ngrams.fit_transform(record.text for record in train)
        score, n_stumps = trainer(X, labels.fit_transform(map(get_genres, train)))
    best = labels.classes_[score(ngrams.transform(record.text for record in test)).argmax(axis=1)]
    errors = [label not in get_genres(record) for label, record in zip(best, test, strict=True)]
    return BoostingResult(training.seconds, 100 * np.mean(errors), n_stumps)


def measure_on_test_split(
    make_trainer: Callable[[Any], Trainer], setting: int | None
) -> BoostingResult:
    """``make_trainer`` imports the library, so the import is excluded from the time."""
    train, test = load_corpus("movie_genre", "train"), load_corpus("movie_genre", "test")
    return measure_trainer(make_trainer(setting), train, test)


def find_min_rounds(n_threads: int) -> int:
    """Return the first of `CANDIDATE_ROUNDS` that reaches the target error, or else the last."""
    split = train_test_split(load_corpus("movie_genre", "train"), test_size=0.2, random_state=0)
    target = measure_trainer(make_lightgbm_trainer(n_threads), *split).error + ERROR_TOLERANCE
    for n_rounds in CANDIDATE_ROUNDS:
        if measure_trainer(make_stumps_trainer(n_rounds), *split).error <= target:
            break
    return n_rounds


def get_genres(record: Record) -> tuple[str, ...]:
    return record.facets["genre"] or ("none",)


def run_benchmarks(n_runs: int = N_RUNS) -> Iterator[BenchmarkRow]:
    n_cores = len(os.sched_getaffinity(0))
    settings = [(make_lightgbm_trainer, n_threads) for n_threads in {1, n_cores}]
    (_, n_threads), peer, _ = run_fastest_setting(measure_on_test_split, settings, n_runs)
    peer_error = peer[0].result.error
    min_rounds = run_in_subprocess(find_min_rounds, n_threads).result
    for name, n_rounds in ("the defaults", None), ("rounds chosen beforehand", min_rounds):
        cold, warm = run_cold_and_warm(
            measure_on_test_split, make_stumps_trainer, n_rounds, n_runs=n_runs
        )
        _, error, n_stumps = warm[0].result
        yield BenchmarkRow(
            f"boost with {name}: {n_stumps:,} stumps, {error:.1f}% error",
            f"LightGBM ({peer_error:.1f}%, {n_threads=})",
            *map(summarize_runs, (peer, warm, cold)),
            floor=4,
            goal=10,
            invalid_reason="" if error <= peer_error + ERROR_TOLERANCE else "error too high",
        )
