"""Encoding of utterances as batches of row indices into the weight table.

Every token of a segment contributes its word, first and last three letters, shape, class and
adjacent words. The first token adds the two preceding words and word pairs, the previous class, the
last four anchors, the intent and the state. The last token adds the two following words, word pairs
and the next class.

A word's class is its most frequent training label and the reliability of that label. Known slot
values are classed in the same way. In training, both are counted out of fold, over ten folds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from slu_prob.inference.runtime.feature_table import ABSENT
from slu_prob.inference.runtime.shapes import round_to_bucket
from slu_prob.inference.structured.semi_crf import (
    OUTSIDE,
    FeatureChannel,
    SegmentFeatures,
    SegmentLayout,
)
from slu_prob.inference.structured.semi_markov import Segmentation
from slu_prob.models.annotation.utterances import Utterances, expand_ranges
from slu_prob.models.features.dictionaries import Dictionaries, Matches
from slu_prob.models.features.gazetteer import N_GRADES, GazetteerClasses
from slu_prob.models.features.patterns import PatternFeature, Patterns
from slu_prob.models.features.token_features import PAIR, Template, TokenFeatures, TokenStream
from slu_prob.models.taggers.packing import PADDING

T = Template
WORD_TEMPLATES = {
    "within": [T("word"), T("prefix3"), T("suffix3"), T("shape"), T("word", -1), T("word", 1)],
    "begin": [T("word"), T("word", -1), T("word", -2), T(PAIR, -2), T(PAIR, -1), T(PAIR, 0)],
    "end": [T("word"), T("word", 1), T("word", 2), T(PAIR, -1), T(PAIR, 0)],
    "bag": [T("word")],
}
CLASS_OFFSETS = {"within": [0], "begin": [-1], "end": [1], "bag": []}
N_CHANNELS = len(FeatureChannel)
_WHOLE = FeatureChannel.WHOLE.value  # NumPy is slow to convert an enum member
MAX_BAG_SIZE = 36  # a bag of words has total weight sqrt(min(size, MAX_BAG_SIZE))
# Anchors are words that are usually outside slots, such as "arriving". The last few anchors before
# a segment are an unordered set of features, regardless of the slots between them.
ANCHOR_OFFSETS = (-1, -2, -3, -4)
TEMPLATES = [*chain.from_iterable(WORD_TEMPLATES.values()), T("word")]  # the last is for anchors
_CLASS_OFFSETS = np.array([*chain.from_iterable(CLASS_OFFSETS.values())])[:, None]
_ANCHOR_OFFSETS = np.array(ANCHOR_OFFSETS)[:, None]
# The group of each of a token's features: words, classes, anchors, then the intent.
_FEATURE_GROUPS = [
    name for kind in (WORD_TEMPLATES, CLASS_OFFSETS) for name in kind for _ in kind[name]
]
_FEATURE_GROUPS += ["begin"] * (len(ANCHOR_OFFSETS) + 1)
_GROUP_INDICES = [np.flatnonzero(np.array(_FEATURE_GROUPS) == name) for name in WORD_TEMPLATES]
# Sufficient for any typical utterance, so that its length alone determines the batch shape.
_MIN_SPARSE_CAPACITY = 128


class SparseFeatures(NamedTuple):
    """Features that few tokens have."""

    token: np.ndarray
    channel: np.ndarray
    row: np.ndarray


@dataclass(frozen=True)
class Encoder:
    """The weight table's layout: word templates, classes, intents, states, values, then matches."""

    words: TokenFeatures
    dictionaries: Dictionaries
    patterns: Patterns
    states: Sequence[str]
    n_intents: int
    n_labels: int
    n_depths: int

    @property
    def n_rows(self) -> int:
        return self._first_row["end"]

    @cached_property
    def match_features(self) -> list[PatternFeature]:
        """The match features of the dictionaries and patterns."""
        entries = [PatternFeature(name, FeatureChannel.WHOLE) for name in self.dictionaries.names]
        return entries + self.patterns.features

    def get_match_row(self, kind: int, channel: FeatureChannel) -> int:
        return self._first_row["matches"] + N_CHANNELS * kind + channel

    def encode_utterances(
        self, utterances: Utterances, stream: TokenStream, classes: GazetteerClasses
    ) -> "EncodedUtterances":
        words = self.words.compute_rows(stream).T
        is_anchor = classes.words[stream.positions] // N_GRADES == OUTSIDE
        features = (
            words[:-1],
            self._class_rows + classes.words[stream.positions + _CLASS_OFFSETS],
            _find_anchor_rows(words[-1], is_anchor, utterances),
            # NO_INTENT has a row too, which serves as a bias.
            (self._first_row["intents"] + 1 + utterances.intents)[None, utterances.row],
        )
        rows = np.full((len(_FEATURE_GROUPS), len(stream.positions) + 1), ABSENT, np.int32)
        np.concatenate(features, out=rows[:, :-1])

        sparse = [self._encode_states(utterances)] if self.states else []
        sparse += self._encode_matches(classes.values, "values", with_overlaps=False)
        if self.match_features:
            sparse += self._encode_matches(
                self._find_matches(utterances, stream), "matches", with_overlaps=True
            )
        groups = [rows.take(group, axis=0).T.copy() for group in _GROUP_INDICES]
        return EncodedUtterances(
            utterances, groups, SparseFeatures(*np.concatenate(sparse, axis=1))
        )

    def _find_matches(self, utterances: Utterances, stream: TokenStream) -> Matches:
        entries = self.dictionaries.find_matches(stream)
        matches = self.patterns.find_matches(utterances, entries)
        return Matches.from_parts(
            [entries, matches._replace(kind=matches.kind + len(self.dictionaries.names))]
        )

    def _encode_states(self, utterances: Utterances) -> SparseFeatures:
        state_rows = {state: n for n, state in enumerate(self.states, self._first_row["states"])}
        rows = enumerate(utterances.states)
        pairs = [(row, state_rows[s]) for row, states in rows for s in states if s in state_rows]
        utterance, row = np.array(pairs, int).reshape(-1, 2).T
        row = np.repeat(row, utterances.lengths[utterance])
        return SparseFeatures(
            utterances.get_positions(utterance), np.full_like(row, FeatureChannel.BEGIN), row
        )

    def _encode_matches(
        self, matches: Matches, block: str, with_overlaps: bool
    ) -> list[SparseFeatures]:
        """Encode each match as a feature of the segment with the same extent.

        With ``with_overlaps``, it is also a feature of segments that share a boundary or a token
        with it. Matches of ``n_depths`` tokens or more always get these overlap features instead,
        because the model does not distinguish their lengths.
        """
        first, stop, kind = matches
        row, length = self._first_row[block] + N_CHANNELS * kind, stop - first
        is_short = length < self.n_depths
        exact = SparseFeatures(
            stop[is_short] - 1, length[is_short] + (_WHOLE - 1), row[is_short] + _WHOLE
        )
        if not with_overlaps and is_short.all():
            return [exact]
        first, row, length = (column[with_overlaps | ~is_short] for column in (first, row, length))
        parts = {
            FeatureChannel.WITHIN: (expand_ranges(first, length), np.repeat(row, length)),
            FeatureChannel.BEGIN: (first, row),
            FeatureChannel.END: (first + length - 1, row),
        }
        return [
            exact,
            *(
                SparseFeatures(positions, np.full_like(positions, c), rows + c)
                for c, (positions, rows) in parts.items()
            ),
        ]

    @property
    def _n_classes(self) -> int:
        return self.n_labels * N_GRADES

    @cached_property
    def _class_rows(self) -> np.ndarray:
        """The first table row for each entry of `CLASS_OFFSETS`."""
        return self.words.n_rows + self._n_classes * np.arange(len(_CLASS_OFFSETS))[:, None]

    @cached_property
    def _first_row(self) -> dict[str, int]:
        sizes = {
            "classes": self._n_classes * len(_CLASS_OFFSETS),
            "intents": self.n_intents + 1,
            "states": len(self.states),
            "values": N_CHANNELS * self._n_classes,
            "matches": N_CHANNELS * len(self.match_features),
        }
        firsts = np.cumsum([self.words.n_rows, *sizes.values()]).tolist()
        return dict(zip([*sizes, "end"], firsts, strict=True))


def _find_anchor_rows(
    rows: np.ndarray, is_anchor: np.ndarray, utterances: Utterances
) -> np.ndarray:
    """Return the table rows of preceding anchors in the same utterance, by (offset, token)."""
    [anchors] = is_anchor.nonzero()
    n_before = anchors.searchsorted(np.arange(len(rows)))
    anchor = n_before + _ANCHOR_OFFSETS
    in_utterance = anchor >= n_before[utterances.starts][utterances.row]
    anchor_rows = np.full(anchor.shape, ABSENT, np.int32)
    anchor_rows[in_utterance] = rows[anchors][anchor[in_utterance]]
    return anchor_rows


class EncodedUtterances(NamedTuple):
    """The features of utterances, as table rows.

    Each array of ``groups`` is (token, feature), with a final `ABSENT` row that `PADDING` indexes.
    """

    utterances: Utterances
    groups: list[np.ndarray]
    sparse: SparseFeatures

    def to_batches(
        self, tokens: np.ndarray, observed: Segmentation
    ) -> tuple[SegmentFeatures[np.ndarray], SegmentLayout]:
        """Gather the features and layout for ``tokens``, of shape (batch, step, sequence)."""
        n_batches, batch_size = len(tokens), tokens[0].size
        token_offsets = np.full(len(self.utterances.ids) + 1, -1)
        token_offsets[tokens.ravel()] = np.arange(tokens.size)

        offsets = token_offsets[self.sparse.token]
        [indices] = (offsets >= 0).nonzero()
        indices = indices[(offsets[indices] // batch_size).argsort(kind="stable")]
        batch, position = np.divmod(offsets[indices], batch_size)
        rank = np.arange(len(batch)) - batch.searchsorted(batch)
        capacity = round_to_bucket(
            rank.max(initial=0) + 1, max(batch_size // 2, _MIN_SPARSE_CAPACITY)
        )
        sparse = np.full((3, n_batches, capacity), ABSENT, np.int32)
        sparse[:, batch, rank] = position, self.sparse.channel[indices], self.sparse.row[indices]

        row = self.utterances.row[tokens]
        first_position = (token_offsets[self.utterances.starts] % batch_size).astype(np.int32)[row]
        lengths = self.utterances.lengths
        bag_weight = (np.sqrt(np.minimum(lengths, MAX_BAG_SIZE)) / lengths)[row] * (
            tokens != PADDING
        )
        rows = [group.take(tokens, axis=0) for group in self.groups]
        observed = Segmentation(observed.label[tokens], observed.depth[tokens])
        layout = SegmentLayout._make(
            (first_position, bag_weight.astype(np.float32), sparse[0], sparse[1], observed)
        )
        return SegmentFeatures._make((*rows, sparse[2, ..., None])), layout
