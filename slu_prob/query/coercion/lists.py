"""List columns, written as JSON arrays, list literals or delimited text."""

import re
from collections import Counter
from contextlib import suppress
from copy import copy
from itertools import filterfalse
from typing import Any

from slu_prob.data import DataError
from slu_prob.data.formats.cells import parse_literal
from slu_prob.query.coercion.columns import is_missing

_LABEL_COLUMN = re.compile(r"(.*[\W_])?(genres?|tags?|cuisines?|keywords?|categories)", re.I)
_SEPARATORS = {
    "|": re.compile(r"\|"),
    ";": re.compile(r";"),
    ",": re.compile(r",(?!\d{3}\b| ?(?:Jr|Sr|Inc|Ltd)\b)"),
    "/": re.compile(r"/"),
}
_HTML_ENTITY = re.compile(r"&#?\w+;")
_MAX_ITEM_WORDS = 5
_SEQUENCE_TYPES = list, tuple, set


def coerce_lists(name: str, values: list[Any]) -> list[Any]:
    """Convert the strings in `values` to lists, if the column `name` holds lists.

    It does if a value is a list, if most strings are list literals, or if they are short items
    separated by `|` or `;`. Commas alone are insufficient, as in "Cambridge, UK".
    """
    if not (strings := {value for value in values if isinstance(value, str)}):
        return values
    cells = set(filterfalse(is_missing, strings))
    lists = [value for value in values if isinstance(value, _SEQUENCE_TYPES)]
    literals = {cell: items for cell in cells if (items := _parse_list_literal(cell)) is not None}
    is_label_column = bool(_LABEL_COLUMN.fullmatch(name))
    if lists or 2 * len(literals) > len(cells) or (literals and is_label_column):
        list_items = (item for value in (*lists, *literals.values()) for item in value)
        separators = "|;" if any("," in str(item) for item in list_items) else "|;,"
    elif not (separators := _infer_separators(cells, is_label_column)):
        return values
    parsed = {cell: _split_cell(cell, separators) for cell in cells - literals.keys()} | literals
    return [copy(parsed.get(value)) if isinstance(value, str) else value for value in values]


def _parse_list_literal(cell: str) -> list[Any] | None:
    if cell.startswith("[") and cell.endswith("]"):
        with suppress(DataError):
            if isinstance(value := parse_literal(cell), list):
                return value
    return None


def _infer_separators(cells: set[str], is_label_column: bool) -> str:
    """Return the separators of a column of delimited text, or "" for any other column."""
    for separator in "|;/" if is_label_column else "|;":
        if not (splits := [_split_cell(cell, separator) for cell in cells if separator in cell]):
            continue
        counts = Counter(cell.strip() for cell in cells if separator not in cell)
        counts.update(item for items in splits for item in set(items))
        if 10 * sum(
            len(item.split(maxsplit=_MAX_ITEM_WORDS)) > _MAX_ITEM_WORDS for item in counts
        ) > len(counts):
            continue  # prose
        shared_counts = [
            sum(counts[item] > 1 for item in items) for items in splits if len(items) > 1
        ]
        # Items of a list recur in other cells, unlike the parts of a title.
        if shared_counts and 2 * sum(map(bool, shared_counts)) >= len(shared_counts):
            return f"|;,{separator}" if is_label_column else separator
        if shared_counts and is_label_column and separator != "/":
            return "|;,"
    return ""


def _split_cell(cell: str, separators: str) -> list[str]:
    """Split `cell` on the first of `separators` that it contains."""
    for separator in separators:
        if separator in cell and not (separator == ";" and _HTML_ENTITY.search(cell)):
            return [item for part in _SEPARATORS[separator].split(cell) if (item := part.strip())]
    return [cell.strip()]
