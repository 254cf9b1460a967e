"""Beam search over derivations, for a batch of utterances.

All derivations of an utterance have the same steps, so the scores in a beam are always comparable.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from slu_prob.inference.runtime.compilation import exported_jit
from slu_prob.inference.structured.parsing import decisions, derivation
from slu_prob.inference.structured.parsing.decisions import PackedForest
from slu_prob.inference.structured.parsing.derivation import NULL, Grammar, PartialParse
from slu_prob.inference.structured.parsing.log_linear import LogLinearScorer

# The log probability of a bracket that a constraint requires and the grammar does not allow.
FORCED_LOG_PROB = -30.0


class ParserWeights(NamedTuple):
    grammar: Grammar
    scorer: LogLinearScorer
    close_forest: PackedForest
    open_forest: PackedForest


class StepInputs(NamedTuple):
    """The word inputs and the caller's constraints at each step.

    ``can_open`` masks the chains that open the root or a child of it. ``can_continue`` is whether
    such a child may stay open through the step, and ``can_return_to_root`` is whether the parse may
    close all brackets but the root.
    """

    word_sums: Any
    word_features: Any
    word: Any
    can_open: Any
    can_continue: Any
    can_return_to_root: Any


class Beam(NamedTuple):
    """Hypotheses by (utterance, rank), best first. An empty entry has a score of -inf."""

    partial: PartialParse
    score: Any


class Backpointers(NamedTuple):
    """Each hypothesis's previous rank and its two decisions, by (step, utterance, rank)."""

    parent: Any
    kept_depth: Any
    chain: Any


def initialize_beam(grammar: Grammar, n_utterances: int, width: int) -> Beam:
    """Return a beam of ``width`` entries per utterance, with only the empty parse in each."""
    score = np.full((n_utterances, width), -np.inf, np.float32)
    score[:, 0] = 0
    return Beam(derivation.initialize_parse(grammar, score.shape), score)


@exported_jit()
def advance_beam(
    parser: ParserWeights, beam: Beam, steps: StepInputs, n_steps: Any
) -> tuple[Beam, Backpointers, Array]:
    """Advance the beam through the first ``n_steps`` of ``steps``.

    Parameters
    ----------
    parser : ParserWeights
        The grammar and the models of both decisions.
    beam : Beam
        The current hypotheses.
    steps : StepInputs
        Arrays whose leading axes are (step, utterance).
    n_steps : int
        The number of steps to run.

    Returns
    -------
    beam : Beam
        The hypotheses after the last step.
    backpointers : Backpointers
        The decisions of each step.
    scores : Array of shape (max_steps, n_utterances, width)
        The scores after each step, since utterances end at different steps.
    """

    def run_step(step_index: Array, carry: tuple[Beam, Any]) -> tuple[Beam, Any]:
        beam, history = carry
        beam, backpointers = _decode_step(
            parser, beam, jax.tree.map(lambda leaf: leaf[step_index][:, None], steps)
        )
        return beam, jax.tree.map(
            lambda buffer, new: buffer.at[step_index].set(new), history, (backpointers, beam.score)
        )

    shape = (len(steps.word), *beam.score.shape)
    history = Backpointers(*jnp.zeros((3, *shape), jnp.int32)), jnp.zeros(shape, beam.score.dtype)
    beam, (backpointers, scores) = lax.fori_loop(0, n_steps, run_step, (beam, history))
    return beam, backpointers, scores


def _decode_step(parser: ParserWeights, beam: Beam, step: StepInputs) -> tuple[Beam, Backpointers]:
    grammar, scorer, close_forest, open_forest = parser
    word_inputs = step.word_sums, step.word_features

    context = decisions.build_close_context(grammar, scorer, beam.partial, *word_inputs)
    log_probs = decisions.log_probabilities(close_forest, context)
    outcomes = jnp.arange(log_probs.shape[-1])
    depths = jnp.where(outcomes == NULL, beam.partial.depth[..., None], outcomes)
    is_allowed = jnp.where(
        depths > 1, step.can_continue[..., None], step.can_return_to_root[..., None]
    )
    beam, close_parent, outcome = _prune_beam(beam, jnp.where(is_allowed, log_probs, -jnp.inf))
    kept_depth = jnp.where(outcome == NULL, beam.partial.depth, outcome)
    beam = beam._replace(partial=derivation.close_brackets(beam.partial, kept_depth))

    context = decisions.build_open_context(grammar, scorer, beam.partial, *word_inputs)
    # The root's distribution is renormalised over the allowed chains, which conditions on the
    # constraint exactly.
    log_probs = decisions.log_probabilities(
        open_forest, context, step.can_open | (kept_depth > 0)[..., None]
    )
    is_required = (kept_depth == 1) & ~step.can_open[..., NULL]
    log_probs = jnp.maximum(log_probs, jnp.where(is_required, FORCED_LOG_PROB, -jnp.inf)[..., None])
    is_allowed = step.can_open | (kept_depth > 1)[..., None]
    beam, parent, chain = _prune_beam(beam, jnp.where(is_allowed, log_probs, -jnp.inf))
    backpointers = Backpointers(_gather_by_rank(close_parent, parent), beam.partial.depth, chain)
    return Beam(
        derivation.open_chain(grammar, beam.partial, chain, step.word), beam.score
    ), backpointers


def _prune_beam(beam: Beam, log_probs: Array) -> tuple[Beam, Array, Array]:
    """Select the best continuations, without applying them: return beam, parents and outcomes."""
    n_utterances, width, n_outcomes = log_probs.shape
    score, best = lax.top_k((beam.score[..., None] + log_probs).reshape(n_utterances, -1), width)
    parent = best // n_outcomes
    # An empty entry takes the outcome NULL, which changes no bracket.
    outcome = jnp.where(score > -jnp.inf, best % n_outcomes, NULL)
    partial = jax.tree.map(lambda leaf: _gather_by_rank(leaf, parent), beam.partial)
    return Beam(partial, score), parent, outcome


def _gather_by_rank(values: Array, rank: Array) -> Array:
    return values[jnp.arange(len(rank))[:, None], rank]
