"""Linear-chain inference, built on one forward recursion over a semiring.

The last axis indexes packed sequences, so the recursion is vectorised even with few states. State 0
is the boundary state, which may follow itself. Each packed sequence starts from it, and the last
step allows no other state. Utterances of unequal length are concatenated in a packed sequence,
separated by such boundary steps, so no mask is needed. See Goodman, "Semiring Parsing".
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from slu_prob.inference.runtime.compilation import exported_jit
from slu_prob.inference.runtime.numerics import cumulative_sum, lookup_rows
from slu_prob.inference.runtime.profile import get_device_profile
from slu_prob.inference.structured.semiring import MAX, MAX_UNROLLED_STATES, SUM, BinaryOp, Semiring

Path = Int[Array, "step sequence"]
StateValues = Float[Array, "step state sequence"]

MIN_LOG_WEIGHT = -30.0  # in nats; `to_weights` clamps to it so that no legal path underflows


class LinearChain(NamedTuple):
    """The potentials of a batch of linear chains.

    A path's value is the semiring product of its transitions and emissions. `MAX` takes log scores,
    where -inf forbids a state or transition. `SUM` takes non-negative weights.

    Attributes
    ----------
    transitions : Array of shape (state, state)
        The potential of each (previous state, next state) pair.
    emissions : Array of shape (step, state, sequence)
        The potential of each state at each step.
    """

    transitions: Float[Array, "state state"]
    emissions: StateValues


class Messages(NamedTuple):
    """The messages of a forward or backward recursion.

    Attributes
    ----------
    incoming : Array of shape (step, state, sequence)
        Each state's value before the step's emission.
    outgoing : Array of shape (step, state, sequence)
        Each state's value after the emission, divided by ``scale`` to keep long chains precise.
    scale : Array of shape (step, sequence)
        The semiring sum over states after the emission. Its semiring product over steps is the
        normaliser under `SUM`, and the best score under `MAX`.
    """

    incoming: StateValues
    outgoing: StateValues
    scale: Float[Array, "step sequence"]


def get_max_sequences(n_steps: int, n_states: int) -> int:
    """Return the maximum number of packed sequences per batch on the current device.

    The device profile limits steps times sequences times states, so that a batch fits in a CPU's
    cache or saturates an accelerator.
    """
    n_values = get_device_profile().chain_batch_values
    return n_values // (n_steps * n_states)


def to_weights(scores: LinearChain) -> tuple[LinearChain, Float[Array, "step sequence"]]:
    """Convert log scores to weights of at most 1, for use under `SUM`.

    Sums run in float32. So that a path forced by pins cannot underflow, a finite score is clamped
    to at most 30 nats below the step's best emission or, for a transition, the best transition.

    Parameters
    ----------
    scores : LinearChain
        Log scores.

    Returns
    -------
    chain : LinearChain
        Weights, which are 0 where the score is -inf.
    shift : Array of shape (step, sequence)
        The log of the factor by which each step's weights were divided.
    """

    def to_weight(logs: Array) -> Array:
        return jnp.where(logs > -jnp.inf, jnp.exp(jnp.maximum(logs, MIN_LOG_WEIGHT)), 0)

    transition_shift = scores.transitions.max()
    emission_shift = MAX.total(scores.emissions, -2)
    shifted = scores.transitions - transition_shift, scores.emissions - emission_shift[:, None]
    return LinearChain(*map(to_weight, shifted)), transition_shift + emission_shift


def forward(semiring: Semiring, chain: LinearChain, reverse: bool = False) -> Messages:
    """Run the forward recursion.

    Parameters
    ----------
    semiring : Semiring
        `SUM` or `MAX`.
    chain : LinearChain
        Weights under `SUM`, or log scores under `MAX`.
    reverse : bool
        Whether to scan from the last step to the first.

    Returns
    -------
    Messages
        The messages of every step.
    """

    # The carry is one array, normalised in the next step, so each step fuses into a single loop.
    def forward_step(emitted: Array, emission: Array) -> tuple[Array, tuple[Array, Array]]:
        propagated = semiring.step(chain.transitions, emitted, 0)
        incoming = semiring.divide(propagated, semiring.total(emitted, -2))
        emitted = semiring.multiply(incoming, emission)
        return emitted, (incoming, emitted)

    boundary = jnp.full(chain.emissions.shape[1:], semiring.zero).at[0].set(semiring.one)
    incoming, emitted = lax.scan(forward_step, boundary, chain.emissions, reverse=reverse)[1]
    scale = semiring.total(emitted, -2)
    return Messages(incoming, semiring.divide(emitted, scale[:, None]), scale)


def backward(semiring: Semiring, chain: LinearChain) -> Messages:
    """Run `forward` in reverse, so that ``incoming`` is the value of all steps after each step."""
    return forward(semiring, LinearChain(chain.transitions.T, chain.emissions), reverse=True)


def compute_marginals(forward_messages: Messages, backward_messages: Messages) -> StateValues:
    """Return the state marginals of each step, from `forward` and `backward` under `SUM`."""
    joint = forward_messages.outgoing * backward_messages.incoming
    return joint / SUM.total(joint, -2)[:, None]


@exported_jit()
def forward_backward(
    transitions: Float[Array, "state state"],
    emission_table: Float[Array, "symbol state"],
    symbols: Int[Array, "step sequence"],
) -> tuple[Float[Array, ""], Float[Array, "sequence step state-1"]]:
    """Run the forward-backward algorithm for a categorical HMM.

    Parameters
    ----------
    transitions : Array of shape (state, state)
        The probability of each next state (column) given the previous state (row).
    emission_table : Array of shape (symbol, state)
        The probability of each symbol given each state.
    symbols : Array of shape (step, sequence)
        The observed symbols. Each packed sequence must end with a symbol that only state 0 emits.

    Returns
    -------
    log_likelihood : Array of shape ()
        The log-likelihood, summed over all packed sequences.
    marginals : Array of shape (sequence, step, state - 1)
        The posterior probability of every state except state 0.
    """
    chain = LinearChain(transitions, lookup_rows(emission_table, symbols).swapaxes(1, 2))
    forward_messages = forward(SUM, chain)
    marginals = compute_marginals(forward_messages, backward(SUM, chain))
    return jnp.log(forward_messages.scale).sum(), marginals[:, 1:].transpose(2, 0, 1)


def find_best_path(chain: LinearChain, forward_messages: Messages) -> Path:
    """Return the Viterbi path of each packed sequence.

    Parameters
    ----------
    chain : LinearChain
        Log scores.
    forward_messages : Messages
        The result of ``forward(MAX, chain)``.

    Returns
    -------
    Array of shape (step, sequence)
        The state at each step.
    """
    return _trace_back(MAX, chain, forward_messages, lambda scores, _: scores.argmax(axis=0), None)


def sample_path(
    chain: LinearChain, forward_messages: Messages, uniforms: Float[Array, "step sequence"]
) -> Path:
    """Sample one path per packed sequence by backward sampling.

    Parameters
    ----------
    chain : LinearChain
        Weights.
    forward_messages : Messages
        The result of ``forward(SUM, chain)``.
    uniforms : Array of shape (step, sequence)
        Uniform variates in [0, 1).

    Returns
    -------
    Array of shape (step, sequence)
        The state at each step.
    """
    return _trace_back(SUM, chain, forward_messages, _invert_cdf, uniforms)


def _trace_back(
    semiring: Semiring,
    chain: LinearChain,
    forward_messages: Messages,
    select_state: BinaryOp,
    noise: Array | None,
) -> Path:
    """Select each step's state given the next state, from the last step to the first."""

    def backward_step(next_state: Array, inputs: tuple[Array, Any]) -> tuple[Array, Array]:
        state = select_state(
            semiring.multiply(inputs[0], lookup_rows(chain.transitions.T, next_state).T), inputs[1]
        )
        return state, state

    final_state = jnp.zeros(forward_messages.outgoing.shape[-1], int)
    return lax.scan(backward_step, final_state, (forward_messages.outgoing, noise), reverse=True)[1]


def _invert_cdf(weights: Array, uniform: Array) -> Array:
    """Return the last state of positive weight whose exclusive CDF is at most ``uniform``."""
    target = uniform * SUM.total(weights, 0)
    if len(weights) > MAX_UNROLLED_STATES:
        cumulative = cumulative_sum(jnp.pad(weights[:-1].T, [(0, 0), (1, 0)])).T
        is_candidate = (weights > 0) & (cumulative <= target)
        return MAX.total(jnp.where(is_candidate, jnp.arange(len(weights))[:, None], 0), 0)
    selected_state, cumulative = jnp.zeros(target.shape, int), jnp.zeros_like(target)
    for state, weight in enumerate(weights):
        selected_state, cumulative = (
            jnp.where((weight > 0) & (cumulative <= target), state, selected_state),
            cumulative + weight,
        )
    return selected_state
