"""Training utterances, split into those with observed tags and those with hidden tags."""

from typing import NamedTuple

import numpy as np

from slu_prob.data import DataError
from slu_prob.models.annotation.utterances import Annotation, shift_right
from slu_prob.models.taggers.tags import Role, TagSet

MAX_TOKENS = 2**24  # counts up to this are exact in float32
ANY_TAG, NOT_INSIDE = -1, -2


class LabelledTokens(NamedTuple):
    """Each token's symbol, previous symbol, tag, and utterance index in the whole corpus."""

    lengths: np.ndarray
    symbols: np.ndarray
    previous: np.ndarray
    tags: np.ndarray
    row: np.ndarray


class UnlabelledTokens(NamedTuple):
    """The distinct combinations (cases) of symbol, previous symbol and allowed tags.

    ``case`` is each token's case index, and ``row`` its utterance index in the whole corpus. An
    utterance with weight n is repeated n times.
    """

    lengths: np.ndarray
    case: np.ndarray
    row: np.ndarray
    symbols: np.ndarray
    previous: np.ndarray
    allowed: np.ndarray


def split_corpus(
    annotation: Annotation, symbols: np.ndarray, previous: np.ndarray, tag_set: TagSet
) -> tuple[LabelledTokens, UnlabelledTokens]:
    """Split the corpus. Annotated spans and the intent's slot types constrain the hidden tags."""
    utterances, complete, tags = (
        annotation.utterances,
        annotation.complete,
        tag_set.encode_annotation(annotation),
    )
    lengths, row, weights = utterances.lengths, utterances.row, _validate_weights(annotation)
    positions = np.flatnonzero(complete[row])
    labelled = LabelledTokens(
        lengths[complete], symbols[positions], previous[positions], tags[positions], row[positions]
    )

    # An annotated span is pinned at both ends: the next token cannot extend it.
    in_span = tag_set.role[tags] >= Role.BEGIN
    pins = np.where(in_span, tags, np.where(shift_right(in_span, lengths, 0), NOT_INSIDE, ANY_TAG))
    copies = np.repeat(np.flatnonzero(~complete), weights[~complete])
    positions = utterances.get_positions(copies)
    columns = np.c_[symbols, previous, pins - NOT_INSIDE, utterances.intents[row] + 1][positions]
    keys = np.ravel_multi_index(tuple(columns.T), columns.max(axis=0, initial=0) + 1)
    _, first_indices, case = np.unique(keys, return_index=True, return_inverse=True)
    token_rows, positions = row[positions], positions[first_indices]

    pin = pins[positions, None]
    allowed = (pin == ANY_TAG) | (pin == np.arange(len(tag_set)))
    allowed |= (pin == NOT_INSIDE) & (tag_set.role != Role.INSIDE)
    allowed[:, Role.BOUNDARY] = False
    has_type = tag_set.slot_type >= 0
    allowed[:, has_type] &= utterances.allowed[row[positions]][:, tag_set.slot_type[has_type]]
    return labelled, UnlabelledTokens(
        lengths[copies], case, token_rows, symbols[positions], previous[positions], allowed
    )


def _validate_weights(annotation: Annotation) -> np.ndarray:
    weights = annotation.weights
    if len(fractional := np.flatnonzero(weights % 1)):
        [words] = annotation.utterances.select_rows(fractional[:1]).to_token_lists()
        raise DataError(
            f"{' '.join(words)!r} has weight {weights[fractional[0]]:g}, but the HMM's"
            " sampler is exact only for integer weights; round the weights"
        )
    if (n_tokens := weights @ annotation.lengths) > MAX_TOKENS:
        raise DataError(
            f"the weighted token count is {n_tokens:.3g}, but the HMM's limit is"
            f" {MAX_TOKENS:,}; use smaller weights or fewer records"
        )
    return weights.astype(int)
