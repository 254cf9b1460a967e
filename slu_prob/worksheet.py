"""Annotation worksheets: utterances to label, in a file that `train` reads once completed."""

import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from slu_prob.data import DataError, atomic_path, write_records
from slu_prob.data.files import StrPath
from slu_prob.data.lexicon import drop_lexicon
from slu_prob.models.active_learning import Suggestion

_MAX_CELL_LENGTH = 32_767  # characters, in Excel
_TEXT_COLUMN_WIDTH, _DEFAULT_COLUMN_WIDTH = 60, 18


def check_worksheet(path: StrPath) -> None:
    """Raise `DataError` if ``path`` exists or does not end in .xlsx or .jsonl.

    CSV is unsupported because it cannot mark cells such as "=1+1" or "007" as text.
    """
    if Path(path).suffix.lower() not in (".xlsx", ".jsonl"):
        raise DataError(f"{path}: the file name must end in .xlsx or .jsonl")
    if Path(path).exists():
        raise DataError(f"{path}: already exists and may contain labels; choose another path")


def write_worksheet(suggestions: Iterable[Suggestion], path: StrPath) -> None:
    """Write suggested utterances to a new annotation worksheet.

    Parameters
    ----------
    suggestions : iterable of Suggestion
        The utterances to label, one per row.
    path : str or path-like
        An .xlsx or .jsonl file that does not exist yet.

    Notes
    -----
    Predictions are written to separate columns from the labels, so an unedited row stays
    unlabelled. Every workbook cell is written as text, which preserves ``=1+1``, ``007``
    and ``1e5``.
    """
    check_worksheet(path)
    rows = [
        {**drop_lexicon(suggestion.record).to_dict(), **format_predictions(suggestion)}
        for suggestion in suggestions
    ]
    if Path(path).suffix.lower() == ".jsonl":
        write_records(rows, path)
    else:
        _write_workbook(rows, path)


def format_predictions(suggestion: Suggestion) -> dict[str, Any]:
    """Return a row's prediction columns, with slots in the bracket notation of ``annot_utt``."""
    columns: dict[str, Any] = {}
    if suggestion.intent is not None:
        columns["guessed_intent"] = suggestion.intent
    if suggestion.slots is not None:
        text = suggestion.record.text
        for name, start, end, _ in reversed(suggestion.slots):
            text = f"{text[:start]}[{name} : {text[start:end]}]{text[end:]}"
        columns["guessed_slots"] = text
    uncertainty = suggestion.intent_doubt + suggestion.slot_doubt
    return columns | {"doubt": round(uncertainty, 3), "copies": suggestion.n_copies}


def _write_workbook(rows: Sequence[dict[str, Any]], path: StrPath) -> None:
    from xlsxwriter import Workbook

    header = list(dict.fromkeys(["text", "intent", "annot_utt", *(k for row in rows for k in row)]))
    table = [header, *([_format_cell(row.get(key, "")) for key in header] for row in rows)]
    if any(len(cell) > _MAX_CELL_LENGTH for cells in table for cell in cells):
        raise DataError(
            f"{path}: a cell holds at most {_MAX_CELL_LENGTH:,} characters; write .jsonl"
        )
    # Write to memory: on an OSError, XlsxWriter raises another type and leaves its ZipFile open.
    content = io.BytesIO()
    with Workbook(content, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet("to label")
        text_format = workbook.add_format({"num_format": "@"})  # also applies to later input
        for column, key in enumerate(header):
            is_text_column = key in ("text", "annot_utt", "guessed_slots")
            sheet.set_column(
                column,
                column,
                _TEXT_COLUMN_WIDTH if is_text_column else _DEFAULT_COLUMN_WIDTH,
                text_format,
            )
        sheet.freeze_panes(1, 1)
        for row_index, cells in enumerate(table):
            for column, cell in enumerate(cells):
                if cell:
                    sheet.write_string(row_index, column, cell, text_format)
    with atomic_path(path) as temporary:
        temporary.write_bytes(content.getvalue())


def _format_cell(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
