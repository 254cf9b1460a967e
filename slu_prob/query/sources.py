"""Read a catalogue's rows from tables and JSON files."""

import logging
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from slu_prob.data import DataError
from slu_prob.data.files import StrPath, get_format_suffix, parse_lines, read_content, read_lines
from slu_prob.data.formats.delimited import infer_delimiter, iter_rows
from slu_prob.data.formats.json_text import JSONDialect, JSONScanner, decode_json_line
from slu_prob.data.formats.layout import find_header_by_shape, infer_table
from slu_prob.data.formats.rows import HEADER_SEARCH_ROWS, Row, check_unique_names, get_column_names
from slu_prob.data.formats.workbook import WORKBOOK_SUFFIXES, Sheet, read_workbook, split_sheet_path
from slu_prob.query.coercion import Item, Source, coerce_columns

_JSON, _JSON_LINES = (".json",), (".jsonl", ".ndjson")
_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES, *_JSON, *_JSON_LINES)
_TEXT_SUFFIXES = (".txt", ".tab", ".psv")  # tables if passed by name; notes in a directory
_UNIT = re.compile(r"[-%$£€¥]|USD|EUR|GBP|[kmc]?[gml]|min|s|h|\([^\d()]{1,15}\)|\[[^\d'\"]{1,15}\]")
_DIALECT = JSONDialect(example='{"title": "Big"}')

_logger = logging.getLogger(__name__)


def read_items(
    paths: Iterable[StrPath], encoding: str = "utf-8-sig", *, decimal_mark: str | None = None
) -> list[Item]:
    """Read catalogue rows from CSV, TSV, Excel, JSON and JSON Lines files.

    Parameters
    ----------
    paths : iterable of str or path-like
        Files, which may be compressed with gzip, their directories, or sheets such as
        ``book.xlsx[films]``.
    encoding : str
        Text encoding of the files.
    decimal_mark : {".", ","} or None
        The decimal mark of a column whose numbers, such as ``1.250``, are valid with either.
        None infers it from the file.

    Returns
    -------
    list of dict
        One item per row. An empty cell is an absent key.

    Raises
    ------
    DataError
        If a file is malformed, a table has no header, or a column's decimal mark is ambiguous.

    Notes
    -----
    Column names ignore case, and must be unique within a header or item. A column becomes numbers,
    ISO 8601 dates or lists if all its cells allow it; ``N/A`` and ``NaN`` then become NULL. Skipped
    files, sheets and rows, and numbers or dates that stay text, produce a warning.
    """
    if decimal_mark not in (None, ".", ","):
        raise DataError(f"the decimal mark must be '.' or ',', not {decimal_mark!r}")
    sources = [
        source
        for path in chain.from_iterable(map(_list_files, paths))
        for source in _read_file(path, encoding)
    ]
    names: dict[str, str] = {}
    for source in sources:
        keys = dict.fromkeys(chain.from_iterable(source.items))
        name_by_key = {key: names.setdefault(key.casefold(), key) for key in keys}
        if any(key != name for key, name in name_by_key.items()):
            source.items[:] = (
                {name_by_key[key]: value for key, value in item.items()} for item in source.items
            )
    coerce_columns(sources, list(names.values()), decimal_mark)
    return [item for source in sources for item in source.items]


def _list_files(source: StrPath) -> list[Path]:
    path = Path(source)
    if path.is_dir():
        # Excel creates a lock file "~$NAME" beside an open workbook.
        entries = sorted(p for p in path.iterdir() if not p.name.startswith((".", "~$")))
        files = [p for p in entries if not p.is_dir() and get_format_suffix(p) in _SUFFIXES]
        if files and (skipped := sorted(entry.name for entry in {*entries} - {*files})):
            message = "%s: skipped %s: only files that end in %s are read"
            _logger.warning(message, path, ", ".join(skipped), ", ".join(_SUFFIXES))
    else:
        suffix = get_format_suffix(split_sheet_path(path)[0])
        files = [path] if suffix in _SUFFIXES + _TEXT_SUFFIXES else []
    if files:
        return files
    raise DataError(f"{path}: expected a {', '.join(_SUFFIXES)} file, or a directory of such files")


def _read_file(path: Path, encoding: str) -> list[Source]:
    suffix = get_format_suffix(split_sheet_path(path)[0])
    if suffix in WORKBOOK_SUFFIXES:
        return [_read_table(path, sheet.rows, "") for sheet in _select_sheets(path)]
    if suffix in _JSON:
        items = list(
            _iter_json_items(JSONScanner(str(path), read_content(path, encoding), _DIALECT))
        )
        locations = [f"{path}: item {number}" for number in range(1, len(items) + 1)]
        return [Source(items, locations, delimiter=None)]
    lines = list(read_lines(path, encoding))
    if not (locations := [line.location for line in lines if line.text.strip()]):
        raise DataError(f"{path}:1: the file is empty")
    if suffix in _JSON_LINES:
        items = list(
            parse_lines(lines, lambda text: _validate_item(decode_json_line(text, _DIALECT)))
        )
        return [Source(items, locations, delimiter=None)]
    delimiter = infer_delimiter(lines)
    return [_read_table(path, iter_rows(lines, delimiter), delimiter)]


def _select_sheets(path: Path) -> list[Sheet]:
    """Return the largest table of a workbook, and each sheet that has most of the same headings."""
    workbook = read_workbook(path)
    headings = {sheet.title: _find_headings(sheet) for sheet in workbook.sheets}
    sizes = {
        title: (len(headings[title]) > 1, len(rows) * len(headings[title]))
        for title, rows, _ in workbook.sheets
    }
    largest = max(sizes, key=sizes.__getitem__, default="")
    return workbook.select_sheets(
        {
            title: f"its columns differ from those of {largest!r}"
            for title, names in headings.items()
            if 2 * len(names & headings[largest]) <= min(len(names), len(headings[largest]))
        }
    )


def _find_headings(sheet: Sheet) -> set[str]:
    header = sheet.rows[find_header_by_shape(sheet.rows[:HEADER_SEARCH_ROWS])]
    return set(map(str.casefold, header.nonempty_cells))


def _read_table(path: Path, rows: Iterable[Row], delimiter: str) -> Source:
    if (table := infer_table(rows)) is None:
        raise DataError(f"{path}:1: the file is empty")
    names = get_column_names(table.header.cells)
    check_unique_names(table.header, map(str.casefold, names))
    source = Source([], [], delimiter)
    for row in table.rows:
        item = dict(row.label_cells(names))
        if set(item.values()) == {"-"}:
            continue
        if not source.items and len(item) > 1 and all(map(_UNIT.fullmatch, item.values())):
            _logger.warning("%s: skipped a row of units", row.location)
            continue
        source.items.append(item)
        source.locations.append(row.location)
    return source


def _iter_json_items(scanner: JSONScanner) -> Iterator[Item]:
    if scanner.is_at_end:
        raise DataError(f"{scanner.file}:1: the file is empty")
    document = scanner.read_value()
    if not scanner.is_at_end:
        hint = "for one object per line, use the extension .jsonl"
        raise scanner.make_error(scanner.position, f"invalid JSON: extra data; {hint}")
    if not isinstance(document, list):
        raise scanner.make_error(0, f"expected a list of objects, such as [{_DIALECT.example}]")
    for number, entry in enumerate(document, 1):
        try:
            yield _validate_item(entry)
        except DataError as error:
            raise DataError(f"{scanner.file}: item {number}: {error}") from None


def _validate_item(entry: object) -> Item:
    if not isinstance(entry, dict):
        raise DataError(f"expected an object, such as {_DIALECT.example}")
    if len(set(map(str.casefold, entry))) < len(entry) or "" in entry:
        raise DataError(f"keys must be non-empty and unique ignoring case, got {list(entry)}")
    return entry
