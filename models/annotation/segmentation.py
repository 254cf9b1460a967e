"""Token spans as the label and depth arrays of a semi-Markov segmentation."""

import numpy as np

from slu_prob.inference.structured.semi_crf import FIRST_TYPE, FREE, OUTSIDE
from slu_prob.inference.structured.semi_markov import BOUNDARY, Segmentation
from slu_prob.models.annotation.utterances import NO_SLOT, expand_ranges


def encode_segmentation(spans: np.ndarray, is_complete: np.ndarray, n_depths: int) -> Segmentation:
    """Encode spans or pins per token, and append a boundary entry for `PADDING`.

    A token in no span is labelled `OUTSIDE` where ``is_complete`` is true, and `FREE` elsewhere.
    """
    label, depth = np.zeros((2, len(is_complete) + 1), np.int32)
    label[:-1], label[-1] = np.where(is_complete, OUTSIDE, FREE), BOUNDARY
    if len(spans):
        first, stop, slot_type = spans.T
        positions, types = expand_ranges(first, stop - first), slot_type.repeat(stop - first)
        label[positions] = np.where(types == NO_SLOT, OUTSIDE, FIRST_TYPE + types)
        depth[positions] = np.minimum(positions - first.repeat(stop - first), n_depths - 1) * (
            types != NO_SLOT
        )
    return Segmentation._make((label, depth))
