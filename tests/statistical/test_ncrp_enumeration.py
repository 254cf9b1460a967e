"""The sampled frequency of every joint state against its exact posterior probability."""

from collections import Counter
from dataclasses import dataclass
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles.ncrp import Oracle, to_canonical

from slu_prob.inference.samplers.ncrp import acceptance, kernel, restructure
from slu_prob.inference.samplers.ncrp.state import build_state
from slu_prob.models.topic_tree import TopicTree
from slu_prob.models.topic_tree.training import prepare_training_data

ALPHA, ETA, GAMMA = (0.6, 1.0, 0.8), (0.3, 0.1, 0.2), 1.3
N_CHAINS, N_DRAWS, THINNING = 512, 100, 2


@dataclass(frozen=True)
class Case:
    documents: tuple
    labels: tuple | None
    kind: str
    depth: int = 3
    cap: int | None = None
    gamma_overflow: float = 0.0
    block_size: int = 2
    block_rows: int = 1024

    @property
    def oracle(self):
        n_labels = 2 if self.labels else 1
        label_level = self.depth - 1 if self.kind == "constrained" else 1
        n_words = len(set("".join(self.documents)))
        hyper = np.resize(ALPHA, self.depth), np.resize(ETA, self.depth)
        return Oracle(
            self.depth, n_words, n_labels, label_level, *map(tuple, hyper), GAMMA,
            self.cap or np.inf, self.gamma_overflow,
        )  # fmt: skip

    @property
    def words(self):
        return [tuple("abc".index(letter) for letter in text) for text in self.documents]


SHORT_DOCUMENTS = "aa", "a", "b"
CONSTRAINED = Case(
    SHORT_DOCUMENTS, (["x"], ["x", "y"], None), "constrained", cap=1, gamma_overflow=0.3
)
FULL_CASES = {
    "unsupervised": Case(SHORT_DOCUMENTS, None, "unsupervised"),
    "supervised": Case(SHORT_DOCUMENTS, (["x"], ["x", "y"], None), "supervised"),
    "block size one": Case(
        SHORT_DOCUMENTS, (["x"], ["x", "y"], None), "constrained", cap=1, block_size=1
    ),
    "a cap of two": Case(
        ("a", "a", "", "b"), (["x"], ["x"], ["x"], ["x", "y"]), "constrained", 3, 2, 0.2, 3
    ),
    "a hard cap": Case(("a", "ab", "b", "a"), (["x"], None, ["x"], ["y"]), "constrained", 2, 2),
    "many repeats": Case(("aaaab", "ab", "b"), None, "unsupervised", depth=2),
    "two length buckets": Case(("aaaab", "ab", "b"), None, "unsupervised", depth=2, block_rows=1),
    "four levels": Case(("a", "b", "a"), (["x"], None, ["y"]), "constrained", depth=4, cap=1),
    "five levels": Case(("a", "ab"), None, "unsupervised", depth=5, block_size=1),
}


def sample_states(case):
    """Return joint states and their log densities from many chains, concatenated by chain."""
    tree = TopicTree(
        case.depth, case.kind, case.cap, 1.0, 1.0, GAMMA, case.gamma_overflow,
        block_size=case.block_size,
    )  # fmt: skip
    with patch.multiple(
        "slu_prob.inference.samplers.ncrp.corpus", BLOCK_ROWS=case.block_rows, SMALL_ROWS=0
    ):
        sampler = prepare_training_data(
            tree.get_params(), [list(text) for text in case.documents], case.labels
        ).sampler
    with patch("slu_prob.models.topic_tree.initialization.PILOT_TOKENS", 0):
        corpus, start = sampler.data.corpus, sampler.init(jax.random.key(0))
    hyper = start.hyper._replace(alpha=jnp.array(case.oracle.alpha), eta=jnp.array(case.oracle.eta))
    start = build_state(len(start.word_counts), 14, start.assignment, hyper, corpus)

    def run_sweep(state, key):
        state, info = sampler.kernel(key, state, sampler.data)
        return state, (state.assignment, info["lp"])

    keys = jax.random.split(jax.random.key(1), (N_CHAINS, (N_DRAWS + 20) * THINNING))
    draws = jax.jit(jax.vmap(lambda keys: jax.lax.scan(run_sweep, start, keys)[1]))(keys)
    thinned = jax.tree.map(
        lambda x: np.concatenate(np.asarray(x)[:, 20 * THINNING :: THINNING]), draws
    )
    (paths, labels, levels), log_joints = thinned
    n = len(case.documents)
    extents = [
        (4 * int(row), len(text))
        for row, text in zip(corpus.first_row, case.documents, strict=False)
    ]
    states = [
        (
            to_canonical(path[:n]),
            tuple(label[:n]),
            tuple(tuple(flat[i : i + m]) for i, m in extents),
        )
        for path, label, flat in zip(
            paths.tolist(), labels.tolist(), levels.reshape(len(levels), -1).tolist(), strict=True
        )
    ]
    return states, log_joints


def compute_bias_z_score(case, states):
    """Return the z-score of the cross-chain products of errors in the state frequencies.

    Its expectation is zero for an exact kernel, whatever the autocorrelation within a chain. The
    result is the maximum over joint states, trees and levels.
    """
    allowed = [[0]] * len(case.documents)
    if case.labels:
        allowed = [["xy".index(label) for label in row or "xy"] for row in case.labels]
    exact = case.oracle.compute_posterior(case.words, allowed)
    if not set(states) <= set(exact):
        return np.inf
    scores = []
    for project in (lambda state: state), (lambda state: state[:2]), (lambda state: state[2]):
        expected = Counter()
        for state, probability in exact.items():
            expected[project(state)] += probability
        cell = {key: i for i, key in enumerate(expected)}
        by_chain = np.reshape([cell[project(state)] for state in states], (N_CHAINS, -1))
        observed = np.array([np.bincount(row, minlength=len(cell)) / len(row) for row in by_chain])
        probabilities = np.array(list(expected.values()))
        errors = (observed - probabilities) / np.sqrt(probabilities + 1 / len(states))
        agreement = np.triu(errors @ errors.T, 1)
        scores.append(agreement.sum() / np.linalg.norm(agreement))
    return max(scores)


@pytest.mark.parametrize(
    "case",
    [pytest.param(CONSTRAINED, id="constrained")]
    + [pytest.param(case, id=name, marks=pytest.mark.full) for name, case in FULL_CASES.items()],
)
def test_states_are_drawn_with_their_exact_probability(case):
    states, log_joints = sample_states(case)
    assert compute_bias_z_score(case, states) < 4

    oracle = case.oracle
    expected = [
        oracle.log_tree(paths, labels) + oracle.log_tokens(case.words, paths, levels)
        for paths, labels, levels in states[::100]
    ]
    np.testing.assert_allclose(log_joints[::100], expected, atol=1e-3)


def accept_all_moves(monkeypatch):
    monkeypatch.setattr(acceptance, "solve_fixed_point", lambda decide, guess: guess)


def skip_earlier_moves_in_the_block(monkeypatch):
    monkeypatch.setattr(
        acceptance, "solve_fixed_point", lambda decide, guess: decide(jnp.zeros_like(guess))
    )


def drop_the_split_proposal_density(monkeypatch):
    monkeypatch.setattr(restructure, "log_beta", lambda *sizes: 1.0)


def add_a_document_to_the_word_counts(monkeypatch):
    propose = kernel.propose_moves

    def propose_with_self_counts(noise, cavity, prior, theta, old, block, corpus):
        cells = corpus.words[block.rows], old.paths[block.owner[:, None], old.levels]
        counts = cavity.word_counts.at[cells].add(1 * (corpus.repeats[block.rows] > 0))
        return propose(noise, cavity._replace(word_counts=counts), prior, theta, old, block, corpus)

    monkeypatch.setattr(kernel, "propose_moves", propose_with_self_counts)


@pytest.mark.full
@pytest.mark.parametrize(
    "inject_bug",
    [
        accept_all_moves,
        drop_the_split_proposal_density,
        skip_earlier_moves_in_the_block,
        add_a_document_to_the_word_counts,
    ],
)
def test_an_injected_bug_is_detected(inject_bug, monkeypatch):
    inject_bug(monkeypatch)
    assert compute_bias_z_score(CONSTRAINED, sample_states(CONSTRAINED)[0]) > 8
