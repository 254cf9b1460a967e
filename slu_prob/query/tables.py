"""Lookup of a database's tables, views and columns by name."""

from functools import cached_property
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import DOMAIN
from sqlalchemy.types import TypeEngine

from slu_prob.query.database import Database
from slu_prob.query.joins import ForeignKeyGraph
from slu_prob.query.names import Table


class TableDirectory:
    """The tables and views of every schema, and their column types."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._column_types: dict[Table, dict[str, TypeEngine[Any]]] = {}
        self._foreign_keys: dict[str | None, ForeignKeyGraph] = {}
        self._tables, self._views = self._read_tables(None)

    def resolve_table(self, name: str, schema: str | None = None) -> Table:
        """Return the table ``name``, which may be qualified. ``schema`` is searched first."""
        tables = {table.name: table for table in (*self._tables, *self._views)}
        if schema is None and name in tables:
            return tables[name]
        tables |= {str(table): table for table in self._qualified_tables}
        tables |= {t.name: t for t in self._qualified_tables if t.schema == schema}
        return tables[self._resolve_name(name, list(tables), "table")]

    def resolve_column(self, table: Table, name: str) -> str:
        columns = list(self.get_column_types(table))
        return self._resolve_name(name, columns, f"column of {str(table)!r}")

    def list_tables(self) -> list[Table]:
        """Return the default schema's tables, or else its views, or else those of any schema."""
        if tables := self._tables or self._views or self._qualified_tables:
            return tables
        raise self._database.build_error("it has no tables")

    def get_foreign_keys(self, schema: str | None) -> ForeignKeyGraph:
        if schema not in self._foreign_keys:
            with self._database.connect() as connection:
                self._foreign_keys[schema] = ForeignKeyGraph(sa.inspect(connection), schema)
        return self._foreign_keys[schema]

    def get_column_types(self, table: Table) -> dict[str, TypeEngine[Any]]:
        if table not in self._column_types:
            with self._database.connect() as connection:
                columns = sa.inspect(connection).get_columns(table.name, table.schema)
            self._column_types[table] = {c["name"]: _get_base_type(c["type"]) for c in columns}
        return self._column_types[table]

    @cached_property
    def _qualified_tables(self) -> list[Table]:
        if not self._database.is_postgresql:
            return []
        with self._database.connect() as connection:
            schemas = set(sa.inspect(connection).get_schema_names()) - {"information_schema"}
        groups = (group for schema in sorted(schemas) for group in self._read_tables(schema))
        return [table for group in groups for table in group]

    def _read_tables(self, schema: str | None) -> tuple[list[Table], list[Table]]:
        with self._database.connect() as connection:
            inspector = sa.inspect(connection)
            tables, views = inspector.get_table_names(schema), inspector.get_view_names(schema)
            if self._database.is_postgresql:
                views = views + inspector.get_materialized_view_names(schema)
        return [Table(schema, name) for name in tables], [Table(schema, name) for name in views]

    def _resolve_name(self, name: str, known_names: list[str], kind: str) -> str:
        """Return the entry of ``known_names`` that equals ``name``, ignoring case if necessary."""
        spellings = [other for other in known_names if other.casefold() == name.casefold()]
        if not spellings:
            raise self._database.build_error(
                f"{name!r} is not a {kind}; choose from {', '.join(known_names)}"
            )
        return name if name in spellings else spellings[0]


def _get_base_type(sql_type: TypeEngine[Any]) -> TypeEngine[Any]:
    return _get_base_type(sql_type.data_type) if isinstance(sql_type, DOMAIN) else sql_type
