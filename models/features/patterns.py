"""User-defined patterns: regular expressions where ``{NAME}`` is a slot or dictionary entry."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import regex

from slu_prob.data import DataError, words
from slu_prob.inference.structured.semi_crf import FeatureChannel
from slu_prob.models.annotation.utterances import Utterances
from slu_prob.models.features.dictionaries import Matches

_PLACEHOLDER = regex.compile(r"(?<!\\[pPN]?)\{([^\W\d][^{}]*)\}")
_NAMED = regex.compile(r"\(\?#([^)]*)\)(.*)", regex.DOTALL)
_GROUP = regex.compile(r"\(\?P?<(\w+)>")


class PatternFeature(NamedTuple):
    """The feature for one kind of match: evidence for slot type ``name``, if that type exists.

    ``channel`` specifies whether a match covers the whole slot, its first token or its last token.
    """

    name: str
    channel: FeatureChannel


class Patterns:
    r"""Validated and compiled patterns. ``features`` describes each kind of match.

    A name must be a slot type or a dictionary, and a placeholder without adjacent words must name
    a dictionary. ``\s`` matches only between words, because `_JoinedText` has no other spaces.
    """

    def __init__(
        self, patterns: Sequence[str], dictionaries: Sequence[str], slot_types: Sequence[str]
    ) -> None:
        if isinstance(patterns, str) or not all(isinstance(pattern, str) for pattern in patterns):
            raise ValueError(f"patterns must be a list of strings, not {patterns!r}")
        self._dictionary_index = {name.casefold(): index for index, name in enumerate(dictionaries)}
        self._names = {name.casefold() for name in (*dictionaries, *slot_types)}
        self._rules = [rule for pattern in patterns for rule in self._parse_pattern(pattern)]
        self.features = [feature for rule in self._rules for feature in rule.iter_features()]

    def find_matches(self, utterances: Utterances, entries: Matches) -> Matches:
        """Return the matches, whose ``kind`` indexes ``features``, given dictionary ``entries``."""
        if not self._rules:
            return Matches.from_parts([])
        text = _JoinedText(utterances)
        spans = (bounds for rule in self._rules for bounds in rule.iter_spans(text, entries))
        return Matches.from_parts(
            Matches(first, stop, np.full(len(first), kind))
            for kind, (first, stop) in enumerate(spans)
        )

    def _parse_pattern(self, pattern: str) -> list["_Placeholder | _Expression"]:
        pieces = _PLACEHOLDER.split(pattern)
        try:
            if named := _NAMED.fullmatch(pattern):
                return [_Expression(_compile_expression(named[2]), named[1], group=0)]
            if len(pieces) == 1:
                expression = _compile_expression(pattern)
                groups = list(expression.groupindex) or [""]
                return [
                    _Expression(expression, self._validate_name(n, pattern), n or 0) for n in groups
                ]
            contexts = [
                _compile_expression(piece) if piece.strip() else None for piece in pieces[::2]
            ]
        except regex.error as error:
            raise ValueError(
                f"pattern {pattern!r} is an invalid regular expression: {error}"
            ) from None
        placeholders = [
            _Placeholder(
                before,
                after,
                self._validate_name(name, pattern),
                self._dictionary_index.get(name.casefold()),
            )
            for (before, after), name in zip(pairwise(contexts), pieces[1::2], strict=True)
        ]
        for placeholder in placeholders:
            if not list(placeholder.iter_features()):
                raise ValueError(
                    f"in pattern {pattern!r}, {{{placeholder.name}}} would match nothing;"
                    " add adjacent words or define a dictionary with that name"
                )
        return [*placeholders]

    def _validate_name(self, name: str, pattern: str) -> str:
        if name and name.casefold() not in self._names:
            raise ValueError(
                f"pattern {pattern!r} names {name!r}, which is neither a slot type nor a"
                f" dictionary; choose from {sorted(self._names)}"
            )
        return name


def make_named_pattern(name: str, expression: str) -> str:
    """Return a pattern whose whole match is evidence for slot type ``name``, if it exists."""
    try:
        _compile_expression(expression)
    except regex.error as error:
        raise DataError(f"regex {expression!r} is invalid with optional spaces: {error}") from None
    return f"(?#{name.replace(')', '')}){expression}"


def extract_names(pattern: str) -> set[str]:
    """Return the case-folded slot types and dictionary names that ``pattern`` requires."""
    if _NAMED.fullmatch(pattern):
        return set()
    return {name.casefold() for name in _PLACEHOLDER.findall(pattern) or _GROUP.findall(pattern)}


def _compile_expression(expression: str) -> regex.Pattern[str]:
    """Compile with every space optional, since `_JoinedText` has none next to punctuation."""
    spaced = regex.sub(
        r"(\\.|\[[^\]]*\])| (?![?*+{])", lambda match: match[1] or " ?", expression.strip()
    )
    try:
        return regex.compile(spaced, regex.IGNORECASE | regex.MULTILINE)
    except (ValueError, RecursionError, OverflowError) as error:  # e.g. a huge repetition count
        raise regex.error(str(error)) from None


class _JoinedText:
    """Utterances joined one per line, with a space only where two tokens would otherwise merge."""

    def __init__(self, utterances: Utterances) -> None:
        vocabulary, ids = utterances.words, utterances.ids
        merges = np.array([[len(words(c + c)) == 1 for c in (w[0], w[-1])] for w in vocabulary])
        separator = np.where(merges[ids, 0] & np.roll(merges[ids, 1], 1), " ", "")
        separator[utterances.starts] = "\n"
        separator[0] = ""
        self._text = "".join(map(str.__add__, separator.tolist(), map(vocabulary.__getitem__, ids)))
        sizes = np.array(list(map(len, vocabulary)))[ids]
        self._ends: np.ndarray = np.cumsum(sizes + (separator != ""))
        self._starts: np.ndarray = self._ends - sizes
        self._line_starts = self._starts[utterances.starts].tolist()
        self.has_previous = np.append(np.diff(utterances.row, prepend=-1) == 0, False)

    def find_spans(self, expression: regex.Pattern[str], group: str | int = 0) -> np.ndarray:
        """Return the first and stop token indices of the matches that align with tokens."""
        lines = zip(self._text.split("\n"), self._line_starts, strict=True)
        spans = [
            (offset + match.start(group), offset + match.end(group))
            for line, offset in lines
            for match in expression.finditer(line)
            if match[group]
        ]
        start, end = np.array(spans, int).reshape(-1, 2).T
        first = np.asarray(np.searchsorted(self._ends, start, "right"))
        last = np.asarray(np.searchsorted(self._starts, end)) - 1
        is_aligned = (self._starts[first] >= start) & (self._ends[last] <= end) & (first <= last)
        return np.array([first[is_aligned], last[is_aligned] + 1])


class _Expression(NamedTuple):
    """A pattern without placeholders. The text that ``group`` matches is a segment."""

    expression: regex.Pattern[str]
    name: str
    group: str | int

    def iter_features(self) -> Iterator[PatternFeature]:
        yield PatternFeature(self.name, FeatureChannel.WHOLE)

    def iter_spans(self, text: _JoinedText, entries: Matches) -> Iterator[np.ndarray]:
        yield text.find_spans(self.expression, self.group)


class _Placeholder(NamedTuple):
    """A placeholder with the expressions for its left and right context."""

    before: regex.Pattern[str] | None
    after: regex.Pattern[str] | None
    name: str
    dictionary: int | None

    def iter_features(self) -> Iterator[PatternFeature]:
        parts = self.before, self.after, self.dictionary
        for part, channel in zip(
            parts, (FeatureChannel.BEGIN, FeatureChannel.END, FeatureChannel.WHOLE), strict=True
        ):
            if part is not None:
                yield PatternFeature(self.name, channel)

    def iter_spans(self, text: _JoinedText, entries: Matches) -> Iterator[np.ndarray]:
        is_match = entries.kind == self.dictionary
        if self.before is not None:
            first = text.find_spans(self.before)[1]
            first = first[text.has_previous[first]]
            is_match &= np.isin(entries.first, first)
            yield np.array([first, first + 1])
        if self.after is not None:
            stop = text.find_spans(self.after)[0]
            stop = stop[text.has_previous[stop]]
            is_match &= np.isin(entries.stop, stop)
            yield np.array([stop - 1, stop])
        if self.dictionary is not None:
            yield np.array([entries.first[is_match], entries.stop[is_match]])
