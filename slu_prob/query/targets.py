"""The target of a facet or slot type: a column, and how its values are compared."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from slu_prob.data.english.catalogue import AMBIGUOUS_CURRENCY_CODES, DURATION_WORDS, TITLE_WORDS
from slu_prob.data.english.function_words import FUNCTION_WORDS
from slu_prob.models.values import parse_unit
from slu_prob.query.cells import CellParser, ColumnScale
from slu_prob.query.columns import Column, Storage
from slu_prob.query.mapping import Filter
from slu_prob.query.names import Table, split_identifier

_YEAR_WORDS = {"year", "years", "decade", "decades"}
_PAST_EVENT_WORDS = {
    *("created", "creation", "updated", "modified", "added", "opened", "closed", "resolved"),
    *("submitted", "reported", "sent", "received", "posted", "ordered", "purchased", "paid"),
}
_MIN_YEAR, _MAX_YEAR = 1000, 9999


class JoinStep(NamedTuple):
    """A join on which ``table.column`` equals ``references`` in the previous table."""

    table: Table
    column: str
    references: str


@dataclass(frozen=True, eq=False)
class Target:
    """A ``column`` in the last table of ``joins``, with the settings of the filter ``name``."""

    name: str
    column: Column = field(repr=False)
    rule: Filter = field(repr=False)
    joins: tuple[JoinStep, ...]
    parser: CellParser = field(repr=False)
    storage: Storage
    unit: str | None
    has_lists: bool
    requests_years: bool

    @property
    def scale(self) -> ColumnScale:
        return self.parser.scale

    @property
    def separators(self) -> str:
        return self.rule.separators

    @property
    def holds_past_events(self) -> bool:
        """Whether the column's name, such as created_at, implies that its dates have passed."""
        return not _PAST_EVENT_WORDS.isdisjoint(split_identifier(self.column.name))

    @property
    def needs_ranking(self) -> bool:
        """Whether SQL would sort the cells differently from their values."""
        return self.storage == "parsed" and self.scale != "text"


def build_target(name: str, column: Column, rule: Filter, joins: tuple[JoinStep, ...]) -> Target:
    parser, storage = column.parser, column.storage
    words = {*split_identifier(name), *split_identifier(column.name)}
    numbers = [cell for cell in column.sample if isinstance(cell, int | float)]
    is_year = rule.match == "year" or (
        not _YEAR_WORDS.isdisjoint(words)
        and not (numbers and max(numbers) < _MIN_YEAR)  # as in years_of_experience
    )
    if rule.match in ("contains", "list", "words") or (
        rule.match == "equal" and storage == "parsed" and parser.scale == "number"
    ):
        parser, storage = CellParser("text"), "parsed"
    elif is_year and (storage == "parsed" or parser.scale == "number"):
        parser = replace(parser, scale="year")
        if numbers and max(numbers) > _MAX_YEAR:  # Unix times, or dates such as 19840501
            storage = "parsed"
    unit = parser.unit or (parse_unit(rule.unit) if rule.unit else split_unit(column.name)[1])
    has_lists = storage == "parsed" and not _has_titles(column, rule.separators)
    return Target(name, column, rule, joins, parser, storage, unit, has_lists, is_year)


def split_unit(column_name: str) -> tuple[str, str | None]:
    """Split a name such as runtime_minutes or "Price (USD)" into its stem and its unit, if any."""
    *stem, last = split_identifier(column_name) or [""]
    is_minimum = last == "min" and set(stem).isdisjoint(DURATION_WORDS)
    if last == "age":
        return column_name, parse_unit("years")
    if (
        last in FUNCTION_WORDS
        or last in AMBIGUOUS_CURRENCY_CODES
        or is_minimum
        or (unit := parse_unit(last)) is None
    ):
        return column_name, None
    return " ".join(stem).removesuffix(" in"), unit


def _has_titles(column: Column, separators: str) -> bool:
    """Return whether each cell is one name, even if it has a separator, as "I, Robot" does."""
    if not set(split_identifier(column.name)[-1:]) & set(TITLE_WORDS):
        return False
    cells = list(map(str, column.sample))
    list_count = sum(cell[:1] == "[" or not set(cell).isdisjoint(separators) for cell in cells)
    return 2 * list_count <= len(cells)
