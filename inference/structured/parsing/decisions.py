"""The probabilities of a step's two decisions, from forests of decision trees."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float

from slu_prob.inference.runtime.feature_table import sum_rows
from slu_prob.inference.runtime.numerics import lookup_rows
from slu_prob.inference.structured.parsing import derivation, log_linear
from slu_prob.inference.structured.parsing.derivation import Grammar, PartialParse, get_namespace
from slu_prob.inference.structured.parsing.log_linear import LogLinearScorer


class PackedForest(NamedTuple):
    """The concatenated nodes of several trees.

    A feature value above a node's threshold leads to ``child + 1``, and any other to ``child``. A
    leaf is its own child, with an infinite threshold.
    """

    roots: Any
    feature: Any
    threshold: Any
    child: Any
    row: Any  # of a leaf, in `leaves`
    leaves: Any  # (row, outcome): smoothed probabilities
    height: Any
    powers: Any  # exponents of the trees' mean probability and of the log-linear probability


class DecisionContext(NamedTuple):
    """The inputs of a decision."""

    features: Any  # (..., feature)
    scores: Any  # (..., outcome): log-linear scores, and -inf for illegal outcomes


def build_close_context(
    grammar: Grammar,
    scorer: LogLinearScorer,
    partial: PartialParse,
    word_sums: Any,
    word_features: Any,
) -> DecisionContext:
    """Build the context of the close decision, from the step's word sums and word features."""
    scores = log_linear.score_closes(
        _sum_context_rows(grammar, scorer, partial, word_sums), partial.labels
    )
    return _build_context(partial, word_features, scores, derivation.get_legal_closes(partial))


def build_open_context(
    grammar: Grammar,
    scorer: LogLinearScorer,
    partial: PartialParse,
    word_sums: Any,
    word_features: Any,
) -> DecisionContext:
    sums = _sum_context_rows(grammar, scorer, partial, word_sums)
    scores = log_linear.score_opens(sums, partial.used_columns, grammar.columns, *scorer[1:])
    return _build_context(
        partial, word_features, scores, derivation.get_legal_opens(grammar, partial)
    )


def log_probabilities(
    forest: PackedForest,
    context: DecisionContext,
    is_allowed: Bool[Array, "*batch outcome"] | bool = True,
) -> Float[Array, "*batch outcome"]:
    """Return log probabilities, normalised over the outcomes that are legal and ``is_allowed``."""
    total = sum_rows(forest.leaves, forest.row[_find_leaves(forest, context.features)])
    # XLA would fuse the logarithm with the gathers, and no longer vectorise it.
    total = lax.optimization_barrier(total)
    logs = forest.powers[0] * jnp.log(total) + forest.powers[1] * context.scores
    return jax.nn.log_softmax(jnp.where(is_allowed & (context.scores > -jnp.inf), logs, -jnp.inf))


def _find_leaves(forest: PackedForest, features: Array) -> Array:
    """Traverse all trees for all feature vectors in parallel, one level at a time."""
    shape = (*features.shape[:-1], len(forest.roots))
    flat = features.ravel()
    first = jnp.arange(0, flat.size, features.shape[-1]).repeat(len(forest.roots))

    def descend_level(_: int, node: Array) -> Array:
        value = lookup_rows(flat, first + lookup_rows(forest.feature, node))
        return lookup_rows(forest.child, node) + (value > lookup_rows(forest.threshold, node))

    roots = jnp.broadcast_to(forest.roots, shape).ravel()
    return jnp.reshape(lax.fori_loop(0, forest.height, descend_level, roots), shape)


def _sum_context_rows(
    grammar: Grammar, scorer: LogLinearScorer, partial: PartialParse, word_sums: Any
) -> Any:
    rows = log_linear.get_context_rows(grammar, partial)
    return sum((scorer.contexts[rows[..., n]] for n in range(rows.shape[-1])), word_sums)


def _build_context(
    partial: PartialParse, word_features: Any, scores: Any, legal: Any
) -> DecisionContext:
    xp = get_namespace(scores)
    scores = xp.where(legal, scores, -xp.inf)
    parse_features = [
        *derivation.extract_parse_features(partial),
        *log_linear.extract_score_features(scores),
    ]
    stacked = xp.stack([feature.astype(xp.float32) for feature in parse_features], -1)
    word_features = xp.broadcast_to(word_features, (*stacked.shape[:-1], word_features.shape[-1]))
    return DecisionContext(xp.concat([stacked, word_features], axis=-1), scores)
