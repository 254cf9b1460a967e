"""Learning curves for labelling the utterances that `suggest` ranks first, or random ones.

The exit status is 1 unless, at the last size, `suggest` exceeds random selection by two standard
errors in both intent accuracy and slot F1.
"""

import argparse
import sys

import numpy as np

from experiments.harness import print_table
from slu_prob import Pipeline, Record, evaluate
from slu_prob.data import load_corpus


def compute_learning_curve(
    initial: Pipeline, pool: list[Record], test: list[Record], sizes: list[int], is_ranked: bool
) -> list[tuple[float, float]]:
    """Return intent accuracy and slot F1 at each of ``sizes[1:]``.

    ``initial`` was fitted to the first ``sizes[0]`` records of ``pool``.
    """
    pipeline, labelled, scores = initial, list(range(sizes[0])), []
    for size in sizes[1:]:
        remaining = sorted(set(range(len(pool))) - set(labelled))
        if is_ranked:
            unlabelled = [Record(text=pool[row].text, row=row) for row in remaining]
            remaining = [
                suggestion.record.extra["row"]
                for suggestion in pipeline.suggest(unlabelled, size - len(labelled))
            ]
        labelled += remaining[: size - len(labelled)]
        pipeline = Pipeline(random_state=initial.random_state).fit(pool[row] for row in labelled)
        score = evaluate(pipeline, test)
        scores.append((100 * score.intent_accuracy, 100 * score.slot_f1))
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", default="atis")
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 200, 300, 400])
    parser.add_argument("--pool", type=int, default=2500, help="number of candidate utterances")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    train, test = (load_corpus(options.corpus, split) for split in ("train", options.split))
    curves = []
    for seed in range(options.seeds):
        order = np.random.default_rng(seed).permutation(len(train))[: options.pool]
        pool = [train[row] for row in order]
        initial = Pipeline(random_state=seed).fit(pool[: options.sizes[0]])
        curves.append(
            [
                compute_learning_curve(initial, pool, test, options.sizes, ranked)
                for ranked in (False, True)
            ]
        )
        print(f"seed {seed}:", np.round(curves[-1], 1).tolist(), file=sys.stderr, flush=True)
    random, ranked = np.swapaxes(curves, 0, 1)  # each has shape (seed, size, metric)
    gain = (ranked - random).mean(axis=0)
    error = (ranked - random).std(axis=0, ddof=1) / options.seeds**0.5

    def format_cells(*index: int) -> list[str]:
        means = [f"{scores.mean(axis=0)[index]:.1f}" for scores in (random, ranked)]
        return [*means, f"{gain[index]:+.1f} ± {error[index]:.1f}"]

    print_table(
        ["labelled", "intents: random", "ranked", "gain", "slot F1: random", "ranked", "gain"],
        [
            [size, *format_cells(row, 0), *format_cells(row, 1)]
            for row, size in enumerate(options.sizes[1:])
        ],
    )
    sys.exit(not (gain[-1] > 2 * error[-1]).all())


if __name__ == "__main__":
    main()
