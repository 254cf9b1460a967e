"""Header detection from a table's shape, for tables whose headings are arbitrary."""

import logging
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice, zip_longest

from slu_prob.data.formats.cells import MISSING_VALUES, NUMBER_LIKE, is_mostly_numbers
from slu_prob.data.formats.rows import HEADER_SEARCH_ROWS, Row, Table, build_table

# Words that are common as headings and rare as values.
_COMMON_HEADING = re.compile(
    r"(\w+_)?(title|name|id|year|date|genre|type|category|cuisine|price|rating|score|text"
    r"|description|address|city|area|director|actor|artist|author|brand|tag|url|code|sku"
    r"|product|restaurant|film|movie|song|country|location|colou?r|size)s?"
)
# A number, date, amount, list literal or URL.
_TYPED_VALUE = re.compile(r"\W{0,2}\d[\d\W]*|\[['\"].*\]|https?://\S+")
_YEAR = re.compile(r"(19|20)\d\d")
_LIST_SEPARATOR = re.compile(r"\s*[|;,]\s*")
_MAX_HEADING_WORDS = 7

_logger = logging.getLogger(__name__)


def infer_table(rows: Iterable[Row]) -> Table | None:
    """Find the header among the first of `rows`. Return None if every row is blank."""
    rows = (row for row in rows if row.nonempty_cells)
    if not (head := list(islice(rows, HEADER_SEARCH_ROWS))):
        return None
    start = find_header_by_shape(head)
    _check_header(head[start], head[start + 1 :])
    return build_table(head[start], chain(head[start + 1 :], rows), head[:start])


def _check_header(header: Row, rows: Sequence[Row]) -> None:
    """Reject a `header` that resembles the `rows` below it, and warn if nothing shows either."""
    data_rows = [row.cells for row in rows if row.cells != header.cells]
    columns = list(zip_longest(*data_rows, fillvalue=""))
    if _has_typical_headings(header, columns):
        return
    values, heading_count = [], 0
    cases, has_column_case = set(), True
    for cell, column in zip(header.cells, columns, strict=False):
        if not (name := cell.strip()) or name.lower() in MISSING_VALUES:
            continue
        cells = [text for cell in column if (text := cell.strip())]
        is_typed = 2 * sum(bool(_TYPED_VALUE.fullmatch(cell)) for cell in cells) > len(cells)
        cases.add(case := _get_letter_case(name))
        has_column_case &= 2 * sum(_get_letter_case(cell) == case for cell in cells) > len(cells)
        if _is_value(name, cells) or (is_typed and _TYPED_VALUE.fullmatch(name)):
            values.append(name)
        elif is_typed:
            heading_count += 1
    fix = "add a first row that names the columns, such as title,year"
    if values and len(values) >= heading_count:
        raise header.make_error(f"no header row: {values[0]!r} is a value of its column; {fix}")
    # Headings share one letter case, whereas values have that of their column.
    if not heading_count and has_column_case and {"lower", "title"} <= cases:
        raise header.make_error(
            f"no header row: {header.nonempty_cells} is capitalised like the rows below it; {fix}."
            " If it is the header, capitalise all its names alike"
        )
    if not heading_count:
        message = "%s: %s is read as the header; if it is an item, %s"
        _logger.warning(message, header.location, header.nonempty_cells, fix)


def _has_typical_headings(header: Row, columns: Sequence[Sequence[str]]) -> bool:
    """Return whether `header` has a common heading, or several years, unlike the cells below."""
    year_count = 0
    for cell, column in zip_longest(header.cells, columns[: len(header.cells)], fillvalue=()):
        name, cells = str(cell).strip(), list(map(str.strip, column))
        if _COMMON_HEADING.fullmatch(name.lower()) and name not in cells:
            return True
        year_count += bool(_YEAR.fullmatch(name)) and not any(map(_YEAR.fullmatch, cells))
    return year_count > 1


def _is_value(name: str, cells: Sequence[str]) -> bool:
    """Return whether `name` or an item of it recurs in `cells`, or is prose like most of them."""
    items = {item for cell in cells for item in _LIST_SEPARATOR.split(cell)}
    if name in cells or not items.isdisjoint(filter(None, _LIST_SEPARATOR.split(name))):
        return True
    prose_count = sum(len(cell.split()) > _MAX_HEADING_WORDS for cell in cells)
    is_question = name.endswith("?")  # a survey's heading
    return (
        len(name.split()) > _MAX_HEADING_WORDS and not is_question and 2 * prose_count > len(cells)
    )


def _get_letter_case(text: str) -> str:
    if text.islower():
        return "lower"
    return "title" if text[0].isupper() and not text.isupper() else "other"


def find_header_by_shape(rows: Sequence[Row]) -> int:
    """Return the header's index, skipping titles and group headings, which have gaps or repeats."""
    # A title fills one cell, and so does every row of a table with one column.
    candidates = [index for index, row in enumerate(rows) if len(row.nonempty_cells) > 1]
    if not candidates or len(candidates) < sum(len(row.cells) == 1 for row in rows):
        return 0
    best = max(candidates, key=lambda index: len(set(rows[index].nonempty_cells)))
    names = rows[best].nonempty_cells
    if any(NUMBER_LIKE.fullmatch(name) or name.lower() in MISSING_VALUES for name in names):
        return candidates[0]
    columns = zip_longest(*(row.cells for row in rows[best + 1 :]), fillvalue="")
    has_numeric_column = any(is_mostly_numbers(cells) for cells in columns)
    follows_groups = best <= candidates[0] + 1 and 2 * len(
        set(rows[candidates[0]].nonempty_cells)
    ) <= len(names)
    is_near = best <= candidates[0] + 1 or 2 * len(rows[best - 1].nonempty_cells) <= len(names)
    return best if follows_groups or (is_near and has_numeric_column) else candidates[0]
