"""Tests of the semi-Markov recursions against enumeration of every segmentation."""

from collections import Counter
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import chisquare

from slu_prob.inference.structured import linear_chain
from slu_prob.inference.structured import semi_markov as semi
from slu_prob.inference.structured.semi_markov import BOUNDARY, SegmentScores
from slu_prob.inference.structured.semiring import MAX, SUM
from slu_prob.models.taggers.semicrf.decoding import find_spans

N_STEPS, N_DEPTHS, N_LABELS, K = 8, 3, 4, 6
FORBIDDEN = -np.inf

compute_log_scales, compute_marginals, find_best = map(
    jax.jit, (semi.log_scales, semi.compute_marginals, semi.find_best_segmentation)
)
find_k_best = jax.jit(semi.find_best_segmentations, static_argnums=1)
compute_expected_counts = jax.jit(jax.grad(semi.log_normalisers))


def make_random_segments(seed, lengths, forbidden=0.0, scale=1.5):
    """Return log scores for one packed sequence that contains utterances of ``lengths``.

    Label 1 may begin at every token, so a legal segmentation exists, and it never extends.
    """
    generator = np.random.default_rng(seed)
    n_steps = max(N_STEPS, sum(lengths) + len(lengths))
    token_shape = n_steps, 1, N_LABELS
    shapes = (N_LABELS, N_LABELS), token_shape, token_shape, (n_steps, N_DEPTHS, 1, N_LABELS)
    potentials = SegmentScores(*(generator.normal(0, scale, shape).astype("f") for shape in shapes))
    is_token = np.zeros(n_steps, bool)
    is_token[np.arange(sum(lengths)) + np.repeat(np.arange(len(lengths)), lengths)] = True
    for scores in potentials.begin[..., 2:], potentials.extend:
        scores[generator.random(scores.shape) < forbidden] = FORBIDDEN
    potentials.begin[is_token, :, BOUNDARY] = potentials.begin[~is_token, :, 1:] = FORBIDDEN
    potentials.extend[~is_token] = potentials.extend[..., :2] = FORBIDDEN
    return potentials


def enumerate_segmentations(start, stop):
    if start == stop:
        yield ()
    for end, label in product(range(start + 1, stop + 1), range(1, N_LABELS)):
        yield from (((start, end, label), *rest) for rest in enumerate_segmentations(end, stop))


def score_segmentation(potentials, segments):
    total, previous = 0.0, BOUNDARY
    for first, stop, label in (*segments, (segments[-1][1], segments[-1][1] + 1, BOUNDARY)):
        total += potentials.transitions[previous, label] + potentials.begin[first, 0, label]
        total += potentials.extend[first + 1 : stop, 0, label].sum()
        total += potentials.close[stop - 1, min(stop - first, N_DEPTHS) - 1, 0, label]
        previous = label
    return total


def enumerate_scores(potentials, start, stop):
    scores = {
        segments: score_segmentation(potentials, segments)
        for segments in enumerate_segmentations(start, stop)
    }
    return {segments: value for segments, value in scores.items() if value > FORBIDDEN}


def to_segments(label, depth, start, stop):
    starts = [step for step in range(start, stop) if depth[step, 0] == 0]
    return tuple((a, b, label[a, 0]) for a, b in zip(starts, [*starts[1:], stop], strict=True))


for_random_cases = given(
    seed=st.integers(0, 2**16),
    lengths=st.sampled_from([(1, 5), (5, 1), (3, 3), (2, 1, 2), (4,)]),
    forbidden=st.sampled_from([0, 0.3, 0.7]),
)
fast_settings = settings(max_examples=25, deadline=None, derandomize=True, database=None)


@fast_settings
@for_random_cases
def test_normaliser_best_segmentation_and_span_probabilities_match_enumeration(
    seed, lengths, forbidden
):
    potentials = make_random_segments(seed, lengths, forbidden)
    log_scales, best = (
        np.asarray(compute_log_scales(potentials)),
        jax.device_get(find_best(potentials)),
    )
    actual = find_spans(np.arange(N_STEPS)[:, None], best, compute_marginals(potentials), 1e-3)
    expected, expected_best, start = Counter(), set(), 0
    for length in lengths:
        scores = enumerate_scores(potentials, start, start + length)
        total = logsumexp(list(scores.values()))
        assert log_scales[start : start + length + 1].sum() == pytest.approx(total, abs=1e-4)
        assert to_segments(*best, start, start + length) == max(scores, key=scores.get)
        expected_best |= {segment for segment in max(scores, key=scores.get) if segment[2] > 1}
        for segments, value in scores.items():
            expected.update(
                {segment: np.exp(value - total) for segment in segments if segment[2] > 1}
            )
        start += length + 1

    spans = list(zip(actual.first, actual.last + 1, actual.type + 2, strict=True))
    assert len(set(spans)) == len(spans)
    assert set(spans) >= {span for span, probability in expected.items() if probability > 1.1e-3}
    assert actual.probability == pytest.approx([expected[span] for span in spans], abs=1e-5)
    assert {span for span, is_best in zip(spans, actual.is_best, strict=True) if is_best} == (
        expected_best
    )


@fast_settings
@given(st.integers(0, 2**16), st.integers(1, 5), st.sampled_from([0, 0.7]), st.sampled_from([0, 1]))
def test_k_best_even_when_all_tie(seed, length, forbidden, scale):
    potentials = make_random_segments(seed, [length], forbidden, scale)
    scores = enumerate_scores(potentials, 0, length)
    (labels, depths), exists = jax.device_get(find_k_best(potentials, K))
    actual = [to_segments(labels[rank], depths[rank], 0, length) for rank in np.flatnonzero(exists)]
    assert len(set(actual)) == len(actual)
    expected = sorted(scores.values(), reverse=True)[:K]
    assert [scores[segments] for segments in actual] == pytest.approx(expected, abs=1e-4)


def test_samples_match_the_posterior_and_reject_a_tempered_posterior():
    potentials, n = make_random_segments(0, [4], scale=0.4), 20_000
    samples = jax.device_get(
        semi.sample_segmentations(jax.random.key(0), jax.device_put(potentials), n)
    )
    counts = Counter(to_segments(*sample, 0, 4) for sample in zip(*samples, strict=True))
    scores = enumerate_scores(potentials, 0, 4)
    observed, values = (
        [counts[segments] for segments in scores],
        np.array([*scores.values()], float),
    )
    assert chisquare(observed, n * softmax(values)).pvalue > 1e-3
    assert chisquare(observed, n * softmax(0.8 * values)).pvalue < 1e-3


@fast_settings
@for_random_cases
def test_the_backward_pass_is_the_derivative_of_the_forward_one(seed, lengths, forbidden):
    potentials = make_random_segments(seed, lengths, forbidden)
    weight = np.zeros((N_STEPS, 1), "f")
    by_step = np.repeat([0.25, 2, 1][: len(lengths)], np.add(lengths, 1))
    weight[: len(by_step), 0] = by_step
    for actual, expected in zip(
        compute_expected_counts(potentials, weight),
        _compute_gradient(potentials, weight),
        strict=True,
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


@jax.jit
@jax.grad
def _compute_gradient(potentials, weight):
    return (weight * semi.log_scales(potentials)).sum()


@fast_settings
@for_random_cases
def test_segments_of_one_token_are_a_chain(seed, lengths, forbidden):
    potentials = make_random_segments(seed, lengths, forbidden)
    potentials.extend[:] = FORBIDDEN
    total, probabilities, best_score = jax.device_get(_solve_as_chain(potentials))
    assert compute_log_scales(potentials).sum() == pytest.approx(total, abs=1e-4)
    np.testing.assert_allclose(compute_marginals(potentials).closes[:, 0], probabilities, atol=1e-5)
    best = semi.score_steps(jax.device_put(potentials), find_best(potentials))
    assert best.sum() == pytest.approx(best_score, abs=1e-4)


@jax.jit
def _solve_as_chain(potentials):
    scores = linear_chain.LinearChain(
        potentials.transitions, (potentials.begin + potentials.close[:, 0]).swapaxes(1, 2)
    )
    weights = jax.tree.map(jnp.exp, scores)
    forward_messages = linear_chain.forward(SUM, weights)
    probabilities = linear_chain.compute_marginals(
        forward_messages, linear_chain.backward(SUM, weights)
    ).swapaxes(1, 2)
    return (
        jnp.log(forward_messages.scale).sum(),
        probabilities,
        linear_chain.forward(MAX, scores).scale.sum(),
    )


def test_long_sequence_marginals_are_finite_when_a_forbidden_label_has_large_scores():
    potentials = make_random_segments(0, [5000])
    potentials.begin[..., 3], potentials.extend[:5000, :, 3] = FORBIDDEN, 25
    closes = np.asarray(compute_marginals(potentials).closes)
    assert np.isfinite(closes).all()
    assert closes[4999].sum() == pytest.approx(1, abs=1e-2)
    assert closes[0].sum() <= 1.01


def test_k_best_matches_enumeration_for_large_k_and_extends_small_k():
    potentials, large_k = make_random_segments(0, [5]), 40
    scores = enumerate_scores(potentials, 0, 5)
    small, large = (jax.device_get(find_k_best(potentials, k)[0]) for k in (K, large_k))
    actual = [to_segments(*segmentation, 0, 5) for segmentation in zip(*large, strict=True)]
    assert actual == sorted(scores, key=scores.get, reverse=True)[:large_k]
    np.testing.assert_array_equal(small, np.array(large)[:, :K])


def test_k_best_orders_ties_by_label_then_depth_from_the_last_token():
    def list_reversed_states(segments):
        return [
            (label, min(depth, N_DEPTHS - 1))
            for first, stop, label in segments
            for depth in range(stop - first)
        ][::-1]

    potentials, k = make_random_segments(0, [4], scale=0), 40
    segmentations, _ = jax.device_get(find_k_best(potentials, k))
    actual = [to_segments(*segmentation, 0, 4) for segmentation in zip(*segmentations, strict=True)]
    assert actual == sorted(enumerate_scores(potentials, 0, 4), key=list_reversed_states)[:k]
