"""Decoding of BIO, IOB1, BIOES, BMES and BILOU token tags into character spans."""

import re
from collections.abc import Sequence

from slu_prob.data.errors import DataError
from slu_prob.data.records import Slot

TAG_PATTERN = r"(?:O|[BIMESLU]-\S.*)"
_TAG = re.compile(TAG_PATTERN)
_CONTINUATION_PREFIXES, _OPEN_PREFIXES = "IMEL", "BIM"


def is_tag(field: str) -> bool:
    return _TAG.fullmatch(field) is not None


def check_tag(field: str) -> str:
    if not is_tag(field):
        raise DataError(f"{field!r} is not a tag such as O, B-city or I-city")
    return field


def decode_tags(tokens: Sequence[str], tags: Sequence[str], separator: str = " ") -> list[Slot]:
    """Return the slots of `separator.join(tokens)`. As in IOB1, an I- tag may start a slot."""
    if len(tokens) != len(tags):
        raise DataError(f"{len(tags)} tags for {len(tokens)} tokens")
    slots: list[Slot] = []
    start, open_type = 0, None
    for token, tag in zip(tokens, tags, strict=True):
        end = start + len(token)
        prefix, _, slot_type = check_tag(tag).partition("-")
        if prefix in _CONTINUATION_PREFIXES and slot_type == open_type:
            slots[-1] = Slot(slot_type, slots[-1].start, end)
        elif slot_type:
            slots.append(Slot(slot_type, start, end))
        open_type = slot_type if prefix in _OPEN_PREFIXES else None
        start = end + len(separator)
    return slots
