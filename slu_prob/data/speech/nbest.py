"""N-best lists, with or without scores."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from slu_prob.data.speech.confidences import compute_confidence_scores
from slu_prob.data.speech.output import Score, Text


class Hypothesis(BaseModel):
    """An entry of an n-best list.

    Parameters
    ----------
    text : str
        Hypothesis text, which may be empty. Null-arc markers are not removed.
    score : float or None
        Natural-log score.
    """

    model_config = ConfigDict(frozen=True, extra="allow")

    text: Text
    score: Score | None = None


def _convert_entry(entry: object) -> object:
    match entry:
        case str():
            return {"text": entry}
        case [text, score]:
            return {"text": text, "score": score}
        case {"transcript": text, **others} if "text" not in others:
            return {"text": text, **others}
    return entry


def _check_ordered(entries: object) -> object:
    if isinstance(entries, set | frozenset):
        raise ValueError("should be a list, best first, not a set")
    return entries


def _score_by_confidence(entries: object) -> object:
    """Derive the scores of objects that have none from their confidences."""
    if not isinstance(entries, list | tuple) or not all(
        isinstance(entry, Mapping) and entry.get("score") is None for entry in entries
    ):
        return entries
    # Google ranks its transcripts by more than their confidences, which need not decrease.
    is_ranked = all("transcript" in entry for entry in entries)
    scores = compute_confidence_scores(entries, is_ranked)
    return [{**entry, "score": score} for entry, score in zip(entries, scores, strict=True)]


def _check_scores(entries: tuple[Hypothesis, ...]) -> tuple[Hypothesis, ...]:
    if len({entry.score is None for entry in entries}) > 1:
        raise ValueError("some hypotheses have a score and some have none; give all or none")
    return entries


NBest = Annotated[
    tuple[Annotated[Hypothesis, BeforeValidator(_convert_entry)], ...],
    Field(min_length=1),
    BeforeValidator(_check_ordered),
    BeforeValidator(_score_by_confidence),
    AfterValidator(_check_scores),
]


class NBestPaths:
    """An n-best list as `ScoredPaths`. Without scores, an entry's weight is its reciprocal rank."""

    def __init__(self, entries: Sequence[Hypothesis]) -> None:
        scores = np.array(
            [-np.log(rank) if e.score is None else e.score for rank, e in enumerate(entries, 1)]
        )
        self._scores = scores - scores.max()
        # Entries that differ only in whitespace are merged, under the text of the first.
        canonical: dict[tuple[str, ...], str] = {}
        texts = [canonical.setdefault(tuple(e.text.split()), e.text) for e in entries]
        self._text_ids = {text: index for index, text in enumerate(canonical.values())}
        self._entry_text_ids = np.array([self._text_ids[text] for text in texts])

    def find_candidates(self, k: int, scale: float) -> list[str]:
        return list(self._text_ids)

    def compute_log_probs(self, texts: Sequence[str], scales: np.ndarray) -> np.ndarray:
        sums = np.full((len(self._text_ids), len(scales)), -np.inf)
        np.logaddexp.at(sums, self._entry_text_ids, np.outer(self._scores, scales))
        log_probs: np.ndarray = sums[[self._text_ids[t] for t in texts]] - np.logaddexp.reduce(sums)
        return log_probs.T
