"""Semi-Markov inference, built on one forward recursion over a semiring.

A token's depth is its offset within its segment. The last depth also represents all greater
offsets, so segment length is unbounded and does not affect the cost per step. Utterances are
concatenated in a packed sequence, each followed by a step that allows only `BOUNDARY`.
Under `SUM`, messages are probabilities rescaled at each step, so a transition is a matrix product.
See Sarawagi and Cohen, "Semi-Markov Conditional Random Fields for Information Extraction".
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from slu_prob.inference.runtime.numerics import lookup_rows, sum_unrolled
from slu_prob.inference.structured.semiring import MAX, SUM, BinaryOp, Semiring, find_k_best_paths

BOUNDARY = 0
_MAX_MESSAGE = 1e25


class SegmentScores(NamedTuple):
    """The log potentials of a batch of semi-Markov chains.

    A segment's score is the sum of the terms below. A score of -inf forbids a segment, but
    ``close`` must be finite. Scores must be small enough that their exponentials do not overflow.

    Attributes
    ----------
    transitions : Array of shape (label, label)
        The score of each (previous label, label) pair.
    begin : Array of shape (step, sequence, label)
        The score of a segment's first token.
    extend : Array of shape (step, sequence, label)
        The score of each of its other tokens.
    close : Array of shape (step, depth, sequence, label)
        The score of ending the segment, indexed by its last token and that token's depth.
    """

    transitions: Float[Array, "label label"]
    begin: Float[Array, "step sequence label"]
    extend: Float[Array, "step sequence label"]
    close: Float[Array, "step depth sequence label"]


class Segmentation(NamedTuple):
    """A segmentation, encoded as the label and depth of each token."""

    label: Int[Array, "*rank step sequence"]
    depth: Int[Array, "*rank step sequence"]


class SegmentMessages(NamedTuple):
    """The messages of the forward recursion.

    A step's values are divided by the semiring product of the earlier steps' ``scale``.

    Attributes
    ----------
    open : Array of shape (step, depth, sequence, label)
        The value of all prefixes whose last segment is still open at the step.
    closed : Array of shape (step, sequence, label)
        The value of all prefixes whose last segment ends at the step.
    scale : Array of shape (step, sequence)
        The semiring sum of ``closed`` over labels. Under `SUM`, its product over an utterance and
        its boundary step is the utterance's normaliser.
    """

    open: Float[Array, "step depth sequence label"]
    closed: Float[Array, "step sequence label"]
    scale: Float[Array, "step sequence"]


def forward(semiring: Semiring, segments: SegmentScores) -> SegmentMessages:
    """Run the forward recursion.

    Parameters
    ----------
    semiring : Semiring
        `SUM` or `MAX`.
    segments : SegmentScores
        Log scores, under either semiring.

    Returns
    -------
    SegmentMessages
        The messages of every step.
    """
    transitions, *step_weights = jax.tree.map(semiring.from_log, segments)
    multiply = semiring.multiply

    def forward_step(
        previous: SegmentMessages, weights: list[Array]
    ) -> tuple[SegmentMessages, SegmentMessages]:
        begin, extend, close = weights
        inverse_scale = semiring.divide(jnp.asarray(semiring.one), previous.scale[:, None])
        incoming = semiring.step(transitions, previous.closed, -1)
        first_token = multiply(incoming, multiply(begin, inverse_scale))
        last_depth = semiring.total(previous.open[-2:], 0)
        shifted = jnp.concatenate([previous.open[:-2], last_depth[None]])
        opened = jnp.concatenate(
            [first_token[None], multiply(shifted, multiply(extend, inverse_scale))]
        )
        closed = semiring.total(multiply(opened, close), 0)
        current = SegmentMessages(opened, closed, semiring.total(closed, -1))
        return current, current

    opened = jnp.full(segments.close.shape[1:], semiring.zero, float)
    closed = opened[0].at[:, BOUNDARY].set(semiring.one)
    initial_carry = SegmentMessages(opened, closed, closed[:, BOUNDARY])
    return lax.scan(forward_step, initial_carry, step_weights)[1]


def log_scales(segments: SegmentScores) -> Float[Array, "step sequence"]:
    """Return terms whose sum over an utterance and its boundary step is its log normaliser."""
    return jnp.log(forward(SUM, segments).scale)


def score_steps(
    segments: SegmentScores, segmentation: Segmentation
) -> Float[Array, "step sequence"]:
    """Return terms whose sum over an utterance and its boundary step is its segmentation score."""
    label, depth = segmentation
    step, sequence = jnp.indices(label.shape)
    previous = jnp.roll(label, 1, axis=0)  # wraps around to the last step, which is a boundary
    first_token = segments.transitions[previous, label] + segments.begin[step, sequence, label]
    opened = jnp.where(depth == 0, first_token, segments.extend[step, sequence, label])
    closes = jnp.roll(depth, -1, axis=0) == 0
    return opened + jnp.where(closes, segments.close[step, depth, sequence, label], 0)


@jax.custom_vjp
def log_normalisers(
    segments: SegmentScores, weight: Float[Array, "step sequence"]
) -> Float[Array, ""]:
    """Return the weighted sum of the utterances' log normalisers.

    Parameters
    ----------
    segments : SegmentScores
        Log scores. The gradient with respect to them is the weighted expected counts.
    weight : Array of shape (step, sequence)
        Weights, constant over an utterance and its boundary step. They have no gradient.

    Returns
    -------
    Array of shape ()
        The weighted sum.
    """
    return jnp.vdot(weight, log_scales(segments), precision="highest")


def _log_normalisers_fwd(segments: SegmentScores, weight: Array) -> tuple[Array, SegmentScores]:
    """Return the value and the expected counts, at a third of the cost of autodiff."""
    messages = forward(SUM, segments)
    open_adjoint, closed_adjoint = _backward(segments, messages)
    step_weight, opened = weight[..., None], messages.open
    outgoing = jnp.roll(messages.closed / messages.scale[..., None], 1, axis=0)
    incoming = open_adjoint[:, 0] * jnp.exp(segments.begin) * step_weight
    pair_weights = jnp.einsum("sla,slb->ab", outgoing, incoming, precision="highest")
    return jnp.vdot(weight, jnp.log(messages.scale), precision="highest"), SegmentScores(
        transitions=pair_weights * jnp.exp(segments.transitions),
        begin=opened[:, 0] * open_adjoint[:, 0] * step_weight,
        extend=sum_unrolled(opened[:, 1:] * open_adjoint[:, 1:], 1) * step_weight,
        close=opened * jnp.exp(segments.close) * (closed_adjoint * step_weight)[:, None],
    )


log_normalisers.defvjp(
    _log_normalisers_fwd, lambda counts, factor: (jax.tree.map(lambda c: factor * c, counts), None)
)


class SegmentMarginals(NamedTuple):
    """The factors of every segment's posterior probability.

    Attributes
    ----------
    closes : Array of shape (step, depth, sequence, label)
        The probability that a segment with the label ends at the step and depth.
    self_loop : Array of shape (step, sequence, label)
        The probability that the step's token is at the last depth, given that the next token is.
    """

    closes: Float[Array, "step depth sequence label"]
    self_loop: Float[Array, "step sequence label"]


def compute_marginals(segments: SegmentScores) -> SegmentMarginals:
    """Compute the segment marginals by the forward-backward algorithm.

    Parameters
    ----------
    segments : SegmentScores
        Log scores.

    Returns
    -------
    SegmentMarginals
        The factors of every segment's posterior probability.
    """
    messages = forward(SUM, segments)
    opened, closed_adjoint = messages.open, _backward(segments, messages)[1]
    return SegmentMarginals(
        opened * jnp.exp(segments.close) * closed_adjoint[:, None],
        opened[:, -1] / jnp.maximum(opened[:, -2] + opened[:, -1], 1e-37),
    )


def _backward(segments: SegmentScores, messages: SegmentMessages) -> tuple[Array, Array]:
    """Return the adjoints of the ``open`` and ``closed`` messages of `forward` under `SUM`.

    The product of a message and its adjoint is a posterior probability.
    """
    transitions, begin, extend, close = jax.tree.map(jnp.exp, segments)
    transposed = transitions.T
    begin, extend = (jnp.roll(w, -1, axis=0) / messages.scale[..., None] for w in (begin, extend))

    def backward_step(
        next_open: Array, weights: tuple[Array, ...]
    ) -> tuple[Array, tuple[Array, Array]]:
        begin, extend, close = weights
        closed = SUM.step(transposed, next_open[0] * begin, -1)
        shifted = jnp.concatenate([next_open[1:], next_open[-1:]])
        opened = closed * close + shifted * extend
        # Clamp to avoid inf * 0 where a label is forbidden.
        opened = jnp.where(opened < _MAX_MESSAGE, opened, _MAX_MESSAGE)
        return opened, (opened, closed)

    # Initialise as if a boundary step of weight 1 followed the last step.
    initial_carry = (
        jnp.zeros_like(close[0]).at[0, :, BOUNDARY].set(1 / transitions[BOUNDARY, BOUNDARY])
    )
    weights = begin.at[-1].set(1 / messages.scale[-1, :, None]), extend, close
    return lax.scan(backward_step, initial_carry, weights, reverse=True)[1]


def find_best_segmentation(segments: SegmentScores) -> Segmentation:
    """Return the Viterbi segmentation of each packed sequence.

    Parameters
    ----------
    segments : SegmentScores
        Log scores.

    Returns
    -------
    Segmentation
        Arrays of shape (step, sequence).
    """

    def select_best(values: Array, _: Array) -> Array:
        """Return the argmax over the last axis, at a third of the cost of XLA's argmax."""
        is_best = values == values.max(axis=-1, keepdims=True)
        return (is_best * jnp.arange(values.shape[-1], dtype=values.dtype)).max(-1).astype(int)

    label, depth = _trace_back(MAX, segments, 1, select_best)
    return Segmentation(label[0], depth[0])


def find_best_segmentations(segments: SegmentScores, k: int) -> tuple[Segmentation, Array]:
    """Return the ``k`` best segmentations of each packed sequence.

    Parameters
    ----------
    segments : SegmentScores
        Log scores.
    k : int
        The number of segmentations.

    Returns
    -------
    segmentations : Segmentation
        Arrays of shape (k, step, sequence), best first.
    exists : Array of shape (k, sequence)
        Whether the packed sequence has a segmentation of that rank.
    """
    n_steps, n_depths, n_sequences, n_labels = segments.close.shape
    labels, depths = jnp.divmod(jnp.arange(n_labels * n_depths), n_depths)
    transposed = segments.transitions.T[:, labels]
    extended_states = labels * n_depths + jnp.minimum(depths + 1, n_depths - 1)

    def score_states(messages: tuple[Array, Array], next_states: Array) -> Array:
        """Score each state ``label * n_depths + depth``. A segment ends if the next depth is 0."""
        opened, close = (m.transpose(1, 2, 0).reshape(n_sequences, 1, -1) for m in messages)
        next_labels, next_depths = jnp.divmod(next_states, n_depths)
        closing = close + lookup_rows(transposed, next_labels)
        extending = jnp.where(next_states[..., None] == extended_states, 0, -jnp.inf)
        return opened + jnp.where(next_depths[..., None] == 0, closing, extending)

    messages = forward(MAX, segments).open, segments.close
    states, gaps = find_k_best_paths(
        score_states, messages, jnp.zeros((n_steps, n_sequences), bool), k
    )
    return Segmentation(*jnp.divmod(states.transpose(2, 0, 1), n_depths)), jnp.isfinite(gaps[0].T)


def sample_segmentations(key: Array, segments: SegmentScores, n: int) -> Segmentation:
    """Sample segmentations by forward filtering and backward sampling.

    Parameters
    ----------
    key : Array
        A PRNG key.
    segments : SegmentScores
        Log scores.
    n : int
        The number of samples per packed sequence.

    Returns
    -------
    Segmentation
        Arrays of shape (n, step, sequence).
    """

    def sample_index(values: Array, selection_id: Array) -> Array:
        return jax.random.categorical(jax.random.fold_in(key, selection_id), jnp.log(values))

    return _trace_back(SUM, segments, n, sample_index)


def _trace_back(
    semiring: Semiring, segments: SegmentScores, n_paths: int, select_index: BinaryOp
) -> Segmentation:
    """Select each token's label and depth given the next token's, from the last step to the first.

    ``select_index`` takes values of shape (path, sequence, label or depth) and an integer that is
    unique to the selection, and returns indices along the last axis.
    """
    messages = forward(semiring, segments)
    n_steps, n_depths, n_sequences, _ = messages.open.shape
    transposed, sequence = semiring.from_log(segments.transitions.T), jnp.arange(n_sequences)
    next_depth = jnp.minimum(jnp.arange(n_depths) + 1, n_depths - 1)

    def backward_step(next_token: Segmentation, step: Array) -> tuple[Segmentation, Segmentation]:
        label, depth = next_token
        closes = depth == 0
        incoming = semiring.multiply(messages.closed[step], transposed[label])
        label = jnp.where(closes, select_index(incoming, 2 * step), label)
        closing = semiring.from_log(segments.close[step, :, sequence, label])
        extending = jnp.where(next_depth == depth[..., None], semiring.one, semiring.zero)
        depth_weights = jnp.where(closes[..., None], closing, extending)
        opened = semiring.multiply(messages.open[step, :, sequence, label], depth_weights)
        token = Segmentation(label, select_index(opened, 2 * step + 1))
        return token, token

    zeros = jnp.zeros((n_paths, n_sequences), int)
    initial_carry = Segmentation(zeros + BOUNDARY, zeros)
    label, depth = lax.scan(backward_step, initial_carry, jnp.arange(n_steps), reverse=True)[1]
    return Segmentation(label.swapaxes(0, 1), depth.swapaxes(0, 1))
