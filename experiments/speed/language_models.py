"""Kneser-Ney compared with KenLM: trigram estimation, and scoring utterances under 21 models.

slu-prob is timed from token lists to a model that is ready to score. ``lmplz`` reads a text file,
and its ARPA output is discarded. The ``kenlm`` module scores pre-joined strings, with the genre
models preloaded in its default data structure, a probing hash table.
"""

import os
import shutil
import sysconfig
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from experiments import film_texts
from experiments.harness import (
    N_RUNS,
    BenchmarkRow,
    Stopwatch,
    TimedResult,
    run_cold_and_warm,
    run_repeatedly,
    summarize_runs,
    time_command,
)

Texts = list[list[str]]
ORDER, N_UTTERANCES = 3, 50_000


def find_lmplz() -> str | None:
    """Search the running Python's environment, activated or not, and then PATH."""
    directories = sysconfig.get_path("scripts"), *os.get_exec_path()
    return shutil.which("lmplz", path=os.pathsep.join(directories))


def time_estimation(texts: Texts) -> TimedResult:
    from slu_prob.models import KneserNeyLM

    with Stopwatch() as stopwatch:
        KneserNeyLM(ORDER).fit(texts)
    return TimedResult(stopwatch.seconds)


def time_scoring(path: Path, utterances: Texts) -> TimedResult:
    import slu_prob

    model = slu_prob.load(path)
    with Stopwatch() as stopwatch:
        scores = model.score_labels(utterances)
    return TimedResult(stopwatch.seconds, scores)


def time_kenlm_scoring(paths: list[Path], utterances: Texts) -> TimedResult:
    import kenlm

    config = kenlm.Config()
    config.show_progress, config.arpa_complain = False, kenlm.ARPALoadComplain.NONE
    models = [kenlm.Model(str(path), config) for path in paths]
    lines = [" ".join(tokens).encode() for tokens in utterances]
    with Stopwatch() as stopwatch:
        scores = [list(map(model.score, lines)) for model in models]
    return TimedResult(stopwatch.seconds, np.transpose(scores) * np.log(10))


def compare_estimates(texts: Texts, directory: Path, n_runs: int) -> BenchmarkRow:
    text_path = directory / "outlines.txt"
    text_path.write_text("".join(" ".join(tokens) + "\n" for tokens in texts), encoding="utf-8")
    lmplz = find_lmplz(), "-o", ORDER, "-T", directory, "--text", text_path, "-S"
    by_memory = [
        summarize_runs(run_repeatedly(time_command, *lmplz, memory, n_runs=n_runs))
        for memory in ("200M", "1G")
    ]
    cold, warm = run_cold_and_warm(time_estimation, texts, n_runs=n_runs)
    job = f"estimate a Kneser-Ney trigram model from {sum(map(len, texts)):,} tokens"
    return BenchmarkRow(
        job,
        "KenLM `lmplz`",
        min(by_memory),
        summarize_runs(warm),
        summarize_runs(cold),
        floor=1,
        goal=2,
    )


def compare_scores(texts: Texts, genres: Texts, directory: Path, n_runs: int) -> BenchmarkRow:
    import slu_prob
    from slu_prob.data import load_corpus, words
    from slu_prob.models import KneserNeyLM

    model = KneserNeyLM(ORDER).fit(texts, genres)
    slu_prob.save(model, directory / "model.slu")
    paths = [directory / f"{label}.arpa" for label in model.labels_]
    for label, path in zip(model.labels_, paths, strict=True):
        model.to_arpa(path, label)
    records = islice(cycle(load_corpus("movie_genre", "train")), N_UTTERANCES)
    utterances = [words(record.text) for record in records]

    peer = run_repeatedly(time_kenlm_scoring, paths, utterances, n_runs=n_runs)
    cold, warm = run_cold_and_warm(time_scoring, directory / "model.slu", utterances, n_runs=n_runs)
    np.testing.assert_allclose(cold[0].result.output, peer[0].result.output, rtol=1e-5)
    job = f"score {N_UTTERANCES:,} utterances under {len(paths)} language models"
    return BenchmarkRow(
        job,
        "`kenlm`",
        summarize_runs(peer),
        summarize_runs(warm),
        summarize_runs(cold),
        floor=2,
        goal=5,
    )


def run_benchmarks(n_runs: int = N_RUNS, n_outlines: int | None = None) -> Iterator[BenchmarkRow]:
    if not find_lmplz():
        raise FileNotFoundError("lmplz is not installed: run experiments/install-kenlm VENV")
    texts, genres = (column[:n_outlines] for column in film_texts.load_unfiltered_outlines())
    with TemporaryDirectory() as directory:
        yield compare_estimates(texts, Path(directory), n_runs)
        yield compare_scores(texts, genres, Path(directory), n_runs)
