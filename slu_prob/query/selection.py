"""Selection of the table to query, if the mapping names none."""

from collections.abc import Iterable

from slu_prob.data import DataError
from slu_prob.query.columns import ColumnCache
from slu_prob.query.database import Database
from slu_prob.query.mapping import TableMapping
from slu_prob.query.schema import Schema
from slu_prob.query.tables import TableDirectory


class SchemaSelector:
    """The ``candidates``: a `Schema` for each table that the mapping is valid for, widest first."""

    def __init__(self, database: Database, mapping: TableMapping) -> None:
        self._database = database
        directory, columns = TableDirectory(database), ColumnCache(database)
        tables = (
            [directory.resolve_table(mapping.table)] if mapping.table else directory.list_tables()
        )
        self.candidates: list[Schema] = []
        errors: list[DataError] = []
        for table in sorted(tables, key=lambda table: -len(directory.get_column_types(table))):
            try:
                self.candidates.append(Schema(database, mapping, table, directory, columns))
            except DataError as error:
                errors.append(error)
        if not self.candidates:
            raise errors[0]
        self._selections: dict[frozenset[str], Schema] = {}

    def select_schema(self, names: Iterable[str]) -> Schema:
        """Return the candidate that has a column for most of the facets and slot types ``names``.

        Raises `DataError` on a tie, unless the other tables only supplement the widest one.
        """
        if len(self.candidates) == 1:
            return self.candidates[0]
        if (key := frozenset(names)) not in self._selections:
            scores = {schema: sum(map(schema.can_filter, key)) for schema in self.candidates}
            max_score = max(scores.values())
            widest, *others = (schema for schema in scores if scores[schema] == max_score)
            if tied_schemas := [
                other for other in others if not _is_supplement(other, widest, key)
            ]:
                tables = ", ".join(str(schema.table) for schema in (widest, *tied_schemas))
                raise self._database.build_error(
                    f'cannot infer the table to query; in a mapping, set table = "NAME"'
                    f" (one of {tables})"
                )
            self._selections[key] = widest
        return self._selections[key]


def _is_supplement(other: Schema, main: Schema, names: frozenset[str]) -> bool:
    """Return whether ``other`` is a lookup table, or is joined to ``main`` and has no ``names``."""
    if len(other.types) == len(main.types):
        return False
    keys, table = other.foreign_keys, other.table.name
    data_columns = [
        column
        for column in other.types
        if column not in other.primary_key and not keys.is_key(table, column)
    ]
    is_joined = table in keys.list_joined_tables(main.table.name)
    return len(data_columns) <= 1 or (is_joined and not any(map(other.find_column, names)))
