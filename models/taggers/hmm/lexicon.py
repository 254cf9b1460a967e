"""The HMM's vocabulary, and the word classes that model out-of-vocabulary words.

A word's class is its shape (letters, symbols, mixed, or digit count) or, for a longer word, its
last two letters if that suffix is frequent.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

SHAPES = ("letters", "symbols", "mixed", "1 digit", "2 digits", "3 digits", "4 digits", "number")
SUFFIX_LENGTH = 2
MIN_SUFFIXED_WORD_LENGTH = 5
MIN_SUFFIX_COUNT = 10


def _get_shape(word: str) -> str:
    if word.isdigit():
        return SHAPES[min(2 + len(word), len(SHAPES) - 1)]
    if any(map(str.isdigit, word)):
        return "mixed"
    return "letters" if word[0].isalpha() else "symbols"


def _get_suffix(word: str) -> str | None:
    return f"-{word[-SUFFIX_LENGTH:]}" if len(word) >= MIN_SUFFIXED_WORD_LENGTH else None


@dataclass(frozen=True)
class SymbolLexicon:
    """The emission symbols: the known words, then one unknown-word symbol per class."""

    words: list[str]
    classes: list[str]

    @classmethod
    def from_words(cls, words: list[str]) -> Self:
        """Build a lexicon of distinct ``words``, with a class per shape and per frequent suffix."""
        suffixes = Counter(_get_suffix(word) for word in words if _get_shape(word) == "letters")
        common = [suffix for suffix, n in suffixes.items() if suffix and n >= MIN_SUFFIX_COUNT]
        return cls(words, [*SHAPES, *common])

    def __len__(self) -> int:
        return len(self.words) + len(self.classes)

    def encode_words(self, words: list[str]) -> np.ndarray:
        """Return the symbol of each word."""
        word_index, n_known = self._word_index, len(self.words)
        return np.array(
            [word_index[w] if w in word_index else n_known + self._classify_word(w) for w in words],
            int,
        )

    @cached_property
    def symbol_class(self) -> np.ndarray:
        return np.array([*map(self._classify_word, self.words), *range(len(self.classes))])

    def compute_class_fractions(self, unknown_share: float) -> np.ndarray:
        """Return each symbol's probability within its class.

        The unknown-word symbol has ``unknown_share``, and known words divide the remainder equally.
        """
        known_classes = self.symbol_class[: len(self.words)]
        sizes = np.bincount(known_classes, minlength=len(self.classes))
        return np.append(
            (1 - unknown_share) / sizes[known_classes], np.where(sizes, unknown_share, 1)
        )

    def _classify_word(self, word: str) -> int:
        shape, suffix = _get_shape(word), _get_suffix(word)
        has_suffix = shape == "letters" and suffix in self._class_index
        return self._class_index[suffix if suffix and has_suffix else shape]

    @cached_property
    def _word_index(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    @cached_property
    def _class_index(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.classes)}
