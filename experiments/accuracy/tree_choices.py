"""The topic tree on real outlines: the paper's depths, other settings, and four chains' agreement.

All scores are on held-out outlines. An error is a top genre that is not among the film's genres.
"""

import argparse

import numpy as np
from arviz_stats import summary

from experiments import film_texts
from experiments.film_texts import N_HOLDOUT
from experiments.harness import print_table
from slu_prob.models import TopicTree

SETTINGS = {
    "the default: constrained, depth 3": {},
    "depth 4": {"depth": 4},
    "depth 5": {"depth": 5},
    "supervised": {"kind": "supervised"},
    "`gamma_overflow=1e-4`": {"gamma_overflow": 1e-4},
    '`several_labels="duplicate"`': {"several_labels": "duplicate"},
}


def compare_settings(train, holdout) -> None:
    texts, genres = holdout
    rows = []
    for name, settings in SETTINGS.items():
        tree = TopicTree(n_sweeps=40, random_state=0, **settings).fit(*train)
        errors = [
            np.mean(
                [tree.labels_[best] not in gold for best, gold in zip(top, genres, strict=True)]
            )
            for top in (tree.predict_proba(texts).argmax(1), tree.similarity(texts).argmax(1))
        ]
        n_leaves = tree.to_datatree()["posterior"]["n_nodes"][:, -1, -1].mean().item()
        per_label, perplexity = n_leaves / len(tree.labels_), tree.perplexity(texts)
        rows.append([name, f"{per_label:.0f}", f"{perplexity:,.0f}", *(f"{e:.1%}" for e in errors)])
    header = "leaves per label", "perplexity", "error, posterior", "error, similarity"
    print_table(["tree", *header], rows)


def print_diagnostics(train) -> None:
    posterior = TopicTree(n_sweeps=400, n_chains=4, random_state=0).fit(*train).to_datatree()
    posterior["posterior"]["lp"] = posterior["sample_stats"]["lp"]
    table = summary(posterior, round_to="none").drop("n_nodes[0]")  # there is always one root
    rows = [
        [
            f"`{name}`",
            f"{r['mean']:.3g}",
            f"{r.r_hat:.2f}",
            f"{r.ess_bulk:.0f}",
            f"{r.ess_tail:.0f}",
        ]
        for name, r in table.iterrows()
    ]
    print_table(["quantity", "mean", "R-hat", "bulk ESS", "tail ESS"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=5000)
    end = N_HOLDOUT + parser.parse_args().documents
    texts, genres = film_texts.load_outlines()
    train = texts[N_HOLDOUT:end], genres[N_HOLDOUT:end]
    compare_settings(train, (texts[:N_HOLDOUT], genres[:N_HOLDOUT]))
    print()
    print_diagnostics(train)


if __name__ == "__main__":
    main()
