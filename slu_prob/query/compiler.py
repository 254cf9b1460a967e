"""Compilation of a plan to SQL. Values are always passed as bound parameters.

A condition applies no function to its column where that is avoidable, and converts each value to
the column's type, so that the database can use an index.
"""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, time
from functools import reduce
from itertools import chain, count
from operator import add
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from slu_prob.query.cells import Cell, split_items
from slu_prob.query.columns import Expression
from slu_prob.query.folding import split_words
from slu_prob.query.intervals import Interval
from slu_prob.query.names import to_quoted_column
from slu_prob.query.plan import (
    AllOf,
    AnyOf,
    InRange,
    MatchCount,
    NameMatch,
    Not,
    Plan,
    Predicate,
    SortKey,
)
from slu_prob.query.schema import Schema
from slu_prob.query.targets import Target
from slu_prob.results import Query

type Condition = sa.ColumnElement[bool]

_MAX_LISTED_CELLS = 10  # more are passed as one JSON parameter, since parameter counts are limited
_MAX_INDEXED_CELLS = 1000  # with more, a scan reaches the limit sooner than index lookups
_MAX_INTEGER = 2**63 - 1
_RANK_SEPARATOR = "\x1f"
_TRAILING_ZERO_FIELDS = re.compile(r"[ T]00:00:00$|:00$")
_DATE_LENGTH = len("2027-01-06")


def compile_plan(plan: Plan, schema: Schema, dialect: sa.Dialect) -> Query:
    compiler = _Compiler(schema, dialect.name)
    select = compiler.build_select(plan)
    # Values are already placeholders, so only constants are inlined.
    sql = str(select.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))
    sql = re.sub(r" ?\n ?(?=FROM |WHERE |LIMIT )", " ", sql).removesuffix(" OFFSET 0")
    return Query(sql, compiler.parameters)


class _Compiler:
    """A builder of one statement, which collects its ``parameters``."""

    def __init__(self, schema: Schema, dialect_name: str) -> None:
        self._schema, self._dialect_name = schema, dialect_name
        self._is_postgresql = dialect_name == "postgresql"
        self._conditions: dict[Predicate, Condition] = {}
        self.parameters: dict[str, str | float] = {}

    def build_select(self, plan: Plan) -> sa.Select[Any]:
        schema = self._schema
        all_columns: Expression = sa.literal_column("*")
        columns: list[Expression] = [*map(to_quoted_column, schema.selected_columns)] or [
            all_columns
        ]
        conditions: list[Expression] = list(map(self._get_condition, plan.filters))
        order = [term for key in plan.order for term in self._build_sort_terms(key)]
        primary_key: list[Expression] = list(map(to_quoted_column, schema.primary_key))
        column = self._find_reversed_index(plan)
        if self._dialect_name == "sqlite" and column is not None:
            primary_key = [key.desc() for key in primary_key]  # the order of the reversed index
        elif self._dialect_name == "sqlite" and not plan.order:
            # Without statistics, SQLite would scan in key order instead of searching an open range.
            conditions = [
                sa.func.unlikely(condition) if self._is_indexed_bound(predicate) else condition
                for predicate, condition in zip(plan.filters, conditions, strict=True)
            ]
        order += primary_key
        select = sa.select(*columns).select_from(schema.table.clause).where(*conditions)
        if self._is_postgresql and column is not None:
            # A reversed index has NULL first, so those rows are selected separately.
            rows = select.with_only_columns(all_columns).limit(plan.limit)
            partitions = sa.union_all(
                rows.where(column.is_not(None)).order_by(column.desc(), *order[1:]),
                rows.where(column.is_(None)).order_by(*order[1:]),
            )
            select = sa.select(*columns).select_from(partitions.subquery(schema.table.name))
        return select.order_by(*order).limit(plan.limit)

    def _find_reversed_index(self, plan: Plan) -> Expression | None:
        """Return the first sort column if reading its index backwards gives the first rows."""
        key = plan.order[0] if plan.order and plan.limit else None
        if isinstance(key, SortKey) and key.is_descending and self._is_indexed(key.target):
            return to_quoted_column(key.target.column.name)
        return None

    def _is_indexed_bound(self, predicate: Predicate) -> bool:
        return (
            isinstance(predicate, InRange)
            and predicate.interval.is_unbounded
            and self._is_indexed(predicate.target)
        )

    def _is_indexed(self, target: Target) -> bool:
        is_direct = not target.joins and not target.needs_ranking
        return is_direct and target.column.name in self._schema.indexed_columns

    def _get_condition(self, predicate: Predicate) -> Condition:
        if predicate not in self._conditions:
            self._conditions[predicate] = self._build_condition(predicate)
        return self._conditions[predicate]

    def _build_condition(self, predicate: Predicate) -> Condition:
        match predicate:
            case AnyOf(alternatives):
                return sa.or_(sa.false(), *map(self._get_condition, alternatives))
            case AllOf(requirements):
                return sa.and_(*map(self._get_condition, requirements))
            case Not(operand):  # unlike NOT, this keeps the rows whose cell is NULL
                return sa.Grouping(self._get_condition(operand)).is_not(sa.true())
            case NameMatch():
                condition = self._match_name(predicate)
            case InRange(target, interval):
                condition = self._match_interval(target, interval)
        for step in reversed(predicate.target.joins):
            keys = sa.select(to_quoted_column(step.column)).select_from(step.table.clause)
            condition = to_quoted_column(step.references).in_(keys.where(condition))
        return condition

    def _match_name(self, predicate: NameMatch) -> Condition:
        target, column = predicate.target, predicate.target.column
        cells = column.cells.find_cells(predicate.name, predicate.mode, target.separators)
        if len(cells) > (1 if target.has_lists else _MAX_INDEXED_CELLS):
            # A name can occur in any number of cells. Search for it if that is equivalent.
            items, words = split_items(cells[0], target.separators), split_words(predicate.name)
            item = next((item for item in items if split_words(item) == words), predicate.name)
            for substring in item, f'"{item}"', item.title():
                is_in_all = all(substring in str(cell) for cell in cells)
                if is_in_all and column.cells.count_containing(substring) == len(cells):
                    return (
                        self._find_substring(column.text, self._bind_parameter(target, substring))
                        > 0
                    )
        return self._match_cells(target, cells)

    def _match_cells(self, target: Target, cells: Sequence[Cell]) -> Condition:
        if not cells:
            return sa.false()
        text = target.column.text
        if len(cells) <= _MAX_LISTED_CELLS or self._dialect_name not in ("sqlite", "postgresql"):
            if isinstance(target.column.sql_type, sa.Enum | sa.Uuid):
                text = to_quoted_column(target.column.name)
            values = [self._bind_parameter(target, cell) for cell in cells]
            return text == values[0] if len(values) == 1 else text.in_(values)
        array = self._bind_parameter(target, json.dumps(cells, ensure_ascii=False))
        if self._is_postgresql:
            return text.in_(sa.select(sa.func.json_array_elements_text(sa.cast(array, sa.JSON))))
        return text.in_(sa.select(sa.column("value")).select_from(sa.func.json_each(array)))

    def _match_interval(self, target: Target, interval: Interval) -> Condition:
        is_clock = isinstance(interval.first_bound, time) and target.scale == "timestamp"
        if target.storage == "parsed":
            cells = [
                cell
                for cell, values in target.column.cells.iter_values(target.parser)
                if any((value.time() if is_clock else value) in interval for value in values)
            ]
            return self._match_cells(target, cells)
        operand: Expression = to_quoted_column(target.column.name)
        if is_clock and target.storage == "iso":
            operand = sa.func.substr(operand, _DATE_LENGTH + 2)
        elif is_clock:
            operand = sa.cast(operand, sa.Time)
        elif self._is_postgresql and isinstance(target.column.sql_type, sa.Integer):
            interval = _round_inwards(interval)
        return self._build_comparison(target, operand, interval)

    def _build_comparison(
        self, target: Target, operand: Expression, interval: Interval
    ) -> Condition:
        def bind_bound(value: Any, suffix: str = "") -> Expression:
            return self._cast_bound(
                target, self._bind_parameter(target, _to_parameter(target, value), suffix)
            )

        low, high = interval.low, interval.high
        if not interval.is_unbounded and interval.includes_low and interval.includes_high:
            if low == high:
                return operand == bind_bound(low)
            return operand.between(bind_bound(low, "_from"), bind_bound(high, "_to"))
        conditions = []
        if low is not None:
            bound = bind_bound(low, "_from")
            conditions.append(operand >= bound if interval.includes_low else operand > bound)
        if high is not None:
            bound = bind_bound(high, "_to")
            conditions.append(operand <= bound if interval.includes_high else operand < bound)
        return sa.and_(*conditions)

    def _cast_bound(self, target: Target, bound: Expression) -> Expression:
        """Convert a number to the column's type, since the real 7.3 is not the double 7.3."""
        match target.column.sql_type if self._is_postgresql else None:
            case sa.REAL():
                return sa.cast(bound, sa.REAL)
            case sa.Float():
                return bound
            case sa.Numeric():
                return sa.cast(bound, sa.Numeric)
            case postgresql.MONEY():
                return sa.cast(sa.cast(bound, sa.Numeric), postgresql.MONEY)
            case postgresql.INTERVAL():
                return bound * sa.literal_column("INTERVAL '1 second'")
            case sa.Boolean():
                return sa.cast(sa.cast(bound, sa.Integer), sa.Boolean)
        return bound

    def _build_sort_terms(self, key: SortKey | MatchCount) -> list[Expression]:
        if isinstance(key, MatchCount):
            matches = [sa.case((self._get_condition(p), 1), else_=0) for p in key.predicates]
            return [reduce(add, matches).desc()]
        value: Expression = to_quoted_column(key.target.column.name)
        if key.target.needs_ranking:
            value = self._build_rank(key.target)
        term = value.desc() if key.is_descending else value
        if self._dialect_name in ("sqlite", "postgresql"):
            return [term.nulls_last()]
        return [value.is_(None), term]

    def _build_rank(self, target: Target) -> Expression:
        """Return a cell's offset in the sorted list of cells, or NULL if it has no value."""
        pairs = [pair for pair in target.column.cells.iter_values(target.parser) if pair[1]]
        cells = [str(cell) for cell, _ in sorted(pairs, key=lambda pair: min(pair[1]))]
        ranking = self._bind_parameter(target, _RANK_SEPARATOR.join(["", *cells, ""]), "_order")
        separator = sa.cast(self._bind_parameter(target, _RANK_SEPARATOR, "_separator"), sa.Text)
        entry = separator + sa.cast(target.column.text, sa.Text) + separator
        return sa.func.nullif(self._find_substring(ranking, entry), 0)

    def _find_substring(self, text: Expression, substring: Expression) -> Expression:
        return (sa.func.strpos if self._is_postgresql else sa.func.instr)(text, substring)

    def _bind_parameter(self, target: Target, value: str | float, suffix: str = "") -> Expression:
        is_identifier = re.fullmatch(r"[A-Za-z]\w*", target.name, re.ASCII)
        base_name = (target.name if is_identifier else "value") + suffix
        names = chain([base_name], (f"{base_name}_{number}" for number in count(2)))
        name = next(name for name in names if name not in self.parameters)
        self.parameters[name] = value
        return sa.literal_column(f":{name}")


def _round_inwards(interval: Interval) -> Interval:
    """Return the same integers with integer bounds, since a fraction would bypass an index."""
    if isinstance(interval.low, float):
        low = math.ceil(interval.low)
        interval = replace(
            interval, low=low, includes_low=interval.includes_low or low != interval.low
        )
    if isinstance(interval.high, float):
        high = math.floor(interval.high)
        includes_high = interval.includes_high or high != interval.high
        interval = replace(interval, high=high, includes_high=includes_high)
    return interval


def _to_parameter(target: Target, value: Any) -> str | float:
    """Convert a bound. A time omits trailing zeros, so it sorts before equal, longer ISO text."""
    if isinstance(value, datetime):
        has_t = target.storage == "iso" and "T" in target.column.sample[0]
        text = value.isoformat("T" if has_t else " ")
        return text if value.tzinfo else _TRAILING_ZERO_FIELDS.sub("", text)
    if isinstance(value, time):
        return _TRAILING_ZERO_FIELDS.sub("", value.isoformat())
    return float(value) if abs(value) > _MAX_INTEGER else value
