"""Document densities against sums over every label, path and level, in a tiny fitted tree."""

from itertools import product

import numpy as np
import pytest
from oracles.ncrp import Oracle, log_polya, to_canonical

from slu_prob import DataError
from slu_prob.models import TopicTree
from slu_prob.models.topic_tree import density

DOCUMENTS = [list(text) for text in ("aab", "bb", "abcc", "c", "ccc")]  # in the sampler's order
LABELS = [["x"], ["x", "y"], None, ["y"], ["x"]]
WORDS = [tuple("abc".index(letter) for letter in text) for text in DOCUMENTS]


@pytest.fixture(scope="module")
def tree():
    settings = {"alpha_prior": (0.7, 0.3), "eta_prior": (0.3, 0.3), "gamma_overflow": 0.2}
    return TopicTree(n_sweeps=4, n_chains=1, n_stored=1, random_state=0, **settings).fit(
        DOCUMENTS, LABELS
    )


def make_oracle(tree):
    draw = tree.draws[0]
    hyper = tuple(draw.alpha.tolist()), tuple(draw.eta.tolist()), float(draw.gamma)
    return Oracle(3, 3, 2, 2, *hyper, cap=2, gamma_overflow=0.2)


def compute_path_prior(oracle, paths, labels, allowed):
    """Return each path for an additional document with its probability; -1 is a new node."""
    candidates = {
        ((*path[:length], -1, -1)[:3], label)
        for (path, path_label), label, length in product(
            zip(paths, labels, strict=True), allowed, (1, 2, 3)
        )
        if length < 3 or path_label == label
    }
    weights = [
        (s, np.exp(oracle.log_tree([*paths, s], [*labels, label]))) for s, label in candidates
    ]
    return [(path, weight / sum(w for _, w in weights)) for path, weight in weights]


def assert_unbiased(log_estimates, exact):
    ratios = np.exp(np.asarray(log_estimates, float)) / exact
    error = ratios.std() / np.sqrt(len(ratios))
    assert error < 0.02
    assert abs(ratios.mean() - 1) < 4 * error + 1e-4


@pytest.mark.parametrize(
    ("label_names", "allowed"), [(["y"], [1]), (None, [0, 1]), (["new"], [0, 1])]
)
def test_a_holdout_density_is_a_ratio_of_joints(tree, label_names, allowed):
    oracle, paths, words = (
        make_oracle(tree),
        list(to_canonical(tree.paths_.tolist())),
        (2, 0, 2, 2, 1),
    )
    labels = tree.draws[0].label[tree.paths_[:, -1]].tolist()
    ends = np.cumsum([len(tokens) for tokens in WORDS])[:-1]
    levels = [tokens.tolist() for tokens in np.split(tree.chains_["ends"][0]["levels"], ends)]
    log_train = oracle.log_tokens(WORDS, paths, levels)
    exact = sum(
        prior
        * np.exp(oracle.log_tokens([*WORDS, words], [*paths, path], [*levels, tokens]) - log_train)
        for path, prior in compute_path_prior(oracle, paths, labels, allowed)
        for tokens in product(range(3), repeat=len(words))
    )
    copies = tree.pointwise([["c", "a", "unknown", "c", "c", "b"]] * 400, [label_names] * 400)
    assert_unbiased(copies.log_likelihood[0, 0], exact)


def test_a_training_likelihood_uses_sampled_topics_and_leaves_the_document_out(tree, monkeypatch):
    calls, log_densities = [], density.log_densities
    monkeypatch.setattr(density, "log_densities", lambda *a: calls.append(a) or log_densities(*a))
    log_likelihood = tree.to_datatree(DOCUMENTS, LABELS, log_likelihood=True)["log_likelihood"][
        "text"
    ]
    assert dict(log_likelihood.sizes) == {"chain": 1, "draw": 2, "item": 5}

    size, _, state, *data = calls[-1]
    oracle, slots = make_oracle(tree), [tuple(path) for path in state.paths[:5].tolist()]
    np.testing.assert_allclose(state.topics[:, np.ravel(slots)].sum(axis=0), 1, rtol=1e-5)

    def log_tokens(words, path, levels):
        total = log_polya([levels.count(level) for level in range(3)], oracle.alpha)
        for level, node in enumerate(path):
            level_words = [
                word for word, word_level in zip(words, levels, strict=True) if word_level == level
            ]
            if node == -1:
                total += log_polya(
                    [level_words.count(w) for w in range(3)], [oracle.eta[level]] * 3
                )
            else:
                total += np.log(state.topics[level_words, node].astype(float) + 1e-300).sum()
        return total

    estimates = np.array([log_densities(size, np.uint32(i), state, *data)[:5] for i in range(100)])
    for i, allowed in enumerate([[0], [0, 1], [0, 1], [1], [0]]):
        others = ([*part[:i], *part[i + 1 :]] for part in (slots, state.labels[:5].tolist()))
        exact = sum(
            prior * np.exp(log_tokens(WORDS[i], path, levels))
            for path, prior in compute_path_prior(oracle, *others, allowed)
            for levels in product(range(3), repeat=len(WORDS[i]))
        )
        assert_unbiased(estimates[:, i], exact)


def test_texts_with_no_known_word_are_rejected(tree):
    with pytest.raises(DataError, match="known word"):
        tree.pointwise([["qzx"], []])
