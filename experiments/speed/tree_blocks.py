"""Effect of block size on the exact tree kernel, measured in operation counts rather than time.

The corpus is the outlines of `topic_tree.py`, with that module's settings or, with --labelled, with
their genres and the default settings. The kernel updates one block at a time. A pass is one
iteration of the fixed-point solver that computes a block's accept decisions.
"""

import argparse
from collections import Counter
from unittest.mock import patch

import jax

from experiments import film_texts
from experiments.film_texts import N_HOLDOUT
from experiments.harness import print_table, run_in_subprocess
from slu_prob.inference.mcmc import block_metropolis
from slu_prob.inference.samplers.ncrp import acceptance, corpus
from slu_prob.models import TopicTree

N_SWEEPS, N_SCORED = 4, 2


def count_kernel_passes(
    texts: list[list[str]], genres: list[list[str]] | None, n_rows: int
) -> list[object]:
    # A cached export of the kernel would bypass the patches below.
    jax.config.update("jax_enable_compilation_cache", False)
    counter = Counter()

    def solve_and_count(decide, present):
        def count_and_decide(estimate):
            jax.debug.callback(lambda _: counter.update(passes=1), estimate[0])
            return decide(estimate)

        jax.debug.callback(lambda n: counter.update(blocks=1, documents=int(n)), present.sum())
        return block_metropolis.solve_fixed_point(count_and_decide, present)

    tree = TopicTree(n_sweeps=N_SWEEPS, n_warmup=0, n_stored=N_SCORED, n_chains=1, random_state=0)
    if genres is None:
        tree.set_params(alpha=5, eta=0.1, gamma=1)
    train = texts[N_HOLDOUT:]
    with (
        patch.object(acceptance, "solve_fixed_point", solve_and_count),
        patch.multiple(corpus, BLOCK_ROWS=n_rows, MIN_BLOCKS=1),
    ):
        tree.set_params(keep_profiles=False).fit(train, genres and genres[N_HOLDOUT:])

    perplexities = []
    for draw in tree.draws[::-1]:
        tree.draws = [draw]
        perplexities.append(f"{tree.perplexity(texts[:N_HOLDOUT]):,.0f}")
    traces = {name: trace.values[0] for name, trace in tree.traces.items()}
    return [
        f"{n_rows:,}",
        f"{counter['blocks'] * len(train) / counter['documents']:.0f}",
        f"{counter['passes'] / counter['blocks']:.1f}",
        f"{traces['acceptance_rate'].mean():.1%}",
        f"{traces['n_nodes'][-1].sum():.0f}",
        f"{traces['lp'][-1]:,.0f}",
        ", ".join(perplexities),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1024, 16384, 65536])
    parser.add_argument("--labelled", action="store_true")
    options = parser.parse_args()
    texts, genres = film_texts.load_outlines()
    data = texts, genres if options.labelled else None
    sweeps = ", ".join(str(N_SWEEPS * (i + 1) // N_SCORED) for i in range(N_SCORED))
    header = (
        "rows per block",
        "blocks per sweep",
        "passes per block",
        "accepted",
        "nodes",
        "log joint",
    )
    print_table(
        [*header, f"perplexity after {sweeps} sweeps"],
        [run_in_subprocess(count_kernel_passes, *data, n_rows).result for n_rows in options.rows],
    )


if __name__ == "__main__":
    main()
