"""MASSIVE's bracket notation, `wake me at [time : five am]`, or Rasa's, `[five am](time)`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from slu_prob.data.errors import DataError
from slu_prob.data.formats.rasa.markup import parse_markup
from slu_prob.data.records import Record, Slot

TEXT_KEY, ANNOTATION_KEY = "utt", "annot_utt"

# Chinese and Japanese keyboards type the full-width colon.
_SLOT = re.compile(r"\[([^\[\]:：]*+)[:：]([^\[\]]*+)\]")
# These patterns are strict, so that "[Note: ...]" and Markdown links do not match.
_NAME_FIRST = re.compile(r"\[[\w.-]++ : [^\[\]]++\]")
_NAME_LAST = re.compile(r'\[[^\[\]]++\](?:\([\w.-]++(?::[^()/]++)?\)|\{\s*+")')
MARKUP = re.compile(f"{_NAME_FIRST.pattern}|{_NAME_LAST.pattern}")
_BRACKET = re.compile(r"[\[\]]")


def parse_brackets(annotation: str, text: str | None = None) -> tuple[str, list[Slot]]:
    """Return the plain text and slots of `annotation`.

    If `text` is passed, it may differ from the plain text only in whitespace, and the slot offsets
    refer to it. MASSIVE adds spaces around Chinese slots, which would leak the slot boundaries.
    """
    is_rasa = _NAME_LAST.search(annotation) and not _NAME_FIRST.search(annotation)
    plain, slots = parse_markup(annotation) if is_rasa else _parse_massive(annotation)
    if text is not None and _remove_whitespace(text) == _remove_whitespace(plain):
        return text, slots if text == plain else _align_slots(slots, plain, text)
    if match := _BRACKET.search(plain):
        raise DataError(f"a {match[0]!r} in {annotation!r} is not part of a [name : words] slot")
    if text is not None:
        raise DataError(f"the annotation reads {plain!r}, but the text is {text!r}")
    return plain, slots


def _parse_massive(annotation: str) -> tuple[str, list[Slot]]:
    pieces = _SLOT.split(annotation)
    plain, slots = pieces[0], []
    for name, value, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        if not name.strip() or not value.strip():
            raise DataError(f"[{name}:{value}] needs a name and words, as in [time : five am]")
        slots.append(Slot(name.strip(), len(plain), len(plain) + len(value.strip())))
        plain += value.strip() + after
    return plain, slots


def parse_annotated_record(fields: Mapping[str, Any]) -> Record:
    """Build a record from `fields`, reading `utt` as the text and `annot_utt` as its slots."""
    other_fields = dict(fields)
    text = other_fields.pop(TEXT_KEY, None)
    annotation = other_fields.pop(ANNOTATION_KEY, None)
    if annotation is not None:
        if not isinstance(annotation, str) or not isinstance(text, str | None):
            raise DataError(f"{TEXT_KEY!r} and {ANNOTATION_KEY!r} must be strings")
        if other_fields.get("slots") is not None:
            raise DataError("the slots are given twice: in brackets, and as 'slots'")
        text, other_fields["slots"] = parse_brackets(annotation, text)
    other_fields["text"] = text
    return Record(**other_fields)


def _remove_whitespace(text: str) -> str:
    return "".join(text.split())


def _align_slots(slots: list[Slot], source: str, target: str) -> list[Slot]:
    """Map `slots` from `source` to `target`, which must differ only in whitespace."""
    offsets = dict(zip(_find_visible_offsets(source), _find_visible_offsets(target), strict=True))
    return [
        replace(slot, start=offsets[slot.start], end=offsets[slot.end - 1] + 1) for slot in slots
    ]


def _find_visible_offsets(text: str) -> list[int]:
    return [offset for offset, character in enumerate(text) if not character.isspace()]
