"""Conversion of in-memory data to records: lists, dicts, arrays and data frames."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from slu_prob.data.errors import DataError
from slu_prob.data.formats.cells import format_cell, normalize_fields
from slu_prob.data.formats.header import is_header, resolve_column_keys
from slu_prob.data.formats.rows import Row
from slu_prob.data.formats.table import parse_row
from slu_prob.data.records import Record, RecordLike, as_record


def as_records(items: Iterable[RecordLike]) -> list[Record]:
    """Convert a list, a data frame or a dict of columns to a list of records.

    Parameters
    ----------
    items : iterable, data frame, structured array, mapping or Record
        An iterable gives one record per `Record`, dict or string. A pandas or polars frame, a
        structured array or a dict of columns gives one per row. Any other dict is one record.

    Returns
    -------
    list of Record

    Raises
    ------
    DataError
        If `items` is a string or a path, or an item is invalid. The message includes the item's
        0-based index.
    """
    return list(iter_records(items))


def iter_records(items: Iterable[RecordLike]) -> Iterator[Record]:
    """Convert the input of `as_records` lazily, one record at a time.

    Parameters
    ----------
    items : iterable, data frame, structured array, mapping or Record
        As for `as_records`.

    Returns
    -------
    iterator of Record
    """
    return (convert_item(index, item) for index, item in enumerate(iter_items(items)))


def iter_items(items: Any) -> Iterator[RecordLike]:
    """Iterate over the items of a record collection; `convert_item` validates each of them."""
    if type(items) is list:  # fast path, ten times faster
        return iter(items)
    if isinstance(items, str | bytes | os.PathLike):
        raise DataError(
            f"expected a list of records, not a single {type(items).__name__};"
            " put a text in a list, or open a file with slu_prob.data.read_records"
        )
    if isinstance(items, Record):
        return iter([items])
    if isinstance(items, Mapping):
        is_table = is_header(str(name) for name, value in items.items() if _is_column(value))
        return _iter_table_records(list(items), items) if is_table else iter([items])
    if not isinstance(items, Iterable):
        raise DataError(f"expected a list of records, not {type(items).__name__}")
    # A pandas or polars data frame, or a structured array.
    names = getattr(items, "columns", getattr(getattr(items, "dtype", None), "names", None))
    return iter(items) if names is None else _iter_table_records(list(names), items)


def convert_item(index: int, item: RecordLike) -> Record:
    try:
        return as_record(normalize_fields(item) if isinstance(item, dict) else item)
    except DataError as error:
        raise DataError(f"item {index}: {error}") from None


def _is_column(value: object) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes)


def _iter_table_records(names: list[Any], table: Any) -> Iterator[Record]:
    """Return one record per row. A blank row is an empty utterance, to keep outputs aligned."""
    header = Row("the columns", list(map(str, names)))
    if not is_header(header.cells):
        column_names = ", ".join(map(repr, header.cells))
        raise DataError(
            f"no column is named text, utterance or annot_utt; there are: {column_names}"
        )
    keys = resolve_column_keys(header)
    rows = (
        Row(f"row {index}", list(map(format_cell, values)))
        for index, values in enumerate(zip(*_extract_columns(names, table), strict=True))
    )
    return (parse_row(keys, row) if row.nonempty_cells else Record(text="") for row in rows)


def _extract_columns(names: list[Any], table: Any) -> list[Sequence[Any]]:
    columns = [table[name] for name in names]
    if all(isinstance(column, Mapping) for column in columns):  # as from `DataFrame.to_dict`
        index = dict.fromkeys(label for column in columns for label in column)
        return [[column.get(label) for label in index] for column in columns]
    sizes = [len(column) if _is_column(column) else None for column in columns]
    if len(set(sizes)) > 1:
        descriptions = (
            f"{name!r} has {size or 'no list'}" for name, size in zip(names, sizes, strict=True)
        )
        raise DataError(
            f"each column must be a list of the same length, but {', '.join(descriptions)}"
        )
    return [column.to_list() if hasattr(column, "to_list") else column for column in columns]
