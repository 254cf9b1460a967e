"""Header detection, and the mapping of table columns to record keys."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice

from slu_prob.data.formats.brackets import ANNOTATION_KEY, TEXT_KEY
from slu_prob.data.formats.rows import HEADER_SEARCH_ROWS, Row, check_unique_names, get_column_names
from slu_prob.data.records import Record

TOP_HEADING = "semantic_parse"
FACET_PREFIX = "facet:"
NO_HEADER_MESSAGE = (
    "no header row with a column named text, utterance or annot_utt;"
    " name the columns in a first row, such as text,intent"
)

# Headings of a document's text, which also occur in sheets that describe the labels.
_DOCUMENT_HEADINGS = (
    "plot",
    "synopsis",
    "review",
    "document",
    "content",
    "overview",
    "summary",
    "description",
)
# The accepted headings of each field, in order of precedence.
_HEADINGS = {
    TEXT_KEY: (
        *("text", "utt", "utterance", "sentence", "query", "transcript", "transcription"),
        *(
            "texts",
            "utterances",
            "sentences",
            "example",
            "phrase",
            "message",
            "question",
            *_DOCUMENT_HEADINGS,
        ),
    ),
    ANNOTATION_KEY: ("annot_utt", "annotated", "annotation"),
    "intent": ("intent", "intent_name", "intents", "label_text", "label", "class", "category"),
    "tree": ("tree", TOP_HEADING, "seqlogical"),
    **{name: (name,) for name in Record.model_fields if name not in ("text", "intent", "tree")},
}
# No heading in one of these sets is more likely than another to be the intended column.
_AMBIGUOUS_HEADINGS = (
    frozenset(_HEADINGS[TEXT_KEY]) - {"text", "utt", "utterance", *_DOCUMENT_HEADINGS},
    frozenset(_DOCUMENT_HEADINGS),
    frozenset({"label", "class", "category"}),
)
_TEXT_HEADINGS = frozenset(_HEADINGS[TEXT_KEY] + _HEADINGS[ANNOTATION_KEY])
_KNOWN_HEADINGS = frozenset(chain.from_iterable(_HEADINGS.values()))
_FACET = re.compile(r"facets?\s*[:.]\s*(.+)", re.IGNORECASE)


def is_header(cells: Iterable[str]) -> bool:
    return not _TEXT_HEADINGS.isdisjoint(map(_normalize_heading, cells))


def has_only_document_headings(cells: Iterable[str]) -> bool:
    return _TEXT_HEADINGS.intersection(map(_normalize_heading, cells)) <= set(_DOCUMENT_HEADINGS)


def find_header_index(rows: Iterable[Sequence[str]]) -> int | None:
    """Return the index of the row with the most known headings, or None if no row is a header.

    The first match is insufficient, because a title or data row may contain a heading by chance.
    """
    scores = {
        index: _score_header(cells)
        for index, cells in enumerate(islice(rows, HEADER_SEARCH_ROWS))
        if is_header(cells)
    }
    return max(scores, key=scores.__getitem__, default=None)


def _score_header(cells: Sequence[str]) -> tuple[int, int]:
    headings = list(map(_normalize_heading, cells))
    n_known = sum(
        name in _KNOWN_HEADINGS or _FACET.fullmatch(name) is not None for name in headings
    )
    return n_known, sum(name[:1].isalpha() for name in headings)


def _normalize_heading(heading: str) -> str:
    return "_".join(heading.casefold().replace("-", " ").split())


def resolve_column_keys(header: Row) -> list[str]:
    """Return the record key of each column. An unknown column's key is its heading.

    If several headings match one field, the first in `_HEADINGS` is used and the others become
    extra keys. Document headings such as `plot` are therefore the text only if the table has no
    utterance heading. Two equally likely headings, such as `label` and `category`, are an error.
    """
    names = [_normalize_facet_heading(cell.strip()) for cell in header.cells]
    normalized = list(map(_normalize_heading, names))
    check_unique_names(header, filter(None, normalized))
    keys = get_column_names(names)
    for field, headings in _HEADINGS.items():
        if indices := [normalized.index(heading) for heading in headings if heading in normalized]:
            _check_ambiguity(header, field, [normalized[index] for index in indices])
            keys = [f"{key} column" if key == field else key for key in keys]
            keys[indices[0]] = field
    while not normalized[len(keys) - 1]:
        keys.pop()
    return keys


def _check_ambiguity(header: Row, field: str, headings: list[str]) -> None:
    """Reject `headings`, which match `field` in order of precedence, if the first two tie."""
    if len(headings) > 1 and any(group >= {*headings[:2]} for group in _AMBIGUOUS_HEADINGS):
        name = _HEADINGS[field][0]
        raise header.make_error(
            f"either {headings[0]!r} or {headings[1]!r} may be the {name} column;"
            f" rename the intended one to {name}"
        )


def _normalize_facet_heading(heading: str) -> str:
    facet = _FACET.fullmatch(heading)
    return FACET_PREFIX + facet[1].lower() if facet else heading
