"""Conversion of Vosk's and Google Speech-to-Text's JSON responses to record fields."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from slu_prob.data.errors import DataError
from slu_prob.data.speech.nbest import Hypothesis, NBest
from slu_prob.data.validation import format_first_error

_NATIVE_KEYS = ("nbest", "confusion_network", "lattice")
# An interim result is parsed like any other, but is not a training example.
_RESPONSE_KEYS = frozenset({"partial", "response", "results", "alternatives", "totalBilledTime"})
_INTERIM_FIELDS = {"weight": 0, "is_final": False}


class _Result(BaseModel):
    alternatives: NBest


def convert_response(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """Replace a recogniser's keys with `nbest` or `lattice`. Other keys and objects are unchanged.

    Vosk's result without alternatives is already a record, since its key is `text`.
    """
    if _RESPONSE_KEYS.isdisjoint(fields) or any(fields.get(k) is not None for k in _NATIVE_KEYS):
        return fields
    match fields:
        case {"partial": str() as text, **others} if "text" not in fields:
            return _INTERIM_FIELDS | others | {"nbest": [text]}
        case {"response": {"results": [*results]}, **others} | {"results": [*results], **others}:
            pass
        case {"alternatives": list(), **others}:
            results = [fields]
        case {"totalBilledTime": _, **others} if "text" not in fields:  # Google found no speech
            results = []
        case _:
            return fields
    if not _is_asr_output(results, has_text="text" in fields):
        return fields
    interim_fields = _INTERIM_FIELDS if any(map(_is_interim, results)) else {}
    return interim_fields | others | _join_results(results)


def _is_asr_output(results: Sequence[Any], has_text: bool) -> bool:
    """Check the structure, since a record with `text` can use the same keys for other data."""
    if not all(
        isinstance(result, Mapping) and isinstance(result.get("alternatives", []), list)
        for result in results
    ):
        return False
    entries = [entry for result in results for entry in result.get("alternatives", [])]
    if not all(isinstance(entry, Mapping) for entry in entries):
        return False
    if any("transcript" in entry or {"text", "confidence"} <= entry.keys() for entry in entries):
        return True
    is_empty = all(result.get("alternatives") in ([], [{}]) for result in results)
    return is_empty and not has_text


def _is_interim(result: Mapping[str, Any]) -> bool:
    # Google's JSON omits a false `isFinal`, but only interim results have a `stability`.
    return result.get("isFinal", result.get("is_final", not result.get("stability"))) is False


def _join_results(results: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Concatenate results, which are consecutive segments of the audio."""
    # Silence, and the final word list of speaker diarisation, are results without a transcript.
    results = [result for result in results if any(map(_get_text, result.get("alternatives", [])))]
    channels = {str(result.get("channelTag", result.get("channel_tag"))) for result in results}
    if len(channels) > 1:
        raise DataError(
            f"the results come from the audio channels {', '.join(sorted(channels))};"
            " give each channel's results a record of their own"
        )
    segments = [_validate_alternatives(result["alternatives"]) for result in results]
    if len(segments) <= 1:
        return {"nbest": segments[0] if segments else [""]}
    arcs = [
        (node, node + 1, entry.text, -math.log(rank) if entry.score is None else entry.score)
        for node, segment in enumerate(segments)
        for rank, entry in enumerate(segment, 1)
    ]
    return {"lattice": {"arcs": arcs}}


def _get_text(entry: Mapping[str, Any]) -> Any:
    return entry.get("text", entry.get("transcript"))


def _validate_alternatives(entries: Sequence[Mapping[str, Any]]) -> tuple[Hypothesis, ...]:
    if any("transcript" in entry for entry in entries):  # Google omits an empty transcript
        entries = [{"transcript": "", **entry} for entry in entries]
    try:
        nbest = _Result.model_validate({"alternatives": entries}).alternatives
    except ValidationError as error:
        raise DataError(format_first_error(error)) from None
    return tuple(entry.model_copy(update={"text": entry.text.strip()}) for entry in nbest)
