"""Date columns, which are rewritten in ISO 8601."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from slu_prob.query.coercion.columns import Column

_ISO = re.compile(r"\d{4}(-\d\d(-\d\d([T ]\d\d:\d\d[\d:.+Z-]*)?)?)?", re.ASCII)
_DATE_AND_TIME = re.compile(
    r"(?P<date>\d{1,4}([-/.]) ?\d\d?\2 ?\d{1,4}"
    r"|\d\d?(st|nd|rd|th)?[- ][a-z]{3,9}\.?,?[- ](\d\d){1,2}"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.? \d{4}"
    r"|[a-z]{3,9}\.? \d\d?(st|nd|rd|th)?,? \d{4})"
    r"(,? (?P<time>\d\d?:\d\d(:\d\d)?( ?[ap]m)?))?",
    re.ASCII | re.IGNORECASE,
)
_DATE_FIELD = re.compile(r"(\d+)(?:st|nd|rd|th)?|(sep)t\b|([a-z]+)", re.IGNORECASE)
_COMMON_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_DAY_FIRST, _MONTH_FIRST = "%d %m %Y", "%m %d %Y"
_DATE_COLUMN = re.compile(r"(.*[\W_])?(date|released|published|created)", re.IGNORECASE)
_SERIAL_DATE = re.compile(r"[1-5]\d{4}([.,]\d+)?")

_logger = logging.getLogger(__name__)


def coerce_dates(parts: Sequence[Column]) -> bool:
    """Rewrite a column, given as one part per source, and return whether it consists of dates.

    The column is unchanged, with a warning, if the order of day and month is ambiguous in a part.
    """
    cells = [cell for column in parts for cell in column.cells]
    date_count = sum(bool(_ISO.fullmatch(c) or _DATE_AND_TIME.fullmatch(c)) for c in cells)
    if 2 * date_count <= len(cells) or any(column.other_types - {int} for column in parts):
        return False
    if all(_ISO.fullmatch(cell) or not _DATE_AND_TIME.fullmatch(cell) for cell in cells):
        return False
    converted = []
    for column in parts:
        if (dates := _parse_column(column)) is None:
            return False
        converted.append(dates)
    for column, dates in zip(parts, converted, strict=True):
        column.replace_cells(dates)
    return True


def warn_serial_dates(column: Column) -> None:
    """Warn of a date column that holds a spreadsheet's day numbers, whose epoch is unknown."""
    cells = column.cells
    if cells and _DATE_COLUMN.fullmatch(column.name) and all(map(_SERIAL_DATE.fullmatch, cells)):
        cell, location = next(iter(cells.items()))
        message = "%s: %s in the column %r is kept as a number; if it is a date, format it as one"
        _logger.warning(message, location, cell, column.name)


def _parse_column(column: Column) -> dict[str, str] | None:
    fix = "write dates as YYYY-MM-DD"
    dates_by_order: dict[str, dict[str, str]] = {_DAY_FIRST: {}, _MONTH_FIRST: {}}
    for cell in column.cells:
        for order in list(dates_by_order):
            if date := _parse_date(cell, order):
                dates_by_order[order][cell] = date
            else:
                del dates_by_order[order]
        if not dates_by_order:
            cause = "is not a date with a four-digit year, in the order of the cells above it"
            column.warn_kept_as_text(cell, f"{cause}; {fix}")
            return None
    dates, *alternatives = dates_by_order.values()
    for other_dates in alternatives:
        for cell, date in dates.items():
            if date != other_dates[cell]:
                column.warn_kept_as_text(cell, f"may be {date} or {other_dates[cell]}; {fix}")
                return None
    return dates


def _parse_date(cell: str, order: str) -> str | None:
    """Return `cell` in ISO 8601. `order` applies to numeric dates, except `3.6.1988`."""
    if _ISO.fullmatch(cell):
        return cell
    if not (match := _DATE_AND_TIME.fullmatch(cell)):
        return None
    text = " ".join(map("".join, _DATE_FIELD.findall(match["date"])))
    time_format = ""
    if time := (match["time"] or "").replace(" ", ""):
        hour, period = ("%I", "%p") if time[-1].isalpha() else ("%H", "")
        time_format = f" {hour}:%M{':%S' * (time.count(':') - 1)}{period}"
        text += f" {time}"
    for date_format in (_DAY_FIRST if match[2] == "." else order, *_COMMON_FORMATS):
        with suppress(ValueError):
            value = datetime.strptime(text, date_format + time_format)
            return str(value if time else value.date())
    for month_format in "%b %Y", "%B %Y":
        with suppress(ValueError):
            return datetime.strptime(text, month_format).isoformat()[: len("YYYY-MM")]
    return None
