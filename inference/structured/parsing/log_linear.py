"""A log-linear model of both decisions, whose scores are features of the decision trees.

A feature has a row of weights: first `N_CLOSE_COLUMNS` columns for the brackets that would close,
and then the grammar's columns for those that would open. A step's ``word_sums`` is the sum of the
rows of its words' features. The partial parse adds context rows, which come first in the table.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from slu_prob.inference.runtime.numerics import matmul
from slu_prob.inference.structured.parsing.derivation import (
    NULL,
    Grammar,
    PartialParse,
    get_namespace,
)

# One column for any bracket, and one for each of the most frequent labels; the others share one.
N_CLOSE_COLUMNS = 32
_N_CONTEXTS = 7
_MAX_MARGIN = 20.0
_ILLEGAL_SCORE = -1e4  # finite, so that no margin is NaN


class LogLinearScorer(NamedTuple):
    """All weights except those of the word features."""

    contexts: Any  # (row, column)
    bias: Any  # (chain,)
    label_pair_weights: Any  # (column, column): the effect of a used label on another's score


def count_context_rows(grammar: Grammar) -> int:
    return 1 + _N_CONTEXTS * _get_block_size(grammar)


def get_context_rows(grammar: Grammar, partial: PartialParse) -> Any:
    xp = get_namespace(partial.depth)
    age = partial.get_at_level(partial.ages, partial.depth - 1)
    values = [
        partial.labels[..., 0],
        partial.get_label() * 4 + xp.minimum(age, 3),
        partial.get_label(1),
        partial.sibling * 4 + xp.minimum(partial.gap, 3),
        partial.last_chain,
        partial.previous_chain,
        xp.minimum(age, 15),
    ]
    return xp.stack(values, -1) + np.arange(
        1, count_context_rows(grammar), _get_block_size(grammar), dtype=np.int32
    )


def score_closes(sums: Any, labels: Any) -> Any:
    """Score each close outcome from the row ``sums``. Each closed bracket adds its column."""
    xp, depth = get_namespace(sums), labels.shape[-1]
    bracket_scores = xp.take_along_axis(sums, xp.minimum(labels, N_CLOSE_COLUMNS - 1), axis=-1) * (
        labels != NULL
    )
    suffix_sums = _multiply_matrices(bracket_scores, np.tri(depth, dtype=np.float32))
    return (suffix_sums + sums[..., :1]) * (np.arange(depth) != NULL)


def score_opens(sums: Any, used: Any, columns: Any, bias: Any, label_pair_weights: Any) -> Any:
    """Score each chain from the row ``sums`` and the ``used`` columns."""
    by_column = sums[..., N_CLOSE_COLUMNS:] + _multiply_matrices(
        used.astype(np.float32), label_pair_weights
    )
    return _multiply_matrices(by_column, columns.T) + bias


def extract_score_features(scores: Any) -> list[Any]:
    """Return the two best outcomes except `NULL`, and their margins. Illegal scores are -inf."""
    xp, outcomes = get_namespace(scores), np.arange(scores.shape[-1], dtype=np.float32)
    remaining = scores = xp.maximum(scores, _ILLEGAL_SCORE)
    top_outcome, ranked = xp.zeros_like(scores[..., :1]), []
    for _ in range(2):
        remaining = xp.where(outcomes == top_outcome, _ILLEGAL_SCORE, remaining)
        top_score = remaining.max(-1, keepdims=True)
        # This is faster than argmax.
        top_outcome = xp.where(remaining == top_score, outcomes, np.inf).min(-1, keepdims=True)
        ranked += [top_outcome[..., 0], top_score[..., 0]]
    best, best_score, second, second_score = ranked
    margins = best_score - scores[..., NULL], best_score - second_score
    return [best, second, *(xp.clip(margin, -_MAX_MARGIN, _MAX_MARGIN) for margin in margins)]


class DecisionTargets(NamedTuple):
    """The targets of one of the two decisions, for each training step."""

    legal: Any
    outcome: Any
    weight: Any


def log_loss(
    sums: tuple[Array, Array, Array],
    dense: tuple[Array, Array, Array],
    data: tuple[Array, Array, DecisionTargets, DecisionTargets],
) -> Array:
    """Return the weighted log loss of both decisions, as an `adagrad.Loss`.

    The grammar's columns are passed with the dense weights, but receive no gradient.
    """
    word_sums, close_sums, open_sums = sums
    (columns, bias, label_pair_weights), (labels, used, closes, opens) = dense, data
    columns = jax.lax.stop_gradient(columns)
    close_scores = score_closes(word_sums + close_sums, labels)
    open_scores = score_opens(word_sums + open_sums, used, columns, bias, label_pair_weights)
    return _log_loss(close_scores, closes) + _log_loss(open_scores, opens)


def _log_loss(scores: Array, decisions: DecisionTargets) -> Array:
    is_target = decisions.outcome[:, None] == jnp.arange(scores.shape[1])
    logs = jax.nn.log_softmax(jnp.where(decisions.legal | is_target, scores, -jnp.inf))
    return -matmul(jnp.where(is_target, logs, 0).sum(1), decisions.weight)


def _multiply_matrices(left: Any, right: Any) -> Any:
    return left @ right if get_namespace(left) is np else matmul(left, right)


def _get_block_size(grammar: Grammar) -> int:
    n_labels, n_chains = grammar.opens.shape
    return int(max(4 * n_labels, n_chains))
