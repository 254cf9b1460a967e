"""Exact-span micro F1 of each tagger and of CRFsuite, trained on the training split only.

CRFsuite's F1 is the higher of its two trainers'. Every model receives only the text. The default
`Pipeline` marginalises over its predicted intents, and its span calibration error is reported with
its F1. The exit status is 1 if an F1 is below its floor.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from statistics import fmean

from experiments.crfsuite_peer import TRAINERS, CRFsuite
from experiments.harness import print_table
from slu_prob import Pipeline
from slu_prob.data import Record, load_corpus
from slu_prob.models.reliability import reliability
from slu_prob.models.taggers import TAGGERS, count_spans
from slu_prob.results import ScoredSlot

CORPORA = (
    *("atis", "snips", "mit_movie", "mit_movie_trivia", "mit_restaurant"),
    *("massive_en", "massive_ko", "massive_zh", "cais"),
)
# Floors, in F1 points relative to CRFsuite.
DEFAULTS = next(iter(TAGGERS)), "Pipeline"  # must reach CRFsuite's F1 on each corpus
MIN_MEAN_MARGIN = 1.5  # minimum margin of DEFAULTS in the mean over all corpora
MAX_DEFICIT, CLASSIC_CORPORA = {"memm": 2, "hmm": 6}, ("atis", "snips")


def measure_corpus(corpus: str, taggers: list[str]) -> dict[str, float]:
    """Return one table row, in percentage points."""
    train, test = load_corpus(corpus, "train"), load_corpus(corpus, "test")
    texts = [record.text for record in test]
    peers = (CRFsuite(trainer).fit(train) for trainer in TRAINERS)
    row = {"CRFsuite": max(count_spans(test, peer.predict(texts)).f1 for peer in peers)}
    for name in taggers:
        row[name] = count_spans(test, TAGGERS[name](random_state=0).fit(train).predict(texts)).f1
    slots = [parse.slots or [] for parse in Pipeline().fit(train).parse_many(texts)]
    row["Pipeline"] = count_spans(test, slots).f1
    row["Pipeline calibration error"] = compute_calibration_error(test, slots)
    return {name: 100 * value for name, value in row.items()}


def compute_calibration_error(
    gold: Sequence[Record], predicted: Sequence[Sequence[ScoredSlot]]
) -> float:
    """Return the mean difference between span probability and precision, over equal-width bins."""
    outcomes = [
        (slot.probability, count_spans([record], [[slot]]).n_correct)
        for record, slots in zip(gold, predicted, strict=True)
        for slot in slots
    ]
    return reliability(*zip(*outcomes, strict=True)).error


def find_floor_violations(table: dict[str, dict[str, float]]) -> Iterator[str]:
    """Yield a message for each F1 below its floor. The mean has a floor only over all `CORPORA`."""
    for corpus, row in table.items():
        margins: dict[str, float] = dict.fromkeys(DEFAULTS, 0)
        if corpus == "mean":
            margins = (
                dict.fromkeys(DEFAULTS, MIN_MEAN_MARGIN) if table.keys() >= set(CORPORA) else {}
            )
        elif corpus in CLASSIC_CORPORA:
            margins |= {name: -deficit for name, deficit in MAX_DEFICIT.items()}
        for name, margin in margins.items():
            if name in row and row[name] < (floor := row["CRFsuite"] + margin):
                yield f"{name}, {corpus}: F1 is {row[name]:.2f}, below the floor of {floor:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--taggers", nargs="+", choices=TAGGERS, default=list(TAGGERS))
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=CORPORA)
    options = parser.parse_args()

    table = {corpus: measure_corpus(corpus, options.taggers) for corpus in options.corpora}
    columns = list(table[options.corpora[0]])
    table["mean"] = {name: fmean(row[name] for row in table.values()) for name in columns}
    rows = [[name, *(f"{value:.1f}" for value in row.values())] for name, row in table.items()]
    print_table(["corpus", *columns], rows)
    if violations := list(find_floor_violations(table)):
        sys.exit("\n".join(violations))


if __name__ == "__main__":
    main()
