"""Statistics of observed or simulated documents, for predictive checks."""

from collections.abc import Sequence

import numpy as np

from slu_prob.data import build_vocabulary, encode
from slu_prob.models.features.ngrams import build_count_matrix


def compute_text_statistics(
    token_lists: Sequence[Sequence[str]], labels: Sequence[Sequence[str]]
) -> dict[str, float]:
    """Compute named statistics of a corpus.

    Label statistics use only documents with exactly one label, as simulated documents have.
    """
    vocabulary = build_vocabulary(token_lists)
    counts = build_count_matrix(encode(token_lists, vocabulary), len(vocabulary))
    n_tokens, frequencies, present = max(counts.sum(), 1), counts.sum(axis=0), counts.sign()
    statistics = {
        "distinct words": len(vocabulary),
        "share of the ten commonest words": np.sort(frequencies)[-10:].sum() / n_tokens,
        "share of repeats within a text": (counts.sum() - counts.nnz) / n_tokens,
    }
    names, single_labels = (
        build_vocabulary(labels),
        [document_labels if len(document_labels) == 1 else () for document_labels in labels],
    )
    label_matrix = build_count_matrix(encode(single_labels, names), len(names))
    if label_matrix.nnz:
        statistics["share of the commonest label"] = (
            label_matrix.sum(axis=0).max() / label_matrix.nnz
        )

    pairs = np.triu_indices(len(token_lists), 1)
    overlap, same_label = ((rows @ rows.T).toarray()[pairs] for rows in (present, label_matrix))
    if len(overlap):
        statistics["words that two texts share"] = overlap.mean()
    if same_label.any():
        statistics["words that two texts of one label share"] = overlap[same_label > 0].mean()
    return {name: float(value) for name, value in statistics.items()}
