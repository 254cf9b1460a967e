"""Summary statistics of tagged utterances, for predictive checks."""

import numpy as np

from slu_prob.models.annotation.utterances import Annotation, shift_right


def compute_statistics(annotation: Annotation) -> dict[str, float]:
    """Return unweighted statistics. Slot statistics use only fully labelled utterances."""
    utterances, lengths = annotation.utterances, annotation.lengths
    ids, n_words = utterances.ids, len(utterances.words)
    bigrams = shift_right(ids, lengths, n_words) * n_words + ids
    summary = {
        "mean length": lengths.mean(),
        "spread of lengths": lengths.std(),
        "share of distinct words": len(np.unique(ids)) / len(ids),
        "share of distinct word pairs": len(np.unique(bigrams)) / len(ids),
    }
    if annotation.complete.any():
        labelled = annotation.select_rows(np.flatnonzero(annotation.complete))
        first, stop, slot_type = labelled.spans.T
        row, n_labelled = labelled.utterances.row[first], len(labelled.lengths)
        n_repeats = len(row) - len(np.unique(np.c_[row, slot_type], axis=0))
        summary |= {
            "slots per utterance": len(row) / n_labelled,
            "repeated slot types per utterance": n_repeats / n_labelled,
            "share of words in slots": (stop - first).sum() / labelled.lengths.sum(),
        }
    return {name: float(value) for name, value in summary.items()}
