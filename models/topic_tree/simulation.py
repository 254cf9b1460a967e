"""Simulation of labelled documents from the tree's prior or from one posterior draw.

Document lengths are not modelled, so they are inputs. `TopicTree` copies them from up to 200
training documents.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from slu_prob.data import Ragged
from slu_prob.inference.samplers.ncrp.joint import Hyperpriors, LogNormal
from slu_prob.inference.samplers.ncrp.seating import SeatingPrior
from slu_prob.inference.samplers.ncrp.state import Hyperparameters
from slu_prob.models.topic_tree.draw import NEW_NODE, TreeDraw


class SimulatedCorpus(NamedTuple):
    words: Ragged
    labels: np.ndarray  # (document,)
    paths: np.ndarray  # (document, level): node indices, with 0 for the root
    levels: np.ndarray  # (token,)

    def to_strings(
        self, words: list[str], labels: list[str]
    ) -> tuple[list[list[str]], list[list[str]] | None]:
        """Return the token lists and labels in the format of `TopicTree.fit`."""
        rows = np.split(self.words.values, self.words.offsets[1:-1])
        token_lists = [[words[word] for word in row.tolist()] for row in rows]
        return token_lists, [[labels[label]] for label in self.labels] if labels else None


def draw_hyperparameters(
    generator: np.random.Generator, fixed: Hyperparameters, priors: Hyperpriors
) -> list[np.ndarray]:
    """Sample α, η and γ from ``priors``. One without a prior takes its value from ``fixed``."""
    from scipy.stats import truncnorm  # slow to import, and predicting does not need it

    def draw_value(prior: LogNormal, shape: tuple[int, ...]) -> np.ndarray:
        lower_bound = (
            np.log(prior.minimum / prior.median) / prior.scale if prior.minimum else -np.inf
        )
        normal = truncnorm.rvs(lower_bound, np.inf, size=shape, random_state=generator)
        return np.asarray(prior.median * np.exp(prior.scale * normal))

    pairs = zip(fixed, priors, strict=True)
    return [draw_value(prior, x.shape) if prior else np.asarray(x, float) for x, prior in pairs]


def simulate_from_prior(
    generator: np.random.Generator,
    hyper: list[np.ndarray],
    seating: SeatingPrior,
    n_words: int,
    lengths: np.ndarray,
) -> SimulatedCorpus:
    """Sample one corpus from the joint prior, given α, η and γ."""
    alpha, eta, gamma = hyper
    label_probs = generator.dirichlet(np.full(seating.n_labels, seating.label_concentration))
    labels = generator.choice(seating.n_labels, len(lengths), p=label_probs)
    paths = np.zeros((len(lengths), len(alpha)), int)
    for level in range(1, len(alpha)):
        is_labelled = level == seating.label_level
        for customers in _group_positions(
            paths[:, level - 1] * seating.n_labels + labels * is_labelled
        ):
            n = len(customers)
            if is_labelled and seating.cap_polynomial is not None:
                opens = _draw_capped_openings(generator, n, float(gamma), seating)
            else:
                opens = generator.random(n) < gamma / (np.arange(n) + gamma)
            paths[customers, level] = paths.max() + 1 + _draw_tables(generator, opens)
    words, levels = _draw_words(generator, paths, lengths, alpha, eta, lambda _: np.zeros(n_words))
    return SimulatedCorpus(words, labels, paths, levels)


def simulate_from_posterior(
    generator: np.random.Generator, draw: TreeDraw, lengths: np.ndarray
) -> SimulatedCorpus:
    """Sample topics given ``draw``, and then documents that share those topics.

    Each document is seated independently, as if it alone were added to the corpus.
    """
    prior, n_nodes = draw.prior.astype(float).ravel(), len(draw.size)
    cells = generator.choice(len(prior), len(lengths), p=prior / prior.sum())
    destinations, labels = np.unravel_index(cells, draw.prior.shape)
    paths = draw.lineage[destinations]
    is_new = paths == NEW_NODE
    paths[is_new] = n_nodes + np.arange(is_new.sum())
    by_node = draw.counts.T.tocsr()
    by_node.resize(n_nodes + is_new.sum(), by_node.shape[1])
    words, levels = _draw_words(
        generator, paths, lengths, draw.alpha, draw.eta, lambda node: by_node[[node]].toarray()[0]
    )
    return SimulatedCorpus(words, labels, paths, levels)


def _draw_capped_openings(
    generator: np.random.Generator, n: int, gamma: float, seating: SeatingPrior
) -> np.ndarray:
    """Sample which of ``n`` customers open a table in a capped restaurant.

    Sequential seating would give a different prior. Instead, the table count is sampled from row
    ``n`` of ``seating.cap_polynomial``, which holds Z(n) by table count, and then the customers are
    sampled from last to first. The last column covers table counts at or above the cap.
    """
    log_z = np.asarray(seating.cap_polynomial, float)
    cap, rate = log_z.shape[1], seating.overflow_rate
    column = generator.choice(cap, p=softmax(log_z[n] + np.arange(cap) * np.log(gamma)))
    opens: np.ndarray = np.arange(n) == 0
    for n_before in range(n - 1, 0, -1):
        before, after = log_z[n_before], log_z[n_before + 1]
        if column and generator.random() < np.exp(before[column - 1] - after[column]) / n_before:
            opens[n_before], column = True, column - 1
        elif column == cap - 1:
            opens[n_before] = generator.random() < rate / (n_before + rate)
    return opens


def _draw_tables(generator: np.random.Generator, opens: np.ndarray) -> np.ndarray:
    """Sample each customer's table: a new one, or that of a uniformly chosen earlier customer."""
    tables: np.ndarray = np.cumsum(opens) - 1
    for customer in np.flatnonzero(~opens):
        tables[customer] = tables[generator.integers(customer)]
    return tables


def _draw_words(
    generator: np.random.Generator,
    paths: np.ndarray,
    lengths: np.ndarray,
    alpha: np.ndarray,
    eta: np.ndarray,
    get_counts: Callable[[int], np.ndarray],
) -> tuple[Ragged, np.ndarray]:
    """Sample words and their levels, after sampling each node's topic given its counts."""
    document = np.repeat(np.arange(len(lengths)), lengths)
    cumulative = generator.dirichlet(alpha, len(lengths)).cumsum(axis=1)[document, :-1]
    levels = (cumulative <= generator.random((len(document), 1))).sum(axis=1)
    nodes, words = paths[document, levels], np.zeros(len(document), np.int32)
    for tokens in _group_positions(nodes):
        node, level = nodes.item(tokens[0]), levels.item(tokens[0])
        topic = generator.dirichlet(get_counts(node) + eta[level])
        words[tokens] = generator.choice(len(topic), len(tokens), p=topic)
    return Ragged(words, np.cumsum([0, *lengths], dtype=np.int32)), levels


def _group_positions(keys: np.ndarray) -> list[np.ndarray]:
    """Return the positions of each distinct key."""
    _, sizes = np.unique(keys, return_counts=True)
    return list(np.split(np.argsort(keys, kind="stable"), np.cumsum(sizes))[:-1])
