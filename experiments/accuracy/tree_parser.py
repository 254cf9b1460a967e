"""Exact match of `TreeParser` on TOPv2, with its training time, speed and size.

Example: python -m experiments.accuracy.tree_parser --split valid --parsers default
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import slu_prob
from experiments.harness import Stopwatch, print_table
from slu_prob.data import Record, Tree, load_corpus, tree_of
from slu_prob.data.trees import has_empty_bracket
from slu_prob.models import TreeParser

DOMAINS = "navigation", "reminder"
PARSERS = {
    "default": TreeParser(),
    "one tree": TreeParser(n_trees=1),
    "one tree, unadvised": TreeParser(n_trees=1, advised=False),
}
HEADER = (
    "domain",
    "parser",
    "exact match",
    "nested only",
    "training s (CPU s)",
    "utterances/s (per CPU s)",
    "MB",
)


def is_exact(tree: Tree, gold: Record) -> bool:
    """A few gold trees have empty brackets, which the reader skips and the parser never emits."""
    return tree == tree_of(gold) and not has_empty_bracket(gold.tree or "")


def is_nested(gold: Record) -> bool:
    return (gold.tree or "").count("[IN:") > 1


def measure_parser(parser: TreeParser, train: list[Record], test: list[Record]) -> list[str]:
    """The parser receives only the raw text. Parsing is timed after its shapes are compiled."""
    texts, start_time = [record.text for record in test], time.process_time()
    with Stopwatch() as training:
        parser.fit(train)
    training_cpu = time.process_time() - start_time
    parser.parse(texts[:1000])
    start_time = time.process_time()
    with Stopwatch() as parsing:
        parses = parser.parse(texts)
    parsing_cpu = time.process_time() - start_time

    exact = [is_exact(parse.tree, gold) for parse, gold in zip(parses, test, strict=True)]
    nested = [hit for hit, gold in zip(exact, test, strict=True) if is_nested(gold)]
    with TemporaryDirectory() as directory:
        slu_prob.save(parser, path := Path(directory) / "model")
        size = path.stat().st_size
    return [
        *(f"{100 * sum(hits) / len(hits):.1f}" for hits in (exact, nested)),
        f"{training.seconds:.0f} ({training_cpu:.0f})",
        f"{len(texts) / parsing.seconds:,.0f} ({len(texts) / parsing_cpu:,.0f})",
        f"{size / 1e6:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--parsers", nargs="+", choices=PARSERS, default=list(PARSERS))
    options, rows = parser.parse_args(), []
    for domain in DOMAINS:
        train, test = (load_corpus(f"topv2_{domain}", split) for split in ("train", options.split))
        rows += [
            [domain, name, *measure_parser(PARSERS[name], train, test)] for name in options.parsers
        ]
    print_table(HEADER, rows)


if __name__ == "__main__":
    main()
