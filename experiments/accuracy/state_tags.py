"""A pooled (Type I) parser with and without dialogue-state tags, on SGD's flight dialogues.

    python -m experiments.accuracy.state_tags [--taggers tree semicrf]

The corpus's splits are different services, so they are merged, with one name per slot, and
cross-validated by dialogue. No model receives an intent. Intervals resample dialogues.
"""

import argparse
from dataclasses import replace

import numpy as np
from sklearn.model_selection import GroupKFold

from experiments.accuracy.attribute_errors import (
    MEASURES,
    compute_error_percent,
    count_errors,
    format_change,
)
from experiments.harness import print_table
from slu_prob.data import Record, load_corpus
from slu_prob.models.taggers import TAGGERS

N_FOLDS = 5


def load_turns() -> list[Record]:
    return [
        record.replace(
            intent=None,
            slots=[replace(slot, type=slot.type.split("_")[0]) for slot in record.slots],
            state=sorted(set(map(normalize_act, record.state))),
            dialogue=f"{split}/{record.extra['dialogue']}",
        )
        for split in ("train", "valid", "test")
        for record in load_corpus("sgd_flights", split)
    ]


def normalize_act(act: str) -> str:
    """Map the services' variants origin, origin_city and origin_airport to one name."""
    return act.removesuffix("_city").removesuffix("_airport")


def run_cross_validation(kind: str, records: list[Record], dialogues: np.ndarray) -> np.ndarray:
    predicted = [[] for _ in records]
    for train, test in GroupKFold(N_FOLDS).split(records, groups=dialogues):
        model = TAGGERS[kind](random_state=0).fit([records[row] for row in train])
        for row, spans in zip(test, model.predict([records[row] for row in test]), strict=True):
            predicted[row] = spans
    return count_errors(records, predicted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--taggers", nargs="+", choices=TAGGERS, default=["tree", "semicrf"])
    tagged = load_turns()
    untagged = [record.replace(state=()) for record in tagged]
    dialogues = np.array([record.extra["dialogue"] for record in tagged])
    is_answer = np.array([any(a.startswith("REQUEST:") for a in r.state) for r in tagged])
    subsets = {"all": np.ones(len(tagged), bool), "after a question": is_answer}
    rows = []
    for kind in parser.parse_args().taggers:
        error_counts = [
            run_cross_validation(kind, records, dialogues) for records in (untagged, tagged)
        ]
        for name, mask in subsets.items():
            before, after = (errors[mask] for errors in error_counts)
            rows.append([kind, f"{name} ({mask.sum():,})"])
            for measure in MEASURES:
                rows[-1] += [
                    f"{compute_error_percent(errors, measure):.1f}" for errors in (before, after)
                ]
                rows[-1].append(format_change(before, after, measure, dialogues[mask]))
    print(f"{len(set(dialogues))} dialogues. Errors in %, and changes with 95% intervals.\n")
    header = ["sentence AV error", "with tags", "change", "token AV error", "with tags", "change"]
    print_table(["model", "turns", *header], rows)


if __name__ == "__main__":
    main()
