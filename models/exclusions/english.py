"""The default English word lists of `ExclusionFinder`. They are domain-independent."""

from slu_prob.data.english.negation import (
    CONJUNCTIONS,
    CONNECTIVES,
    CUES,
    DESCRIPTION_OPENERS,
    FALSE_CUES,
    FILLERS,
    PREFIX_CUES,
    STOPS,
    TRAILING_CUES,
)

__all__ = [
    "CONJUNCTIONS",
    "CONNECTIVES",
    "CUES",
    "DESCRIPTION_OPENERS",
    "FALSE_CUES",
    "FILLERS",
    "PREFIX_CUES",
    "STOPS",
    "TRAILING_CUES",
]
