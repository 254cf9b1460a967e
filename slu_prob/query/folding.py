"""Normalisation of names, so that case, accents, Unicode form and punctuation do not matter.

Each function also processes many cells at once, joined by `CELL_BOUNDARY`.
"""

import re
import unicodedata
from functools import cache

ITEM_BOUNDARY, CELL_BOUNDARY = "\x01", "\x00"

# Latin, Greek and Cyrillic accents, and Hebrew and Arabic vowel points. Other marks, such as Indic
# vowel signs and Japanese voicing marks, distinguish words.
_ACCENTS = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u0652\u00ad\u200b-\u200f\ufeff]+"
)
_APOSTROPHES = "'’‘ʼʻ`´′＇"
# Letters that have no Unicode decomposition.
_BASE_LETTERS = {
    "ı": "i", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "æ": "ae", "œ": "oe", "þ": "th",
}  # fmt: skip
# Thai, Lao, Myanmar, Khmer, kana and Han, which are written without spaces.
_UNSPACED_CHARACTER = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff])"
)
# Punctuation is kept where it distinguishes values: "2.5" and "25", "A-" and "A", "C#" and "C".
_SEPARATING_PERIOD = re.compile(r"\.(?:(?<!\d\.)|(?!\d))")
_SEPARATING_HYPHEN = re.compile(r"-(?:(?<!\w-)|(?=[\w ]))")
_SIGNIFICANT_PUNCTUATION = "#%.-"
_SPACE_BETWEEN_DIGITS = re.compile(r" (?<=\d )(?=\d)")


def fold_text(text: str) -> str:
    """Return ``text`` in lower case, without accents and apostrophes."""
    for apostrophe in _APOSTROPHES:
        text = text.replace(apostrophe, "")
    if text.isascii():
        return text.lower()
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    for letter, base in _BASE_LETTERS.items():
        text = text.replace(letter, base)
    return text


def separate_words(folded: str) -> str:
    """Return the words of a folded text, with one space before and after each."""
    text = _SEPARATING_HYPHEN.sub(" ", _SEPARATING_PERIOD.sub(" ", folded)).replace("&", " and ")
    for character in filter(_is_separator, set(text)):
        text = text.replace(character, " ")
    if not text.isascii():
        text = _UNSPACED_CHARACTER.sub(r" \1 ", text)
    return f" {' '.join(text.replace(ITEM_BOUNDARY, f' {ITEM_BOUNDARY} ').split())} "


def remove_spaces(words: str) -> str:
    """Join the output of `separate_words`, so that "spider man" equals "spiderman"."""
    return _SPACE_BETWEEN_DIGITS.sub("_", words).replace(" ", "")


def remove_boundaries(text: str) -> str:
    return text.replace(CELL_BOUNDARY, " ").replace(ITEM_BOUNDARY, " ")


def split_words(name: str) -> list[str]:
    return separate_words(fold_text(remove_boundaries(name))).split()


@cache
def _is_separator(character: str) -> bool:
    is_punctuation = unicodedata.category(character).startswith("P") or character == "|"
    return is_punctuation and character not in _SIGNIFICANT_PUNCTUATION
