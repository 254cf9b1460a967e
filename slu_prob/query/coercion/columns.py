"""The items of one file or sheet, and the text cells of one of its columns."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from slu_prob.data.formats.cells import FORMULA_ERROR, MISSING_VALUES

type Item = dict[str, Any]

_MAX_MISSING_LENGTH = len("#DIV/0!")

_logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Source:
    """Items and their locations. `delimiter` is empty for a sheet, and None for JSON."""

    items: list[Item]
    locations: list[str]
    delimiter: str | None


class Column:
    """One column of a source.

    `cells` maps each distinct string, except missing values such as `N/A`, to its first location.
    `other_types` holds the types of the remaining non-null values, which only JSON has.
    """

    def __init__(self, name: str, source: Source) -> None:
        self.name, self.source = name, source
        self.cells: dict[str, str] = {}
        self.other_types: set[type] = set()
        for item, location in zip(source.items, source.locations, strict=True):
            if isinstance(value := item.get(name), str):
                if value not in self.cells and not is_missing(value):
                    self.cells[value] = location
            elif value is not None:
                self.other_types.add(type(value))

    def replace_cells(self, values: Mapping[str, Any]) -> None:
        """Replace each string with its entry in `values`, or with None if it is a missing value."""
        for item in self.source.items:
            if isinstance(cell := item.get(self.name), str):
                item[self.name] = values.get(cell)

    def warn_kept_as_text(self, cell: str, cause: str) -> None:
        message = "%s: the column %r is kept as text, since %r %s"
        _logger.warning(message, self.cells[cell], self.name, cell, cause)


def is_missing(cell: str) -> bool:
    text = cell.strip()
    if len(text) > _MAX_MISSING_LENGTH:
        return False
    return not text or text.lower() in MISSING_VALUES or bool(FORMULA_ERROR.fullmatch(text))
