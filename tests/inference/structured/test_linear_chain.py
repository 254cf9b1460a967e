"""Tests of the linear-chain recursions against enumeration of every path."""

import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import chisquare

from slu_prob.inference.structured import linear_chain, linear_chain_spans
from slu_prob.inference.structured.linear_chain import LinearChain
from slu_prob.inference.structured.semiring import MAX, MAX_UNROLLED_STATES, SUM

N_STEPS, N_SEQUENCES, K = 7, 2, 6
STATE_COUNTS = [4, MAX_UNROLLED_STATES + 2]  # with and without unrolled loops over states


def make_random_chain(seed, n_states, lengths, n_steps=N_STEPS, scale=2.0):
    """Return log scores whose packed sequences each contain utterances of ``lengths``.

    Some scores are -inf, but state 1 is allowed at every token.
    """
    rng = np.random.default_rng(seed)
    shapes = [(n_states, n_states), (n_steps, n_states, N_SEQUENCES)]
    transitions, emissions = (rng.normal(0, scale, shape).astype(np.float32) for shape in shapes)
    for scores in transitions, emissions:
        scores[:, 2:][rng.random(scores[:, 2:].shape) < 0.2] = -np.inf
    is_boundary = np.ones(n_steps, bool)
    for steps in list_step_ranges(lengths):
        is_boundary[steps] = False
    emissions[is_boundary] = -np.inf
    emissions[:, 0] = np.where(is_boundary, 0, -np.inf)[:, None]
    return LinearChain(transitions, emissions)


def list_step_ranges(lengths):
    starts = np.cumsum([0, *lengths]) + np.arange(len(lengths) + 1)
    return [np.arange(start, start + n) for start, n in zip(starts, lengths, strict=False)]


def enumerate_paths(chain, steps, row):
    paths = np.array(list(itertools.product(range(len(chain.transitions)), repeat=len(steps))))
    padded = np.pad(paths, [(0, 0), (1, 1)])
    transition_scores = chain.transitions[padded[:, :-1], padded[:, 1:]].sum(axis=1, dtype=float)
    return paths, transition_scores + chain.emissions[steps, paths, row].sum(axis=1, dtype=float)


@jax.jit
def run_recursions(scores):
    chain, _ = linear_chain.to_weights(scores)
    marginals = linear_chain.compute_marginals(
        linear_chain.forward(SUM, chain), linear_chain.backward(SUM, chain)
    )
    best = linear_chain.forward(MAX, scores)
    return (
        linear_chain_spans.log_normaliser(scores),
        marginals,
        best.scale,
        linear_chain.find_best_path(scores, best),
    )


@pytest.mark.parametrize("n_states", STATE_COUNTS)
@given(seed=st.integers(0, 10_000), lengths=st.tuples(st.integers(1, 3), st.integers(1, 2)))
def test_every_recursion_matches_enumeration(n_states, seed, lengths):
    chain = make_random_chain(seed, n_states, lengths)
    total, marginals, best, path = map(np.asarray, run_recursions(chain))
    ranked, log_probs = map(np.asarray, linear_chain_spans.decode_k_best(chain, K))
    for steps, row in itertools.product(list_step_ranges(lengths), range(N_SEQUENCES)):
        paths, scores = enumerate_paths(chain, steps, row)
        closed, order = [*steps, steps[-1] + 1], np.argsort(-scores)[:K]
        order = order[np.isfinite(scores[order])]
        expected = np.einsum("p,pts->ts", softmax(scores), np.eye(n_states)[paths])
        assert total[closed, row].sum() == pytest.approx(logsumexp(scores), abs=1e-4)
        assert marginals[steps, :, row] == pytest.approx(expected, abs=1e-5)
        assert best[closed, row].sum() == pytest.approx(scores.max(), abs=1e-4)
        assert path[steps, row].tolist() == paths[order[0]].tolist()
        assert ranked[steps, row].T[: len(order)].tolist() == paths[order].tolist()
        expected = [*scores[order] - logsumexp(scores), *[-np.inf] * (K - len(order))]
        assert log_probs[closed, row].sum(axis=0) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("n_states", "length"), [(STATE_COUNTS[0], 4), (STATE_COUNTS[1], 2)])
def test_sampled_path_frequencies_match_the_posterior(n_states, length):
    chain, n_draws = make_random_chain(1, n_states, [length], scale=0.5), 40_000
    repeated = chain._replace(emissions=np.repeat(chain.emissions[..., :1], n_draws, axis=-1))
    samples = np.asarray(linear_chain_spans.sample_scored_paths(repeated, 0).paths)[:length, :, 0]
    paths, scores = enumerate_paths(chain, np.arange(length), 0)
    observed = np.bincount(np.ravel_multi_index(samples, [n_states] * length), minlength=len(paths))
    expected, tempered = n_draws * softmax(scores), n_draws * softmax(0.9 * scores)
    assert not observed[expected == 0].any()
    assert chisquare(observed[expected > 0], expected[expected > 0]).pvalue > 0.001
    assert chisquare(observed[expected > 0], tempered[expected > 0]).pvalue < 0.001


def test_forward_backward_matches_enumeration():
    scores = make_random_chain(3, 4, [4], n_steps=5)
    symbols = np.arange(5)[:, None]  # a distinct symbol per step
    total, marginals = linear_chain.forward_backward(
        np.exp(scores.transitions), np.exp(scores.emissions[..., 0]), symbols
    )
    paths, path_scores = enumerate_paths(scores, np.arange(4), 0)
    expected = np.einsum("p,pts->ts", softmax(path_scores), np.eye(4)[paths])
    assert float(total) == pytest.approx(logsumexp(path_scores), abs=1e-4)
    assert np.asarray(marginals)[0, :4] == pytest.approx(expected[:, 1:], abs=1e-5)


def test_long_sequence_matches_float64_reference():
    chain = make_random_chain(2, 4, [5000], n_steps=5001)
    total, marginals, _, _ = map(np.asarray, run_recursions(chain))
    transitions = chain.transitions.astype(float)[..., None]
    scores = transitions[0] + chain.emissions[0]
    for emission in chain.emissions[1:-1]:
        scores = np.logaddexp.reduce(scores[:, None] + transitions) + emission
    scores += transitions[:, 0]
    assert total.sum(axis=0) == pytest.approx(logsumexp(scores, axis=0), rel=1e-5)
    assert np.isfinite(marginals).all()
    assert marginals[-2] == pytest.approx(softmax(scores, axis=0), abs=1e-5)


def test_the_only_legal_path_does_not_underflow():
    transitions = np.array([[0, 0, -500], [-np.inf, 0, -np.inf], [0, 0, 0]], np.float32)
    emissions = np.array([[-np.inf, 0, -500], [0, -np.inf, -np.inf]], np.float32)[..., None]
    _, marginals, _, path = run_recursions(LinearChain(transitions, emissions))
    assert np.asarray(marginals)[0, :, 0].tolist() == [0, 0, 1]
    assert np.asarray(path).ravel().tolist() == [2, 0]
