"""The topic tree's joint density in plain Python, for enumeration and simulation.

It shares no code with the sampler, and computes each normaliser by its defining recursion.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import product
from math import exp, inf, lgamma, log

import numpy as np


@dataclass(frozen=True)
class Oracle:
    depth: int
    n_words: int
    n_labels: int
    label_level: int
    alpha: tuple
    eta: tuple
    gamma: float
    cap: float = inf
    gamma_overflow: float = 0.0

    def get_rate(self, level, nth_table):
        is_extra = level == self.label_level and nth_table > self.cap
        return self.gamma_overflow if is_extra else self.gamma

    @cache  # noqa: B019
    def compute_z(self, level, n, k):
        if n == 0 or k == 0:
            return Fraction(n == k)
        joins = (n - 1) * self.compute_z(level, n - 1, k)
        return joins + Fraction(self.get_rate(level, k)) * self.compute_z(level, n - 1, k - 1)

    def log_tree(self, paths, labels):
        total = log_polya([labels.count(g) for g in range(self.n_labels)], [1] * self.n_labels)
        for level in range(1, self.depth):
            restaurants = defaultdict(Counter)
            for path, label in zip(paths, labels, strict=True):
                restaurants[path[:level], label * (level == self.label_level)][path[level]] += 1
            for tables in restaurants.values():
                n = tables.total()
                weight = np.prod([self.get_rate(level, k + 1) for k in range(len(tables))])
                if weight == 0:
                    return -inf
                z = sum(self.compute_z(level, n, k) for k in range(n + 1))
                total += log(weight) - log(z.numerator) + log(z.denominator)
                total += sum(map(lgamma, tables.values()))
        return total

    def log_tokens(self, documents, paths, levels):
        total, topics = 0.0, defaultdict(lambda: [0] * self.n_words)
        for words, path, token_levels in zip(documents, paths, levels, strict=True):
            total += log_polya(
                [token_levels.count(level) for level in range(self.depth)], self.alpha
            )
            for word, level in zip(words, token_levels, strict=True):
                topics[path[: level + 1]][word] += 1
        for node, counts in topics.items():
            total += log_polya(counts, [self.eta[len(node) - 1]] * self.n_words)
        return total

    def enumerate_trees(self, labels):
        """Return every tree, with each node identified by the index of its first document."""
        trees = [[]]
        for document, label in enumerate(labels):
            extended = []
            for paths in trees:
                prefixes = {
                    path[:length]
                    for path, other in zip(paths, labels, strict=False)
                    for length in range(1, self.depth + 1)
                    if other == label or length <= self.label_level
                }
                extended += [
                    [*paths, s + (document,) * (self.depth - len(s))] for s in prefixes or [(0,)]
                ]
            trees = extended
        return [tuple(paths) for paths in trees]

    def compute_posterior(self, documents, allowed):
        """Return the posterior probability of every (paths, labels, levels)."""
        choices = [list(product(range(self.depth), repeat=len(words))) for words in documents]
        weights = {
            (paths, labels, levels): exp(prior + self.log_tokens(documents, paths, levels))
            for labels in product(*allowed)
            for paths in self.enumerate_trees(labels)
            if (prior := self.log_tree(paths, labels)) > -inf
            for levels in product(*choices)
        }
        total = sum(weights.values())
        return {state: weight / total for state, weight in weights.items()}

    def simulate_tree(self, generator, n_documents):
        """Sample paths and labels from the prior, sampling seatings backwards with `compute_z`."""
        labels = generator.choice(
            self.n_labels, n_documents, p=generator.dirichlet([1] * self.n_labels)
        )
        paths = [(0,)] * n_documents
        for level in range(1, self.depth):
            restaurants = defaultdict(list)
            for i, path in enumerate(paths):
                restaurants[path, labels[i] * (level == self.label_level)].append(i)
            for customers in restaurants.values():
                n = len(customers)
                weights = np.array([self.compute_z(level, n, k) for k in range(n + 1)], float)
                k, opens = generator.choice(n + 1, p=weights / weights.sum()), {}
                for m in range(n, 0, -1):
                    opening = self.get_rate(level, k) * self.compute_z(level, m - 1, k - 1)
                    opens[m - 1] = generator.random() < opening / self.compute_z(level, m, k)
                    k -= opens[m - 1]
                for m, i in enumerate(customers):
                    paths[i] += (i if opens[m] else paths[customers[generator.integers(m)]][level],)
        return tuple(paths), tuple(labels.tolist())

    def simulate_levels(self, generator, n_documents, length):
        weights = generator.dirichlet(self.alpha, n_documents)
        return np.array([generator.choice(self.depth, length, p=theta) for theta in weights])

    def simulate_words(self, generator, paths, levels):
        topics, words = {}, np.zeros_like(levels)
        for (document, token), level in np.ndenumerate(levels):
            node = paths[document][: level + 1]
            if node not in topics:
                topics[node] = generator.dirichlet([self.eta[level]] * self.n_words)
            words[document, token] = generator.multinomial(1, topics[node]).argmax()
        return words


def log_polya(counts, concentrations):
    pairs = zip(counts, concentrations, strict=True)
    prior = sum(concentrations)
    return (
        sum(lgamma(n + a) - lgamma(a) for n, a in pairs)
        + lgamma(prior)
        - lgamma(prior + sum(counts))
    )


def to_canonical(paths):
    """Replace each node id in ``paths`` by the index of the node's first document."""
    columns = [list(column) for column in zip(*paths, strict=True)]
    return tuple(tuple(map(list.index, columns, path)) for path in paths)
