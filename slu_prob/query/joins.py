"""Foreign key paths to the column that stores a facet's or a slot type's values."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from slu_prob.query.mapping import Filter, Join
from slu_prob.query.names import find_matching_name

_LABEL_COLUMNS = ("name", "label", "title")
_KEY_SUFFIX = re.compile(r"[\s_-]?(id|key|code)$", re.IGNORECASE)


class _ForeignKey(NamedTuple):
    """A foreign key from ``table.column`` to ``target.target_column``."""

    table: str
    column: str
    target: str
    target_column: str

    def to_forward_join(self) -> Join:
        return Join(table=self.target, column=self.target_column, references=self.column)

    def to_reverse_join(self) -> Join:
        return Join(table=self.table, column=self.column, references=self.target_column)


class ForeignKeyGraph:
    """A schema's single-column foreign keys, and each table's non-integer columns."""

    def __init__(self, inspector: sa.Inspector, schema: str | None) -> None:
        self._text_columns = {
            table: [
                column["name"] for column in columns if not isinstance(column["type"], sa.Integer)
            ]
            for (_, table), columns in inspector.get_multi_columns(schema).items()
        }
        # SQLite reports a referenced table in the letter case of the foreign key's declaration.
        table_names = {table.casefold(): table for table in self._text_columns}
        self._keys = [
            _ForeignKey(table, key["constrained_columns"][0], target, key["referred_columns"][0])
            for (_, table), keys in inspector.get_multi_foreign_keys(schema).items()
            for key in keys
            if len(key["referred_columns"]) == 1 and key["referred_schema"] == schema
            if (target := table_names.get(key["referred_table"].casefold()))
        ]

    def is_key(self, table: str, column: str) -> bool:
        return any((key.table, key.column) == (table, column) for key in self._keys)

    def list_joined_tables(self, table: str) -> set[str]:
        """Return the tables that reference ``table``, and those that it or they reference."""
        sources = {table} | {key.table for key in self._keys if key.target == table}
        return sources | {key.target for key in self._keys if key.table in sources}

    def find_join_paths(self, table: str, name: str) -> list[Filter]:
        """Return every join path from ``table`` to a column of values for ``name``.

        There are three kinds: ``genre_id`` to a table of genres; a ``film_genres`` table with a
        genre column; and a ``film_genres`` table with a foreign key to a table of genres.
        """
        paths = list(self._iter_lookup_paths(table, name, (), name_matches=False))
        for key in self._keys:
            if key.target == table != key.table:
                via, name_matches = (key.to_reverse_join(),), _has_name_suffix(name, key.table)
                paths += self._iter_lookup_paths(
                    key.table, name, via, name_matches, excluded_key=key
                )
                column = self._find_label_column(key.table, name) if name_matches else None
                if column := column or find_matching_name(name, self._list_text_columns(key.table)):
                    paths.append(Filter(column=column, join=via))
        return paths

    def _iter_lookup_paths(
        self,
        table: str,
        name: str,
        via: tuple[Join, ...],
        name_matches: bool,
        excluded_key: _ForeignKey | None = None,
    ) -> Iterator[Filter]:
        for key in self._keys:
            if key.table == table != key.target and key != excluded_key:
                names = [_KEY_SUFFIX.sub("", key.column), key.target]
                column = self._find_label_column(key.target, name)
                if column and (name_matches or find_matching_name(name, names)):
                    yield Filter(column=column, join=(*via, key.to_forward_join()))

    def _find_label_column(self, table: str, name: str) -> str | None:
        """Return the column that labels the rows of ``table``, or None."""
        columns = self._list_text_columns(table)
        matches = (
            find_matching_name(candidate, columns)
            for candidate in (name, f"{name} name", *_LABEL_COLUMNS)
        )
        fallback = columns[0] if len(columns) == 1 and not self._is_junction_table(table) else None
        return next(filter(None, matches), fallback)

    def _is_junction_table(self, table: str) -> bool:
        """Return whether ``table`` has several foreign keys.

        Such a table's own text, such as an actor's role, does not label the rows that it links.
        """
        return sum(key.table == table for key in self._keys) > 1

    def _list_text_columns(self, table: str) -> list[str]:
        return [column for column in self._text_columns[table] if not self.is_key(table, column)]


def _has_name_suffix(name: str, table: str) -> bool:
    """Return whether ``table`` ends in ``name``, as "film_genres" and "FilmGenre" do in "genre"."""
    starts = (match.start() for match in re.finditer(r"^|(?<=[\s_-])|(?=[A-Z])", table))
    return find_matching_name(name, (table[start:] for start in starts)) is not None
