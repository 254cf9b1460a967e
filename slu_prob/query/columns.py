"""What a column really stores, inferred from its declared type and its cells."""

import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql
from sqlalchemy.types import TypeEngine

from slu_prob.models.values import parse_unit
from slu_prob.query.cells import Cell, CellParser, ColumnScale, infer_parser
from slu_prob.query.database import Database
from slu_prob.query.distinct import DistinctCells
from slu_prob.query.names import Table, to_quoted_column

# "native" and "iso" (ISO 8601 text of one layout) are compared in SQL, and "parsed" in Python.
type Storage = Literal["native", "iso", "parsed"]
type Expression = sa.ColumnElement[Any]

_SAMPLE_SIZE, _BATCH_SIZE = 1000, 50_000
_ISO_LAYOUT = re.compile(r"____-__-__|(____-__-__[ T])?__:__(:__(\._+)?)?")
_NATIVE_SCALES: tuple[tuple[Any, ColumnScale], ...] = (
    (sa.Boolean, "boolean"),
    (sa.Integer | sa.Numeric | sa.Float | postgresql.MONEY | postgresql.INTERVAL, "number"),
    (sa.DateTime, "timestamp"),
    (sa.Date, "date"),
    (sa.Time, "time"),
)


@dataclass(frozen=True, eq=False)
class Column:
    """One version of a column's contents. ``text`` is the expression that gives its ``cells``."""

    name: str
    sql_type: TypeEngine[Any]
    parser: CellParser
    storage: Storage
    sample: Sequence[Any]
    text: Expression
    cells: DistinctCells


class ColumnCache:
    """The profiles and distinct cells of a database's columns, discarded when the data change."""

    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self._is_sqlite = database.engine.name == "sqlite"
        self._entries: dict[tuple[Table, str], tuple[object, object, Column]] = {}

    def get_column(self, table: Table, name: str, sql_type: TypeEngine[Any]) -> Column:
        with self._lock:
            version = self._database.read_version()
            old_version, old_checksum, column = self._entries.get((table, name), (None,) * 3)
            if column is not None and version == old_version:
                return column
            checksum = self._compute_checksum(table, name, sql_type)
            if column is None or checksum != old_checksum:
                column = self._build_column(table, name, sql_type, column.cells if column else None)
            self._entries[table, name] = version, checksum, column
            return column

    def _compute_checksum(self, table: Table, name: str, sql_type: TypeEngine[Any]) -> object:
        """Return a value that is equal only for equal contents.

        PostgreSQL's version changes with any write to the server, and a checksum costs less than
        reading the cells again.
        """
        if self._database.engine.name != "postgresql" or _get_native_scale(sql_type):
            return object()
        hashes = sa.func.hashtextextended(self._build_text(name, sql_type), 0)
        with self._database.connect() as connection:
            return (connection.scalar(sa.select(sa.func.sum(hashes)).select_from(table.clause)),)

    def _build_column(
        self, table: Table, name: str, sql_type: TypeEngine[Any], old_cells: DistinctCells | None
    ) -> Column:
        column, text = to_quoted_column(name), self._build_text(name, sql_type)
        scale = _get_native_scale(sql_type)
        is_declared_date = scale in ("date", "timestamp")
        select = sa.select(column if scale else text).select_from(table.clause)
        with self._database.connect() as connection:
            sample = connection.scalars(select.where(column.is_not(None)).limit(_SAMPLE_SIZE)).all()

            def has_row(condition: Expression) -> bool:
                return connection.execute(select.where(condition).limit(1)).first() is not None

            if self._is_sqlite and sample:
                # Any SQLite column can hold any type, and all text sorts after all numbers.
                is_numeric = not (is_declared_date or has_row(column >= ""))
                scale = ("boolean" if scale == "boolean" else "number") if is_numeric else None
            storage: Storage = "native" if scale else "parsed"
            if scale:
                is_duration = isinstance(sql_type, postgresql.INTERVAL)
                parser = CellParser(scale, parse_unit("seconds") if is_duration else None)
            else:
                parser = infer_parser(sample, is_declared_date)
                layout = re.sub(r"\d", "_", str(sample[0])) if sample else ""
                is_iso = parser.scale != "text" and _ISO_LAYOUT.fullmatch(layout)
                if is_iso and not has_row(text.not_like(layout)):
                    storage = "iso"
        cells = DistinctCells(partial(self._read_distinct_cells, table, text), old_cells)
        return Column(name, sql_type, parser, storage, sample, text, cells)

    def _build_text(self, name: str, sql_type: TypeEngine[Any]) -> Expression:
        column = to_quoted_column(name)
        if self._is_sqlite or (
            isinstance(sql_type, sa.String) and not isinstance(sql_type, sa.Enum)
        ):
            return column
        return sa.cast(
            sa.func.to_json(column) if isinstance(sql_type, sa.ARRAY) else column, sa.Text
        )

    def _read_distinct_cells(self, table: Table, text: Expression) -> Iterator[Sequence[Cell]]:
        # A case-insensitive collation or type would merge different spellings.
        cell: Expression = sa.cast(text, sa.Text)
        condition: Expression = text.is_not(None)
        if self._is_sqlite:
            cell, condition = (
                sa.collate(text, "BINARY"),
                text < sa.literal_column("x''"),
            )  # no blobs
        select = sa.select(cell).distinct().select_from(table.clause).where(condition)
        with self._database.connect() as connection:
            result = connection.execute(select, execution_options={"yield_per": _BATCH_SIZE})
            yield from result.scalars().partitions(_BATCH_SIZE)


def _get_native_scale(sql_type: TypeEngine[Any]) -> ColumnScale | None:
    return next((scale for types, scale in _NATIVE_SCALES if isinstance(sql_type, types)), None)
