"""Features of the words, word classes and dialogue state at each step of a derivation.

They include the five nearest words by frequency rank, shape, capitalisation, the probable end of a
bracket, word classes (out of fold in training) and up to three state values.
"""

from collections import Counter
from dataclasses import replace
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from slu_prob.inference.runtime.shapes import pad_array
from slu_prob.models.annotation.utterances import Utterances
from slu_prob.models.features.token_features import UNSEEN, VIEWS, build_index
from slu_prob.models.features.word_classes import NO_CLASS, Chunks, Classed
from slu_prob.models.taggers.tree_parser.treebank import get_root_steps, get_token_steps

NO_KEY = 0
_VIEW_NAMES = ("word", "shape", "prefix4", "suffix3")
_UNKNOWN_RANK = 2**20  # greater than the rank of any known word
_WORD_DROPOUT = 0.5  # in training, a word seen n times is masked with odds _WORD_DROPOUT / n
_CASE_DROPOUT = 0.15  # fraction of training utterances lower-cased, so that capitals are optional
_N_STATES = 3  # maximum number of state values used per record
_WINDOW_RADIUS = 8  # maximum distance of the log-linear scorer's bag-of-words features


class StepFeatures(NamedTuple):
    """Per-step features: numeric ones for the trees, and hashed ones for the log-linear scorer."""

    word: np.ndarray
    word_features: np.ndarray
    keys: np.ndarray


class FeatureVocabulary(NamedTuple):
    """The known values of each word view, and the known states, most frequent first."""

    view_values: dict[str, list[str]]
    states: list[str]

    @classmethod
    def from_utterances(cls, utterances: Utterances) -> Self:
        counts = np.bincount(utterances.ids, minlength=len(utterances.words))
        by_frequency = [utterances.words[n] for n in np.argsort(-counts, kind="stable")]
        states = Counter(
            state for utterance_states in utterances.states for state in utterance_states
        )
        view_values = {
            view: list(dict.fromkeys(map(VIEWS[view], by_frequency))) for view in _VIEW_NAMES
        }
        return cls(view_values, [state for state, _ in states.most_common()])


class StepFeatureExtractor:
    """An extractor that encodes words by frequency rank, so that splits isolate rare words."""

    def __init__(self, vocabulary: FeatureVocabulary) -> None:
        self._view_ranks = {
            view: build_index(values) for view, values in vocabulary.view_values.items()
        }
        self._state_ranks = build_index(vocabulary.states)

    def extract_features(
        self, utterances: Utterances, classes: Classed, is_unknown: np.ndarray | bool = False
    ) -> StepFeatures:
        views = {view: self._encode_view(utterances, view) for view in _VIEW_NAMES}
        views["word"] = np.where(is_unknown, _UNKNOWN_RANK, views["word"])
        states = utterances.encode_states(self._state_ranks, UNSEEN)
        states = pad_array(states[:, :_N_STATES], _N_STATES, UNSEEN, axis=1)
        window = _Window(utterances)
        views["case"] = _encode_case(utterances, window)
        n_steps = len(utterances) + len(utterances.ids)
        root_steps, word_steps = get_root_steps(utterances), get_token_steps(utterances)

        token_features = np.stack(_build_word_features(window, views, classes), 1)
        word_features = np.zeros((n_steps, token_features.shape[1] + _N_STATES), np.float32)
        word_features[:, :_N_STATES] = states.repeat(utterances.lengths + 1, axis=0)
        word_features[word_steps, _N_STATES:] = token_features
        word_features[root_steps, _N_STATES:] = token_features[utterances.starts]

        token_features = np.stack(
            _hash_token_features(window, views, classes, states[utterances.row]), 1
        )
        keys = np.zeros((n_steps, token_features.shape[1]), np.int64)
        keys[word_steps] = token_features
        keys[root_steps] = _hash_root_features(window, views, classes, states, keys.shape[1])
        word = np.zeros(n_steps, np.int32)
        word[word_steps] = views["word"]
        return StepFeatures(word, word_features, keys)

    def extract_with_dropout(
        self, utterances: Utterances, classes: Classed, generator: np.random.Generator
    ) -> StepFeatures:
        """Extract training features, masking some rare words and lower-casing some utterances."""
        counts = np.bincount(utterances.ids)[utterances.ids]
        is_unknown = generator.random(len(counts)) * (counts + _WORD_DROPOUT) < _WORD_DROPOUT
        keeps_case = (generator.random(len(utterances)) >= _CASE_DROPOUT)[utterances.row]
        kind, *offsets = classes.learned
        classes = Classed(
            classes.given,
            Chunks(
                np.where(is_unknown, NO_CLASS, kind), *(offset * ~is_unknown for offset in offsets)
            ),
            classes.grade * ~is_unknown,
            np.where(is_unknown, NO_CLASS, classes.usual),
            np.where(is_unknown, -1, classes.usual_grade),
        )
        capitals = keeps_case & np.asarray(utterances.capitals)
        return self.extract_features(replace(utterances, capitals=capitals), classes, is_unknown)

    def _encode_view(self, utterances: Utterances, view: str) -> np.ndarray:
        rank_of, apply_view = self._view_ranks[view], VIEWS[view]
        ranks = [rank_of.get(apply_view(word), _UNKNOWN_RANK) for word in utterances.words]
        return np.asarray(np.array(ranks, np.int64)[utterances.ids])


class _Window:
    """Access from each token to the other tokens of its utterance, by relative offset."""

    def __init__(self, utterances: Utterances) -> None:
        self.starts = utterances.starts
        self._tokens = np.arange(len(utterances.ids))
        self.before = self._tokens - utterances.starts[utterances.row]
        self.after = utterances.lengths[utterances.row] - self.before - 1

    def contains_offset(self, offset: int | np.ndarray) -> np.ndarray:
        return np.asarray((-self.before <= offset) & (offset <= self.after))

    def gather_at(self, values: np.ndarray, offset: int | np.ndarray, fill: int = -2) -> np.ndarray:
        is_within = self.contains_offset(offset)
        return np.where(is_within, values.take(self._tokens + offset, mode="clip"), fill)

    def count_after(self, flags: np.ndarray) -> np.ndarray:
        total = flags.cumsum()
        return np.asarray(total[self._tokens + self.after] - total)

    def measure_distance(self, flags: np.ndarray) -> np.ndarray:
        """Return the distance to the next flagged token, or to the utterance's end if none."""
        positions = np.append(np.flatnonzero(flags), len(flags))
        following = positions[positions.searchsorted(self._tokens, side="right")]
        return np.asarray(np.minimum(following - self._tokens, self.after + 1))


def _encode_case(utterances: Utterances, window: _Window) -> np.ndarray:
    """Return 1 for a lower-case initial and 2 for a capital, or 0 where case is uninformative."""
    capitals = np.asarray(utterances.capitals, int)
    n_later_capitals = window.count_after(capitals)[window.starts]
    is_informative = (n_later_capitals > 0) & (n_later_capitals < 0.8 * utterances.lengths)
    return np.asarray((capitals + 1) * (is_informative[utterances.row] & (window.before > 0)))


def _encode_chunk_position(chunks: Chunks) -> np.ndarray:
    """Encode a match's class, and whether the token is its first and its last, as one integer."""
    return np.asarray(chunks.kind * 4 + (chunks.before == 0) * 2 + (chunks.after == 0))


def _is_chunk_start(chunks: Chunks) -> np.ndarray:
    return np.asarray((chunks.kind != NO_CLASS) & (chunks.before == 0))


def _build_lookahead_features(
    window: _Window, views: dict[str, np.ndarray], classes: Classed
) -> list[np.ndarray]:
    """Return features at a bracket's probable end, since its label is chosen when it opens.

    The estimates of the end are the next word that is usually outside slots, and the end of the
    next match of a predefined class.
    """
    word, predefined = views["word"], classes.given
    run = window.measure_distance((classes.usual == NO_CLASS) & (classes.usual_grade >= 0))
    match = window.measure_distance((predefined.kind != NO_CLASS) & (predefined.after == 0))
    return [
        np.minimum(run, 8),
        window.gather_at(classes.usual, run - 1),
        *(window.gather_at(word, offset) for offset in (run - 1, run, match + 1, window.after)),
    ]


def _build_word_features(
    window: _Window, views: dict[str, np.ndarray], classes: Classed
) -> list[np.ndarray]:
    predefined, learned = classes.given, classes.learned
    return [
        *(window.gather_at(views["word"], offset) for offset in range(-2, 3)),
        *(window.gather_at(classes.usual, offset) for offset in range(-1, 3)),
        *(window.gather_at(classes.usual_grade, offset) for offset in range(-1, 2)),
        *(window.gather_at(predefined.kind, offset) for offset in range(-1, 3)),
        *(window.gather_at(learned.kind, offset) for offset in range(-1, 2)),
        *(predefined.before, learned.before, learned.after, classes.grade, views["shape"]),
        *(window.gather_at(views["case"], offset) for offset in range(-1, 3)),
        *(window.before, window.after),
        window.count_after(_is_chunk_start(predefined)),
        window.measure_distance(_is_chunk_start(predefined)),
        *_build_lookahead_features(window, views, classes),
    ]


def _hash_token_features(
    window: _Window, views: dict[str, np.ndarray], classes: Classed, states: np.ndarray
) -> list[np.ndarray]:
    word = {
        offset: window.gather_at(views["word"], offset)
        for offset in range(-_WINDOW_RADIUS, _WINDOW_RADIUS + 1)
    }
    majority = {
        n: window.gather_at(classes.usual * 8 + classes.usual_grade, n, -99) for n in range(-1, 4)
    }
    predefined = {
        n: window.gather_at(_encode_chunk_position(classes.given), n, -99) for n in range(-1, 3)
    }
    learned = {
        n: window.gather_at(_encode_chunk_position(classes.learned) * 8 + classes.grade, n, -99)
        for n in (-1, 0, 1)
    }
    is_start = _is_chunk_start(classes.given)
    distance = window.measure_distance(is_start)
    templates = [
        *([word[n]] for n in range(-2, 3)),
        *([word[n], word[n + 1]] for n in range(-2, 2)),
        [word[-1], word[1]],
        [word[-3], word[-2], word[-1]],
        *([views[view]] for view in _VIEW_NAMES[1:]),
        *([feature] for feature in (*majority.values(), *learned.values())),
        [predefined[-1], predefined[0], predefined[1]],
        [word[0], predefined[1], predefined[2]],
        [window.gather_at(views["case"], offset) for offset in range(-1, 3)],
        [views["case"], majority[0]],
        *([feature] for feature in _build_lookahead_features(window, views, classes)),
        [word[-1], majority[0]],
        [word[0], majority[1]],
        [word[0], majority[-1]],
        [majority[-1], majority[0]],
        [np.minimum(window.before, 3), np.minimum(window.after, 5)],
        [
            np.minimum(window.count_after(is_start), 3),
            window.gather_at(classes.given.kind, distance),
        ],
        [
            window.gather_at(views["word"], -window.before),
            window.gather_at(views["word"], 1 - window.before),
        ],
    ]
    keys = [_hash_values(index, *values) for index, values in enumerate(templates)]
    for offset in (*range(-6, -2), *range(2, _WINDOW_RADIUS + 1)):
        keys.append(_hash_values(-1 - (offset > 0), word[offset]) * window.contains_offset(offset))
    return [*keys, *(_hash_values(-3, state) * (state != UNSEEN) for state in states.T)]


def _hash_root_features(
    window: _Window,
    views: dict[str, np.ndarray],
    classes: Classed,
    states: np.ndarray,
    capacity: int,
) -> np.ndarray:
    """Return each utterance's bag of hashed features, truncated to the first ``capacity``."""
    word, stem = views["word"], views["prefix4"]
    kind = np.where(classes.usual == NO_CLASS, word, -10 - classes.usual)
    bags = [
        _hash_values(-4, word),
        _hash_values(-5, window.gather_at(word, -1), word),
        _hash_values(-6, kind, window.gather_at(kind, 1)),
        _hash_values(-7, stem),
        _hash_values(-8, window.gather_at(kind, -2), window.gather_at(kind, -1), kind),
    ]
    positions = np.arange(capacity * 2 // 3)
    is_within = positions <= window.after[window.starts, None]
    tokens = (window.starts[:, None] + positions) * is_within
    keys = np.hstack(
        [_hash_values(-9, states) * (states != UNSEEN), *(b[tokens] * is_within for b in bags)]
    )
    return np.take_along_axis(keys, np.argsort(keys == NO_KEY, kind="stable")[:, :capacity], axis=1)


def _hash_values(template: int, *values: np.ndarray) -> np.ndarray:
    """Return a 64-bit polynomial hash, with wraparound on overflow."""
    start = np.full(values[0].shape, template + 1000, np.int64)
    return reduce(lambda key, value: key * 0x2545F4914F6CDD1D + value, values, start)
