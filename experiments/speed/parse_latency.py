"""Warm latency of `Pipeline.parse`, compared with CRFsuite plus the SVM pipeline.

The time is the mean over distinct utterances that are not in the training data, each parsed once.
The parsers are interleaved in one process, so that machine load affects both. slu-prob also
computes probabilities, and resolves numbers and times. "Cold" is the mean with no warm-up and an
empty compilation cache.
"""

import pickle
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import count
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

from experiments.crfsuite_peer import CRFsuite
from experiments.harness import (
    N_RUNS,
    BenchmarkRow,
    Stopwatch,
    run_in_subprocess,
    run_repeatedly,
    summarize_runs,
    use_empty_compilation_cache,
)
from slu_prob.data import load_corpus, words

CORPORA = "atis", "snips", "massive_en"
N_TEXTS = 500
# Utterances per block. With smaller blocks, the parsers would evict each other from the CPU caches.
BLOCK_SIZE = 25
N_WARMUP_TEXTS = 300
LONG_TEXTS = ["word " * n for n in (7, 14, 28, 56, 112)]  # each length compiles separately

Parser = Callable[[str], object]


def train_models(corpus: str, directory: Path) -> None:
    from experiments.accuracy.intents import fit_svm
    from slu_prob import Pipeline

    records = load_corpus(corpus, "train")
    Pipeline().fit(records).save(directory / "model.slu")
    # Of the two CRFsuite trainers, the perceptron gives the sparser model, which tags faster.
    (directory / "peer").write_bytes(pickle.dumps((CRFsuite("ap").fit(records), fit_svm(records))))


def load_parser(directory: Path) -> Parser:
    from slu_prob import load

    pipeline = load(directory / "model.slu")
    clock = (datetime(2027, 3, 4) + timedelta(seconds=n) for n in count())
    return lambda text: pipeline.parse(text, now=next(clock))


def load_peer_parser(directory: Path) -> Parser:
    from sklearn import set_config

    set_config(assume_finite=True, skip_parameter_validation=True)
    tagger, classifier = pickle.loads((directory / "peer").read_bytes())
    return lambda text: (tagger.predict([text]), classifier.predict([" ".join(words(text))]))


def measure_latency(
    loaders: Sequence[Callable[[Path], Parser]],
    directory: Path,
    warmup_texts: list[str],
    texts: list[str],
) -> list[float]:
    """Return the mean seconds per utterance for each of ``loaders``."""
    timed = [(loader(directory), Stopwatch()) for loader in loaders]
    for parse, _ in timed:
        list(map(parse, warmup_texts))
    for start in range(0, len(texts), BLOCK_SIZE):
        for parse, stopwatch in timed:
            with stopwatch:
                list(map(parse, texts[start : start + BLOCK_SIZE]))
    return [stopwatch.seconds / len(texts) for _, stopwatch in timed]


def compare_on_corpus(corpus: str, directory: Path, n_runs: int) -> Iterator[BenchmarkRow]:
    seen = dict.fromkeys(record.text for record in load_corpus(corpus, "train"))
    test_texts = dict.fromkeys(record.text for record in load_corpus(corpus, "test"))
    unseen = [text for text in test_texts if text not in seen]
    warmup_texts, texts = (
        _sample_evenly(list(seen), N_WARMUP_TEXTS) + LONG_TEXTS,
        _sample_evenly(unseen, N_TEXTS),
    )
    run_in_subprocess(train_models, corpus, directory)
    with use_empty_compilation_cache():
        cold = run_repeatedly(measure_latency, [load_parser], directory, [], texts, n_runs=1)
        loaders = load_parser, load_peer_parser
        runs = run_repeatedly(
            measure_latency, loaders, directory, warmup_texts, texts, n_runs=n_runs
        )
        # Each parser's peak memory is measured in a separate process.
        usage, peer_usage = (
            summarize_runs(runs, itemgetter(n))._replace(
                gigabytes=run_in_subprocess(
                    measure_latency, [loader], directory, [], warmup_texts
                ).peak_gigabytes
            )
            for n, loader in enumerate(loaders)
        )
    job, name, first = f"{corpus}: parse one utterance", "CRFsuite and SVM", itemgetter(0)
    yield BenchmarkRow(job, name, peer_usage, usage, summarize_runs(cold, first), floor=1, goal=3)


def run_benchmarks(
    n_runs: int = N_RUNS, corpora: Sequence[str] = CORPORA
) -> Iterator[BenchmarkRow]:
    for corpus in corpora:
        with TemporaryDirectory() as directory:
            yield from compare_on_corpus(corpus, Path(directory), n_runs)


def _sample_evenly(texts: list[str], n: int) -> list[str]:
    """Return up to ``n`` evenly spaced texts, because a corpus may be sorted by intent."""
    n = min(n, len(texts))
    return [texts[i * len(texts) // n] for i in range(n)]
