"""Conversion of n-gram counts to a Chinese restaurant franchise, and of draws to back-off tables.

A context is a restaurant, and an n-gram is one of its cells. ``models`` lists the pooled model's
counts, then each label's. All labels' n-grams of one length are concatenated in one layer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from slu_prob.inference.samplers.pitman_yor.franchise import FranchiseLayer
from slu_prob.inference.samplers.pitman_yor.joint import PitmanYorState
from slu_prob.inference.structured.ngram import ROOT
from slu_prob.models.lm.counts import NgramCounts, NgramTrie
from slu_prob.models.lm.table import BackoffTable, ModelEntries, interpolate_entries


class ModelSeating(NamedTuple):
    """Stored draws of one model. A seen n-gram that is not free has one customer and one table."""

    seen: UInt8[np.ndarray, " bytes"]  # one bit per trie node
    free: UInt8[np.ndarray, " bytes"]
    customers: Int[np.ndarray, "draws free"]
    tables: Int[np.ndarray, "draws free"]


def build_layers(models: Sequence[NgramCounts]) -> list[FranchiseLayer]:
    pooled, *labels = models
    layers: list[FranchiseLayer] = []
    for group in [[pooled], labels] if labels else [[pooled]]:
        observed = list(map(_count_observed, group))
        first_parents = np.zeros(len(group) + 1, int)
        for length in range(len(pooled.levels)):
            cells = []
            for model_index, (model, layer_values) in enumerate(zip(group, observed, strict=True)):
                level = model.levels[length]
                if length:
                    shift = first_parents[model_index] - model.levels[length - 1].start
                    links = model.prefixes[level] + shift, model.suffixes[level] + shift
                else:
                    unigrams = np.searchsorted(pooled.nodes, model.nodes[level]) - 1
                    links = np.full_like(unigrams, model_index), unigrams
                cells.append(np.array([*links, layer_values[level]], np.int32))
            first_parents = np.cumsum([0, *(layer_values.shape[1] for layer_values in cells)])
            layers.append(FranchiseLayer(len(layers) - 1 if length else 0, *np.hstack(cells)))
    return layers


def _count_observed(ngrams: NgramCounts) -> Int[np.ndarray, " seen"]:
    """Count the occurrences of each n-gram that are not the suffix of a longer n-gram."""
    longer = slice(ngrams.levels[0].stop, None)
    suffix_counts = np.bincount(ngrams.suffixes[longer], ngrams.counts[longer], len(ngrams.counts))
    return np.asarray(ngrams.counts - suffix_counts, int)


def split_seatings(
    models: Sequence[NgramCounts],
    free: Sequence[Bool[np.ndarray, " cells"]],
    draws: Sequence[PitmanYorState],
) -> list[ModelSeating]:
    """Split the layers of `build_layers` into one seating per model."""
    counts = np.array([(draw.customers, draw.tables) for draw in draws]).swapaxes(0, 1)
    cell_offsets, free_offsets = np.zeros((2, len(free)), int)
    seatings = []
    for model_index, model in enumerate(models):
        nodes, parts = [], []
        for k, level in enumerate(model.levels, _get_first_layer(model_index, len(model.levels))):
            cells = model.nodes[level]
            nodes.append(cells[free[k][cell_offsets[k] :][: len(cells)]])
            parts.append(counts[:, :, k, free_offsets[k] :][..., : len(nodes[-1])])
            cell_offsets[k] += len(cells)
            free_offsets[k] += len(nodes[-1])
        seen = _to_bitmask(model.nodes[model.counts > 0])
        model_counts = [
            x.astype(np.min_scalar_type(x.max(initial=0))) for x in np.concatenate(parts, -1)
        ]
        seatings.append(ModelSeating(seen, _to_bitmask(np.concatenate(nodes)), *model_counts))
    return seatings


def build_tables(
    trie: NgramTrie,
    seatings: Sequence[ModelSeating],
    discounts: Float[np.ndarray, "draws layers"],
    strengths: Float[np.ndarray, "draws layers"],
    groups: Sequence[Sequence[int]],
) -> list[BackoffTable]:
    """Return one table per group of draws, with the weights averaged over the group."""
    n_nodes, order = len(trie.words), len(trie.level_offsets) - 1
    uniform = 1 / trie.n_outcomes
    entries: list[list[ModelEntries]] = [[] for _ in groups]
    bases = np.full((len(groups), trie.level_offsets[1] - 1), uniform)
    for model_index, seating in enumerate(seatings):
        seen, free = (np.unpackbits(bits, count=n_nodes).view(bool) for bits in seating[:2])
        # A label's model differs from the uniform base on every word, so it stores all unigrams.
        nodes = np.flatnonzero(seen | (np.arange(n_nodes) < trie.level_offsets[1]))
        ngrams, free_indices = trie.select_nodes(nodes, seen[nodes]), np.flatnonzero(free[nodes])
        unigrams = ngrams.levels[0]
        layers = slice(_get_first_layer(model_index, order), None)
        for group, base, group_entries in zip(groups, bases, entries, strict=True):
            weights = np.zeros((2, len(nodes)))
            for draw in group:
                n, t = np.tile(ngrams.counts.astype(float), (2, 1))
                n[free_indices], t[free_indices] = seating.customers[draw], seating.tables[draw]
                weights += _compute_weights(
                    ngrams, n, t, discounts[draw, layers], strengths[draw, layers]
                )
            discounted, backoff_weights = weights / len(group)
            discounted[unigrams] += backoff_weights[ROOT] * (base - uniform)
            if model_index == 0:
                base += discounted[unigrams] + (backoff_weights[ROOT] - 1) * uniform
            group_entries.append(
                interpolate_entries(ngrams, discounted, backoff_weights, trie.n_outcomes)
            )
    return [BackoffTable.from_entries(trie, models) for models in entries]


def _compute_weights(
    ngrams: NgramCounts,
    customers: Float[np.ndarray, " seen"],
    tables: Float[np.ndarray, " seen"],
    discounts: Float[np.ndarray, " layers"],
    strengths: Float[np.ndarray, " layers"],
) -> Float[np.ndarray, "2 seen"]:
    """Return the discounted probabilities and the back-off weights.

    These are (n − d t) / (θ + N) for an n-gram and (θ + d T) / (θ + N) for a context.
    """
    discounted, backoff_weights = weights = np.zeros((2, len(customers)))
    backoff_weights[:] = 1
    contexts = slice(ROOT, 1)
    for level, discount, strength in zip(ngrams.levels, discounts, strengths, strict=False):
        context_index, n_contexts = (
            ngrams.prefixes[level] - contexts.start,
            contexts.stop - contexts.start,
        )
        discount_mass = float(discount) * tables[level]
        totals = float(strength) + np.bincount(context_index, customers[level], n_contexts)
        discounted[level] = (customers[level] - discount_mass) / totals[context_index]
        backoff_weights[contexts] = (
            float(strength) + np.bincount(context_index, discount_mass, n_contexts)
        ) / totals
        contexts = level
    return weights


def _get_first_layer(model: int, order: int) -> int:
    return order if model else 0


def _to_bitmask(nodes: Int[np.ndarray, " n"]) -> UInt8[np.ndarray, " bytes"]:
    """Return a packed bitmask of ``nodes``. `np.unpackbits` restores the trailing zeros."""
    return np.packbits(np.bincount(nodes, minlength=1) > 0)
