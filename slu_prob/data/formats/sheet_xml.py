"""A streaming scan of a worksheet's XML, for the properties that calamine does not report.

Calamine allocates the whole rectangle around a sheet's values before it reports their extent, and
it reads a formula without a cached result as an empty cell. It does not expose number formats.
"""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from slu_prob.data.formats.number_formats import BUILT_IN_FORMATS

_CELL_REFERENCE = re.compile(r"[A-Z]{1,3}[0-9]{1,7}")
_CELL_TAG = re.compile(rb"<c[\s/>]")
_PLAIN_CELL = re.compile(rb'<c r="([A-Z]{1,3})([1-9][0-9]{0,6})"')
_FORMULA_OR_PREFIXED_CELL = re.compile(rb"<(?:f|[\w.-]+:[cf])[\s/>]")
_STYLE = re.compile(rb"""s\s*=\s*["'](\d+)""")
_MAX_BUFFERED_BYTES = 64_000_000
_MAX_DENSE_AREA_PER_VALUE = 10


class SheetScan(NamedTuple):
    """The extent of a sheet's values. Cells are references such as `B2`."""

    value_count: int
    area: int  # of the rectangle from A1 that contains every value
    outermost_cell: str  # the cell whose addition enlarged that rectangle most
    uncached_formula: str | None  # the first formula without a result
    number_formats: dict[tuple[int, int], str]  # the format code of numbers, by row and column


class WorkbookArchive:
    """The XML parts of an Office Open XML workbook."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._names = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        parts = (name for name in self._names if posixpath.basename(name) == "workbook.xml")
        directory = posixpath.dirname(next(parts, "xl/"))
        targets = {
            element["Id"]: posixpath.normpath(posixpath.join("/", directory, element["Target"]))
            for element in self._iter_attributes(
                posixpath.join(directory, "_rels/workbook.xml.rels"), "Relationship"
            )
        }
        workbook = posixpath.join(directory, "workbook.xml")
        self._sheet_parts = {
            element["name"]: targets[element["id"]].lstrip("/").lower()
            for element in self._iter_attributes(workbook, "sheet")
        }
        self._has_placeholders = any(
            element.get("fullCalcOnLoad") in ("1", "true")
            for element in self._iter_attributes(workbook, "calcPr")
        )
        self._format_codes = self._read_format_codes(posixpath.join(directory, "styles.xml"))

    def scan_sheet(self, title: str) -> SheetScan:
        part = self._archive.getinfo(self._names[self._sheet_parts[title]])
        if part.file_size <= _MAX_BUFFERED_BYTES and (
            scan := _scan_plain_sheet(self._archive.read(part), self._format_codes)
        ):
            return scan
        scanner = _CellScanner(self._has_placeholders, self._format_codes)
        parser = expat.ParserCreate(namespace_separator="}")
        parser.StartElementHandler = scanner.start_element
        parser.EndElementHandler = scanner.end_element
        parser.CharacterDataHandler = scanner.text.append
        with self._archive.open(part) as stream:
            parser.ParseFile(stream)
        return scanner.get_scan()

    def _read_format_codes(self, part: str) -> dict[str, str]:
        """Return the number format code of each cell style that has one, by the style's index."""
        if part not in self._names:
            return {}
        codes = BUILT_IN_FORMATS | {
            element["numFmtId"]: element["formatCode"]
            for element in self._iter_attributes(part, "numFmts/{*}numFmt")
        }
        return {
            str(index): code
            for index, element in enumerate(self._iter_attributes(part, "cellXfs/{*}xf"))
            if (code := codes.get(element.get("numFmtId", "0")))
        }

    def _iter_attributes(self, part: str, tag: str) -> Iterator[dict[str, str]]:
        root = ElementTree.fromstring(self._archive.read(self._names[part]))
        for element in root.iterfind(f".//{{*}}{tag}"):
            yield {key.rpartition("}")[2]: value for key, value in element.attrib.items()}


def _scan_plain_sheet(xml: bytes, format_codes: dict[str, str]) -> SheetScan | None:
    """Scan a dense sheet without formulas or number formats, or else return None.

    This is several times faster than parsing. The area includes empty cells, so it is a maximum.
    """
    styles = {"0", *map(bytes.decode, set(_STYLE.findall(xml)))} if format_codes else set()
    if _FORMULA_OR_PREFIXED_CELL.search(xml) or styles & format_codes.keys():
        return None
    references = _PLAIN_CELL.findall(xml)
    if not references or len(references) != len(_CELL_TAG.findall(xml)):
        return None
    letters = max({column for column, _ in references}, key=lambda column: (len(column), column))
    last_cell = f"{letters.decode()}{max(map(int, {row for _, row in references}))}"
    row, column = xl_cell_to_rowcol(last_cell)
    area, value_count = (row + 1) * (column + 1), xml.count(b"</v>") + xml.count(b"</is>")
    is_dense = area <= _MAX_DENSE_AREA_PER_VALUE * value_count
    return SheetScan(value_count, area, last_cell, None, {}) if is_dense else None


class _CellScanner:
    """Expat handlers. A row or cell without a reference follows the previous one."""

    def __init__(self, has_placeholders: bool, format_codes: dict[str, str]) -> None:
        self._format_codes = format_codes
        self._number_formats: dict[tuple[int, int], str] = {}
        self.text: list[str] = []
        # XlsxWriter stores 0 as each formula's result, and requests a recalculation on load.
        self._placeholders = ("", "0") if has_placeholders else ("",)
        self._row = self._column = -1
        self._height = self._width = self._value_count = self._max_growth = 0
        self._outermost_cell = "A1"
        self._uncached_formula: str | None = None
        self._is_string = self._has_formula = False
        self._value: str | None = None

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        self.text.clear()
        match name.rpartition("}")[2]:
            case "row":
                self._row, self._column = int(attributes.get("r", self._row + 2)) - 1, -1
            case "c":
                self._column += 1
                if reference := attributes.get("r", "").upper():
                    if not _CELL_REFERENCE.fullmatch(reference):
                        raise ValueError(f"{reference!r} is not a cell reference")
                    self._row, self._column = xl_cell_to_rowcol(reference)
                self._is_string = attributes.get("t") in ("str", "s", "inlineStr")
                self._has_formula, self._value = False, None
                if code := self._format_codes.get(attributes.get("s", "0")):
                    self._number_formats[self._row, self._column] = code
            case "f":
                self._has_formula = True

    def end_element(self, name: str) -> None:
        match name.rpartition("}")[2]:
            case "v" | "is":
                self._value = "".join(self.text)
            case "c":
                if self._has_formula and not self._has_result() and not self._uncached_formula:
                    self._uncached_formula = xl_rowcol_to_cell(self._row, self._column)
                if self._value is not None:
                    self._add_value()
                if self._value is None or self._is_string:
                    self._number_formats.pop((self._row, self._column), None)

    def get_scan(self) -> SheetScan:
        area = self._height * self._width
        return SheetScan(
            self._value_count,
            area,
            self._outermost_cell,
            self._uncached_formula,
            self._number_formats,
        )

    def _has_result(self) -> bool:
        if self._value is None:
            return False
        return self._is_string or self._value not in self._placeholders

    def _add_value(self) -> None:
        self._value_count += 1
        height, width = max(self._height, self._row + 1), max(self._width, self._column + 1)
        if (growth := height * width - self._height * self._width) > self._max_growth:
            self._max_growth = growth
            self._outermost_cell = xl_rowcol_to_cell(self._row, self._column)
        self._height, self._width = height, width
