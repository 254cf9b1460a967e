"""Probes: short texts whose predictions are traced at every sweep."""

from collections.abc import Sequence

import jax
import numpy as np
from scipy.sparse import csr_array

from slu_prob.data import encode
from slu_prob.inference.runtime.shapes import pad_array, round_to_bucket
from slu_prob.inference.samplers.ncrp.predictive import TreeProbes
from slu_prob.models.bayesian import select_spaced_indices
from slu_prob.models.features.ngrams import build_count_matrix

# The label probability of a longer probe saturates, and is useless as a diagnostic.
N_PROBES, PROBE_LENGTH = 8, 8
SMOOTHING = 0.1


def choose_probes(
    texts: Sequence[Sequence[str]] | None,
    documents: list[Sequence[str]],
    vocabulary: dict[str, int],
    counts: csr_array,
    allowed: np.ndarray,
    labels: list[str],
) -> tuple[TreeProbes, list[str]]:
    """Return the encoded probes and their names.

    The probes are ``texts`` or, if that is None, prefixes of evenly spaced ``documents``. Each
    traces the label that naive Bayes assigns it, so the choice is independent of the chains. That
    label is the suffix of the probe's name.
    """
    if texts is None:
        indices = select_spaced_indices(len(documents), N_PROBES).tolist()
        texts = [[w for w in documents[i] if w in vocabulary][:PROBE_LENGTH] for i in indices]
        names = [f"training text {index}" for index in indices]
    else:
        names = [" ".join(tokens) for tokens in texts]
    encoded = encode(texts, vocabulary)
    traced_labels = _predict_naive_bayes(
        build_count_matrix(encoded, len(vocabulary)), counts, allowed
    )
    if labels:
        names = [
            f"{name}: {labels[label]}" for name, label in zip(names, traced_labels, strict=True)
        ]

    lengths = pad_array(encoded.lengths, round_to_bucket(len(texts), N_PROBES))
    words = np.full((len(lengths), round_to_bucket(lengths.max(), PROBE_LENGTH)), -1, np.int32)
    words[np.arange(words.shape[1]) < lengths[:, None]] = encoded.values
    return TreeProbes(
        *jax.device_put([words, pad_array(traced_labels.astype(np.int32), len(words))])
    ), names


def _predict_naive_bayes(texts: csr_array, counts: csr_array, allowed: np.ndarray) -> np.ndarray:
    label_probs, words = allowed / allowed.sum(axis=1, keepdims=True), np.unique(texts.indices)
    totals = counts.sum(axis=1) @ label_probs + SMOOTHING * counts.shape[1]
    log_frequency = np.log((counts[:, words].T @ label_probs + SMOOTHING) / totals)
    return np.asarray((texts[:, words] @ log_frequency + np.log(label_probs.sum(axis=0))).argmax(1))
