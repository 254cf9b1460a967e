"""Time for the topic tree to reach the perplexity of tomotopy's hLDA after 100 sweeps.

Both samplers use no labels, depth 3, α = 5, η = 0.1, γ = 1 and one chain, and the same function
scores the last draw of each. Times run from token lists to a fitted model. `benchmark.py` prints
the comparison. Run directly, this module plots both samplers' perplexity against time, for one
seed.
"""

import argparse
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from experiments import film_texts
from experiments.harness import (
    N_RUNS,
    BenchmarkRow,
    Stopwatch,
    print_table,
    run_in_subprocess,
    summarize_runs,
    use_empty_compilation_cache,
)

Texts = list[list[str]]
TARGET_SWEEPS = 100
TREE_SWEEPS, PEER_SWEEPS = (1, 2, 4, 8, 20), (10, 20, 50, TARGET_SWEEPS)


class CurvePoint(NamedTuple):
    n_sweeps: int
    seconds: float
    perplexity: float


def compute_perplexity(
    holdout: Texts,
    vocabulary: dict[str, int],
    topic_word: np.ndarray,
    paths: np.ndarray,
    level_weights: np.ndarray,
) -> float:
    """Document completion: predict half of each shuffled text from the rest, summing over paths."""
    paths, sizes = np.unique(paths, axis=0, return_counts=True)
    mean_weights = level_weights.mean(axis=0)
    by_path = sum(
        w * topic_word.T[:, nodes] for w, nodes in zip(mean_weights, paths.T, strict=True)
    )
    generator, log_probabilities = np.random.default_rng(0), []
    for text in holdout:
        words = generator.permutation([vocabulary[w] for w in text if w in vocabulary]).astype(int)
        observed, remaining = np.split(words, [len(words) // 2])
        posterior = softmax(np.log(sizes) + np.log(by_path[observed]).sum(axis=0))
        log_probabilities.extend(np.log(by_path[remaining] @ posterior))
    return float(np.exp(-np.mean(log_probabilities)))


def time_topic_tree(train: Texts, holdout: Texts, n_sweeps: int, seed: int) -> CurvePoint:
    from slu_prob.models import TopicTree

    tree = TopicTree(alpha=5, eta=0.1, gamma=1, n_sweeps=n_sweeps, n_chains=1, random_state=seed)
    with Stopwatch() as stopwatch:
        tree.fit(train)
    fitted = tree.vocabulary_, tree.topic_word_, tree.paths_, tree.level_weights_
    return CurvePoint(n_sweeps, stopwatch.seconds, compute_perplexity(holdout, *fitted))


def time_tomotopy(
    train: Texts, holdout: Texts, checkpoints: Sequence[int], seed: int
) -> list[CurvePoint]:
    import tomotopy

    with Stopwatch() as stopwatch:
        model = tomotopy.HLDAModel(depth=3, alpha=5, eta=0.1, gamma=1, seed=seed)
        model.optim_interval = 0
        for text in train:
            model.add_doc(text)
    curve = []
    for n_sweeps in checkpoints:
        with stopwatch:
            model.train(n_sweeps - model.global_step, workers=1)  # more workers are slower
        vocabulary = {word: column for column, word in enumerate(model.used_vocabs)}
        topic_word = np.zeros((model.k, len(vocabulary)), np.float32)
        for node in filter(model.is_live_topic, range(model.k)):
            topic_word[node] = model.get_topic_word_dist(node)
        paths = np.array([document._path for document in model.docs])
        weights = np.array([document.get_topic_dist() for document in model.docs])
        score = compute_perplexity(holdout, vocabulary, topic_word, paths, weights)
        curve.append(CurvePoint(n_sweeps, stopwatch.seconds, score))
    return curve


def compare_on_corpus(name: str, train: Texts, holdout: Texts, n_runs: int) -> BenchmarkRow:
    seeds = range(n_runs)
    peer_runs = [
        run_in_subprocess(time_tomotopy, train, holdout, [TARGET_SWEEPS], seed) for seed in seeds
    ]
    target = median(run.result[0].perplexity for run in peer_runs)
    for n_sweeps in TREE_SWEEPS:
        with use_empty_compilation_cache():
            # Each seed runs twice, because the compiled shapes depend on the sampled tree.
            runs = [
                run_in_subprocess(time_topic_tree, train, holdout, n_sweeps, s)
                for s in [*seeds, *seeds]
            ]
        perplexity = median(run.result.perplexity for run in runs[n_runs:])
        if perplexity <= target:
            break
    return BenchmarkRow(
        f"topic tree on {name}, to perplexity {target:,.0f}"
        f" (slu-prob {perplexity:,.0f}, {n_sweeps=})",
        "tomotopy",
        summarize_runs(peer_runs, lambda curve: curve[0].seconds),
        summarize_runs(runs[n_runs:]),
        summarize_runs(runs[:1]),
        floor=4,
        goal=10,
        invalid_reason="" if perplexity <= target else "perplexity too high",
    )


def iter_corpora(n_texts: int | None = None) -> Iterator[tuple[str, Texts, Texts]]:
    """Yield each corpus's name, training texts and held-out texts."""
    for name, texts, n_holdout in [
        ("outlines", film_texts.load_outlines()[0], film_texts.N_HOLDOUT),
        ("reviews", film_texts.load_reviews(), 300),
    ]:
        yield name, [text for text in texts[n_holdout:] if text][:n_texts], texts[:n_holdout]


def run_benchmarks(n_runs: int = N_RUNS, n_texts: int | None = None) -> Iterator[BenchmarkRow]:
    return (compare_on_corpus(*corpus, n_runs) for corpus in iter_corpora(n_texts))


def main() -> None:
    from matplotlib.figure import Figure

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="tree-speed.png")
    plot = parser.parse_args().plot
    figure, table = Figure(figsize=(9, 3.2), layout="constrained"), []
    for axes, (name, *texts) in zip(figure.subplots(1, 2), iter_corpora(), strict=True):
        # Warm the compilation cache for the tree sizes that the longest run reaches.
        run_in_subprocess(time_topic_tree, *texts, TREE_SWEEPS[-1], 0)
        curves = {
            "slu-prob": [
                run_in_subprocess(time_topic_tree, *texts, n, 0).result for n in TREE_SWEEPS
            ],
            "tomotopy": run_in_subprocess(time_tomotopy, *texts, PEER_SWEEPS, 0).result,
        }
        for sampler, curve in curves.items():
            axes.plot(*np.transpose(curve)[1:], "o-", label=sampler)
            table.append([name, sampler, curve[-1].n_sweeps, f"{curve[-1].perplexity:,.0f}"])
        axes.axhline(curves["tomotopy"][-1].perplexity, color="0.6", linestyle=":")
        axes.set(title=name, xlabel="seconds", ylabel="held-out perplexity", xlim=0)
        axes.legend()
    figure.savefig(plot)
    print_table(["corpus", "sampler", "sweeps", "perplexity"], table)


if __name__ == "__main__":
    main()
