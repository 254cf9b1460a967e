"""Tagger inputs: flat token arrays, with spans in token offsets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from slu_prob.models.base.folds import encode_groups

NO_INTENT = -1
NO_SLOT = -1  # the type of a pin that excludes all slots
# The other training utterances have their intent masked, so a tagger also works without one.
INTENT_KEEP_RATE = 0.5


class ConstraintMask(NamedTuple):
    """The per-token constraints that pins and intents impose.

    ``begin`` and ``inside``, of shape (token, type), are true where a span may begin or continue.
    ``outside``, of shape (token,), is true where a token may be outside all spans.
    """

    begin: np.ndarray
    inside: np.ndarray
    outside: np.ndarray


@dataclass(frozen=True)
class Utterances:
    """The concatenated tokens of non-empty utterances, with their context.

    Attributes
    ----------
    words : list of str
        Distinct words. Token ``i`` is ``words[ids[i]]``.
    ids : ndarray of shape (n_tokens,)
        Word index of each token.
    lengths : ndarray of shape (n_utterances,)
        Token count of each utterance.
    intents : ndarray of shape (n_utterances,)
        Index into the tagger's ``intents_``, or `NO_INTENT`.
    states : sequence of tuple of str
        Dialogue state of each utterance.
    allowed : ndarray of shape (n_utterances, n_types)
        Mask of the allowed slot types.
    pins : ndarray of shape (n_pins, 3)
        First token, exclusive stop token, and type index or `NO_SLOT`.
    capitals : ndarray of shape (n_tokens,) or None
        Whether each token was capitalised; set only by taggers that use it.
    groups : ndarray of shape (n_utterances,) or None
        In training, utterances of the same group must share a fold.
    """

    words: list[str]
    ids: np.ndarray
    lengths: np.ndarray
    intents: np.ndarray
    states: Sequence[tuple[str, ...]]
    allowed: np.ndarray
    pins: np.ndarray
    capitals: np.ndarray | None = None
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> np.ndarray:
        """The index of each utterance's first token."""
        return np.asarray(self.lengths.cumsum() - self.lengths)

    @cached_property
    def row(self) -> np.ndarray:
        """The utterance index of each token."""
        return np.arange(len(self.lengths)).repeat(self.lengths)

    @cached_property
    def group_ids(self) -> np.ndarray:
        """Group ids in order of first occurrence; one per utterance if ``groups`` is None."""
        return np.arange(len(self)) if self.groups is None else encode_groups(self.groups.tolist())

    def build_constraint_mask(self) -> ConstraintMask:
        """Build the per-token constraints. A pin overrides ``allowed`` on the tokens it covers."""
        begin = self.allowed[self.row]
        inside, outside = begin.copy(), np.ones(len(self.ids), bool)
        inside[self.starts] = False
        first, stop, slot_type = self.pins.T
        inside[stop[stop < len(self.ids)]] = False
        positions, types = expand_ranges(first, stop - first), np.repeat(slot_type, stop - first)
        begin[positions] = inside[positions] = False
        outside[positions] = types == NO_SLOT
        inside[positions, types] = types != NO_SLOT
        inside[first] = False
        begin[first, slot_type] = slot_type != NO_SLOT
        return ConstraintMask(begin, inside, outside)

    def encode_states(self, state_ids: Mapping[str, int], fill: int) -> np.ndarray:
        """Return the sorted ids of each utterance's known states, padded with ``fill``."""
        rows = [sorted({state_ids[s] for s in states if s in state_ids}) for states in self.states]
        width = max(map(len, rows))
        return np.array([ids + [fill] * (width - len(ids)) for ids in rows], int)

    def to_token_lists(self) -> list[list[str]]:
        tokens = [self.words[word_id] for word_id in self.ids.tolist()]
        return [
            tokens[start : start + n] for start, n in zip(self.starts, self.lengths, strict=True)
        ]

    def get_positions(self, rows: np.ndarray) -> np.ndarray:
        return expand_ranges(self.starts[rows], self.lengths[rows])

    def select_rows(self, rows: np.ndarray) -> Self:
        """Return the utterances at indices ``rows``, which may repeat. ``words`` is unchanged."""
        return type(self)(
            self.words,
            self.ids[self.get_positions(rows)],
            self.lengths[rows],
            self.intents[rows],
            [self.states[row] for row in rows.tolist()],
            self.allowed[rows],
            self.reindex_spans(self.pins, rows),
            None if self.capitals is None else self.capitals[self.get_positions(rows)],
            None if self.groups is None else self.groups[rows],
        )

    def reindex_spans(self, spans: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the sorted ``spans`` within ``rows``, in the token indices of `select_rows`."""
        starts, lengths = self.starts[rows], self.lengths[rows]
        low, high = np.searchsorted(spans[:, 0], [starts, starts + lengths])
        shift = np.repeat(np.cumsum(lengths) - lengths - starts, high - low)
        return np.asarray(spans[expand_ranges(low, high - low)] + np.outer(shift, [1, 1, 0]))


@dataclass(frozen=True)
class Annotation:
    """Training utterances, which have no pins, and their labelled spans.

    ``spans`` holds sorted rows of (first token, exclusive stop token, type index). An utterance
    that is not ``complete`` may have further, unlabelled spans.
    """

    utterances: Utterances
    spans: np.ndarray
    complete: np.ndarray
    weights: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return self.utterances.lengths

    def select_rows(self, rows: np.ndarray) -> Self:
        """Return the annotation of the utterances at indices ``rows``, which may repeat."""
        spans = self.utterances.reindex_spans(self.spans, rows)
        return type(self)(
            self.utterances.select_rows(rows), spans, self.complete[rows], self.weights[rows]
        )

    def mask_random_intents(self, generator: np.random.Generator) -> Self:
        """Return a copy in which random utterances have no intent and allow every slot type."""
        is_masked = generator.random(len(self.lengths)) >= INTENT_KEEP_RATE
        intents = np.where(is_masked, NO_INTENT, self.utterances.intents)
        allowed = self.utterances.allowed | is_masked[:, None]
        return replace(self, utterances=replace(self.utterances, intents=intents, allowed=allowed))


def expand_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate ``arange(start, start + length)`` over all starts and lengths."""
    shifts = (starts + lengths - lengths.cumsum()).repeat(lengths)
    return np.asarray(shifts + np.arange(len(shifts)))


def shift_right(values: np.ndarray, lengths: np.ndarray, fill: int) -> np.ndarray:
    """Return the previous token's value for each token, or ``fill`` at an utterance's start."""
    shifted = np.roll(values, 1)
    shifted[(np.cumsum(lengths) - lengths)[lengths > 0]] = fill
    return shifted
