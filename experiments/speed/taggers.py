"""The default tagger compared with CRFsuite: time to train to its F1, and to tag 50,000 texts.

Every run is a new process, timed from records in memory. F1 is measured on the valid split, from
the text only. The target F1 is the higher of CRFsuite's two trainers after 10 epochs. CRFsuite's
time is that of the faster trainer, even if that trainer's F1 is below the target.
"""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from operator import attrgetter
from typing import NamedTuple

from experiments.crfsuite_peer import TRAINERS, CRFsuite
from experiments.harness import (
    N_RUNS,
    BenchmarkRow,
    ProcessRun,
    Stopwatch,
    run_cold_and_warm,
    run_fastest_setting,
    run_in_subprocess,
    summarize_runs,
)
from slu_prob.data import load_corpus

MAX_EPOCHS = 12


class TaggerResult(NamedTuple):
    seconds: float  # training time
    tagging_seconds: float
    f1: float


def measure_tagger(
    corpus: str, trainer: str | None, n_epochs: int | None, n_texts: int
) -> TaggerResult:
    """``trainer`` is one of CRFsuite's `TRAINERS`, or None for `SemiCRFTagger`."""
    train, valid = load_corpus(corpus, "train"), load_corpus(corpus, "valid")
    texts = list(islice(cycle(record.text for record in train), n_texts))
    if trainer:
        tagger = CRFsuite(trainer)
    else:
        from slu_prob.models.taggers import SemiCRFTagger

        tagger = SemiCRFTagger(n_epochs=n_epochs, random_state=0)
    with Stopwatch() as training:
        tagger.fit(train)
    with Stopwatch() as tagging:
        tagger.predict(texts)
    predictions = tagger.predict([record.text for record in valid])
    expected = {(n, s.type, s.start, s.end) for n, record in enumerate(valid) for s in record.slots}
    predicted = {(n, s.type, s.start, s.end) for n, spans in enumerate(predictions) for s in spans}
    f1 = 2 * len(expected & predicted) / (len(expected) + len(predicted))
    return TaggerResult(training.seconds, tagging.seconds, f1)


def find_min_epochs(corpus: str, f1: float) -> int:
    """Return the minimum number of epochs that reaches ``f1``, or else `MAX_EPOCHS`."""
    for n_epochs in range(1, MAX_EPOCHS + 1):
        if measure_tagger(corpus, None, n_epochs, 0).f1 >= f1:
            break
    return n_epochs


def compare_on_corpus(corpus: str, n_runs: int, n_texts: int) -> Iterator[BenchmarkRow]:
    settings = [(corpus, trainer, None, n_texts) for trainer in TRAINERS]
    (_, trainer, *_), peer, first_runs = run_fastest_setting(measure_tagger, settings, n_runs)
    target = max(run.result.f1 for run in first_runs)
    n_epochs = run_in_subprocess(find_min_epochs, corpus, target).result
    min_epoch_runs = run_cold_and_warm(measure_tagger, corpus, None, n_epochs, 0, n_runs=n_runs)
    default = run_cold_and_warm(measure_tagger, corpus, None, None, n_texts, n_runs=n_runs)

    def build_row(
        job: str,
        field: str,
        cold_and_warm: tuple[list[ProcessRun], list[ProcessRun]],
        *bounds: float,
    ) -> BenchmarkRow:
        peer_usage, cold, warm = (
            summarize_runs(runs, attrgetter(field)) for runs in (peer, *cold_and_warm)
        )
        reason = "" if cold_and_warm[1][0].result.f1 >= target else "F1 too low"
        return BenchmarkRow(
            f"{corpus}: {job}",
            f"CRFsuite {trainer}",
            peer_usage,
            warm,
            cold,
            *bounds,
            invalid_reason=reason,
        )

    yield build_row(
        f"train the tagger to F1 {100 * target:.1f} ({n_epochs=})", "seconds", min_epoch_runs, 2, 5
    )
    yield build_row(
        f"train with the defaults, to F1 {100 * default[1][0].result.f1:.1f}", "seconds", default
    )
    yield build_row(f"tag {n_texts:,} utterances", "tagging_seconds", default, 3, 10)


def run_benchmarks(
    n_runs: int = N_RUNS, corpora: Sequence[str] = ("atis", "snips"), n_texts: int = 50_000
) -> Iterator[BenchmarkRow]:
    for corpus in corpora:
        yield from compare_on_corpus(corpus, n_runs, n_texts)
