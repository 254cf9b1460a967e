"""Span posteriors, k-best paths and sampled paths of a linear chain of at most second order.

The inputs are log scores. Where a log normaliser or log probability is returned per step, its sum
over an utterance and the trailing boundary step is the utterance's value.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from slu_prob.inference.runtime.compilation import exported_jit, guarded_jit
from slu_prob.inference.structured import linear_chain
from slu_prob.inference.structured.linear_chain import (
    LinearChain,
    Path,
    backward,
    forward,
    to_weights,
)
from slu_prob.inference.structured.semiring import MAX, SUM, find_k_best_paths


class SpanStates(NamedTuple):
    """The mapping from a chain's states to span types and positions within a span.

    Attributes
    ----------
    begins : Array of shape (type, state)
        Whether the state begins a span of the type.
    next_state : Array of shape (state,)
        The state that extends each state's span by one token.
    second, later : Array of shape (type,)
        The state at a span's second token, and at every subsequent token.
    """

    begins: Bool[Array, "type state"]
    next_state: Int[Array, " state"]
    second: Int[Array, " type"]
    later: Int[Array, " type"]


class SpanPosterior(NamedTuple):
    """The Viterbi path, and the factors of every span's posterior probability.

    Attributes
    ----------
    best : Array of shape (step, sequence)
        The states of the Viterbi path.
    begins : Array of shape (step, type, sequence)
        The probability that a span of the type begins at the step.
    continues : Array of shape (3, step, type, sequence)
        The probability that a span continues after the step, given that the step is its first, its
        second or a later token.
    """

    best: Path
    begins: Float[Array, "step type sequence"]
    continues: Float[Array, "3 step type sequence"]


class ScoredPaths(NamedTuple):
    """Paths, and each step's term of their log probabilities."""

    paths: Int[Array, "step sequence rank"]
    log_probability: Float[Array, "step sequence rank"]


@exported_jit()
def compute_span_posterior(scores: LinearChain, states: SpanStates) -> SpanPosterior:
    """Compute the Viterbi path and the factors of every span's posterior probability.

    The posterior over states is itself a Markov chain. A span's probability is therefore the
    product of the probabilities that it begins, that it continues after each token except its last,
    and that it ends at its last token.

    Parameters
    ----------
    scores : LinearChain
        Log scores.
    states : SpanStates
        The states that encode each span type.

    Returns
    -------
    SpanPosterior
        The path and the factors.
    """
    chain, _ = to_weights(scores)
    backward_messages = backward(SUM, chain)
    marginals = linear_chain.compute_marginals(forward(SUM, chain), backward_messages)

    extend_weights = chain.transitions[jnp.arange(len(states.next_state)), states.next_state]
    next_messages = jnp.roll(backward_messages.outgoing[:, states.next_state], -1, axis=0)
    continues = jnp.where(
        backward_messages.incoming > 0,
        extend_weights[:, None] * next_messages / backward_messages.incoming,
        0,
    )

    stacked = jnp.stack([marginals, marginals * continues])
    begins, begins_and_continues = jnp.einsum(
        "ks,btsl->btkl", states.begins, stacked, precision="highest"
    )
    first_continues = jnp.where(begins > 0, begins_and_continues / begins, 0)
    by_position = jnp.stack(
        [first_continues, continues[:, states.second], continues[:, states.later]]
    )
    best = linear_chain.find_best_path(scores, forward(MAX, scores))
    return SpanPosterior(best, jnp.minimum(begins, 1), jnp.minimum(by_position, 1))


@guarded_jit
def log_normaliser(scores: LinearChain) -> Float[Array, "step sequence"]:
    """Return each step's term of the log normaliser."""
    chain, shift = to_weights(scores)
    return jnp.log(forward(SUM, chain).scale) + shift


@partial(guarded_jit, static_argnums=1)
def decode_k_best(scores: LinearChain, k: int) -> ScoredPaths:
    """Decode the ``k`` best paths of each utterance.

    Parameters
    ----------
    scores : LinearChain
        Log scores. State 0 must have a finite emission at boundary steps only.
    k : int
        The number of paths. It is a static argument.

    Returns
    -------
    ScoredPaths
        Arrays of shape (step, sequence, k), best first. A missing path has log probability -inf.
    """

    def score_states(outgoing: Array, next_states: Array) -> Array:
        return outgoing.T[:, None] + scores.transitions.T[next_states]

    messages, is_boundary = forward(MAX, scores), scores.emissions[:, 0] > -jnp.inf
    paths, score_gap = find_k_best_paths(score_states, messages.outgoing, is_boundary, k)
    is_first = jnp.roll(is_boundary, 1, axis=0)[..., None]
    best_log_prob = messages.scale - log_normaliser(scores)
    return ScoredPaths(paths, best_log_prob[..., None] + jnp.where(is_first, score_gap, 0))


@guarded_jit
def sample_scored_paths(scores: LinearChain, seed: Int[Array, ""]) -> ScoredPaths:
    """Sample one path per packed sequence from the posterior.

    Parameters
    ----------
    scores : LinearChain
        Log scores.
    seed : int
        The seed of the PRNG key.

    Returns
    -------
    ScoredPaths
        Arrays of shape (step, sequence, 1).
    """
    chain, shift = to_weights(scores)
    messages = forward(SUM, chain)
    path = linear_chain.sample_path(
        chain, messages, jax.random.uniform(jax.random.key(seed), shift.shape)
    )
    emission_weights = jnp.take_along_axis(chain.emissions, path[:, None], axis=1)[:, 0]
    transition_weights = chain.transitions[jnp.roll(path, 1, axis=0), path]
    return ScoredPaths(
        path[..., None], jnp.log(transition_weights * emission_weights / messages.scale)[..., None]
    )
