"""Sparse back-off table that stores several n-gram models and scores texts under all of them.

All models share one trie, whose nodes list only the models that contain the n-gram, so the size
grows with the corpus and not with n-grams times labels. Weights are float32; `BackoffLM` sums them
per text in float64. `slu_prob.inference.structured.ngram` defines the trie and the log ratios that
are stored instead of probabilities.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import jax
import numpy as np
from jaxtyping import Float, Int

from slu_prob.data import Ragged
from slu_prob.inference.runtime.profile import get_device_profile
from slu_prob.inference.runtime.shapes import pad_array, round_to_bucket, round_to_fine_bucket
from slu_prob.inference.structured.ngram import ABSENT, ROOT, NgramWeights, Trie, score_words
from slu_prob.models.base.concurrency import map_in_threads
from slu_prob.models.lm.counts import NgramCounts, NgramTrie

_MAX_PENDING_WORDS = 1 << 18  # bounds the memory of scores that are not yet consumed
# Longer arrays are not padded: they are rare, and every process would have to copy them.
_PADDING_LENGTH_LIMIT = 1 << 21


class ModelEntries(NamedTuple):
    """Entries of one model, as natural logs. The root's log ratio applies to every word."""

    nodes: Int[np.ndarray, " stored"]
    log_ratios: Float[np.ndarray, " stored"]
    backoffs: Float[np.ndarray, " stored"]


def interpolate_entries(
    ngrams: NgramCounts,
    discounted: Float[np.ndarray, " seen"],
    backoff_weights: Float[np.ndarray, " seen"],
    n_outcomes: int,
) -> ModelEntries:
    """Return the entries of an interpolated model whose base distribution is uniform.

    p(w | h) = discounted(h w) + backoff_weights(h) · p(w | h without its first word)
    """
    probabilities, ratios = np.empty((2, len(discounted)))
    probabilities[ROOT] = ratios[ROOT] = 1 / n_outcomes
    for level in ngrams.levels:
        inherited = backoff_weights[ngrams.prefixes[level]] * probabilities[ngrams.suffixes[level]]
        probabilities[level] = discounted[level] + inherited
        ratios[level] = probabilities[level] / inherited
    log_ratios, backoffs = (
        np.log(ratios, dtype=np.float32),
        np.log(backoff_weights, dtype=np.float32),
    )
    return ModelEntries(ngrams.nodes, log_ratios, backoffs)


@dataclass(frozen=True, eq=False)
class BackoffTable:
    """Several back-off models on one trie. It stores sizes, which need fewer bytes than offsets."""

    level_offsets: Int[np.ndarray, " order+1"]  # first node of each length, then the node count
    words: Int[np.ndarray, " nodes"]
    n_children: Int[np.ndarray, " contexts"]
    n_entries: Int[np.ndarray, " nodes"]
    models: Int[np.ndarray, " entries"]
    log_ratios: Float[np.ndarray, " entries"]
    backoffs: Float[np.ndarray, " context_entries"]

    @classmethod
    def from_entries(cls, trie: NgramTrie, models: Sequence[ModelEntries]) -> Self:
        """Interleave the models' entries on the trie."""
        level_offsets, words, prefixes, _ = trie
        n_contexts = level_offsets[-2]
        n_entries = np.zeros(len(words), np.min_scalar_type(len(models)))
        for entries in models:
            n_entries[entries.nodes] += 1
        offsets = _compute_offsets(n_entries)
        model_indices = np.empty(offsets[-1], n_entries.dtype)
        log_ratios = np.empty(offsets[-1], np.float32)
        backoffs = np.empty(offsets[n_contexts], np.float32)
        for model, entries in enumerate(models):
            indices = offsets[entries.nodes]
            offsets[entries.nodes] = indices + 1
            model_indices[indices], log_ratios[indices] = model, entries.log_ratios
            contexts = slice(np.searchsorted(entries.nodes, n_contexts))
            backoffs[indices[contexts]] = entries.backoffs[contexts]
        n_children = np.bincount(prefixes[1:], minlength=n_contexts).astype(np.int32)
        words = words.astype(np.min_scalar_type(-level_offsets[1]))
        return cls(
            np.array(level_offsets),
            words,
            n_children,
            n_entries,
            model_indices,
            log_ratios,
            backoffs,
        )

    @property
    def order(self) -> int:
        return len(self.level_offsets) - 1

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the constructor arguments of this table."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def select_model(self, model: int) -> Self:
        """Return a table that contains only the model at index ``model``."""
        indices = np.flatnonzero(self.models == model)
        return replace(
            self,
            n_entries=np.diff(np.searchsorted(indices, _compute_offsets(self.n_entries))),
            models=np.zeros(len(indices), np.uint8),
            log_ratios=self.log_ratios[indices],
            backoffs=self.backoffs[indices[indices < len(self.backoffs)]],
        )

    def get_ngram_words(
        self, nodes: Int[np.ndarray, " n"], length: int
    ) -> Int[np.ndarray, "n length"]:
        """Return the word ids of ``nodes``, which must all be n-grams of the given ``length``."""
        child_offsets = 1 + _compute_offsets(self.n_children)
        words = np.empty((len(nodes), length), np.int32)
        for position in reversed(range(length)):
            words[:, position] = self.words[nodes]
            nodes = np.searchsorted(child_offsets, nodes, side="right") - 1
        return words

    @cached_property
    def _device_arrays(self) -> tuple[Trie, NgramWeights]:
        """Device arrays, padded so that tables of similar size share a compilation."""
        words = self.words.astype(np.promote_types(self.words.dtype, np.int16), copy=False)
        trie = [words, 1 + _compute_offsets(self.n_children)]
        weights = [_compute_offsets(self.n_entries), self.models, self.log_ratios, self.backoffs]
        return Trie(*map(_to_device, trie)), NgramWeights(*map(_to_device, weights))


def score_stream(
    tables: Sequence[BackoffTable], stream: Ragged, n_models: int
) -> Iterator[tuple[int, Float[np.ndarray, "n_models window"]]]:
    """Yield each window's start position and its words' log probabilities.

    Probabilities are averaged over ``tables`` before the log is taken.
    """
    n_words, order = len(stream.values), tables[0].order
    sizes = get_device_profile().ngram_window_sizes
    window = next((size for size in sizes if size >= n_words + order), sizes[-1])
    words = np.full(order + n_words + window, ABSENT, np.int32)
    words[order : order + n_words] = stream.values
    starts = words == ABSENT
    starts[order + stream.offsets] = True
    # In a short window, padding the model count costs microseconds; recompiling costs about 0.5 s.
    n_scored = round_to_bucket(n_models) if window <= sizes[1] and n_models <= 32 else n_models
    device_tables = [table._device_arrays for table in tables]

    def score_window(start: int) -> tuple[int, np.ndarray]:
        # These are host arrays, not device arrays.
        inputs: list[Any] = [x[start : start + window] for x in (words, starts)]
        table_scores = [score_words(order, n_scored, *arrays, *inputs) for arrays in device_tables]
        scores = (
            np.logaddexp.reduce(table_scores) - np.log(len(table_scores))
            if table_scores[1:]
            else np.asarray(table_scores[0])
        )
        return start, scores[:n_models, order : order + n_words - start]

    # XLA runs a window's lookups on one core, so windows are scored in parallel threads.
    window_starts = range(0, n_words, window - order)
    group_size = max(_MAX_PENDING_WORDS // window, 1)
    for group in range(0, len(window_starts), group_size):
        yield from map_in_threads(score_window, window_starts[group : group + group_size])


def _compute_offsets(sizes: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n+1"]:
    return np.cumulative_sum(sizes, dtype=np.int32, include_initial=True)


def _to_device(array: np.ndarray) -> jax.Array:
    if len(array) < _PADDING_LENGTH_LIMIT:
        array = pad_array(array, round_to_fine_bucket(len(array), min_size=1 << 16))
    return cast(jax.Array, jax.device_put(array))
