"""Conversion of a text to a lattice of terminals. A token without one makes every parse fail."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from slu_prob.models.values.grammar.chart import Item
from slu_prob.models.values.grammar.numerals import Integer
from slu_prob.models.values.lexicons import TOKEN, Lexicon, normalize_word

TEXT2NUM_LANGUAGES = frozenset({"da", "de", "en", "es", "fr", "it", "nl", "pt"})
_COMPOUNDING_LANGUAGES = frozenset({"de", "nl"})
_MIN_COMPOUND_PART = 3
_SEPARATORS = str.maketrans("\u066b\u066c\u2044", ".,/")  # Arabic separators and the fraction slash
_PUNCTUATION = {".": "dot"} | dict.fromkeys("'‘’", "apostrophe")
# Words that text2num would absorb in "between one hundred and two hundred" and "thirty second".
_AMBIGUOUS_SYMBOLS = frozenset({"and", "point", "DENOMINATOR", "TIME_UNIT", "PLURAL_UNIT", "UNIT"})


class Token(NamedTuple):
    """``connector`` is a hyphen or slash that attaches the token to the previous one."""

    word: str
    start: int
    end: int
    connector: str = ""


@dataclass(slots=True)
class _NumberToken:
    """The token protocol of text2num."""

    word: str
    follows_comma: bool
    is_excluded: bool

    def text(self) -> str:
        return self.word

    def nt_separated(self, previous: "_NumberToken") -> bool:
        return self.follows_comma

    def not_a_number_part(self) -> bool:
        return self.is_excluded


def split_tokens(text: str, lexicon: Lexicon, language: str) -> list[Token]:
    """Split ``text``. A hyphen or slash that touches a word becomes the next token's connector."""
    tokens: list[Token] = []
    connector = ""
    for match in TOKEN.finditer(text):
        word, (start, end) = normalize_word(match[0]), match.span()
        if not word:  # a combining accent without a letter
            continue
        if word in ("-", "/") and _joins_words(text[:start], text[end:]):
            connector = word
            continue
        if language in _COMPOUNDING_LANGUAGES and (length := _find_compound(word, lexicon)):
            tokens.append(Token(word[:length], start, start + length, connector))
            word, start, connector = word[length:], start + length, ""
        tokens.append(Token(word, start, end, connector))
        connector = ""
    return tokens


def list_terminals(text: str, tokens: list[Token], lexicon: Lexicon, language: str) -> list[Item]:
    terminals = list(_match_phrases(tokens, lexicon))
    for index, token in enumerate(tokens):
        if token.word[-1].isdecimal():
            terminals.append(_read_digits(token.word, index))
        elif token.word in _PUNCTUATION:
            terminals.append(Item(_PUNCTUATION[token.word], index, index + 1))
        if token.connector:  # zero-width, so that "mid-May" and "Mon-Fri" both parse
            terminals.append(Item("glued", index, index))
            terminals += [Item("dash", index, index, cost=0.1)] * (token.connector == "-")
    if language in TEXT2NUM_LANGUAGES and any(token.word.isalpha() for token in tokens):
        vague = {item.start for item in terminals if item.symbol == "several"}
        ambiguous = {item.start for item in terminals if item.symbol in _AMBIGUOUS_SYMBOLS}
        numbers = list(_read_number_words(text, tokens, language, vague))
        if any(item.start <= index < item.end for item in numbers for index in ambiguous):
            numbers += _read_number_words(text, tokens, language, vague | ambiguous)
        terminals += numbers
    return terminals


def _joins_words(before: str, after: str) -> bool:
    """Return whether a hyphen touches a letter and a digit, or is between two words."""
    touching, nearest = before[-1:] + after[:1], before.rstrip()[-1:] + after.lstrip()[:1]
    is_attached = len(touching) == 2 and touching.isalnum() and not touching.isdigit()
    return is_attached or (len(nearest) == 2 and nearest.isalpha())


def _find_compound(word: str, lexicon: Lexicon) -> int:
    """Return the length of the first part of a word such as "dienstagabend", or 0."""
    if (word,) not in lexicon.terminals:
        for length in range(_MIN_COMPOUND_PART, len(word) - _MIN_COMPOUND_PART + 1):
            symbols = dict(lexicon.terminals.get((word[:length],), ()))
            if (
                symbols.keys() & {"WEEKDAY", "RELATIVE_DAY"}
                and (word[length:],) in lexicon.terminals
            ):
                return length
    return 0


def _match_phrases(tokens: list[Token], lexicon: Lexicon) -> Iterator[Item]:
    """Yield the terminals of every phrase. One inside a longer phrase has a cost."""
    words, covered_end = tuple(token.word for token in tokens), 0
    for start in range(len(words)):
        longest = start + 1
        while longest < len(words) and words[start:longest] in lexicon.prefixes:
            longest += 1
        for end in range(longest, start, -1):
            if terminals := lexicon.terminals.get(words[start:end]):
                cost = float(end <= covered_end)
                yield from (Item(symbol, start, end, value, cost) for symbol, value in terminals)
                covered_end = max(covered_end, end)


def _read_digits(word: str, index: int) -> Item:
    if not word.isascii():
        word = "".join(str(unicodedata.decimal(c, c)) for c in word).translate(_SEPARATORS)
    if word.isdecimal():
        return Item("INTEGER", index, index + 1, Integer(int(word), len(word)))
    return Item("LITERAL", index, index + 1, word)


def _read_number_words(
    text: str, tokens: list[Token], language: str, excluded: set[int]
) -> Iterator[Item]:
    """Yield the maximal runs of number words that avoid the token indices in ``excluded``."""
    from text_to_num import find_numbers

    words = [
        _NumberToken(
            unicodedata.normalize("NFC", text[token.start : token.end].lower()),
            index > 0 and "," in text[tokens[index - 1].end : token.start],
            index in excluded or not token.word.isalpha(),
        )
        for index, token in enumerate(tokens)
    ]
    for number in find_numbers(words, language, threshold=0):
        start, end, digits = number.start, number.end, number.text.replace(",", ".")
        if number.is_ordinal:
            is_plural = language == "en" and digits.endswith("s")
            yield Item("DENOMINATOR" if is_plural else "ORDINAL", start, end, int(number.value))
        elif digits.isdecimal():
            yield Item("INTEGER", start, end, Integer(int(digits), len(digits), True))
            if tokens[start].word in ("hundred", "thousand", "million"):  # after "a"
                yield Item("HUNDREDS", start, end, int(digits))
        else:
            yield Item("DECIMAL", start, end, Fraction(digits))
