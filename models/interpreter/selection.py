"""Decision rules for facet values. The last entry of ``probabilities`` is that of `NONE`."""

import numpy as np

from slu_prob.models.routing.mixture import SPAN_PENALTY

type ScoredValues = list[tuple[str, float]]


def select_best_values(values: list[str], probabilities: np.ndarray) -> ScoredValues:
    """Select the best value and any other above 0.5, or nothing if `NONE` is more probable."""
    ranked = _rank_values(values, probabilities)
    if not ranked or probabilities[-1] > ranked[0][1]:
        return []
    return [ranked[0], *(pair for pair in ranked[1:] if pair[1] > 0.5)]


def select_above_threshold(values: list[str], probabilities: np.ndarray) -> ScoredValues:
    """Select the values that increase the expected F1. With noisy ASR output there may be none."""
    return [pair for pair in _rank_values(values, probabilities) if pair[1] > SPAN_PENALTY]


def _rank_values(values: list[str], probabilities: np.ndarray) -> ScoredValues:
    pairs = zip(values, probabilities[:-1].tolist(), strict=True)
    return sorted(pairs, key=lambda pair: -pair[1])
