"""Detection of negated clauses: a negation cue and the short phrases in its scope."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from slu_prob.data.english.comparisons import COMPARISON_NEGATORS
from slu_prob.data.english.function_words import FUNCTION_WORDS
from slu_prob.data.english.negation import (
    DESCRIPTION_TERMINATORS,
    INTERJECTION_FOLLOWERS,
    NEGATORS,
    PARTICIPLE_PREPOSITIONS,
)
from slu_prob.models.exclusions.quantities import find_compared_quantity

_MAX_PHRASE_WORDS = 2  # excluding fillers; a longer phrase is usually a description, not a category
_FIRST_UNSPACED = "\u0e00"  # from this code point (Thai) on, a single character is part of a word
_HYPHEN, _COMMA = "-", ","
_AMBIGUOUS_SEPARATORS = _COMMA, "and"  # these separate list items or start a new request
_YEAR_LENGTH = 4
_NEGATOR = re.compile(r"not?|never|'t|\w+nt(?<!want)")  # ASR output spells "don't" as "dont"
# A `bytes.translate` table that lower-cases ASCII letters and replaces punctuation with spaces.
_ASCII_FOLDING = re.sub(rb"[^a-z0-9\x80-\xff]", b" ", bytes(range(256)).lower())
_FINAL_NEGATORS = {"nicht", "niet"}  # German and Dutch put these after the object
_SENTENCE_ENDS = {".", "!"}
_CORRECTION_NEGATORS = {"not", "'t"}  # "not Boston, Denver" is a correction, not a list


class Phrase(NamedTuple):
    """Token positions of a negated phrase: ``span`` includes fillers and ``core`` does not."""

    span: range
    core: range
    is_description: bool = False


class Clause(NamedTuple):
    """A negated clause. ``cue`` is a `Grammar` entry; the spans are ranges of token positions.

    ``scope_stop`` bounds any extension of ``span``. ``tentative_item`` is a final phrase after a
    comma, which may continue the list.
    """

    cue: str
    cue_span: range
    span: range
    phrases: list[Phrase]
    scope_stop: int = 0
    tentative_item: Phrase | None = None

    @property
    def is_suffix(self) -> bool:
        """Whether the cue is part of a word, as in "horror-free"."""
        return self.cue.startswith(_HYPHEN)


@dataclass(frozen=True)
class Grammar:
    """The word lists of `ExclusionFinder`, with the tokens of each cue joined by spaces."""

    cues: Collection[str]
    prefix_cues: Collection[str]
    trailing_cues: Collection[str]
    false_cues: Collection[str]
    fillers: Collection[str]
    conjunctions: Collection[str]
    connectives: Collection[str]
    stops: Collection[str]
    description_openers: Collection[str]
    capitalizes_nouns: bool = False

    @property
    def negations(self) -> set[str]:
        return {*self.cues, *self.prefix_cues, *self.trailing_cues}

    def find_clauses(self, tokens: Sequence[str]) -> list[Clause]:
        """Return every negated clause that is not part of a description."""
        matches = list(self._iter_cues(tokens))
        # Each cue bounds the scope of the others.
        cue_positions = {position for _, cue_span in matches for position in cue_span}
        clauses = []
        for cue, cue_span in matches:
            if (
                cue in self.false_cues
                or self._is_interjection(tokens, cue, cue_span.stop)
                or self._is_part_of_quantity(tokens, cue_span)
                or self._is_in_description(tokens, cue_span)
            ):
                continue
            if cue in self.trailing_cues or self._is_final_negator(tokens, cue, cue_span.stop):
                scope = range(cue_span.start - 1, -1, -1)
            else:
                scope = range(cue_span.stop, len(tokens))
            scope_length = next(
                (k for k, position in enumerate(scope) if position in cue_positions), len(scope)
            )
            if clause := self._parse_clause(tokens, cue, cue_span, scope[:scope_length]):
                clauses.append(clause)
        return clauses

    def find_idioms(self, tokens: Sequence[str]) -> list[range]:
        """Return the token ranges of the false cues."""
        return [cue_span for cue, cue_span in self._iter_cues(tokens) if cue in self.false_cues]

    def is_clause_start(self, tokens: Sequence[str], cue_span: range) -> bool:
        """Return whether the cue at ``cue_span`` starts a new clause, as in "but not"."""
        neighbours = tokens[max(cue_span.start - 1, 0) : cue_span.start + 1]
        return cue_span.start == 0 or any(
            t in self.connectives or _is_punctuation(t) for t in neighbours
        )

    def is_content(self, token: str) -> bool:
        word_lists = self.fillers, self.conjunctions, self.connectives, self.stops
        return not (_is_punctuation(token) or any(token in words for words in word_lists))

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        cues = sorted({*self.negations, *self.false_cues}, key=len, reverse=True)
        return re.compile(f" ({'|'.join(map(re.escape, cues)) or '(?!)'})(?= )")

    @cached_property
    def _keywords(self) -> frozenset[str]:
        return _select_keywords({*self.negations, *self.false_cues})

    @cached_property
    def _ascii_keywords(self) -> frozenset[bytes]:
        """The negations' keywords without punctuation, which leaves some of them empty."""
        keywords = _select_keywords(self.negations)
        return frozenset(word.encode().translate(_ASCII_FOLDING).strip() for word in keywords)

    def find_candidates(self, texts: Sequence[str]) -> list[int]:
        """Return the indices of the ``texts`` that may have a cue, without tokenizing the rest."""
        lacks_keyword = self._ascii_keywords.isdisjoint
        is_filterable = b"" not in self._ascii_keywords
        return [
            index
            for index, text in enumerate(texts)
            if not (is_filterable and text.isascii())
            or not lacks_keyword(text.encode().translate(_ASCII_FOLDING).split())
        ]

    def has_cue(self, tokens: Sequence[str]) -> bool:
        return self.has_keyword(tokens) and any(self._iter_cues(tokens))

    def has_keyword(self, tokens: Sequence[str]) -> bool:
        """Return False if ``tokens`` cannot contain a cue or a false cue."""
        return not self._keywords.isdisjoint(tokens)

    def _is_interjection(self, tokens: Sequence[str], cue: str, stop: int) -> bool:
        """Detect the English "no" that rejects the previous turn, as in "no I want a comedy"."""
        is_english = all(negator in self.cues for negator in NEGATORS)
        following = tokens[stop] if stop < len(tokens) else ""
        return cue == "no" and is_english and following in INTERJECTION_FOLLOWERS

    def _is_final_negator(self, tokens: Sequence[str], cue: str, stop: int) -> bool:
        """Detect a negator that ends its clause, as in "ich mag Horror nicht"."""
        rest = self._skip_fillers(tokens, range(stop, len(tokens)))
        return cue in _FINAL_NEGATORS and not (rest and self.is_content(tokens[rest[0]]))

    def _is_part_of_quantity(self, tokens: Sequence[str], cue_span: range) -> bool:
        """Detect a cue that belongs to a value, as in "no later than 1985" and "flight no 12"."""
        negator, stop = tokens[cue_span[-1]], cue_span.stop
        if negator == "no" and stop < len(tokens) and tokens[stop].isdigit():
            follows_noun = cue_span.start > 0 and self.is_content(tokens[cue_span.start - 1])
            return follows_noun or len(tokens[stop]) != _YEAR_LENGTH
        return negator in COMPARISON_NEGATORS and find_compared_quantity(tokens, stop) is not None

    def _iter_cues(self, tokens: Sequence[str]) -> Iterator[tuple[str, range]]:
        line = f" {' '.join(tokens)} "
        for match in self._pattern.finditer(line):
            first = line.count(" ", 0, match.start())
            yield match[1], range(first, first + match[0].count(" "))

    def _is_in_description(self, tokens: Sequence[str], cue_span: range) -> bool:
        """Return whether the cue is in a description, such as "about a town with no sheriff"."""
        if self.is_clause_start(tokens, cue_span):
            return False
        backward = takewhile(
            lambda token: not _is_punctuation(token), reversed(tokens[: cue_span.start])
        )
        prefix = f" {' '.join(reversed(list(backward)))} "
        return any(f" {opener} " in prefix for opener in self.description_openers)

    def _parse_clause(
        self, tokens: Sequence[str], cue: str, cue_span: range, scope: range
    ) -> Clause | None:
        """Parse the phrases in ``scope``, which descends for a trailing cue."""
        is_suffix = cue.startswith(_HYPHEN)
        is_affix = is_suffix or cue in self.prefix_cues
        is_extensible = not is_affix and scope.step > 0
        phrases, pending = self._parse_phrases(tokens, scope, 1 if is_affix else _MAX_PHRASE_WORDS)
        if is_extensible and (description := self._parse_description(tokens, scope)):
            phrases, pending = [description], []
        if not phrases:
            return None
        phrases = phrases[:1] if is_suffix else phrases
        positions = [*cue_span, *phrases[-1].span]
        clause = Clause(cue, cue_span, range(min(positions), max(positions) + 1), phrases)
        if not is_extensible:
            return clause
        is_list = (
            pending
            and _CORRECTION_NEGATORS.isdisjoint(cue.split()[-1:])
            and _SENTENCE_ENDS.issuperset(tokens[pending[0].span.stop :])
        )
        return clause._replace(
            scope_stop=scope.stop, tentative_item=pending[0] if is_list else None
        )

    def _parse_description(self, tokens: Sequence[str], scope: range) -> Phrase | None:
        """Parse a phrase such as "films where people get killed", up to the end of its clause."""
        for start in scope:
            line = f"{' '.join(tokens[start : start + _MAX_PHRASE_WORDS])} "
            if any(line.startswith(f"{opener} ") for opener in self.description_openers):
                break
            if tokens[start] not in self.fillers or tokens[start] in DESCRIPTION_TERMINATORS:
                return None
        else:
            return None
        terminators = {*DESCRIPTION_TERMINATORS, *self.stops, *self.connectives} - {"and", "that"}
        positions = takewhile(
            lambda n: (
                tokens[n] == "'s" or not (tokens[n] in terminators or _is_punctuation(tokens[n]))
            ),
            range(start + 1, scope.stop),
        )
        core = [position for position in positions if self.is_content(tokens[position])]
        if len(core) <= _MAX_PHRASE_WORDS and tokens[start] in self.fillers:
            return None  # "not about war or crime" is an ordinary list
        stop = core[-1] + 1 if core else 0
        return Phrase(range(scope.start, stop), range(core[0], stop), True) if core else None

    def _parse_phrases(
        self, tokens: Sequence[str], scope: range, max_words: int
    ) -> tuple[list[Phrase], list[Phrase]]:
        """Return the phrase list at the start of ``scope``, and any unconfirmed last phrase."""
        phrases: list[Phrase] = []
        # Phrases after a comma are unconfirmed: "no horror, comedy please" is not a list.
        pending: list[Phrase] = []
        separator = ""
        while True:
            rest = self._skip_fillers(tokens, scope)
            n_core = self._count_core_tokens(tokens, rest, max_words)
            if not n_core or (separator in _AMBIGUOUS_SEPARATORS and len(rest) < len(scope)):
                break
            span = scope[: len(scope) - len(rest) + n_core]
            pending.append(Phrase(_to_ascending(span), _to_ascending(rest[:n_core])))
            if separator != _COMMA:
                phrases += pending
                pending = []
            scope = self._skip_fillers(tokens, rest[n_core:])
            separator, following, *_ = [*(tokens[position] for position in scope[:2]), "", ""]
            if separator == _COMMA and following in self.conjunctions:  # "horror, war, or crime"
                separator, scope = following, scope[1:]
            if separator not in (*_AMBIGUOUS_SEPARATORS, *self.conjunctions):
                break
            scope = scope[1:]
        return (phrases + pending, []) if len(pending) > 1 else (phrases, pending)

    def _skip_fillers(self, tokens: Sequence[str], scope: range) -> range:
        while scope and (
            tokens[scope[0]] in self.fillers or _starts_with_participle(tokens, scope)
        ):
            scope = scope[1:]
        return scope

    def _count_core_tokens(self, tokens: Sequence[str], scope: range, max_words: int) -> int:
        """Count the tokens of up to ``max_words`` content words; a hyphenated word counts once."""
        n_words = 0.0
        for length, position in enumerate(scope):
            token = tokens[position]
            if token == _HYPHEN:
                n_words -= 1
                continue
            n_words += 0.5 if len(token) == 1 and token >= _FIRST_UNSPACED else 1
            if n_words > max_words or not self.is_content(token):
                return length
        return len(scope)


def _select_keywords(cues: Collection[str]) -> frozenset[str]:
    """Return one token of each cue: its negator, or else the content word that most cues share."""
    counts = Counter(token for cue in cues for token in cue.split())

    def rank_token(token: str) -> tuple[bool, bool, int, int]:
        is_content = token.isalnum() and token not in FUNCTION_WORDS
        return bool(_NEGATOR.fullmatch(token)), is_content, counts[token], len(token)

    return frozenset(max(cue.split(), key=rank_token) for cue in cues)


def _starts_with_participle(tokens: Sequence[str], scope: range) -> bool:
    is_participle = scope.step > 0 and len(scope) > 2 and tokens[scope[0]].endswith("ed")
    return is_participle and tokens[scope[1]] in PARTICIPLE_PREPOSITIONS


def _is_punctuation(token: str) -> bool:
    return token != _HYPHEN and not any(map(str.isalnum, token))


def _to_ascending(positions: range) -> range:
    return positions if positions.step > 0 else positions[::-1]
