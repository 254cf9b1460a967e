"""Effect of unlabelled text on the HMM's slot F1, and of the pipeline's choice whether to use it.

The exit status is 1 if, at any size, the pipeline's mean F1 is more than 0.5 points below the
supervised fit's.
"""

import argparse
import sys

import numpy as np

from experiments.harness import print_table
from slu_prob import Pipeline, Record, evaluate
from slu_prob.data import load_corpus
from slu_prob.models import HMMTagger

PERCENTAGES = 1, 5, 10, 50
MIN_F1_MARGIN = -0.5


def run_replication(
    train: list[Record], test: list[Record], n_labelled: int, n_unlabelled: int, seed: int
) -> tuple[float, float, float, bool]:
    """Return F1 without unlabelled text, with it and by default, and the default's choice."""
    shuffled = [train[row] for row in np.random.default_rng(seed).permutation(len(train))]
    records = [record.replace(intent=None) for record in shuffled[:n_labelled]]
    records += [Record(text=record.text) for record in shuffled[n_labelled:][:n_unlabelled]]

    def fit_pipeline(tag_unlabelled: bool | None) -> Pipeline:
        tagger = HMMTagger(n_chains=1, n_sweeps=20)
        pipeline = Pipeline(tagger=tagger, tag_unlabelled=tag_unlabelled, random_state=seed)
        return pipeline.fit(records)

    # The default equals one of the two fits, so only the other one is still required.
    default = fit_pipeline(None)
    used = default.used_unlabelled_
    pipelines = default, fit_pipeline(not used)
    f1 = {p.used_unlabelled_: 100 * evaluate(p, test).slot_f1 for p in pipelines}
    return f1[False], f1[True], f1[used], used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", default="mit_restaurant")
    parser.add_argument("--unlabelled", type=int, default=500, help="number of utterances")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    train, test = (load_corpus(options.corpus, split) for split in ("train", "test"))
    rows, gaps = [], []
    for percentage in PERCENTAGES:
        size = len(train) * percentage // 100
        replications = [
            run_replication(train, test, size, options.unlabelled, s) for s in range(options.seeds)
        ]
        *scores, used = np.array(replications).T
        cells = [f"{f1.mean():.1f} ± {f1.std(ddof=1) / len(f1) ** 0.5:.1f}" for f1 in scores]
        rows.append([f"{percentage}% ({size:,})", *cells, f"{used.sum():.0f} of {len(used)}"])
        gaps.append(scores[2].mean() - scores[0].mean())
        print(*rows[-1], sep=" | ", file=sys.stderr)  # progress: the table takes minutes
    header = ["labels", "supervised", "with unlabelled text", "pipeline's choice", "chose the text"]
    print_table(header, rows)
    sys.exit(bool(min(gaps) < MIN_F1_MARGIN))


if __name__ == "__main__":
    main()
