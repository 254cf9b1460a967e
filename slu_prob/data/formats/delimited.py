"""The reader of CSV and TSV rows, for records and for a catalogue's items."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from slu_prob.data.errors import DataError
from slu_prob.data.files import Line
from slu_prob.data.formats.rows import HEADER_SEARCH_ROWS, Row
from slu_prob.data.limits import MAX_TEXT_CHARACTERS

DELIMITERS = ",;\t|"

_QUOTING_HINT = 'quote a cell that contains quotes, and double the inner quotes: "say ""hi"""'
# Punctuation in prose, or a thousands separator.
_PUNCTUATION = re.compile(r"[,;](?=\s|$)|(?<=\d),(?=\d{3}\b)")
_INCHES = re.compile(r"(?<![\w.,])\d\d?([.,]\d)?$")  # a number that may precede a literal quote
_LABEL = re.compile(r"[^\W\d]\S*")

_logger = logging.getLogger(__name__)


def infer_delimiter(lines: Sequence[Line]) -> str:
    """Return the delimiter that splits the most of the first `lines` into equally many cells."""
    return max(DELIMITERS, key=lambda option: _score_delimiter(lines[:HEADER_SEARCH_ROWS], option))


def iter_rows(lines: Iterable[Line], delimiter: str, keep_spaces: bool = False) -> Iterator[Row]:
    """Stream the rows in `lines`. `keep_spaces` preserves the spaces that follow a delimiter.

    A quoted cell may contain line breaks, unless its lines have the shape of rows: then two literal
    quotes may have formed a pair. A file whose headings are quoted is trusted to escape quotes.
    If the shape relies on delimiters that may be punctuation, the cell is rejected only if it ends
    in a size, as in `12"`, and no other row has a cell that needs quotes. A cell that is
    probably intended, but may be two rows, is accepted with one warning per file.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARACTERS))
    row_lines: list[Line] = []

    def iter_texts() -> Iterator[str]:
        for line in lines:
            row_lines.append(line)
            yield f"{line.text}\n"

    # Strict, because an unclosed quote would consume the following rows.
    reader = csv.reader(
        iter_texts(), delimiter=delimiter, skipinitialspace=not keep_spaces, strict=True
    )
    width, header_text, has_quoted_header, has_header = 1, "", False, False
    pending_error, has_quoted_cell = None, False
    uncertain_rows: list[tuple[str, int]] = []
    try:
        for cells in reader:
            row = Row(row_lines[0].location, cells)
            quote_error = None
            if len(row_lines) > 1:
                if not has_quoted_header:
                    quote_error = _check_multiline_row(
                        row_lines, cells, delimiter, width, header_text, uncertain_rows
                    )
                    pending_error = pending_error or quote_error
            elif not has_header and (count := len(row.nonempty_cells)):
                header_text, has_header = row_lines[0].text, count > 1  # a title fills one cell
                has_quoted_header = header_text == delimiter.join(f'"{cell}"' for cell in cells)
            if not (has_quoted_cell or quote_error):
                has_quoted_cell = len(row_lines) > 1 or delimiter in "".join(cells)
            width = max(width, len(cells))
            yield row
            row_lines.clear()
    except csv.Error as error:
        raise row_lines[0].make_error(f"{error}; {_QUOTING_HINT}") from None
    if pending_error and not has_quoted_cell:
        raise pending_error
    if uncertain_rows:
        message = (
            "%s: quotes make one cell of the lines up to %d; are they separate rows? Such cells: %d"
        )
        _logger.warning(message, *uncertain_rows[0], len(uncertain_rows))


def _check_multiline_row(
    lines: list[Line],
    cells: list[str],
    delimiter: str,
    width: int,
    header_text: str,
    uncertain_rows: list[tuple[str, int]],
) -> DataError | None:
    """Reject `cells` if one of them consists of rows of the table, which has `width` columns.

    The error is returned instead of raised if it depends on the quoting of the other rows.
    The row's location and last line number are appended to `uncertain_rows` if it needs a warning.
    """
    error = lines[0].make_error(
        f"quotes make one cell of the lines up to {lines[-1].number}, but these lines look like"
        f" separate rows; {_QUOTING_HINT}. If they are one cell, quote every heading"
    )
    is_padded = f"{delimiter} " in header_text or f'"{delimiter} ' in lines[-1].text
    is_suspect = False
    for index, cell in enumerate(cells):
        if "\n" not in cell or '"' in cell:  # an inner quote was escaped, so the writer quotes
            continue
        parts = cell.split("\n")
        if max(width, len(cells)) == 1:  # any line has the shape of a row
            uncertain_rows.append((lines[0].location, lines[-1].number))
            return error if _INCHES.search(cell) else None
        bare_parts = parts if is_padded else [_PUNCTUATION.sub("", part) for part in parts]
        if _has_row_shape(bare_parts, delimiter, index, len(cells), width):
            if _INCHES.search(cell) or not _has_type_mismatch(cells, index, delimiter, width):
                raise error
            uncertain_rows.append((lines[0].location, lines[-1].number))
        elif _INCHES.search(cell):
            # A delimiter at the end of a line may precede an empty cell.
            unspaced_parts = [part.replace(f"{delimiter} ", "") for part in parts]
            is_suspect |= _has_row_shape(unspaced_parts, delimiter, index, len(cells), width)
    return error if is_suspect else None


def _has_type_mismatch(cells: list[str], index: int, delimiter: str, width: int) -> bool:
    """Return whether splitting the two-line `cells[index]` gives rows with unlike columns.

    A column is unlike if it would hold a phrase or a number beside a one-word label.
    """
    parts = [part.split(delimiter) for part in cells[index].split("\n") if part]
    if len(parts) != 2 or len(cells) != width:
        return False
    pairs = [
        *zip(cells[index + 1 :], parts[0][1:], strict=False),
        *zip(cells[:index], parts[1][:-1], strict=False),
    ]
    return any(
        _LABEL.fullmatch(cell) and (len(other.split()) > 1 or other.strip().isdigit())
        for cell, other in pairs
    )


def _has_row_shape(
    parts: list[str], delimiter: str, index: int, cell_count: int, width: int
) -> bool:
    """Return whether `parts`, the lines of cell `index` of `cell_count`, are mostly whole rows."""
    counts = [part.count(delimiter) for part in parts]
    if not any(counts):
        return False
    counts[0] += index
    counts[-1] += cell_count - 1 - index
    row_count = sum(count > 0 and count + 1 in (width, cell_count) for count in counts)
    return row_count >= max(2, sum(map(bool, parts)) / 2)


def _score_delimiter(lines: Sequence[Line], delimiter: str) -> tuple[int, int]:
    """Return the row count and width of the most frequent multi-column width under `delimiter`."""
    try:
        widths = Counter(map(len, csv.reader((line.text for line in lines), delimiter=delimiter)))
    except csv.Error:
        return 0, 0
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))
