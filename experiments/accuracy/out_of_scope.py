"""CLINC150's out-of-scope recall, and risk against coverage, with and without its 100 examples.

As in Larson et al., a rejected in-scope request counts as an error. The exit status is 1 unless the
default threshold gives at least 50% recall and at least 90% in-scope accuracy.
"""

import argparse
import sys

import numpy as np

from experiments.harness import print_table
from slu_prob.data import load_corpus
from slu_prob.models import IntentClassifier, SentenceEncoder

THRESHOLDS = 0, 0.6, 0.7, 0.8, 0.9, 1.0, 1.2
MIN_ACCURACY, MIN_RECALL = 90, 50


def compute_threshold_metrics(
    is_correct: np.ndarray, in_scope: np.ndarray, out_of_scope: np.ndarray, threshold: float
) -> list[float]:
    """Return in-scope accuracy, out-of-scope recall, and coverage and risk over all requests."""
    accepted, false_accepts = in_scope >= threshold, out_of_scope >= threshold
    n_accepted, n_correct = accepted.sum() + false_accepts.sum(), (is_correct & accepted).sum()
    coverage = n_accepted / (len(accepted) + len(false_accepts))
    fractions = (
        n_correct / len(accepted),
        1 - false_accepts.mean(),
        coverage,
        1 - n_correct / n_accepted,
    )
    return [100 * fraction for fraction in fractions]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--encoder", action="store_true", help="add MiniLM's vectors")
    options = parser.parse_args()
    train, oos_train, test, oos_test = (
        load_corpus("clinc150", split)
        for split in ("train", "oos_train", options.split, f"oos_{options.split}")
    )
    rows, passed = [], True
    for oos_examples in [], oos_train:
        model = IntentClassifier(encoder=SentenceEncoder() if options.encoder else None)
        model.fit(train + oos_examples)
        is_correct = model.predict(test) == [record.intent for record in test]
        scores, default = (
            (is_correct, *map(model.relevance, (test, oos_test))),
            model.min_relevance_,
        )
        for threshold in default, *THRESHOLDS:
            name = f"{threshold:.2f}" + (", the default" if threshold is default else "")
            rows.append(
                [
                    len(oos_examples),
                    name,
                    *(f"{x:.1f}" for x in compute_threshold_metrics(*scores, threshold)),
                ]
            )
        accuracy, recall, *_ = compute_threshold_metrics(*scores, default)
        passed &= accuracy >= MIN_ACCURACY and recall >= MIN_RECALL
    header = ["examples", "min_relevance", "in-scope accuracy", "recall", "coverage", "risk"]
    print_table(header, rows)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
