"""Scoring of a word stream under many back-off n-gram models, with one trie lookup.

A back-off model's log probability is a sum over the n-grams that it stores:

    log p(w | h) = Σ log_ratio(n-gram ending at w) + Σ backoff(n-gram ending just before w)

where log_ratio(h w) = log p(w | h) − backoff(h) − log p(w | h without its first word). An n-gram
that a model lacks adds nothing, so models can share one trie and store only their own n-grams.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from slu_prob.inference.runtime.compilation import exported_jit
from slu_prob.inference.runtime.numerics import take_clipped

ROOT = 0
"""The node of the empty n-gram. Word ``w`` alone is node ``w + 1``."""
ABSENT = -1
"""A node that does not exist, or a word that matches nothing."""


class Trie(NamedTuple):
    """N-grams sorted by length, then word by word. A node's children extend it to the right."""

    words: Int[Array, " nodes"]
    child_offsets: Int[Array, " contexts+1"]


class NgramWeights(NamedTuple):
    """One entry for each node and each model that stores it, sorted by node, then model."""

    offsets: Int[Array, " nodes+1"]
    models: Int[Array, " entries"]
    log_ratios: Float[Array, " entries"]
    backoffs: Float[Array, " context_entries"]  # the longest n-grams, which come last, have none


@exported_jit(n_static=2)
def score_words(
    order: int,
    n_models: int,
    trie: Trie,
    weights: NgramWeights,
    words: Int[Array, " time"],
    starts: Bool[Array, " time"],
) -> Float[Array, "n_models time"]:
    """Return each word's log probability under the first ``n_models`` models.

    Parameters
    ----------
    order : int
        The maximum n-gram length.
    n_models : int
        The number of models to evaluate.
    trie : Trie
        The n-grams of all models.
    weights : NgramWeights
        Each model's log ratios and back-off weights.
    words : Array of shape (n_words,)
        The word ids of the concatenated texts.
    starts : Array of shape (n_words,)
        The mask of each text's first word, which is only context and scores 0.

    Returns
    -------
    Array of shape (n_models, n_words)
    """
    nodes = _find_ngrams(trie, words, starts, order)
    first = jnp.where(nodes == ABSENT, 0, weights.offsets[nodes])
    end = jnp.where(nodes == ABSENT, 0, weights.offsets[nodes + 1])

    # Each node's entries are sorted by model, so one cursor per node visits them all.
    def advance_cursor(cursor: Array, model: Array | int) -> Array:
        return cursor + ((cursor < end) & (take_clipped(weights.models, cursor) == model))

    # The next cursor is carried too, or XLA would look it up again for each of its uses.
    def score_model(
        cursors: tuple[Array, Array], model: Array
    ) -> tuple[tuple[Array, Array], Array]:
        cursor, next_cursor = cursors

        def sum_entries(values: Array, n_lengths: int) -> Array:
            terms = (
                jnp.where(next_cursor[k] > cursor[k], take_clipped(values, cursor[k]), 0)
                for k in range(n_lengths)
            )
            return sum(terms, jnp.zeros(len(words), values.dtype))

        root = weights.log_ratios[model] + weights.backoffs[model]  # every model stores it
        scores = sum_entries(weights.log_ratios, order) + jnp.roll(
            sum_entries(weights.backoffs, order - 1) + root, 1
        )
        return (next_cursor, advance_cursor(next_cursor, model + 1)), jnp.where(starts, 0, scores)

    return jax.lax.scan(score_model, (first, advance_cursor(first, 0)), jnp.arange(n_models))[1]


def _find_ngrams(
    trie: Trie, words: Int[Array, " time"], starts: Bool[Array, " time"], order: int
) -> Int[Array, "order time"]:
    """Return the node of the n-gram of each length, from 1 to ``order``, that ends at each word."""
    nodes = [jnp.where(words == ABSENT, ABSENT, words + 1)]
    for _ in range(order - 1):
        contexts = jnp.where(starts, ABSENT, jnp.roll(nodes[-1], 1))
        nodes.append(_find_children(trie, contexts, words))
    return jnp.stack(nodes)


def _find_children(
    trie: Trie, parents: Int[Array, " time"], words: Int[Array, " time"]
) -> Int[Array, " time"]:
    """Binary-search each parent's children for its word."""
    first = take_clipped(trie.child_offsets, parents)
    end = jnp.where(parents == ABSENT, first, take_clipped(trie.child_offsets, parents + 1))
    n_bits = 32 - jax.lax.clz(jnp.max(end - first))

    def bisect_step(step: Array, node: Array) -> Array:
        probe = node + (1 << (n_bits - 1 - step))
        return jnp.where((probe < end) & (take_clipped(trie.words, probe) <= words), probe, node)

    node = jax.lax.fori_loop(0, n_bits, bisect_step, first)
    return jnp.where((node < end) & (take_clipped(trie.words, node) == words), node, ABSENT)
