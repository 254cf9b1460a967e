"""Number literals that the tokenizer splits, such as 8.5, 1,250, 8:30, -8 and 3/4."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from slu_prob.data import Record, words
from slu_prob.data.tokens import TokenBatch
from slu_prob.models.annotation.spans import Span, Tagging

_SEPARATOR_BEFORE_DIGIT = re.compile(r"[-+−.,:/]\d")  # a fast necessary condition
_NUMBER = re.compile(
    r"""
    (?: (?<![^\s(=$€£¥]) [-+−]? \.? )?  # the hyphen of 3-5 is not a sign
    (?<!\d)
    (?: (?P<grouped> \d{1,3} (?:,\d{2,3}){0,6} ,\d{3} ) (?!\d) (?:\.\d+)?
      | (?<!\d,) \d{1,3} (?:\.\d{3}){0,6} ,\d{1,2} (?!,?\d)  # a decimal comma, unlike 1,2,3
      | \d+ (?:[.:/]\d+)*
    )""",
    re.VERBOSE,
)
_FIELD_SEPARATORS = {":", "/"}
_DIGITS = re.compile(r"\d+")
# A smaller fraction of split literals is attributed to annotation errors.
_MIN_SPLIT_FRACTION = 0.1


class NumberLiteral(NamedTuple):
    """A literal's character offsets, its non-digit characters, and its leading integer."""

    start: int
    end: int
    separators: frozenset[str]
    integer: str

    def is_split_by(self, start: int, end: int) -> bool:
        """Return whether the span ``[start:end]`` starts or ends inside the literal."""
        return self.start < start < self.end or self.start < end < self.end


def find_literal_candidates(texts: Sequence[str]) -> list[int]:
    """Return the indices of the ``texts`` that may have a literal of several tokens."""
    return list(compress(range(len(texts)), map(_SEPARATOR_BEFORE_DIGIT.search, texts)))


def find_literals(text: str, split_separators: Collection[str] = ()) -> list[NumberLiteral]:
    """Return the literals of several tokens, except those with one of ``split_separators``."""
    literals = []
    for match in _NUMBER.finditer(text):
        separators = frozenset(_DIGITS.sub("", match[0]))
        if separators and separators.isdisjoint(split_separators):
            integer = (match["grouped"] or "").replace(",", "") or _DIGITS.findall(match[0])[0]
            literals.append(NumberLiteral(*match.span(), separators, integer))
    return literals


def find_split_separators(records: Sequence[Record]) -> list[str]:
    """Return the separators at which labelled slots start or end, as in hour and minute slots."""
    total_counts, split_counts = Counter[str](), Counter[str]()
    for row in find_literal_candidates([record.text for record in records]):
        record = records[row]
        for literal in find_literals(record.text) if record.slots else ():
            total_counts.update(literal.separators)
            split_counts.update(
                literal.separators.intersection(
                    character
                    for slot in record.slots or ()
                    for offset in (slot.start, slot.end)
                    if literal.start < offset < literal.end
                    for character in record.text[offset - 1 : offset + 1]
                )
            )
    return sorted(s for s, n in split_counts.items() if n >= _MIN_SPLIT_FRACTION * total_counts[s])


def is_labelled_by_part(literal: NumberLiteral, spans: Iterable[Span]) -> bool:
    """Return whether ``spans`` give different types to the fields of a time, date or fraction."""
    types = [span.type for span in spans if literal.is_split_by(span.start, span.end)]
    return literal.separators <= _FIELD_SEPARATORS and len(types) == len(set(types)) > 1


def needs_merging(literal: NumberLiteral, tagging: Tagging) -> bool:
    """Return whether a span splits ``literal``, and no best span contains all of it."""
    return not any(s.start <= literal.start and literal.end <= s.end for s in tagging.best) and any(
        literal.is_split_by(span.start, span.end) for span in (*tagging.best, *tagging.likely)
    )


def merge_literal_tokens(
    tokens: TokenBatch, literals: dict[int, list[NumberLiteral]]
) -> TokenBatch:
    """Replace the tokens of ``literals``, keyed by text index, with one token per literal.

    Its word is the leading integer with any attached letters, so "1.5kg" is tagged like "1kg".
    """
    word_ids = {word: index for index, word in enumerate(tokens.words)}
    ids, ends, is_retained = tokens.ids.copy(), tokens.ends.copy(), np.ones(len(tokens.ids), bool)
    lengths, stops = tokens.lengths.copy(), tokens.lengths.cumsum()
    for row, row_literals in literals.items():
        offset = stops[row] - tokens.lengths[row]
        starts = tokens.starts[offset : stops[row]]
        for literal in reversed(row_literals):  # adjacent literals may share a token: 1.5x2.5
            first, last = offset - 1 + starts.searchsorted([literal.start + 1, literal.end])
            prefix = tokens.words[ids[first]][: literal.start - tokens.starts[first]]
            suffix = tokens.words[ids[last]][literal.end - tokens.starts[last] :]
            word = "".join(words(prefix + literal.integer + suffix))
            ids[first], ends[first] = word_ids.setdefault(word, len(word_ids)), ends[last]
            is_retained[first + 1 : last + 1] = False
            lengths[row] -= last - first
    return TokenBatch(
        list(word_ids), ids[is_retained], tokens.starts[is_retained], ends[is_retained], lengths
    )
