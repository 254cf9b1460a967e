"""Records in CSV and TSV files, whose known headings identify the header and the delimiter."""

from collections.abc import Iterator
from itertools import chain, islice

from slu_prob.data.errors import DataError
from slu_prob.data.files import Line, StrPath, get_display_name, read_lines
from slu_prob.data.formats.delimited import DELIMITERS, iter_rows
from slu_prob.data.formats.header import (
    NO_HEADER_MESSAGE,
    TOP_HEADING,
    find_header_index,
    is_header,
)
from slu_prob.data.formats.rows import HEADER_SEARCH_ROWS, Row, build_table, warn_skipped_rows
from slu_prob.data.formats.table import parse_records
from slu_prob.data.formats.top import parse_top_records
from slu_prob.data.records import Record
from slu_prob.data.trees import INTENT_PREFIX


def read_csv(path: StrPath, encoding: str, delimiters: str = DELIMITERS) -> Iterator[Record]:
    """Read a table whose delimiter is one of `delimiters`, which are in order of precedence."""
    lines = read_lines(path, encoding)
    head = list(islice(lines, HEADER_SEARCH_ROWS))
    separators = [_detect_delimiter(line, delimiters) for line in head]
    head_rows = [
        _split_line(line, separator) for line, separator in zip(head, separators, strict=True)
    ]
    start = find_header_index(row.cells for row in head_rows)
    for index, line in enumerate(head if start is None else head[: start + 1]):
        if _is_top_line(line):
            warn_skipped_rows(head_rows[index], head_rows[:index])
            yield from parse_top_records(chain(head[index:], lines))
            return
    if start is None:
        raise DataError(f"{get_display_name(path)}:1: {NO_HEADER_MESSAGE}")
    has_offsets = "slots" in head[start].text.lower().replace('"', "").split(separators[start])
    title_rows = [_split_title(line, separators[start], head[start]) for line in head[:start]]
    rows = iter_rows(chain(head[start:], lines), separators[start], keep_spaces=has_offsets)
    yield from parse_records(build_table(next(rows), rows, title_rows))


def _detect_delimiter(line: Line, delimiters: str) -> str:
    """Return the first of `delimiters` that splits `line` into a header, or else the first one."""
    return next(
        (candidate for candidate in delimiters if is_header(_split_line(line, candidate).cells)),
        delimiters[0],
    )


def _split_line(line: Line, delimiter: str) -> Row:
    """Split `line` without CSV parsing, because a title row may have invalid quoting."""
    cells = [cell.strip(' "') for cell in line.text.split(delimiter)]
    return Row(line.location, cells)


def _split_title(line: Line, delimiter: str, header: Line) -> Row:
    """Split a `line` above `header`, unless its delimiters are punctuation, as in `Data, 2020`."""
    if f"{delimiter} " not in header.text and delimiter not in line.text.replace(
        f"{delimiter} ", ""
    ):
        return Row(line.location, [line.text])
    return _split_line(line, delimiter)


def _is_top_line(line: Line) -> bool:
    """Return whether `line` is a TOP row or a TOPv2 header. TOP does not escape quotes."""
    cells = line.text.strip().split("\t")
    return cells[-1].startswith(f"[{INTENT_PREFIX}") or (TOP_HEADING in cells and is_header(cells))
