"""Correction of misspelt names to the words of a column.

Only a word that the column lacks is corrected, and only by an edit that rarely gives a different
name: "Peacok" becomes "Peacock", but "Iceland" never becomes "Ireland", nor "Aliens" "Alien".
"""

import re
from itertools import product

from rapidfuzz import process
from rapidfuzz.distance import OSA

from slu_prob.data.english.numbers import NUMBERS_EXCEPT_TENS, ORDINALS, TENS
from slu_prob.query.distinct import DistinctCells
from slu_prob.query.folding import split_words

_NUMERAL = re.compile("|".join(["[ivxlc]+", *NUMBERS_EXCEPT_TENS, *TENS, *ORDINALS]))
_DOUBLED_LETTER = re.compile(r"(.)\1")
_VOWEL = re.compile("[aeiouy]")
_MAX_UNKNOWN_WORDS, _MAX_CORRECTIONS = 2, 5
_MIN_LENGTH = 4
_MIN_LENGTH_FOR_SUBSTITUTION, _MIN_LENGTH_FOR_TWO_EDITS = 8, 10


def list_corrections(name: str, cells: DistinctCells) -> list[str]:
    """Return ``name`` with each unknown word replaced by each closest word of ``cells``."""
    words = split_words(name)
    unknown = [i for i, word in enumerate(words) if not cells.has_match(word, "words", "")]
    if not 0 < len(unknown) <= _MAX_UNKNOWN_WORDS:
        return []
    choices = [
        _find_closest_words(words, index, cells) if index in unknown else [word]
        for index, word in enumerate(words)
    ]
    return list(map(" ".join, product(*choices)))


def _find_closest_words(words: list[str], index: int, cells: DistinctCells) -> list[str]:
    word = words[index]
    if not word.isalpha() or _NUMERAL.fullmatch(word):
        return []
    max_distance = 2 if len(word) >= _MIN_LENGTH_FOR_TWO_EDITS else 1
    distances = {
        other: distance
        for block in cells.iter_blocks()
        for other, distance, _ in process.extract_iter(
            word, block.vocabulary, scorer=OSA.distance, score_cutoff=max_distance
        )
        if _is_misspelling(word, other, len(words) > 1, index == len(words) - 1)
    }
    min_distance = min(distances.values(), default=0)
    closest = sorted(other for other, distance in distances.items() if distance == min_distance)
    return closest if len(closest) <= _MAX_CORRECTIONS else []


def _is_misspelling(word: str, other: str, has_context: bool, is_last: bool) -> bool:
    """Return whether ``word`` is more likely a misspelling of ``other`` than a different name.

    ``has_context`` means that the other words of the name must match too.
    """
    shorter, longer = sorted((word, other), key=len)
    if len(longer) < _MIN_LENGTH or word[0] != other[0] or _NUMERAL.fullmatch(other):
        return False
    if _DOUBLED_LETTER.sub(r"\1", word) == _DOUBLED_LETTER.sub(r"\1", other):
        return True
    if sorted(word) == sorted(other):  # a transposition
        return True
    if longer.startswith(shorter) or word[:-1] == other[:-1]:  # Paul and Paula, Mario and Maria
        return has_context and is_last and len(longer) > _MIN_LENGTH
    if len(word) != len(other):
        return len(shorter) + has_context > _MIN_LENGTH
    is_vowel_change = _VOWEL.sub("a", word) == _VOWEL.sub("a", other)
    return len(word) + 2 * is_vowel_change + has_context >= _MIN_LENGTH_FOR_SUBSTITUTION
