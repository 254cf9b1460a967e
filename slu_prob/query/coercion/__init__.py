"""Conversion of a catalogue's text cells to numbers, dates and lists.

A column has one type in all files. Its decimal mark and date order are inferred per file.
"""

from collections.abc import Sequence

from slu_prob.query.coercion.columns import Column, Item, Source
from slu_prob.query.coercion.dates import coerce_dates, warn_serial_dates
from slu_prob.query.coercion.lists import coerce_lists
from slu_prob.query.coercion.numbers import coerce_numbers

__all__ = ["Item", "Source", "coerce_columns"]


def coerce_columns(
    sources: Sequence[Source], names: Sequence[str], decimal_mark: str | None
) -> None:
    """Convert the columns `names` of the items in `sources`, in place."""
    columns = {name: [Column(name, source) for source in sources] for name in names}
    numeric_names = coerce_numbers(columns, decimal_mark)
    for name in names:
        if name in numeric_names:
            for column in columns[name]:
                warn_serial_dates(column)
        elif not coerce_dates(columns[name]):
            items = [item for source in sources for item in source.items if name in item]
            values = coerce_lists(name, [item[name] for item in items])
            for item, value in zip(items, values, strict=True):
                item[name] = value
