"""Validation of a mapping against a database, and inference of its omitted settings."""

import logging
import warnings
from functools import cached_property
from typing import Literal, NamedTuple

import sqlalchemy as sa

from slu_prob.data.english.catalogue import LOWER_BOUND_WORDS, UPPER_BOUND_WORDS
from slu_prob.models.values import parse_unit
from slu_prob.query.columns import ColumnCache
from slu_prob.query.database import Database
from slu_prob.query.mapping import Filter, TableMapping
from slu_prob.query.names import Table, find_matching_name, split_identifier
from slu_prob.query.tables import TableDirectory
from slu_prob.query.targets import JoinStep, Target, build_target, split_unit

type Role = Literal["facets", "slots"]

_TEMPORAL_WORDS = {"date", "day", "time", "datetime", "timestamp", "at", "on"}
_STEM_LENGTH = 5  # equates "arrive" and "arrival"

_logger = logging.getLogger(__name__)


class _ResolvedFilter(NamedTuple):
    rule: Filter
    table: Table
    column: str
    joins: tuple[JoinStep, ...]


class Schema:
    """The table to query, its output and sort columns, and each facet's and slot type's column."""

    def __init__(
        self,
        database: Database,
        mapping: TableMapping,
        table: Table,
        tables: TableDirectory,
        columns: ColumnCache,
    ) -> None:
        self._database, self.mapping, self.table = database, mapping, table
        self._tables, self._columns = tables, columns
        self.foreign_keys = tables.get_foreign_keys(table.schema)
        self.types = self._tables.get_column_types(self.table)
        self.selected_columns = [
            self._tables.resolve_column(self.table, c) for c in mapping.columns
        ]
        self.order = [
            (self._tables.resolve_column(self.table, name.removeprefix("-")), name.startswith("-"))
            for name in mapping.order
        ]
        self._targets: dict[tuple[str, Table, str], tuple[_ResolvedFilter, Target]] = {}
        self._filters: dict[tuple[Role, str], _ResolvedFilter | None] = {}
        for name, rule in mapping.facets.items():
            self._filters["facets", name] = self._resolve_filter("facets", name, rule)
        for name, rule in mapping.slots.items():
            self._filters["slots", name] = self._resolve_filter("slots", name, rule)

    @cached_property
    def primary_key(self) -> list[str]:
        with self._database.connect() as connection:
            key = sa.inspect(connection).get_pk_constraint(self.table.name, self.table.schema)
        return key["constrained_columns"]

    @cached_property
    def indexed_columns(self) -> set[str | None]:
        """The first column of each index."""
        with (
            self._database.connect() as connection,
            warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning),  # expressions
        ):
            indexes = sa.inspect(connection).get_indexes(self.table.name, self.table.schema)
        return {index["column_names"][0] for index in indexes}

    def find_column(self, name: str) -> str | None:
        """Return the table's own column for the facet or slot type ``name``."""
        return find_matching_name(name, self.types) or self._find_quantity_column(name)

    def can_filter(self, name: str) -> bool:
        """Return whether the mapping, a column or a foreign key path covers ``name``."""
        return bool(
            name in (*self.mapping.facets, *self.mapping.slots, *self.mapping.ignore)
            or self.find_column(name)
            or self.foreign_keys.find_join_paths(self.table.name, name)
        )

    def get_target(self, role: Role, name: str) -> Target | None:
        """Return the target of a facet or slot type.

        A slot type with no column gives None and one warning. A facet with none raises `DataError`.
        """
        if (role, name) not in self._filters:
            self._filters[role, name] = self._resolve_filter(role, name, Filter())
        resolved = self._filters[role, name]
        return resolved and self._build_target(name, resolved)

    def get_column_target(self, column: str) -> Target:
        """Return the target for sorting by a column of the table."""
        return self._build_target(column, _ResolvedFilter(Filter(), self.table, column, ()))

    def _build_target(self, name: str, resolved: _ResolvedFilter) -> Target:
        sql_type = self._tables.get_column_types(resolved.table)[resolved.column]
        column = self._columns.get_column(resolved.table, resolved.column, sql_type)
        key = name, resolved.table, resolved.column
        rule, target = self._targets.get(key, (None, None))
        if target is None or target.column is not column or rule != resolved:
            target = build_target(name, column, resolved.rule, resolved.joins)
            self._targets[key] = resolved, target
        return target

    def _infer_filter(self, role: Role, name: str) -> Filter | None:
        """Return a filter on the column matching ``name``, or else on its only foreign key path."""
        column = find_matching_name(name, self.types)
        paths = self.foreign_keys.find_join_paths(self.table.name, name)
        if column and not (paths and self.foreign_keys.is_key(self.table.name, column)):
            return Filter(column=column)
        if len(paths) > 1:
            joined_tables = " and ".join(dict.fromkeys(path.join[0].table for path in paths))
            raise self._database.build_error(
                f"multiple foreign key paths lead to {name!r}, through {joined_tables};"
                f" in a mapping, set column and join under [{role}.{name}]"
            )
        if paths:
            return paths[0]
        if column := self._find_quantity_column(name) or self._find_temporal_column(name):
            return Filter(column=column)
        message = f"table {self.table.name!r} has no column for the {role[:-1]} {name!r}"
        hint = (
            f'in a mapping, set {role}.{name} = "COLUMN" (one of {", ".join(self.types)})'
            f' or ignore = ["{name}"]'
        )
        if role == "facets" or name in self.mapping.slots:
            raise self._database.build_error(f"{message}; {hint}")
        _logger.warning("%s, so it does not filter the rows; %s", message, hint)
        return None

    def _find_quantity_column(self, name: str) -> str | None:
        """Return the column that is ``name`` up to a bound and a unit: price_usd for max_price."""
        bound_words = (*LOWER_BOUND_WORDS, *UPPER_BOUND_WORDS)
        stem = " ".join(word for word in split_identifier(name) if word not in bound_words)
        columns = [c for c in self.types if stem and find_matching_name(stem, [split_unit(c)[0]])]
        return columns[0] if len(columns) == 1 else None

    def _find_temporal_column(self, name: str) -> str | None:
        """Return the only column of dates or times for ``name``: departure for depart_time.

        A bare "date" or "time" has any such column, except one like created_at.
        """
        stem, name_words = _get_temporal_stem(name), split_identifier(name)
        scales = ("timestamp", "time" if "time" in name_words else "date")
        targets = [
            self.get_column_target(column)
            for column, sql_type in self.types.items()
            if not isinstance(sql_type, sa.Integer | sa.Numeric | sa.Float | sa.Boolean)
            and name_words
            and stem in ([], _get_temporal_stem(column))
        ]
        columns = [
            target.name
            for target in targets
            if target.scale in scales and (stem or not target.holds_past_events)
        ]
        return columns[0] if len(columns) == 1 else None

    def _resolve_filter(self, role: Role, name: str, rule: Filter) -> _ResolvedFilter | None:
        if not rule.column:
            if (inferred := self._infer_filter(role, name)) is None:
                return None
            rule = rule.model_copy(update={"column": inferred.column, "join": inferred.join})
        if rule.unit is not None and parse_unit(rule.unit) is None:
            raise self._database.build_error(
                f'{role}.{name}.unit must be a unit such as "minutes" or "USD", not {rule.unit!r}'
            )
        table, joins = self.table, []
        for step in rule.join:
            references = self._tables.resolve_column(table, step.references)
            table = self._tables.resolve_table(step.table, self.table.schema)
            joins.append(
                JoinStep(table, self._tables.resolve_column(table, step.column), references)
            )
        column = self._tables.resolve_column(table, rule.column)
        return _ResolvedFilter(rule, table, column, tuple(joins))


def _get_temporal_stem(name: str) -> list[str]:
    return [word[:_STEM_LENGTH] for word in split_identifier(name) if word not in _TEMPORAL_WORDS]
