"""Types and functions shared by n-best lists, confusion networks and lattices."""

import re
from collections.abc import Sequence
from typing import Annotated, Protocol

import numpy as np
from pydantic import AfterValidator, Field, StringConstraints

# Bound on scores and scales: far above real values, but their products and sums cannot overflow.
MAX_MAGNITUDE = 1e100

_NON_WORD = re.compile(
    r"""!(null|enter|exit|sil|sent_start|sent_end) | sent-(start|end)  # HTK and Kaldi
    | <(/?s|eps|!?sil|silence|sp|spn|nsn|[\w-]*noise|no-?speech|laugh(ter)?|cough|breath)>
    | (?-i:SIL) | \#0  # Kaldi's silence and back-off symbol
    | \*delete\* | -pau- | @reject@  # SRILM
    | \[[\w-]+\] | \+\+[\w-]+\+\+  # noises""",
    re.VERBOSE | re.IGNORECASE,
)
_PRONUNCIATION_VARIANT = re.compile(r"(?<=\S)\(\d+\)(?!\S)")  # as in Sphinx's "read(2)"


def _check_magnitude(score: float) -> float:
    if abs(score) > MAX_MAGNITUDE:
        raise ValueError(f"{score:g} is too large for a log score")
    return score


Score = Annotated[float, Field(strict=True, allow_inf_nan=False), AfterValidator(_check_magnitude)]
# With any constraint pydantic decodes the string, and therefore rejects lone surrogates.
Text = Annotated[str, StringConstraints(strict=True, min_length=0)]


class ScoredPaths(Protocol):
    """A set of scored paths, several of which may have the same word string."""

    def find_candidates(self, k: int, scale: float) -> list[str]:
        """Return distinct strings that include the `k` best."""

    def compute_log_probs(self, texts: Sequence[str], scales: np.ndarray) -> np.ndarray:
        """Return log probabilities, normalised over all paths, of shape (n_scales, n_texts)."""


def extract_spoken_words(label: str | None) -> list[str]:
    """Return the words of an arc's `label`, without markers and pronunciation numbers."""
    words = _PRONUNCIATION_VARIANT.sub("", label or "").split()
    return [word for word in words if not _NON_WORD.fullmatch(word)]


def find_best_strings(
    paths: ScoredPaths, k: int, scale: float
) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the `k` most probable strings and their log probabilities, with ties in ASR order."""
    texts = paths.find_candidates(k, scale)
    [log_probs] = paths.compute_log_probs(texts, np.array([scale]))
    best = np.argsort(-log_probs, kind="stable")[:k]
    return tuple(texts[i] for i in best), log_probs[best]
