"""Searches over the distinct cells of a column.

SQL cannot fold accents or parse "6/3/1988" portably, and a function of a column cannot use its
index. Cells are therefore matched here, and the query lists those that match.
"""

import re
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from slu_prob.data.english.catalogue import NEGATING_PREFIXES, NEGATING_SUFFIXES
from slu_prob.query.cells import Cell, list_items
from slu_prob.query.folding import (
    CELL_BOUNDARY,
    ITEM_BOUNDARY,
    fold_text,
    remove_boundaries,
    remove_spaces,
    separate_words,
)

if TYPE_CHECKING:
    from slu_prob.query.plan import NameMode

# A larger column is streamed for each search instead of being cached.
MAX_CACHED_CELLS, MAX_CACHED_CHARACTERS = 2_000_000, 64_000_000

_NOT_NEGATED = "".join(f"(?<! {prefix})" for prefix in NEGATING_PREFIXES)


class CellBlock:
    """Consecutive distinct cells, and their normalised forms, each joined into one string."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self.cells = cells
        self._items: dict[str, str] = {}
        self._parsed: dict[Hashable, list[list[Any]]] = {}

    @cached_property
    def vocabulary(self) -> list[str]:
        """The distinct alphabetic words."""
        return list(filter(str.isalpha, set(self._words.split())))

    def find_cells(self, name: str, mode: "NameMode", separators: str) -> list[Cell]:
        folded = fold_text(remove_boundaries(name))
        words = separate_words(folded)
        if mode == "contains" or words.isspace():  # a name can be all punctuation
            indices = _find_indices(self._folded, folded)
        elif mode == "words":
            indices = _find_indices(self._words, words)
        elif mode == "mention":
            pattern = f"{_NOT_NEGATED}{re.escape(words)}(?!(?:{'|'.join(NEGATING_SUFFIXES)}) )"
            indices = _find_indices(self._words, words, pattern)
        else:
            item = ITEM_BOUNDARY + remove_spaces(words) + ITEM_BOUNDARY
            indices = _find_indices(self._get_items(""), item)
            if mode == "list":
                for extra in "\n", "\n/":  # a slash may also be part of an item
                    indices |= _find_indices(self._get_items(separators + extra), item)
        return [self.cells[index] for index in sorted(indices)]

    def parse_cells(self, parse_cell: Callable[[Cell], list[Any]]) -> list[list[Any]]:
        if parse_cell not in self._parsed:
            self._parsed[parse_cell] = list(map(parse_cell, self.cells))
        return self._parsed[parse_cell]

    @cached_property
    def _folded(self) -> str:
        lines = list(map(str, self.cells))
        text = "".join(lines)
        if any(character in text for character in f'[{{"{ITEM_BOUNDARY}{CELL_BOUNDARY}'):
            lines = [ITEM_BOUNDARY.join(map(remove_boundaries, list_items(c))) for c in lines]
        separator = ITEM_BOUNDARY + CELL_BOUNDARY + ITEM_BOUNDARY
        return fold_text(ITEM_BOUNDARY + separator.join(lines) + ITEM_BOUNDARY)

    @cached_property
    def _words(self) -> str:
        return separate_words(self._folded)

    def _get_items(self, separators: str) -> str:
        """Return the cells without spaces, split into items at each of ``separators``."""
        separators = "".join(s for s in fold_text(separators) if s in self._folded)
        if separators not in self._items:
            text = self._folded
            for separator in separators:
                text = text.replace(separator, ITEM_BOUNDARY)
            words = separate_words(text) if separators else self._words
            self._items[separators] = remove_spaces(words)
        return self._items[separators]


class DistinctCells:
    """The distinct non-NULL cells of one version of a column, read on first use.

    Unchanged blocks of the ``previous`` version are reused, with their normalised forms.
    """

    def __init__(
        self, read_batches: Callable[[], Iterator[Sequence[Cell]]], previous: Self | None = None
    ) -> None:
        self._old_blocks: list[CellBlock] = (
            previous._blocks or previous._old_blocks if previous else []
        )
        self._read_batches, self._lock = read_batches, threading.Lock()
        self._blocks: list[CellBlock] | None = None
        self._is_too_large = False

    def iter_blocks(self) -> Iterator[CellBlock]:
        with self._lock:
            if self._blocks is None and not self._is_too_large:
                self._blocks = self._read_blocks()
                self._is_too_large = self._blocks is None
        return map(CellBlock, self._read_batches()) if self._blocks is None else iter(self._blocks)

    def find_cells(self, name: str, mode: "NameMode", separators: str) -> list[Cell]:
        blocks = self.iter_blocks()
        return [cell for block in blocks for cell in block.find_cells(name, mode, separators)]

    def has_match(self, name: str, mode: "NameMode", separators: str) -> bool:
        return any(block.find_cells(name, mode, separators) for block in self.iter_blocks())

    def iter_values(
        self, parse_cell: Callable[[Cell], list[Any]]
    ) -> Iterator[tuple[Cell, list[Any]]]:
        """Yield each cell with the values that ``parse_cell`` finds in it."""
        for block in self.iter_blocks():
            yield from zip(block.cells, block.parse_cells(parse_cell), strict=True)

    def count_containing(self, substring: str) -> int:
        return sum(substring in str(cell) for block in self.iter_blocks() for cell in block.cells)

    def _read_blocks(self) -> list[CellBlock] | None:
        blocks, cell_count, character_count = [], 0, 0
        old_blocks, self._old_blocks = {block.cells[0]: block for block in self._old_blocks}, []
        for cells in self._read_batches():
            cell_count += len(cells)
            character_count += sum(map(len, map(str, cells)))
            if cell_count > MAX_CACHED_CELLS or character_count > MAX_CACHED_CHARACTERS:
                return None
            old_block = old_blocks.get(cells[0])
            blocks.append(old_block if old_block and old_block.cells == cells else CellBlock(cells))
        return blocks


def _find_indices(text: str, substring: str, pattern: str | None = None) -> set[int]:
    """Return the indices of the cells in ``text`` that contain ``substring``, as ``pattern``."""
    indices: set[int] = set()
    index = offset = 0
    if substring and substring in text:
        for match in re.finditer(pattern or re.escape(substring), text):
            index += text.count(CELL_BOUNDARY, offset, offset := match.start())
            indices.add(index)
    return indices
