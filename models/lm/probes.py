"""Lookup of probe texts in the Pitman-Yor sampler's cells, so that every sweep can score them."""

from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Bool, Int

from slu_prob.data import Ragged
from slu_prob.inference.runtime.shapes import round_to_bucket
from slu_prob.inference.samplers.pitman_yor.probes import NONE, WordProbes
from slu_prob.inference.structured.ngram import ABSENT, ROOT
from slu_prob.models.lm.counts import NgramCounts, NgramTrie


def locate_probes(
    stream: Ragged,
    trie: NgramTrie,
    models: Sequence[NgramCounts],
    free: Sequence[Bool[np.ndarray, " cells"]],
) -> WordProbes:
    """Return the cells of each probe word. In label layers, text i uses label i, cyclically."""
    pooled, *labels = models
    order, n_words = len(pooled.levels), len(stream.values)
    contexts, ngrams = _find_nodes(stream, trie)
    text = np.repeat(np.arange(len(stream.lengths)), stream.lengths)
    indices = np.zeros((4, len(free), round_to_bucket(n_words, min_size=128)), np.int32)
    for k, is_free in enumerate(free):
        group, length, offset = [pooled] if k < order else labels, k % order, 0
        free_cells = np.flatnonzero(is_free)
        for model_index, model in enumerate(group[: len(stream.lengths)]):
            positions = np.flatnonzero(text % len(group) == model_index)
            level = model.levels[length]
            prefixes = model.nodes[model.prefixes[level]]
            cell, is_single = _find_runs(
                model.nodes[level], ngrams[length, positions], free_cells - offset
            )
            neighbour, n_dishes = _find_runs(
                prefixes, contexts[length, positions], free_cells - offset
            )
            # The unigram `<s>` is the only cell without a customer.
            indices[:, k, positions] = cell, is_single, neighbour, n_dishes - (length == 0)
            offset += len(prefixes)
    return WordProbes(*jax.device_put(list(indices)))


def _find_runs(
    values: Int[np.ndarray, " cells"],
    queries: Int[np.ndarray, " n"],
    free: Int[np.ndarray, " free"],
) -> tuple[Int[np.ndarray, " n"], Int[np.ndarray, " n"]]:
    """Return the first free cell and the length of each query's run in the sorted ``values``."""
    start, stop = np.searchsorted(values, [queries, queries + 1])
    first, end = np.searchsorted(free, [start, stop])
    return np.where(first < end, first, NONE), stop - start


def _find_nodes(
    stream: Ragged, trie: NgramTrie
) -> tuple[Int[np.ndarray, "order words"], Int[np.ndarray, "order words"]]:
    """Return each word's context node and n-gram node, by n-gram length. Either may be ABSENT."""
    n_words = np.int64(trie.level_offsets[1])
    keys = trie.prefixes * n_words + trie.words
    contexts, ngrams = [np.full_like(stream.values, ROOT)], []
    for _ in trie.level_offsets[1:]:
        queries = contexts[-1] * n_words + stream.values
        nodes = np.searchsorted(keys[:-1], queries).astype(np.int32)
        ngrams.append(np.where((keys[nodes] == queries) & (contexts[-1] != ABSENT), nodes, ABSENT))
        contexts.append(np.roll(ngrams[-1], 1))
        contexts[-1][stream.offsets[:-1]] = ABSENT
    return np.array(contexts[:-1]), np.array(ngrams)
