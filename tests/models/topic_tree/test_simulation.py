"""The simulators' outcome frequencies against the exact probabilities."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from oracles.ncrp import Oracle, to_canonical
from scipy.stats import chisquare, kstest, lognorm

from slu_prob.models import TopicTree
from slu_prob.models.topic_tree import simulation
from slu_prob.models.topic_tree.settings import TreeSettings

ALPHA, ETA, GAMMA = (0.6, 1.0, 0.8), (0.3, 0.1, 0.2), 2.0


def make_settings(**params):
    return TreeSettings.from_params(TopicTree(**params).get_params())


def simulate_corpora(oracle, lengths, n_samples):
    kind = "constrained" if oracle.label_level == oracle.depth - 1 else "supervised"
    cap = {"max_leaves_per_label": oracle.cap} if kind == "constrained" else {}
    tree = make_settings(depth=oracle.depth, kind=kind, gamma_overflow=oracle.gamma_overflow, **cap)
    seating, generator = tree.build_seating(oracle.n_labels, len(lengths)), np.random.default_rng(0)
    hyper = [np.array(x) for x in (oracle.alpha, oracle.eta, oracle.gamma)]
    return [
        simulation.simulate_from_prior(generator, hyper, seating, oracle.n_words, np.array(lengths))
        for _ in range(n_samples)
    ]


def compute_p_value(outcomes, exact):
    observed = Counter(outcomes)
    assert set(observed) <= {outcome for outcome, probability in exact.items() if probability}
    counts = np.array([[observed[outcome], p * len(outcomes)] for outcome, p in exact.items()])
    is_rare = counts[:, 1] < 5
    pooled = np.vstack([counts[~is_rare], counts[is_rare].sum(axis=0)])
    return chisquare(*pooled[pooled[:, 1] > 0].T).pvalue


def compute_tree_p_value(oracle, n_documents):
    exact = {
        (paths, labels): np.exp(oracle.log_tree(paths, labels))
        for labels in product(range(oracle.n_labels), repeat=n_documents)
        for paths in oracle.enumerate_trees(labels)
    }
    draws = simulate_corpora(oracle, [0] * n_documents, 2000)
    return compute_p_value(
        [(to_canonical(d.paths.tolist()), tuple(d.labels)) for d in draws], exact
    )


SOFT_CAP = Oracle(2, 1, 1, 1, ALPHA[:2], ETA[:2], GAMMA, 2, 0.2)


@pytest.mark.parametrize(
    ("oracle", "n_documents"),
    [
        (SOFT_CAP, 5),
        (Oracle(2, 1, 1, 1, ALPHA[:2], ETA[:2], GAMMA, 3), 5),
        (Oracle(3, 1, 2, 2, ALPHA, ETA, GAMMA, 1, 0.3), 3),
        (Oracle(3, 1, 2, 1, ALPHA, ETA, GAMMA), 3),
    ],
    ids=["a soft cap", "a hard cap", "constrained", "supervised"],
)
def test_trees_are_sampled_with_their_prior_probability(oracle, n_documents):
    assert compute_tree_p_value(oracle, n_documents) > 0.001


def test_sequential_seating_is_detected(monkeypatch):
    def seat_sequentially(generator, n, gamma, seating):
        opens = []
        for n_before in range(n):
            rate = gamma if sum(opens) < seating.cap else seating.overflow_rate
            opens.append(generator.random() < rate / (n_before + rate))
        return np.array(opens)

    monkeypatch.setattr(simulation, "_draw_capped_openings", seat_sequentially)
    assert compute_tree_p_value(SOFT_CAP, 5) < 1e-6


def test_words_and_levels_are_sampled_with_their_prior_probability():
    oracle = Oracle(2, 2, 1, 1, ALPHA[:2], ETA[:2], GAMMA, 2)
    exact = {
        (paths, words, levels): np.exp(
            oracle.log_tree(paths, (0, 0))
            + oracle.log_tokens([words[:2], words[2:]], paths, [levels[:2], levels[2:]])
        )
        for paths in oracle.enumerate_trees((0, 0))
        for words, levels in product(product(range(2), repeat=3), repeat=2)
    }
    draws = simulate_corpora(oracle, [2, 1], 2000)
    states = [
        (to_canonical(d.paths.tolist()), tuple(d.words.values), tuple(d.levels)) for d in draws
    ]
    assert compute_p_value(states, exact) > 0.001


def test_hyperparameters_are_sampled_from_their_priors_unless_fixed():
    generator, tree = np.random.default_rng(0), make_settings(depth=5, alpha=2, min_eta=0.08)
    fixed, priors = tree.init_hyperparameters()
    draws = [simulation.draw_hyperparameters(generator, fixed, priors) for _ in range(200)]
    alpha, eta, gamma = (np.ravel(values) for values in zip(*draws, strict=True))
    assert set(alpha) == {2}
    survival = lognorm(1, scale=0.1).sf
    assert kstest(eta, lambda x: 1 - survival(x) / survival(0.08)).pvalue > 0.001
    assert kstest(gamma, lognorm(1).cdf).pvalue > 0.001
