"""Attribute-value errors as arrays, with intervals, for the experiments on the parsing paper."""

from collections.abc import Sequence

import numpy as np

from slu_prob.data import Record
from slu_prob.models.attributes import AttributeErrors, attribute_errors
from slu_prob.models.taggers import Span

MEASURES = "sentence_error", "token_error"
N_RESAMPLES = 2000


def count_errors(gold: Sequence[Record], predicted: Sequence[Sequence[Span]]) -> np.ndarray:
    """Return one row per record, whose columns are the fields of `AttributeErrors`."""
    return np.array(attribute_errors(gold, predicted))


def compute_error_percent(rows: np.ndarray, measure: str) -> float:
    return 100 * getattr(AttributeErrors(*rows.sum(axis=0)), measure)


def format_change(
    before: np.ndarray, after: np.ndarray, measure: str, groups: Sequence[object]
) -> str:
    """Format the change in points, with a 95% paired bootstrap interval that resamples groups."""
    _, group = np.unique(groups, return_inverse=True)
    n_groups = group.max() + 1
    repeats = np.random.default_rng(0).multinomial(
        n_groups, np.full(n_groups, 1 / n_groups), N_RESAMPLES
    )
    changes = [
        compute_error_percent(after * weights, measure)
        - compute_error_percent(before * weights, measure)
        for weights in repeats[:, group, None]
    ]
    low, high = np.percentile(changes, [2.5, 97.5])
    change = compute_error_percent(after, measure) - compute_error_percent(before, measure)
    return f"{change:+.1f} ({low:+.1f} to {high:+.1f})"
