"""Formatting of Pydantic validation errors for authors of JSON and TOML files."""

import reprlib
from collections.abc import Collection
from difflib import get_close_matches

from pydantic import ValidationError


def format_suggestion(name: object, choices: Collection[str]) -> str:
    """Suggest the entry of `choices` closest to an unknown `name`, or else list all of them."""
    if matches := get_close_matches(str(name).lower(), choices, n=1):
        return f"did you mean {matches[0]!r}?"
    return f"choose from {', '.join(choices)}"


def format_first_error(error: ValidationError, key: str | None = None) -> str:
    """Format the first error as one line. `key` names a value that was validated separately."""
    detail = error.errors()[0]
    location = key or ".".join(map(str, detail["loc"]))
    input_repr = reprlib.repr(detail["input"])
    match detail["type"]:
        case "missing":
            return f"{location!r} is missing from {input_repr}"
        case "extra_forbidden":
            return f"unknown key {location!r}"
        case "value_error":
            cause = str(detail["ctx"]["error"])
        case "string_unicode":
            cause = f"{input_repr} contains a lone surrogate, which is not a character"
        case "string_too_short" | "too_short":
            cause = "must not be empty; omit the key if it has no value"
        case "tuple_type" | "sequence_str":
            cause = f"should be a list, not {input_repr}"
        case "model_type" | "dict_type":
            cause = f"should be an object, not {input_repr}"
        case _:
            cause = f"{detail['msg'].removeprefix('Input ')}, not {input_repr}"
    return f"{location!r}: {cause}" if location else cause
