"""Creation of a SQLite catalogue from dicts."""

import json
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from types import NoneType
from typing import Any

import sqlalchemy as sa

from slu_prob.data import DataError, atomic_path
from slu_prob.data.files import StrPath
from slu_prob.query.coercion.lists import coerce_lists

_SQLITE_HEADER = b"SQLite format 3\0"


def create_catalogue(
    path: StrPath, rows: Iterable[Mapping[str, Any]], table: str = "items", *, replace: bool = False
) -> dict[str, str]:
    """Write ``rows`` as the only table of a new SQLite file.

    Parameters
    ----------
    path : str or path-like
        Output file.
    rows : iterable of mappings
        The items, whose keys become columns. A missing key is NULL, and lists are stored as JSON.
    table : str
        Table name.
    replace : bool
        Whether to atomically replace a SQLite database at ``path``. Other non-empty files are never
        replaced.

    Returns
    -------
    dict of str to str
        The SQL type of each column.
    """
    _check_target(Path(path), replace)
    if not table.strip():
        raise DataError(f"{path}: the table name must not be blank")
    items = list(rows)
    for number, item in enumerate(items, 1):
        if not (isinstance(item, Mapping) and all(key and isinstance(key, str) for key in item)):
            raise DataError(f"{path}: row {number} is not a mapping from column names to values")
    names = list(dict.fromkeys(name for item in items for name in item))
    if not names:
        raise DataError(f"{path}: a catalogue needs at least one row and one column")
    typed_columns = [_convert_column(name, [item.get(name) for item in items]) for name in names]
    # Keys are generated, since a column name may have characters invalid in a parameter name.
    columns = [
        sa.Column(name, column_type, key=f"c{number}", quote=True)
        for number, (name, (column_type, _)) in enumerate(zip(names, typed_columns, strict=True))
    ]
    keys = [column.key for column in columns]
    cells = zip(*(values for _, values in typed_columns), strict=True)

    with atomic_path(path) as temporary:
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(temporary)),
            poolclass=sa.NullPool,
            json_serializer=json.JSONEncoder(ensure_ascii=False, default=str).encode,
        )
        try:
            with engine.begin() as connection:
                schema = sa.Table(table, sa.MetaData(), *columns, quote=True)
                schema.create(connection)
                connection.execute(
                    schema.insert(), [dict(zip(keys, row, strict=True)) for row in cells]
                )
        except (sa.exc.SQLAlchemyError, OverflowError, UnicodeError) as error:
            raise DataError(f"{path}: cannot write: {getattr(error, 'orig', error)}") from error
    return {column.name: str(column.type) for column in columns}


def _check_target(path: Path, replace: bool) -> None:
    if not path.is_file() or not path.stat().st_size:
        return
    if not replace:
        raise DataError(
            f"{path}: the file already exists; choose another name, or pass replace=True"
        )
    with path.open("rb") as file:
        if file.read(len(_SQLITE_HEADER)) != _SQLITE_HEADER:
            raise DataError(
                f"{path}: the file already exists and is not a SQLite file; choose another name"
            )
    # SQLite would replay the old database's journal or WAL into the new file.
    if any(Path(f"{path.resolve()}-{log}").exists() for log in ("wal", "journal")):
        raise DataError(f"{path}: it is in use, or was not closed cleanly; choose another name")


def _convert_column(name: str, values: list[Any]) -> tuple[sa.types.TypeEngine[Any], list[Any]]:
    """Return the narrowest SQL type for ``values``, and the values converted to it."""
    types = set(map(type, values)) - {NoneType}
    column_type: sa.types.TypeEngine[Any]
    convert: Any
    if any(issubclass(value_type, list | tuple | set | Mapping) for value_type in types):
        column_type, convert = sa.JSON(none_as_null=True), _to_collection
        values = coerce_lists(name, values)
    elif types and all(issubclass(value_type, Integral) for value_type in types):
        column_type, convert = sa.Integer(), int
    elif types and all(issubclass(value_type, Real) for value_type in types):
        column_type, convert = sa.Float(), float
    else:
        column_type, convert = sa.Text(), str
    return column_type, [None if value is None else convert(value) for value in values]


def _to_collection(value: Any) -> list[Any] | dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set):
        return sorted(value, key=str)
    return list(value) if isinstance(value, list | tuple) else [value]
