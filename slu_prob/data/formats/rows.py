"""Table headers and data rows, independent of the file format and the column semantics."""

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from slu_prob.data.errors import DataError

HEADER_SEARCH_ROWS = 50

_MAX_TITLE_ROWS = 2  # above a one-column table, where a title has the shape of data
_MAX_TRACKED_NUMBERS = 10_000  # bounds the memory use of a stream
_CODE_FENCE = re.compile(r"```\w*")  # encloses a table that was copied from Markdown
# A comment, a key such as `Author:`, or a key and a date. Cells are separated by tabs.
_NOTE = re.compile(r"#\s|[^\t]*(:(\t|$)|\t(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4})[^\t]*$)")
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d{1,18}([.,]\d+)?", re.ASCII)

_logger = logging.getLogger(__name__)


class Row(NamedTuple):
    """The cells of one row, and its location, such as `train.csv:12`."""

    location: str
    cells: Sequence[str]

    @property
    def nonempty_cells(self) -> list[str]:
        return [text for cell in self.cells if (text := cell.strip())]

    @property
    def number(self) -> int:
        """The row's number in its file or sheet."""
        return int(self.location.rpartition(":")[2])

    def make_error(self, cause: object) -> DataError:
        return DataError(f"{self.location}: {cause}")

    def label_cells(self, names: Sequence[str]) -> list[tuple[str, str]]:
        """Pair each non-empty cell, stripped, with its column's entry in `names`."""
        for cell in self.cells[len(names) :]:
            if text := cell.strip():
                raise self.make_error(
                    f"{text!r} is beyond the last heading: the row has more cells than the header;"
                    " name the column, or quote the cell that contains the delimiter"
                )
        return [pair for pair in zip(names, map(str.strip, self.cells), strict=False) if pair[1]]


class Table(NamedTuple):
    """A header and a lazy iterator over the data rows below it."""

    header: Row
    rows: Iterator[Row]


def build_table(header: Row, rows: Iterable[Row], title_rows: Sequence[Row] = ()) -> Table:
    """Build a table from `header` and the `rows` below it, warning of `title_rows` above it."""
    _check_title_rows(header, title_rows)
    warn_skipped_rows(header, title_rows)
    return Table(header, _iter_data_rows(header, rows))


def _check_title_rows(header: Row, title_rows: Sequence[Row]) -> None:
    """Reject data among `title_rows`: rows as wide as `header`, with no blank row before it."""
    width, data_rows = len(header.nonempty_cells), list[Row]()
    for distance, row in enumerate(reversed(title_rows), 1):
        if not (cells := row.nonempty_cells) or row.number != header.number - distance:
            break
        if len(set(cells)) >= width and not _NOTE.match("\t".join(cells)):  # group headings repeat
            data_rows.append(row)
    if len(data_rows) > (_MAX_TITLE_ROWS if width == 1 else 0):
        raise data_rows[-1].make_error(
            f"this row looks like data, but is above the header {header.nonempty_cells} in row"
            f" {header.number}; put a header such as text,intent in the first row, or a blank row"
            " between any notes and the header"
        )


def warn_skipped_rows(header: Row, skipped_rows: Iterable[Row]) -> None:
    """Warn of non-empty `skipped_rows`, which may be data if `header` was misidentified."""
    if count := sum(bool(row.nonempty_cells) for row in skipped_rows):
        message = "%s: this row is read as the header; rows skipped above it: %d"
        _logger.warning(message, header.location, count)


def get_column_names(headings: Iterable[str]) -> list[str]:
    """Strip `headings`, and name each empty one by its column number, counted from 1."""
    return [text.strip() or f"column {number}" for number, text in enumerate(headings, 1)]


def check_unique_names(header: Row, names: Iterable[str]) -> None:
    """Reject a duplicate in `names`, which are the normalized headings of `header`."""
    for name, count in Counter(names).items():
        if count > 1:
            raise header.make_error(f"{count} columns are named {name!r}")


def _iter_data_rows(header: Row, rows: Iterable[Row]) -> Iterator[Row]:
    """Yield `rows` except blank rows, repeated headers of concatenated files, and totals.

    A repeated one-cell header is skipped with a warning, because it may be an utterance. A `Total`
    row is skipped if one of its numbers equals the column's sum. Otherwise it is data, unless it
    is capitalised and last, which is an error. Numbers that all occur in the rows above may be
    numeric labels: they cause no error, and they make a lower-case `total` data.
    """
    sums: dict[int, float] = defaultdict(float)
    seen_numbers: set[tuple[int, float]] = set()
    possible_total: Row | None = None
    for row in rows:
        cells = row.nonempty_cells
        if not cells or (cells[0][0] == "`" and _CODE_FENCE.fullmatch("".join(cells))):
            continue
        if row.cells == header.cells:
            if len(cells) == 1:  # a heading such as "question" may also be an utterance
                _logger.warning("%s: skipped %r, which repeats the header", row.location, cells[0])
            continue
        numbers = {
            column: float(number[0].replace(",", "."))
            for column, cell in enumerate(row.cells)
            if (text := cell.strip())[-1:].isdigit() and (number := _NUMBER.fullmatch(text))
        }
        possible_total = None
        if cells[1:] and _TOTAL.fullmatch(cells[0]) and not any(map(_has_letter, cells[1:])):
            has_labels = bool(numbers) and seen_numbers.issuperset(numbers.items())
            has_sum = any(
                math.isclose(value, sums[c], rel_tol=1e-3) for c, value in numbers.items() if value
            )
            if has_sum and not (has_labels and cells[0].islower()):
                _logger.warning("%s: skipped a row of totals", row.location)
                continue
            _logger.warning("%s: read as data; if it is a row of totals, delete it", row.location)
            possible_total = None if has_labels or cells[0].islower() else row
        for column, value in numbers.items():
            sums[column] += value
            if len(seen_numbers) < _MAX_TRACKED_NUMBERS:
                seen_numbers.add((column, value))
        yield row
    if possible_total:
        raise possible_total.make_error(
            "the last row looks like totals, but equals no column's sum;"
            " delete it or, if it is data, move it above another row"
        )


def _has_letter(cell: str) -> bool:
    return any(map(str.isalpha, cell))
