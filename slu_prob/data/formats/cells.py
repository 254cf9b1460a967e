"""Parsing and formatting of table cells: numbers, labels and JSON."""

import ast
import json
import math
import re
import reprlib
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from slu_prob.data.errors import DataError
from slu_prob.data.records import Record, Slot, serialize_slot

# A comma before exactly three digits is excluded, because it may be a thousands separator.
_DECIMAL_COMMA = re.compile(r"-?\d+,(?!\d{3}$)\d+", re.ASCII)
FORMULA_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE|SPILL|ERROR)!)")
MISSING_VALUES = frozenset({"-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"})
NUMBER_LIKE = re.compile(r"-?(0|[1-9]\d{0,17})([.,\s]\d+)*")

_PANDAS_MISSING = frozenset({"NAType", "NaTType"})  # by name, to avoid importing pandas
_NULLABLE_FIELDS = frozenset(Record.model_fields) - {"weight"}
_COMMA_IN_NUMBER = re.compile(r"\d,\d")
_NUMPY_SEPARATOR = re.compile(r"""(?<=['"])\s+(?=['"])""")


def to_builtin(value: Any) -> Any:
    """Convert a NumPy or pandas value to a built-in type.

    Missing values become None. Integral floats become ints, because a column with missing values
    stores the label 7 as 7.0.
    """
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    return None if type(value).__name__ in _PANDAS_MISSING else value


def normalize_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Apply `to_builtin` to the nullable fields, which are NaN if missing in a data frame row."""
    return {
        key: to_builtin(value) if key in _NULLABLE_FIELDS else value
        for key, value in fields.items()
    }


def format_cell(value: object) -> str:
    """Format a workbook or data frame value as the text of a CSV cell."""
    if isinstance(value, str):
        return str(value)
    value = to_builtin(value)
    if isinstance(value, list | tuple | set | Mapping):
        return json.dumps(value, ensure_ascii=False, default=_to_json_value)
    return "" if value is None else str(value)


def _to_json_value(value: Any) -> Any:
    if isinstance(value, Slot):
        return serialize_slot(value)
    if isinstance(value, set):
        return sorted(value, key=str)
    return str(value) if (converted := to_builtin(value)) is value else converted


def is_mostly_numbers(cells: Sequence[str]) -> bool:
    return 2 * sum(bool(NUMBER_LIKE.fullmatch(cell.strip())) for cell in cells) > len(cells)


def parse_number(cell: str) -> float:
    digits = cell.removesuffix("%")
    try:
        number = float(digits.replace(",", ".") if _DECIMAL_COMMA.fullmatch(digits) else digits)
    except ValueError:
        raise DataError(f"{reprlib.repr(cell)} is not a number such as 2 or 0.5") from None
    return number if digits == cell else number / 100


def parse_literal(cell: str) -> Any:
    """Parse JSON, or the `repr` that pandas writes for a list, a dict or an array (`['a' 'b']`)."""
    try:
        return json.loads(cell)
    except (ValueError, RecursionError) as error:
        cause = f"the cell is not JSON: {error}"
    try:
        with warnings.catch_warnings(action="ignore"):  # invalid escape sequence warnings
            return ast.literal_eval(cell if "{" in cell else _NUMPY_SEPARATOR.sub(",", cell))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise DataError(cause) from None


def parse_labels(cell: str, delimiters: str = "|;,") -> Any:
    """Parse a list literal, possibly empty, or split on the first of `delimiters` in `cell`."""
    if cell.startswith("["):
        return parse_literal(cell)
    delimiter = next((delimiter for delimiter in delimiters if delimiter in cell), delimiters[0])
    if delimiter == "," and _COMMA_IN_NUMBER.search(cell):
        raise DataError(
            f"{reprlib.repr(cell)} may be one value or several; separate them with |,"
            ' or write a list such as ["1,5"]'
        )
    return [label for label in cell.split(delimiter) if label.strip()] or [cell]
