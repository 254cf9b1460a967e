"""Records in Excel workbooks: the selection of sheets that contain utterances or documents."""

import re
from collections.abc import Iterator

from slu_prob.data.errors import DataError
from slu_prob.data.files import StrPath
from slu_prob.data.formats.header import (
    NO_HEADER_MESSAGE,
    find_header_index,
    has_only_document_headings,
)
from slu_prob.data.formats.rows import build_table
from slu_prob.data.formats.table import parse_records
from slu_prob.data.formats.workbook import Sheet, read_workbook
from slu_prob.data.records import Record

_TITLE_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_TRAINING = re.compile(r"\btrain(ing)?( ?(set|data|split))?\b")
_TEST = re.compile(r"\btest(s|ing)?(set|data)?\b")
_HOLDOUT = re.compile(
    r"\b(test(s|ing)?|dev(el|elopment|test)?|val(id|idation)?|eval(uation)?|h[eo]ld ?out)"
    r"(set|data)?\b"
)


def read_xlsx(path: StrPath, encoding: str, holdout: bool = False) -> Iterator[Record]:
    """Read each visible sheet that has a header, and log which sheets are read and skipped.

    A sheet with only a document heading such as `description` is skipped as notes if there is a
    sheet of utterances. The other sheets are selected by title, for training or, with `holdout`,
    for evaluation. `encoding` is ignored, because a workbook declares its encoding.
    """
    workbook = read_workbook(path)
    starts = {
        sheet.title: start
        for sheet in workbook.sheets
        if (start := find_header_index(row.cells for row in sheet.rows)) is not None
    }
    if not starts and not workbook.hidden_titles:
        raise DataError(f"{workbook.name}:1: {NO_HEADER_MESSAGE}")
    tables = [sheet for sheet in workbook.sheets if sheet.title in starts]
    tables = [
        sheet
        for sheet in tables
        if not has_only_document_headings(sheet.rows[starts[sheet.title]].cells)
    ] or tables
    titles = {sheet.title for sheet in tables}
    skip_reasons = {
        sheet.title: "it has no column named text"
        for sheet in workbook.sheets
        if sheet.title not in titles
    }
    selected = _select_test_sheets(tables) if holdout else _select_training_sheets(tables)
    cause = "it is not named as test data" if holdout else "it is named as test or validation data"
    skip_reasons |= {
        sheet.title: f"{cause} (to read it, pass {workbook.name}[{sheet.title}])"
        for sheet in tables
        if sheet not in selected
    }
    for title, rows, _ in workbook.select_sheets(skip_reasons):
        start = starts[title]
        yield from parse_records(build_table(rows[start], rows[start + 1 :], rows[:start]))


def _select_training_sheets(sheets: list[Sheet]) -> list[Sheet]:
    return [sheet for sheet in sheets if not _is_holdout(sheet)] or sheets


def _select_test_sheets(sheets: list[Sheet]) -> list[Sheet]:
    """Prefer test sheets, then validation sheets, then any that are not named as training data."""
    holdout_sheets = list(filter(_is_holdout, sheets))
    return (
        [sheet for sheet in holdout_sheets if _TEST.search(_normalize_title(sheet))]
        or holdout_sheets
        or [sheet for sheet in sheets if not _TRAINING.fullmatch(_normalize_title(sheet))]
        or sheets
    )


def _normalize_title(sheet: Sheet) -> str:
    return " ".join(_TITLE_WORD.findall(sheet.title)).lower()


def _is_holdout(sheet: Sheet) -> bool:
    """Return whether the title names a held-out split, and not an intent such as `speed_test`."""
    words = _normalize_title(sheet)
    if not _HOLDOUT.search(words) or _TRAINING.search(words):
        return False
    return bool(_HOLDOUT.fullmatch(words)) or all(sheet.title not in r.cells for r in sheet.rows)
