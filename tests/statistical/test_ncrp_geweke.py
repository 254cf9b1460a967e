"""Geweke, "Getting It Right": alternating sweeps with resampled words preserves the prior."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from oracles.ncrp import Oracle, to_canonical
from scipy.sparse import csr_array

from slu_prob.inference.samplers.ncrp import acceptance, joint
from slu_prob.inference.samplers.ncrp.corpus import ROW_WIDTH, CorpusSizes, pack_corpus
from slu_prob.inference.samplers.ncrp.joint import Hyperpriors, LogNormal
from slu_prob.inference.samplers.ncrp.kernel import TreeData, TreeKernel
from slu_prob.inference.samplers.ncrp.predictive import TreeProbes
from slu_prob.inference.samplers.ncrp.seating import SeatingPrior, compute_cap_polynomial
from slu_prob.inference.samplers.ncrp.state import Assignment, Hyperparameters, build_state

pytestmark = pytest.mark.full

N_DOCUMENTS, N_STEPS, N_BATCHES = 6, 12_000, 40
PRIORS = Hyperpriors(LogNormal(1.0, 0.7), LogNormal(0.4, 0.7, minimum=0.2), LogNormal(1.0, 0.7))
PROBES = TreeProbes(np.zeros((1, 1), int), np.zeros(1, int))
MODEL = Oracle(3, 3, 2, 2, alpha=(), eta=(), gamma=0, cap=1, gamma_overflow=0.3)


def draw_from_prior(generator):
    draws = [generator.lognormal(np.log(prior.median), prior.scale, 50) for prior in PRIORS]
    alpha, eta, gamma = (x[x > prior.minimum][:3] for x, prior in zip(draws, PRIORS, strict=True))
    model = replace(MODEL, alpha=tuple(alpha), eta=tuple(eta), gamma=gamma[0])
    paths, labels = model.simulate_tree(generator, N_DOCUMENTS)
    levels = model.simulate_levels(generator, N_DOCUMENTS, ROW_WIDTH)
    return model, paths, labels, levels, model.simulate_words(generator, paths, levels)


def compute_statistics(model, paths, labels, levels, words):
    log_hyper = np.log([*model.alpha, *model.eta, model.gamma])
    n_nodes = [len({path[:length] for path in paths}) for length in (2, 3)]
    cells = {(paths[d][: level + 1], words[d, t]) for (d, t), level in np.ndenumerate(levels)}
    return [
        *log_hyper, *log_hyper**2, *n_nodes, n_nodes[0] * log_hyper[-1], labels[0] == labels[1],
        len(cells), (levels == 0).mean(), (levels == 2).mean(),
        (levels[..., None] == levels[:, None]).mean(),
    ]  # fmt: skip


def pack_words(words):
    counts = csr_array([np.bincount(document, minlength=3) for document in words])
    return pack_corpus(counts, np.ones((N_DOCUMENTS, 2), bool), 3, CorpusSizes(8, 8, 2, 8, 8, 32))


def compute_max_z_score():
    generator = np.random.default_rng(0)
    forward = np.array([compute_statistics(*draw_from_prior(generator)) for _ in range(N_STEPS)])

    model, paths, labels, levels, words = draw_from_prior(generator)
    corpus, layout = pack_words(np.zeros_like(words))
    seating = SeatingPrior(
        2, 2, 1.0, 0.3, jax.device_put(compute_cap_polynomial(1, 0.3, len(corpus.n_rows)))
    )

    @jax.jit
    def run_sweep(step, assignment, hyper, corpus):
        state = build_state(layout.n_words, 24, assignment, hyper, corpus)
        key = jax.random.fold_in(jax.random.key(0), step)
        state, _ = TreeKernel(layout)(key, state, TreeData(corpus, seating, PRIORS, PROBES))
        return state.assignment, state.hyper

    successive = []
    for step in range(N_STEPS):
        words = model.simulate_words(generator, paths, levels)
        order = np.argsort(words, axis=1, kind="stable")
        words, levels = (np.take_along_axis(a, order, axis=1) for a in (words, levels))
        slots = np.array(paths) + 1 + N_DOCUMENTS * np.arange(3)
        padding = [(0, 2), (0, 0)]
        assignment = Assignment(
            np.pad(slots, padding), np.pad(labels, (0, 2)), np.pad(levels, padding)
        )
        hyper = Hyperparameters(np.array(model.alpha), np.array(model.eta), np.array(model.gamma))
        corpus, _ = pack_words(words)
        assignment, hyper = jax.device_get(run_sweep(step, assignment, hyper, corpus))
        slots, labels, levels = (part[:N_DOCUMENTS] for part in assignment)
        paths = to_canonical(slots.tolist())
        alpha, eta, gamma = (x.tolist() for x in hyper)
        model = replace(model, alpha=tuple(alpha), eta=tuple(eta), gamma=gamma)
        successive.append(compute_statistics(model, paths, labels, levels, words))

    batches = np.reshape(successive, (N_BATCHES, -1, forward.shape[1])).mean(axis=1)
    error = np.sqrt(batches.var(axis=0, ddof=1) / N_BATCHES + forward.var(axis=0) / N_STEPS)
    return np.abs((batches.mean(axis=0) - forward.mean(axis=0)) / error).max()


def test_the_prior_is_invariant_with_every_hyperparameter_inferred():
    assert compute_max_z_score() < 4


def test_skipping_the_acceptance_step_is_detected(monkeypatch):
    monkeypatch.setattr(acceptance, "solve_fixed_point", lambda decide, guess: guess)
    assert compute_max_z_score() > 6


def test_a_wrong_count_is_detected(monkeypatch):
    word_terms = joint._compute_word_terms
    monkeypatch.setattr(
        joint, "_compute_word_terms", lambda *args: word_terms(*args[:3], args[3] + 1)
    )
    assert compute_max_z_score() > 6
