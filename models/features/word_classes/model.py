"""The word classer of Ekanadham and Huerta: dates, numbers and names become classes."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from slu_prob.data import Record, RecordLike, as_records
from slu_prob.inference.structured.semi_crf import FIRST_TYPE
from slu_prob.models.annotation.conversion import Schema, TextBatch
from slu_prob.models.annotation.segmentation import encode_segmentation
from slu_prob.models.annotation.spans import is_complete
from slu_prob.models.annotation.utterances import Annotation, Utterances, expand_ranges
from slu_prob.models.base import Model
from slu_prob.models.features.dictionaries import Dictionaries, Matches, Source, read_dictionaries
from slu_prob.models.features.gazetteer import N_GRADES, Gazetteer, GazetteerClasses
from slu_prob.models.features.patterns import Patterns
from slu_prob.models.features.token_features import TokenStream
from slu_prob.models.features.word_classes import english

NO_CLASS = -1


class Chunks(NamedTuple):
    """Non-overlapping matches, as per-token arrays.

    Attributes
    ----------
    kind : ndarray of shape (n_tokens,)
        Index into the classer's ``classes_``, or `NO_CLASS`.
    before, after : ndarray of shape (n_tokens,)
        Number of tokens of the same match on each side. A match begins where ``before`` is 0.
    """

    kind: np.ndarray
    before: np.ndarray
    after: np.ndarray


class Classed(NamedTuple):
    """Word classes of the concatenated tokens of a batch of utterances.

    Attributes
    ----------
    given : Chunks
        Matches of dictionaries, patterns and built-in classes.
    learned : Chunks
        Matches of training slot values.
    grade : ndarray of shape (n_tokens,)
        How often the matched value was a slot in training, binned from 0 to 4.
    usual : ndarray of shape (n_tokens,)
        Class index of the word's most frequent slot type, or `NO_CLASS`.
    usual_grade : ndarray of shape (n_tokens,)
        Relative frequency of that label, binned from 0 to 4, or -1 for an unseen word.
    """

    given: Chunks
    learned: Chunks
    grade: np.ndarray
    usual: np.ndarray
    usual_grade: np.ndarray


class WordClasser(Model):
    """Transformer that replaces dates, times, numbers and names with word classes.

    Parameters
    ----------
    dictionaries : mapping or None
        Phrase list or file path by class name; entries are stored in the model.
    patterns : mapping or None
        Case-insensitive regular expression by class name, matching whole tokens.
    builtin : bool
        Whether to match DATE, TIME, ORDINAL and NUMBER, in digits and English.
    learn : bool
        Whether each training slot type becomes a class, with its values as entries.

    Attributes
    ----------
    classes_ : list of str
        Class names: dictionaries, patterns, built-in classes, then slot types.
    n_learned_ : int
        Number of slot types at the end of ``classes_``.
    entries_ : dict of str to list of str
        Normalised entries of each dictionary.
    patterns_ : dict of str to str
        Validated patterns.
    builtin_ : bool
        Whether the built-in classes are matched.
    gazetteer_ : dict or None
        Fields of the `Gazetteer` of training slot values.

    Notes
    -----
    Among overlapping matches, the longest is kept, then the leftmost, then the first in
    ``classes_``. See `read_dictionaries` for the dictionary formats.
    """

    def __init__(
        self,
        dictionaries: Mapping[str, Source] | None = None,
        *,
        patterns: Mapping[str, str] | None = None,
        builtin: bool = True,
        learn: bool = True,
    ) -> None:
        self.dictionaries = dictionaries
        self.patterns = patterns
        self.builtin = builtin
        self.learn = learn

    def fit(self, records: Iterable[RecordLike] = (), y: None = None) -> Self:
        """Read the dictionaries and learn the slot values.

        Parameters
        ----------
        records : iterable of RecordLike
            Training utterances, optionally with slots.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        self.fit_transform(records)
        return self

    def fit_transform(self, records: Iterable[RecordLike], y: None = None) -> list[list[str]]:
        """Fit the model and transform ``records``, with learned classes assigned out of fold.

        Parameters
        ----------
        records, y
            As for `fit`.

        Returns
        -------
        list of list of str
            As for `transform`.
        """
        inputs = as_records(records)
        slots = [record.slots or () for record in inputs]
        slot_types = sorted({slot.type for row in slots for slot in row})
        batch = TextBatch(inputs, slots, _make_schema(slot_types))
        complete = np.array(list(map(is_complete, inputs)), bool)[batch.rows]
        annotation = Annotation(
            batch.utterances, batch.utterances.pins, complete, np.ones(len(complete))
        )
        return self._replace_matches(batch, self.fit_tokens(annotation, slot_types))

    def transform(self, records: Iterable[RecordLike]) -> list[list[str]]:
        """Replace each match with a single ``<CLASS>`` token.

        Parameters
        ----------
        records : iterable of RecordLike
            Input utterances.

        Returns
        -------
        list of list of str
            Tokens of each record.
        """
        inputs: list[Record] = as_records(records)
        batch = TextBatch(inputs, [], _make_schema([]))
        return self._replace_matches(batch, self.classify(batch.utterances))

    def fit_tokens(self, annotation: Annotation, slot_types: list[str]) -> Classed:
        """Run `fit_transform` on a tagger's token arrays, without merging tokens.

        Parameters
        ----------
        annotation : Annotation
            Tokenised utterances with non-overlapping slot spans.
        slot_types : list of str
            Names of the slot types.

        Returns
        -------
        Classed
            Per-token classes, with learned classes assigned out of fold.
        """
        self._reset_fitted_state()
        entries, patterns = read_dictionaries(self.dictionaries), _validate_patterns(self.patterns)
        self.entries_, self.patterns_, self.builtin_ = entries, patterns, bool(self.builtin)
        self.n_learned_ = len(slot_types) if self.learn else 0
        builtin = english.NAMES if self.builtin else []
        self.classes_ = [*entries, *patterns, *builtin, *slot_types[: self.n_learned_]]

        utterances, stream = (
            annotation.utterances,
            TokenStream.from_utterances(annotation.utterances),
        )
        self.gazetteer_, classes = None, None
        if self.n_learned_:
            labels = encode_segmentation(
                annotation.spans, annotation.complete[utterances.row], 1
            ).label
            gazetteer, classes = Gazetteer.fit_transform(
                annotation, stream, np.asarray(labels)[:-1], FIRST_TYPE + len(slot_types)
            )
            self.gazetteer_ = {
                field.name: getattr(gazetteer, field.name) for field in fields(gazetteer)
            }
        return self._classify_tokens(utterances, stream, classes)

    def classify(self, utterances: Utterances) -> Classed:
        """Run `transform` on a tagger's token arrays, without merging tokens.

        Parameters
        ----------
        utterances : Utterances
            Tokenised utterances.

        Returns
        -------
        Classed
            Per-token classes.
        """
        self._require_fitted()
        stream = TokenStream.from_utterances(utterances)
        learned = None if self._gazetteer is None else self._gazetteer.classify_stream(stream)
        return self._classify_tokens(utterances, stream, learned)

    def _classify_tokens(
        self, utterances: Utterances, stream: TokenStream, learned: GazetteerClasses | None
    ) -> Classed:
        n_tokens = len(utterances.ids)
        declared_chunks, _ = _resolve_overlaps(
            self._find_declared_matches(utterances, stream), n_tokens
        )
        words, values = learned or (np.zeros_like(stream.symbols), Matches.from_parts([]))
        # Drop grade 0 (a slot in under 15% of occurrences), which would mask better matches.
        values = Matches(*(column[values.kind % N_GRADES > 0] for column in values))
        learned_chunks, match = _resolve_overlaps(
            values._replace(kind=self._to_class_index(values.kind)), n_tokens
        )
        word_classes = words[stream.positions]
        return Classed(
            declared_chunks,
            learned_chunks,
            np.pad(values.kind % N_GRADES, (0, 1))[match],
            self._to_class_index(word_classes),
            np.where(word_classes > 0, word_classes % N_GRADES, -1),
        )

    def _find_declared_matches(self, utterances: Utterances, stream: TokenStream) -> Matches:
        entries = self._dictionaries.find_matches(stream)
        parts = [entries]
        for kind, pattern in enumerate(
            self._patterns if len(utterances) else (), len(self.entries_)
        ):
            matches = pattern.find_matches(utterances, entries)
            parts.append(matches._replace(kind=np.full_like(matches.kind, kind)))
        if self.builtin_:
            matches = english.find_matches(stream)
            parts.append(
                matches._replace(kind=matches.kind + len(self.entries_) + len(self.patterns_))
            )
        return Matches.from_parts(parts)

    def _to_class_index(self, graded: np.ndarray) -> np.ndarray:
        """Convert graded gazetteer classes to indices into ``classes_``."""
        slot_type = graded // N_GRADES - FIRST_TYPE
        return np.where(slot_type < 0, NO_CLASS, slot_type + len(self.classes_) - self.n_learned_)

    def _replace_matches(self, batch: TextBatch, classed: Classed) -> list[list[str]]:
        """Resolve overlaps between declared and learned matches, and substitute class tokens."""
        utterances = batch.utterances
        matches = Matches.from_parts(map(_to_matches, (classed.given, classed.learned)))
        kind, before, _ = _resolve_overlaps(matches, len(utterances.ids))[0]
        names = np.array([*utterances.words, *(f"<{name}>" for name in self.classes_)], object)
        symbols = np.where(kind == NO_CLASS, utterances.ids, len(utterances.words) + kind)
        texts = batch.rows[utterances.row[before == 0]]
        parts = np.split(names[symbols[before == 0]], np.searchsorted(texts, range(batch.size)))
        return [part.tolist() for part in parts[1:]]

    @cached_property
    def _dictionaries(self) -> Dictionaries:
        return Dictionaries(self.entries_)

    @cached_property
    def _patterns(self) -> list[Patterns]:
        return [Patterns([pattern], [], []) for pattern in self.patterns_.values()]

    @cached_property
    def _gazetteer(self) -> Gazetteer | None:
        return None if self.gazetteer_ is None else Gazetteer(**self.gazetteer_)


def _resolve_overlaps(matches: Matches, n_tokens: int) -> tuple[Chunks, np.ndarray]:
    """Keep the longest matches, then the earliest, then those with the lowest ``kind``.

    Also return the index of each token's match, or -1.
    """
    first, stop, kind = matches
    match = np.full(n_tokens, -1)
    remaining = np.lexsort((kind, first, first - stop))
    while len(remaining):
        lengths = (stop - first)[remaining]
        tokens, rank = (
            expand_ranges(first[remaining], lengths),
            np.repeat(np.arange(len(remaining)), lengths),
        )
        best = np.full(n_tokens, len(remaining))
        np.minimum.at(best, tokens, rank)
        is_selected = (np.bincount(rank, best[tokens] != rank) == 0)[rank]
        match[tokens[is_selected]] = remaining[rank[is_selected]]
        remaining = remaining[np.bincount(rank, match[tokens] >= 0) == 0]
    positions = np.flatnonzero(match >= 0)
    chunks = Chunks(np.full(n_tokens, NO_CLASS), *np.zeros((2, n_tokens), int))
    chunks.kind[positions] = kind[match[positions]]
    chunks.before[positions], chunks.after[positions] = (
        positions - first[match[positions]],
        stop[match[positions]] - positions - 1,
    )
    return chunks, match


def _to_matches(chunks: Chunks) -> Matches:
    first = np.flatnonzero((chunks.kind != NO_CLASS) & (chunks.before == 0))
    return Matches(first, first + chunks.after[first] + 1, chunks.kind[first])


def _validate_patterns(patterns: Mapping[str, str] | None) -> dict[str, str]:
    if not isinstance(patterns, Mapping | None) or not all(
        isinstance(value, str) for item in (patterns or {}).items() for value in item
    ):
        raise ValueError(f"patterns must map names to regular expressions, got {patterns!r}")
    for pattern in (patterns or {}).values():
        Patterns([pattern], [], [])
    return dict(patterns or {})


def _make_schema(slot_types: list[str]) -> Schema:
    return Schema(slot_types, [], np.ones((1, len(slot_types)), bool))
