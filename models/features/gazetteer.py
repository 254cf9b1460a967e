"""Classes of words and slot values, derived from their labels in the training data.

The classes of a training utterance are computed out of fold. Otherwise every training slot would
be a known value, and the model would not generalise to unseen values.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from slu_prob.inference.structured.semi_crf import FIRST_TYPE, FREE, OUTSIDE
from slu_prob.models.annotation.utterances import Annotation
from slu_prob.models.features.dictionaries import Matches, PhraseTrie
from slu_prob.models.features.token_features import EDGE, TokenStream, build_index

N_FOLDS = 10
N_GRADES = 5
UNKNOWN = 0  # the class of an unseen item; the others are label * N_GRADES + grade


class GazetteerClasses(NamedTuple):
    """The word class at each stream position, and the matches of known values with their class."""

    words: np.ndarray
    values: Matches


@dataclass(frozen=True)
class Gazetteer:
    """The classes of known words and slot values.

    ``word_classes`` is indexed by `build_index` of ``words``. ``values`` are space-joined tokens.
    """

    words: list[str]
    word_classes: np.ndarray
    values: list[str]
    value_classes: np.ndarray

    @classmethod
    def fit_transform(
        cls, annotation: Annotation, stream: TokenStream, labels: np.ndarray, n_labels: int
    ) -> tuple[Self, GazetteerClasses]:
        """Return a gazetteer and the out-of-fold training classes. ``labels`` is per token."""
        fold = annotation.utterances.group_ids[annotation.utterances.row] % N_FOLDS
        word_ids = stream.lookup_ids(build_index(stream.vocabulary))
        shape = EDGE + 1 + len(stream.vocabulary), n_labels
        word_classes, out_of_fold = _classify_items(
            word_ids[stream.positions], labels, fold, shape, OUTSIDE
        )
        word_classes[EDGE] = 1  # a class of the boundary label, which no word has
        stream_classes = word_classes[word_ids]
        stream_classes[stream.positions] = out_of_fold

        tokens = np.array(stream.vocabulary, object)[annotation.utterances.ids].tolist()
        values = list(dict.fromkeys(" ".join(tokens[a:b]) for a, b, _ in annotation.spans.tolist()))
        first, stop, value = PhraseTrie(values).find_matches(stream)
        span_stop = np.zeros(len(labels), int)
        span_stop[annotation.spans[:, 0]] = annotation.spans[:, 1]
        default_labels = np.where(labels[first] == FREE, FREE, OUTSIDE)
        match_labels = np.where(span_stop[first] == stop, labels[first], default_labels)
        shape = len(values), n_labels
        value_classes, out_of_fold = _classify_items(
            value, match_labels, fold[first], shape, FIRST_TYPE
        )
        matches = Matches(
            *(column[out_of_fold != UNKNOWN] for column in (first, stop, out_of_fold))
        )
        return cls(stream.vocabulary, word_classes, values, value_classes), GazetteerClasses(
            stream_classes, matches
        )

    def classify_stream(self, stream: TokenStream) -> GazetteerClasses:
        first, stop, value = self._trie.find_matches(stream)
        words = self.word_classes[stream.lookup_ids(self._word_index)]
        return GazetteerClasses(words, Matches(first, stop, self.value_classes[value]))

    @cached_property
    def _word_index(self) -> dict[str, int]:
        return build_index(self.words)

    @cached_property
    def _trie(self) -> PhraseTrie:
        return PhraseTrie(self.values)


def _classify_items(
    item: np.ndarray, label: np.ndarray, fold: np.ndarray, shape: tuple[int, int], min_label: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each item's class from all folds, and each occurrence's out-of-fold class."""

    def count_labels(mask: np.ndarray) -> np.ndarray:
        cells = (item * shape[1] + label)[mask & (label != FREE)]
        return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)

    counts, out_of_fold = count_labels(fold >= 0), np.empty(len(item), np.int32)
    for fold_index in range(N_FOLDS):
        in_fold = fold == fold_index
        items, inverse = np.unique(item[in_fold], return_inverse=True)
        out_of_fold[in_fold] = _classify_counts(
            counts[items] - count_labels(in_fold)[items], min_label
        )[inverse]
    return _classify_counts(counts, min_label), out_of_fold


def _classify_counts(counts: np.ndarray, min_label: int) -> np.ndarray:
    """Return classes that encode the most frequent label >= ``min_label`` and its grade.

    The grade is the bin of that label's smoothed relative frequency.
    """
    max_count = counts[:, min_label:].max(axis=1, initial=0)
    if not max_count.any():
        return np.full(len(counts), UNKNOWN, np.int32)
    fraction = max_count / (counts.sum(axis=1) + 0.5)
    grade = np.digitize(fraction, [0.15, 0.5, 0.7, 0.9])
    label = min_label + counts[:, min_label:].argmax(axis=1)
    return np.where(max_count > 0, label * N_GRADES + grade, UNKNOWN).astype(np.int32)
