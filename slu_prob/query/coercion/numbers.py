"""Numeric columns, with a decimal point or comma, digit grouping and one currency or unit sign."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from slu_prob.data import DataError
from slu_prob.data.formats.cells import is_mostly_numbers
from slu_prob.query.coercion.columns import Column, Source

_OTHER_MARK = {".": ",", ",": "."}
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # to ASCII
_UNIT = r"(?:[A-Z]{1,2})?\$|[£¥€₹₩₽₺₪₫฿%]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|kr\.?|zł|Kč"
_AMOUNT = re.compile(
    rf"(?P<sign>[-−]?)(?:(?P<prefix>{_UNIT})\s?(?P<inner_sign>-?))?"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,'’\s]*[0-9])?)(?P<exponent>[eE][-+]?[0-9][0-9]?)?"
    rf"(?:\s?(?P<suffix>{_UNIT}))?"
)
# Digits with a leading zero, or too many for a SQLite integer, are an identifier and stay text.
_DIGITS = {
    mark: re.compile(
        rf"(0|[1-9]\d{{0,17}}|[1-9]\d{{0,2}}(?P<group>[{other}'’\s])\d{{3}}((?P=group)\d{{3}}){{0,4}}"
        rf"|[1-9]\d?(,\d\d){{1,6}},\d{{3}}|(?=\.))(?P<fraction>[{mark}]\d+)?"
    )
    for mark, other in _OTHER_MARK.items()
}
_YEAR = re.compile(r"[(\[]?(1[5-9]|20)\d\d[)\]]?", re.ASCII)
_PHONE_OR_ADDRESS = re.compile(r"\d{3}([ .]\d{3}){2,}")


class _Number(NamedTuple):
    values: dict[str, int | float]  # by each decimal mark under which the cell is valid
    prefix: str
    suffix: str


type _Numbers = dict[str, _Number]


def coerce_numbers(columns: Mapping[str, Sequence[Column]], decimal_mark: str | None) -> set[str]:
    """Convert the numeric ones of `columns`, which has one part per source, and return their names.

    `decimal_mark` applies to each part whose cells have different values under the two marks.
    """
    parsed = {name: result for name, parts in columns.items() if (result := _parse_parts(parts))}
    marks_by_source: dict[Source, set[str]] = defaultdict(set)
    for parts in parsed.values():
        for column, numbers in parts.items():
            if len(marks := _find_valid_marks(numbers)) == 1:
                marks_by_source[column.source] |= marks
    for parts in parsed.values():
        values = {}
        for column, numbers in parts.items():
            mark = _choose_mark(column, numbers, marks_by_source[column.source], decimal_mark)
            values[column] = {cell: number.values[mark] for cell, number in numbers.items()}
        has_floats = any(isinstance(v, float) for part in values.values() for v in part.values())
        for column, part in values.items():
            column.replace_cells({c: float(v) for c, v in part.items()} if has_floats else part)
    return set(parsed)


def _parse_parts(parts: Sequence[Column]) -> dict[Column, _Numbers] | None:
    """Parse every cell, or return None, with a warning if the column is almost numeric."""
    other_types = set().union(*(column.other_types for column in parts))
    has_table_cells = any(column.cells and column.source.delimiter is not None for column in parts)
    # JSON declares its types, so its strings are converted only to match other numbers.
    if not other_types <= {int, float} or not (other_types or has_table_cells):
        return None
    cells = [cell for column in parts for cell in column.cells]
    if cells and all(map(_PHONE_OR_ADDRESS.fullmatch, cells)):
        return None
    are_years = all(map(_YEAR.fullmatch, cells))
    parsed: dict[Column, _Numbers] = {column: {} for column in parts}
    unit = ""
    for column, numbers in parsed.items():
        marks = set(_OTHER_MARK)
        for cell in column.cells:
            if (number := _parse_number(cell.strip("()[]") if are_years else cell)) is None:
                cause = "is not a number such as 1234.5; correct or clear the cell"
            elif not (marks := marks & number.values.keys()):
                cause = "has another decimal mark than the cells above it; use one mark"
            elif (sign := number.prefix or number.suffix) and sign != (unit := unit or sign):
                cause = f"is not in {unit} like the cells above it; use one unit"
            else:
                numbers[cell] = number
                continue
            if is_mostly_numbers([_get_digits(cell) for cell in cells]):
                column.warn_kept_as_text(cell, cause)
            return None
    return parsed


def _get_digits(cell: str) -> str:
    text = cell.strip("() ").translate(_FULL_WIDTH)
    return amount["digits"] if (amount := _AMOUNT.fullmatch(text)) else text


def _parse_number(cell: str) -> _Number | None:
    if not (amount := _AMOUNT.fullmatch(cell.strip().translate(_FULL_WIDTH))):
        return None
    sign = "-" if amount["sign"] or amount["inner_sign"] else ""
    exponent = amount["exponent"] or ""
    values: dict[str, int | float] = {}
    for mark, pattern in _DIGITS.items():
        if not (match := pattern.fullmatch(amount["digits"])):
            continue
        integer = sign + "".join(filter(str.isdigit, match[1]))
        if match["fraction"] or exponent[1:2] in ("-", "+"):
            values[mark] = float(f"{integer}.{(match['fraction'] or '')[1:]}{exponent}")
        elif not exponent:  # 12e4 is an identifier
            values[mark] = int(integer)
    return _Number(values, amount["prefix"] or "", amount["suffix"] or "") if values else None


def _find_valid_marks(numbers: _Numbers) -> set[str]:
    return set(_OTHER_MARK).intersection(*(number.values for number in numbers.values()))


def _choose_mark(
    column: Column, numbers: _Numbers, file_marks: set[str], decimal_mark: str | None
) -> str:
    if len(marks := _find_valid_marks(numbers)) == 1:
        return marks.pop()
    ambiguous = [cell for cell, (values, *_) in numbers.items() if values["."] != values[","]]
    if decimal_mark or not ambiguous:
        return decimal_mark or "."
    if len(marks := _collect_evidence(column, numbers, ambiguous, file_marks)) == 1:
        return marks.pop()
    cell = ambiguous[0]
    point, comma = numbers[cell].values["."], numbers[cell].values[","]
    raise DataError(
        f"{column.cells[cell]}: {cell!r} in the column {column.name!r} may be {point} or {comma};"
        f" pass --decimal-mark . for {point} or --decimal-mark , for {comma}"
        " (decimal_mark in Python)"
    )


def _collect_evidence(
    column: Column, numbers: _Numbers, ambiguous: list[str], file_marks: set[str]
) -> set[str]:
    """Return each decimal mark that is indicated for `ambiguous` cells such as `1.250`."""
    marks = set(file_marks)
    separators = {"." if "." in _get_digits(cell) else "," for cell in ambiguous}
    prefixes = {number.prefix for number in numbers.values()} - {""}
    suffixes = {number.suffix for number in numbers.values()} - {"", "%"}
    # A number format that writes the decimal 1.25 as 1.250 also writes 950 as 950.000.
    has_integers = len(ambiguous) < len(numbers) or int in column.other_types
    is_grouped = has_integers and any(_get_digits(cell).endswith("0") for cell in ambiguous)
    if is_grouped:
        marks |= {_OTHER_MARK[separator] for separator in separators}
    # Among integers, variable-length fractions would rarely all have three digits.
    if has_integers and len(ambiguous) > 1 and separators == {column.source.delimiter} == {","}:
        marks.add(".")
    if prefixes & {"$", "£", "¥", "₹"} and separators == {","}:
        marks.add(".")
    if "€" in suffixes and separators == {"."}:
        marks.add(",")
    if column.source.delimiter == ";":
        # Spreadsheets use semicolons where the comma is the decimal mark, but so do other writers.
        if marks and not file_marks:
            marks.add(",")
    elif "." in separators and not (prefixes or suffixes or (is_grouped and file_marks)):
        marks.add(".")
    return marks
