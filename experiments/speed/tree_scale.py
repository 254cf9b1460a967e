"""Time and memory of the default topic tree (two concurrent chains), up to the paper's scale.

The documents are synthetic: 20 words each, from a tree of 7 by 3 labelled topics.
"""

import time
from collections import defaultdict
from itertools import pairwise
from threading import get_ident

import numpy as np

from experiments.harness import print_table, run_in_subprocess
from slu_prob.models import TopicTree
from slu_prob.models.progress import reporting

N_WORDS, N_PARENTS, N_LABELS, LENGTH = 20_000, 7, 21, 20


def simulate_corpus(n_documents: int) -> tuple[list[list[str]], list[list[str]]]:
    generator = np.random.default_rng(0)
    topics = generator.dirichlet(np.full(N_WORDS, 0.05), 1 + N_PARENTS + N_LABELS)
    label = generator.integers(N_LABELS, size=n_documents)
    paths = np.stack([0 * label, 1 + label % N_PARENTS, 1 + N_PARENTS + label], axis=1)
    nodes = np.take_along_axis(paths, generator.integers(3, size=(n_documents, LENGTH)), axis=1)
    words = np.zeros_like(nodes)
    for node, topic in enumerate(topics):
        words[nodes == node] = generator.choice(N_WORDS, (nodes == node).sum(), p=topic)
    names = np.array([f"w{i}" for i in range(N_WORDS)], object)
    return names[words].tolist(), [[f"g{g}"] for g in label]


def time_sweeps(n_documents: int, long_document: bool) -> tuple[float, int]:
    """Return the median seconds per sweep with both chains running, and the final node count."""
    texts, labels = simulate_corpus(n_documents)
    if long_document:
        texts[0] = [word for text in texts[: 50_000 // LENGTH] for word in text]
    timestamps = defaultdict(list)  # each chain reports from a separate thread

    def record_timestamp(n_sweeps: int) -> None:
        timestamps[get_ident()].append((time.perf_counter(), n_sweeps))

    with reporting(lambda label, total: record_timestamp):
        tree = TopicTree(n_sweeps=6, n_warmup=4, random_state=0).fit(texts, labels)
    pairs = [pair for chain in timestamps.values() for pair in pairwise(chain)]
    seconds = [(end - start) / n_sweeps for (start, _), (end, n_sweeps) in pairs]
    return float(np.median(seconds)), len(tree.topic_word_)


def main() -> None:
    rows = []
    for n_documents, long_document in (70_000, 0), (140_000, 0), (280_000, 0), (70_000, 1):
        (seconds, n_nodes), gigabytes = run_in_subprocess(time_sweeps, n_documents, long_document)
        name = f"{n_documents:,}" + ", one of 50,000 words" * long_document
        rows.append([name, n_nodes, f"{seconds:.1f}", f"{gigabytes:.1f}"])
    print_table(["documents", "nodes", "seconds per sweep", "peak GB"], rows)


if __name__ == "__main__":
    main()
