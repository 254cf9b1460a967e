"""Marginalisation of an utterance's taggings over several intents."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import attrgetter

from slu_prob.models.taggers import Span, Tagging

SPAN_PENALTY = 0.4  # a span raises the expected F1 if its probability exceeds about half of that F1


def mix_taggings(
    passes: Sequence[tuple[float, Tagging]],
    candidates: Sequence[Tagging],
    is_allowed: Callable[[Span], bool],
    min_probability: float,
) -> Tagging:
    """Average span probabilities over ``passes``, and select the best of ``candidates``.

    Candidates are compared by expected gain, after removing the spans that fail ``is_allowed``.
    """
    totals: dict[tuple[str, int, int], float] = defaultdict(float)
    for weight, tagging in passes:
        for span in {*tagging.best, *tagging.likely}:
            totals[span[:3]] += weight * span.probability
    spans = {key: Span(*key, min(total, 1.0)) for key, total in totals.items()}
    segmentations = [
        [spans[span[:3]] for span in filter(is_allowed, candidate.best)] for candidate in candidates
    ]
    likely = [span for span in spans.values() if span.probability >= min_probability]
    return Tagging(
        max(segmentations, key=_compute_expected_gain),
        sorted(likely, key=attrgetter("start", "end", "type")),
    )


def _compute_expected_gain(spans: list[Span]) -> float:
    """Sum each span's probability minus `SPAN_PENALTY`, a surrogate for the expected F1."""
    return sum(span.probability - SPAN_PENALTY for span in spans)
