"""Conversion of the confidences in an n-best list to natural-log scores.

Confidences that all lie between 0 and 1 are probabilities, as Google's are. Any others are
unnormalised log scores, as Vosk's are.
"""

import math
import reprlib
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from slu_prob.data.speech.output import MAX_MAGNITUDE

_CONFIDENCE_KEYS = ("confidence", "probability")
_MIN_REMAINDER = 1e-6  # keeps scores finite if the given probabilities sum to 1 or more


def compute_confidence_scores(
    entries: Sequence[Mapping[str, Any]], is_ranked: bool
) -> Sequence[float | None]:
    """Return each entry's score, or None where the confidences determine none.

    A missing or zero probability is unset. Unset entries share the remaining probability in
    proportion to 1/rank, but never outweigh the preceding entry. If `is_ranked`, no entry does.
    """
    confidences = [_get_confidence(entry) for entry in entries]
    known = [confidence for confidence in confidences if confidence]
    if not known:
        return [None] * len(entries)
    if not all(0 <= confidence <= 1 for confidence in known):
        return confidences
    remainder = max(1 - sum(known), _MIN_REMAINDER)
    unset_weight = sum(1 / rank for rank, value in enumerate(confidences, 1) if not value)
    scores: list[float] = []
    for rank, confidence in enumerate(confidences, 1):
        score = math.log(confidence or remainder / rank / unset_weight)
        scores.append(min(score, scores[-1]) if scores and (is_ranked or not confidence) else score)
    return scores


def _get_confidence(entry: Mapping[str, Any]) -> float | None:
    for key in _CONFIDENCE_KEYS:
        if (value := entry.get(key)) is not None:
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if not (is_number and abs(value) <= MAX_MAGNITUDE):
                raise ValueError(f"{key!r} must be a finite number, not {reprlib.repr(value)}")
            return float(value)
    return None
