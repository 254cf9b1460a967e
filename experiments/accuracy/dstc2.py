"""F1 of DSTC2's act-slot-value labels, by training input and test input.

    python -m experiments.accuracy.dstc2

The dev split is the test set. Every pipeline has the default settings and is trained only on the
`acts` facet: intents and slots are omitted to save time. The confusion networks are from WCN-BERT's
files and come from the batch recogniser; the n-best lists come from the live recogniser.
"""

import time
from collections.abc import Callable, Iterator

import numpy as np

from experiments.harness import print_table
from slu_prob import Pipeline, Record, read_records
from slu_prob.data import load_corpus
from slu_prob.data.corpora.sources import get_data_directory
from slu_prob.models.reliability import reliability

FACET = "acts"
View = Callable[[Record], Record]


def to_nbest_with_act(turn: Record) -> Record:
    return turn.model_copy(update={"intent": None, "slots": None})


def to_nbest(turn: Record) -> Record:
    return to_nbest_with_act(turn).model_copy(update={"state": ()})


def to_top_hypothesis(turn: Record) -> Record:
    return to_nbest(turn).model_copy(update={"nbest": turn.nbest[:1]})


def to_transcript(turn: Record) -> Record:
    return to_nbest(turn).drop_hypotheses()


def load_confusion_networks(turns: list[Record]) -> list[Record]:
    """Load the networks of ``turns`` in order, replacing their differently spelt system acts."""
    networks = list(read_records(get_data_directory() / "dstc2" / "wcn" / "valid", "wcn"))
    pairs = list(zip(turns, networks, strict=True))
    assert all(set(turn.facets[FACET]) == set(network.facets[FACET]) for turn, network in pairs)
    return [
        network.model_copy(update={"state": turn.state, "call": turn.extra["call"]})
        for turn, network in pairs
    ]


def score_pipeline(pipeline: Pipeline, turns: list[Record]) -> list[str]:
    """Return F1 with its standard error over calls, turn accuracy, and value calibration error."""
    counts, outcomes = [], []
    for turn, parse in zip(turns, pipeline.parse_many(turns), strict=True):
        expected, predicted = set(turn.facets[FACET]), parse.facets[FACET]
        outcomes += [(item.probability, item.value in expected) for item in predicted]
        counts.append(
            [2 * sum(item.value in expected for item in predicted), len(expected) + len(predicted)]
        )
    hits, sizes = np.array(counts).T
    f1 = hits.sum() / sizes.sum()
    _, call = np.unique([turn.extra["call"] for turn in turns], return_inverse=True)
    error = np.linalg.norm(np.bincount(call, hits - f1 * sizes)) / sizes.sum()
    calibration = reliability(*np.array(outcomes).T).error
    turn_accuracy = np.mean(hits == sizes)
    return [
        f"{100 * f1:.1f} ± {100 * error:.1f}",
        *(f"{100 * x:.1f}" for x in (turn_accuracy, calibration)),
    ]


def iter_rows(train: list[Record], test: list[Record]) -> Iterator[list[str]]:
    def train_and_score(
        name: str, view: View, test_sets: dict[str, list[Record]], **settings: bool
    ) -> Iterator[list[str]]:
        start_time = time.process_time()
        pipeline = Pipeline(**settings).fit(map(view, train))
        seconds = f"{time.process_time() - start_time:.0f}"
        for kind, turns in test_sets.items():
            yield [name, kind, *score_pipeline(pipeline, turns), seconds]

    transcripts, top_hypotheses, nbest_lists, acts = (
        [*map(view, test)]
        for view in (to_transcript, to_top_hypothesis, to_nbest, to_nbest_with_act)
    )
    test_sets = {"lists": acts, "confusion networks": load_confusion_networks(test)}
    yield from train_and_score("lists, with the system's act", to_nbest_with_act, test_sets)
    yield from train_and_score("lists", to_nbest, {"lists": nbest_lists})
    yield from train_and_score(
        "top hypotheses", to_top_hypothesis, {"top hypothesis": top_hypotheses}
    )
    test_sets = {"transcript": transcripts, "top hypothesis": top_hypotheses, "lists": nbest_lists}
    yield from train_and_score("transcripts", to_nbest, test_sets, train_on_hypotheses=False)


def main() -> None:
    train, test = (load_corpus("dstc2_nbest", split) for split in ("train", "valid"))
    header = [
        "trained on",
        "test input",
        "F1",
        "turn accuracy",
        "calibration error",
        "CPU seconds to train",
    ]
    print_table(header, list(iter_rows(train, test)))


if __name__ == "__main__":
    main()
