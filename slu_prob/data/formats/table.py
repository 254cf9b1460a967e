"""Conversion of table rows to records, for CSV, TSV, workbooks and data frames.

The weight `1,5` is read as 1.5, and `1,500` is rejected as ambiguous. If a row has both plain and
annotated text, slot offsets refer to the plain text. Other columns become extra keys, and training
warns about the unused ones of utterances, except metadata such as `id`.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from slu_prob.data.errors import DataError
from slu_prob.data.formats.brackets import ANNOTATION_KEY, MARKUP, TEXT_KEY, parse_annotated_record
from slu_prob.data.formats.cells import FORMULA_ERROR, parse_labels, parse_literal, parse_number
from slu_prob.data.formats.header import FACET_PREFIX, resolve_column_keys
from slu_prob.data.formats.rows import Row, Table
from slu_prob.data.lexicon import Lexicon
from slu_prob.data.locations import set_location
from slu_prob.data.records import HYPOTHESIS_FIELDS, LEXICON_KEY, Record

_FIELDS = frozenset({TEXT_KEY, ANNOTATION_KEY, LEXICON_KEY, *Record.model_fields})
_JSON_FIELDS = ("slots", "facets", "excluded", *HYPOTHESIS_FIELDS)
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def parse_records(table: Table) -> Iterator[Record]:
    keys = resolve_column_keys(table.header)
    return (parse_row(keys, row) for row in table.rows)


def parse_row(keys: list[str], row: Row) -> Record:
    """Convert `row` to a record, treating an empty cell as a missing key."""
    cells = row.label_cells(keys)
    try:
        return set_location(_build_record(keys, row, cells), row.location)
    except DataError as error:
        raise row.make_error(error) from None


def _build_record(keys: list[str], row: Row, cells: list[tuple[str, str]]) -> Record:
    fields: dict[str, Any] = {}
    facets = {}
    for key, cell in cells:
        try:
            if key.startswith(FACET_PREFIX):
                facets[key.removeprefix(FACET_PREFIX)] = parse_labels(_reject_formula_error(cell))
            else:
                fields[key] = (
                    _parse_cell(key, _reject_formula_error(cell)) if key in _FIELDS else cell
                )
        except DataError as error:
            raise DataError(f"{key!r}: {error}") from None
    if fields.get("weight") == 0 and LEXICON_KEY in fields:  # a lexicon-only record
        fields.setdefault(TEXT_KEY, "")
    if not fields.keys() & {TEXT_KEY, ANNOTATION_KEY, *HYPOTHESIS_FIELDS}:
        raise DataError("the row has no text; fill it in, or delete the row")
    if facets and fields.setdefault("facets", facets) is not facets:
        raise DataError("the facets are given twice: in their own columns, and as 'facets'")
    if fields.get("slots") and TEXT_KEY in fields:  # slot offsets include leading spaces
        fields[TEXT_KEY] = row.cells[keys.index(TEXT_KEY)]
    _check_markup(keys, fields.get(TEXT_KEY, ""))
    return parse_annotated_record(fields)


def _reject_formula_error(cell: str) -> str:
    if FORMULA_ERROR.fullmatch(cell):
        raise DataError(f"the cell contains a spreadsheet's error {cell}; fix or clear it")
    return cell


def _parse_cell(key: str, cell: str) -> Any:
    if key in _JSON_FIELDS:
        return parse_literal(cell)
    if key == LEXICON_KEY and cell.startswith("{"):
        return _parse_lexicon(cell)
    if key == "intent" and cell.startswith(('["', "['")):
        raise DataError(f"{cell} is a list; use one intent, or put several labels in a facet")
    if key == "state":
        return parse_labels(cell, "|")
    if key in ("partial", "transcribed"):
        return _BOOLEANS.get(cell.casefold(), cell)
    return parse_number(cell) if key == "weight" else cell


@lru_cache(maxsize=8)  # every row may repeat the same lexicon
def _parse_lexicon(cell: str) -> Any:
    lexicon = parse_literal(cell)
    Lexicon.of([Record(text="", **{LEXICON_KEY: lexicon})])  # validate while the row is known
    return lexicon


def _check_markup(keys: list[str], text: str) -> None:
    """Raise `DataError` if `text` has slot markup but the table has no slot column.

    Only a heading determines whether rows without markup have no slots or are unlabelled.
    """
    if (markup := MARKUP.search(text)) and "slots" not in keys and ANNOTATION_KEY not in keys:
        raise DataError(
            f"{markup[0]!r} looks like a slot; name the column {ANNOTATION_KEY} to read its slots,"
            " or add an empty column named slots to keep it as text"
        )
