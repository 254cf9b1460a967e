"""Conversion of semi-Markov segmentations and marginals to spans."""

import numpy as np

from slu_prob.inference.structured.semi_crf import FIRST_TYPE
from slu_prob.inference.structured.semi_markov import Segmentation, SegmentMarginals
from slu_prob.models.annotation.spans import TokenSpans


def extract_spans(segmentation: Segmentation) -> tuple[np.ndarray, ...]:
    """Return each slot's first-token indices (..., sequence, step), length and type."""
    label, depth = (np.asarray(array).swapaxes(-1, -2) for array in segmentation)
    # A packed sequence ends with a boundary, so a segment follows every slot.
    [first] = (depth.ravel() == 0).nonzero()
    slot_type = label.take(first) - FIRST_TYPE
    [slots] = (slot_type >= 0).nonzero()
    indices = np.unravel_index(first[slots], label.shape)
    return *indices, first.take(slots + 1, mode="clip") - first[slots], slot_type[slots]


def find_spans(
    tokens: np.ndarray, best: Segmentation, marginals: SegmentMarginals, min_probability: float
) -> TokenSpans:
    """Return the best segmentation's spans and, if ``min_probability < 1``, all that reach it."""
    p_end, p_stay = map(np.asarray, marginals)
    max_depth = p_end.shape[1] - 1
    sequence, first, length, slot_type = extract_spans(best)
    last, label = first + length - 1, slot_type + FIRST_TYPE
    depth = np.minimum(length - 1, max_depth)
    if min_probability < 1:
        is_selected = p_end >= min_probability
        is_selected[..., :FIRST_TYPE] = False
        best_indices = np.ravel_multi_index((last, depth, sequence, label), p_end.shape)
        is_selected.put(best_indices, True)
        [indices] = is_selected.ravel().nonzero()
        last, depth, sequence, label = np.unravel_index(indices, p_end.shape)
        length, best_lengths = np.zeros(len(indices), int), length
        length[indices.searchsorted(best_indices)] = best_lengths

    # Extend each span backward while it is on the best path or can still reach min_probability.
    p_suffix, size, parts = p_end[last, depth, sequence, label], depth + 1, list[TokenSpans]()
    while True:
        p_longer = (
            p_suffix * (depth == max_depth) * p_stay[last - (len(parts) + 1), sequence, label]
        )
        edges = tokens[last - size + 1, sequence], tokens[last, sequence]
        parts.append(TokenSpans(*edges, label - FIRST_TYPE, p_suffix - p_longer, size == length))
        [active] = ((size < length) | (p_longer >= min_probability)).nonzero()
        if not len(active):
            break
        last, depth, sequence, label, length, p_suffix, size = (
            column[active] for column in (last, depth, sequence, label, length, p_longer, size + 1)
        )
    spans = TokenSpans.from_parts(parts)
    return spans.select_rows(spans.is_best | (spans.probability >= min_probability))
