"""Parsing of the ``--pin`` option."""

import re

import slu_prob
from slu_prob.data import DataError, tokenize, words

PIN_HELP = (
    "Fix a slot, as TYPE=WORDS or TYPE@START:END. With no TYPE, the words are in no slot."
    " May be repeated."
)


def parse_pin(option: str, text: str) -> "slu_prob.Pin":
    """Return the pin that ``option`` specifies in ``text``."""
    if offsets := re.fullmatch(r"([^=]*)@(\d{1,9}):(\d{1,9})", option):
        start, end = int(offsets[2]), int(offsets[3])
        if not words(text[start:end]) or end > len(text):
            raise DataError(f"--pin {option!r}: the offsets span no words of {text!r}")
        return slu_prob.Pin(offsets[1] or None, start, end)
    slot_type, _, phrase = option.partition("=")
    if not (phrase_words := words(phrase)):
        raise DataError(f"--pin {option!r} should read TYPE=WORDS or TYPE@START:END")
    tokens = tokenize(text)
    windows = (tokens[index : index + len(phrase_words)] for index in range(len(tokens)))
    matches = [window for window in windows if [token.text for token in window] == phrase_words]
    if not matches:
        raise DataError(f"--pin {option!r}: the words are not in {text!r}")
    if len(matches) > 1:
        suggestions = " or ".join(
            f"{slot_type}@{window[0].start}:{window[-1].end}" for window in matches
        )
        raise DataError(
            f"--pin {option!r}: the words occur more than once in {text!r}; write {suggestions}"
        )
    return slu_prob.Pin(slot_type or None, matches[0][0].start, matches[0][-1].end)
