"""The reader of Excel workbooks, for records and for a catalogue's items."""

import io
import logging
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetMetadata,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from slu_prob.data.errors import DataError
from slu_prob.data.files import StrPath, choose_opener, get_display_name
from slu_prob.data.formats.cells import format_cell
from slu_prob.data.formats.number_formats import apply_number_format
from slu_prob.data.formats.rows import Row
from slu_prob.data.formats.sheet_xml import SheetScan, WorkbookArchive

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

_SHEET_PATH = re.compile(r"(.+\.xls[xm](?:\.gz)?)\[([^\[\]]+)\]", re.IGNORECASE)

# A cell costs 40 bytes even if it is empty. A sheet is rejected if it exceeds both limits.
_MAX_SPARSE_AREA = 1_500_000
_MAX_AREA_PER_VALUE = 100
_READ_ERRORS = (
    *(CalamineError, OSError, EOFError, zlib.error),
    *(BadZipFile, RuntimeError),  # a damaged or encrypted archive
    *(ExpatError, SyntaxError, LookupError, ValueError),  # invalid XML, or a missing part
)

_logger = logging.getLogger(__name__)


class Sheet(NamedTuple):
    """The non-blank rows of a visible worksheet."""

    title: str
    rows: list[Row]
    formula_error: DataError | None  # raised only if the sheet is selected


class Workbook(NamedTuple):
    """The visible, non-empty sheets of the file `name`, and the titles of its hidden sheets."""

    name: str
    sheets: list[Sheet]
    hidden_titles: list[str]

    def select_sheets(self, skip_reasons: Mapping[str, str]) -> list[Sheet]:
        """Return the sheets whose titles are not in `skip_reasons`, and log the selection."""
        selected = [sheet for sheet in self.sheets if sheet.title not in skip_reasons]
        hidden = dict.fromkeys(self.hidden_titles, "it is hidden")
        skipped = [
            f"skipped sheet {title!r}: {reason}"
            for title, reason in {**skip_reasons, **hidden}.items()
        ]
        for sheet in selected:
            if sheet.formula_error:
                raise sheet.formula_error
        if not selected:
            raise DataError(f"{self.name}:1: {'; '.join(skipped) or 'the file is empty'}")
        if skipped or len(selected) > 1:
            titles = ", ".join(repr(sheet.title) for sheet in selected)
            _logger.warning("%s: %s", self.name, "; ".join([f"sheets read: {titles}", *skipped]))
        return selected


def split_sheet_path(path: StrPath) -> tuple[StrPath, str | None]:
    """Split `book.xlsx[title]` into the file and the sheet's title, or return `path` and None."""
    match = _SHEET_PATH.fullmatch(os.fspath(path))
    return (match[1], match[2]) if match else (path, None)


def read_workbook(path: StrPath) -> Workbook:
    """Read the visible worksheets of `path`, or the one that it names as `book.xlsx[title]`.

    The file may be compressed with gzip.
    """
    path, requested_title = split_sheet_path(path)
    name = get_display_name(path)
    sheets, hidden_titles = [], []
    with _convert_errors(name), choose_opener(path)(path, "rb") as file:
        content = file.read()
        with (
            CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook,
            ZipFile(io.BytesIO(content)) as zip_file,
        ):
            archive = WorkbookArchive(zip_file)
            for metadata in _filter_sheets(name, workbook.sheets_metadata, requested_title):
                title, location = metadata.name, f"{name}[{metadata.name}]"
                if metadata.visible != SheetVisibleEnum.Visible and requested_title is None:
                    hidden_titles.append(title)
                elif metadata.typ == SheetTypeEnum.WorkSheet:
                    _check_area(location, scan := archive.scan_sheet(title))
                    sheet = workbook.get_sheet_by_name(title, load_merged_cells=True)
                    if rows := _read_rows(location, sheet, scan):
                        sheets.append(Sheet(title, rows, _make_formula_error(location, scan)))
    return Workbook(name, sheets, hidden_titles)


def _filter_sheets(
    name: str, sheets: list[SheetMetadata], title: str | None
) -> list[SheetMetadata]:
    """Return the sheet with `title`, ignoring case as Excel does, or every sheet if it is None."""
    if title is None:
        return sheets
    if matches := [sheet for sheet in sheets if sheet.name.casefold() == title.casefold()]:
        return matches
    titles = ", ".join(repr(sheet.name) for sheet in sheets)
    raise DataError(f"{name}: there is no sheet {title!r}; choose from {titles}")


@contextmanager
def _convert_errors(name: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except BaseException as error:
        # An invalid date causes a Rust panic, whose exception class cannot be imported.
        if isinstance(error, _READ_ERRORS) or type(error).__name__ == "PanicException":
            raise DataError(f"{name}: cannot be read as a workbook: {error}") from error
        raise


def _check_area(location: str, scan: SheetScan) -> None:
    if scan.area > max(_MAX_SPARSE_AREA, _MAX_AREA_PER_VALUE * scan.value_count):
        raise DataError(
            f"{location}: cell {scan.outermost_cell} is far outside the table: the sheet spans"
            f" {scan.area:,} cells but has {scan.value_count:,} values; clear that cell"
        )


def _make_formula_error(location: str, scan: SheetScan) -> DataError | None:
    if scan.uncached_formula is None:
        return None
    return DataError(
        f"{location}: cell {scan.uncached_formula} has a formula without a cached result;"
        " recalculate and save the workbook in a spreadsheet program, or write values instead"
    )


def _read_rows(location: str, sheet: CalamineSheet, scan: SheetScan) -> list[Row]:
    if not sheet.height:
        return []
    grid: Sequence[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (row, column), code in scan.number_formats.items():
        value = grid[row][column] if row < len(grid) and column < len(grid[row]) else None
        if isinstance(value, int | float) and not isinstance(value, bool):
            grid[row][column] = apply_number_format(value, code) or value
    # A vertically merged cell applies to each row that it spans.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        for cells in grid[top + 1 : bottom + 1]:
            if column < len(cells):
                cells[column] = grid[top][column]
    rows = (
        Row(f"{location}:{number}", list(map(_format_excel_cell, values)))
        for number, values in enumerate(grid, 1)
        if values.count("") < len(values)
    )
    return [row for row in rows if row.nonempty_cells]


def _format_excel_cell(value: object) -> str:
    return format_cell(value.value if isinstance(value, CellError) else value)
