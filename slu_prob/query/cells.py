"""Parsing of stored cells: list items, and numbers, years and dates that are stored as text."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time
from typing import Any, Literal

from pydantic_core import from_json

from slu_prob.data.english.catalogue import BOOLEANS, MISSING_VALUES, PRICE_LEVELS
from slu_prob.models.values import convert_unit, parse_value

type Cell = str | int | float
type ColumnScale = Literal[
    "text", "number", "year", "date", "timestamp", "time", "boolean", "level"
]

_YEAR = re.compile(r"(?<!\d)[12]\d{3}(?!\d)")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")
_NUMBER_WITH_UNIT = re.compile(r"\D{0,4}\d[\d.,]*(\D{0,12}|\D{1,8}\d+\D{1,8})")
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?(?:([ap])\.?m\.?)?", re.IGNORECASE)
_TRAILING_CLOCK = re.compile(rf"(?:,? |T)(?={_CLOCK.pattern}$)", re.IGNORECASE)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DATE_SHAPE = re.compile(r"\d+([./-])\w+\1\d+|\w+ \d\d?,? \d{4}|\d\d? \w+ \d{4}")
_DATE_FORMATS = (
    *("%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%d.%m.%Y", "%m-%d-%Y", "%d-%m-%Y"),
    *("%Y/%m/%d", "%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y", "%d-%b-%Y", "%d-%b-%y"),
)
_CURRENCY_SIGNS = re.compile(r"([$£€¥])\1*")
_LEVELS = PRICE_LEVELS | {
    "lowest": 0, "trivial": 0, "minor": 1, "normal": 2, "major": 3, "highest": 4, "urgent": 4,
    "critical": 5, "blocker": 6,
}  # fmt: skip
_MIN_UNIX_TIME, _MIN_UNIX_MILLISECONDS = 10**8, 10**11


def list_items(cell: Cell) -> list[str]:
    """Return the scalars of a JSON cell, or else the cell as one item."""
    text = str(cell)
    if text.lstrip().startswith(("[", "{", '"')):
        with suppress(ValueError):
            return list(_iter_scalars(from_json(text)))
    return [text]


def split_items(cell: Cell, separators: str) -> list[str]:
    pattern = f"[{re.escape(separators)}\n]"
    return [part.strip() for item in list_items(cell) for part in re.split(pattern, item)]


@dataclass(frozen=True)
class CellParser:
    """A function from a cell to its values on ``scale``: several for a list, none if invalid.

    Numbers are converted to ``unit``, and ``date_formats`` are tried in order.
    """

    scale: ColumnScale
    unit: str | None = None
    date_formats: tuple[str, ...] = _DATE_FORMATS
    has_ambiguous_dates: bool = False

    def __call__(self, cell: Cell) -> list[Any]:
        items = list_items(cell) if self.scale != "year" else split_items(cell, ";|")
        values = (self.parse_item(item.strip()) for item in items)
        return [value for value in values if value is not None]

    def parse_item(self, text: str) -> Any:
        match self.scale:
            case "number":
                number, unit = _parse_quantity(text)
                if number is None or unit is None or self.unit in (None, unit):
                    return number
                return convert_unit(number, unit, self.unit or unit)
            case "year":
                if match := _YEAR.search(text):
                    return int(match[0])
                return (timestamp := self._parse_timestamp(text)) and timestamp.year
            case "date" | "timestamp":
                return self._parse_timestamp(text)
            case "time":
                return _parse_clock(text)
            case "boolean":
                return BOOLEANS.get(text.lower())
            case "level":
                return len(text) if _CURRENCY_SIGNS.fullmatch(text) else _LEVELS.get(text.lower())
        return None

    def _parse_timestamp(self, text: str) -> datetime | None:
        """Return the wall-clock time of a date, a timestamp or a Unix time."""
        with suppress(ValueError, OverflowError, OSError):
            if _PLAIN_NUMBER.fullmatch(text) and abs(seconds := float(text)) >= _MIN_UNIX_TIME:
                seconds /= 1000 if abs(seconds) >= _MIN_UNIX_MILLISECONDS else 1
                return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)
            return datetime.fromisoformat(text).replace(tzinfo=None)
        day, *rest = _TRAILING_CLOCK.split(text, maxsplit=1)
        clock = _parse_clock(rest[-1]) if rest else time()
        if clock is not None and _DATE_SHAPE.fullmatch(day):
            for date_format in (*self.date_formats, "%Y-%m-%d"):
                with suppress(ValueError):
                    return datetime.combine(
                        datetime.strptime(day.replace(",", ""), date_format), clock
                    )
        return None


def infer_parser(sample: Sequence[Cell], is_declared_date: bool = False) -> CellParser:
    """Return the parser for the scale of most items in ``sample``, ignoring missing values."""
    items = [item.strip() for cell in sample for item in list_items(cell)]
    items = [item for item in dict.fromkeys(items) if item.lower() not in MISSING_VALUES]

    def is_majority(values: Sequence[Any]) -> bool:
        return 2 * sum(value is not None for value in values) > len(items)

    dates = items if is_declared_date else [i for i in items if not _PLAIN_NUMBER.fullmatch(i)]
    timestamps = list(map(CellParser("date").parse_item, dates))
    if is_majority(timestamps) or (is_declared_date and any(timestamps)):
        has_clock = any(timestamp and timestamp.time() != time() for timestamp in timestamps)
        return CellParser("timestamp" if has_clock else "date", None, *_rank_date_formats(dates))
    if is_majority(list(map(_parse_clock, items))):
        return CellParser("time")
    quantities = list(map(_parse_quantity, items))
    if is_majority([number for number, _ in quantities]):
        units = Counter(unit for _, unit in quantities if unit)
        return CellParser("number", max(units, key=units.__getitem__, default=None))
    for parser in CellParser("boolean"), CellParser("level"):
        if items and None not in map(parser.parse_item, items):
            return parser
    return CellParser("text")


def _rank_date_formats(texts: list[str]) -> tuple[tuple[str, ...], bool]:
    """Sort the formats by how many ``texts`` they parse, so that 25/6/1982 decides 3/6/1988.

    Also return whether the best two parse as many texts, but to different dates.
    """
    texts = [text for text in texts if not _ISO_DATE.match(text)]
    dates = {
        date_format: list(map(CellParser("date", None, (date_format,)).parse_item, texts))
        for date_format in _DATE_FORMATS
    }
    ranked = sorted(dates, key=lambda date_format: dates[date_format].count(None))
    best, second = dates[ranked[0]], dates[ranked[1]]
    has_conflict = any(a and b and a != b for a, b in zip(best, second, strict=True))
    return tuple(ranked), has_conflict and best.count(None) == second.count(None)


def _parse_quantity(text: str) -> tuple[Any, str | None]:
    """Return the number and unit of a cell such as "$12.50" or "142 min", or None for each."""
    if _PLAIN_NUMBER.fullmatch(text):
        number = float(text) if "." in text or len(text) > 19 else int(text)
        return number if math.isfinite(number) else None, None
    if _NUMBER_WITH_UNIT.fullmatch(text) and (value := parse_value(text, "number")):
        (first, *others) = value.candidates
        if first.low == first.high and not others:
            return first.low, value.unit
    return None, None


def _parse_clock(text: str) -> time | None:
    if not (match := _CLOCK.fullmatch(text)):
        return None
    hour, minute, second = (int(field or 0) for field in match.groups()[:3])
    if match[4]:
        hour = hour % 12 + 12 * (match[4].lower() == "p")
    return time(hour, minute, second) if hour < 24 and max(minute, second) < 60 else None


def _iter_scalars(value: Any) -> Iterator[str]:
    for item in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    ):
        if isinstance(item, list | dict):
            yield from _iter_scalars(item)
        elif item is not None:
            yield str(item)
