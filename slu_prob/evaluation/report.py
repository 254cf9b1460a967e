"""The per-stage content of the HTML evaluation report."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slu_prob.data import Record
from slu_prob.data.files import StrPath
from slu_prob.metrics.bootstrap import Ratio, resample_ratios
from slu_prob.metrics.clusters import find_clusters
from slu_prob.metrics.metric_counts import (
    MetricName,
    Outcome,
    RecordMetrics,
    compute_reliabilities,
    group_outcomes_by_stage,
)
from slu_prob.metrics.scores import Scores
from slu_prob.models.reliability import Reliability
from slu_prob.reports import write_page

N_CONFUSIONS, N_WORST_ERRORS = 10, 12


class ReliabilityBin(NamedTuple):
    """The predictions in one probability bin, with the 95% interval of their accuracy."""

    size: int
    probability: float
    accuracy: float
    interval: tuple[float, float]


class StageReport(NamedTuple):
    """One stage's section of the report.

    ``confusions`` counts (expected, predicted) label pairs. ``worst_errors`` pairs the most
    confident errors with their utterances.
    """

    name: MetricName
    reliability: Reliability | None
    bins: list[ReliabilityBin]
    n_errors: int
    confusions: list[tuple[tuple[str | None, str | None], int]]
    worst_errors: list[tuple[str, Outcome]]


def write_report(
    path: StrPath, scores: Scores, records: Sequence[Record], metrics: Sequence[RecordMetrics]
) -> None:
    stages, reliabilities = [], compute_reliabilities(metrics)
    clusters = find_clusters(records)
    for name, outcomes in group_outcomes_by_stage(metrics).items():
        errors = [
            (records[row].text, outcome) for row, outcome in outcomes if not outcome.is_correct
        ]
        errors.sort(key=lambda error: -(error[1].probability or 0))
        confusions = Counter(_get_label_names(outcome) for _, outcome in errors).most_common(
            N_CONFUSIONS
        )
        rows, reliability = reliabilities.get(name, (None, None))
        bins = [] if reliability is None else _compute_bins(reliability, clusters[rows])
        stages.append(
            StageReport(name, reliability, bins, len(errors), confusions, errors[:N_WORST_ERRORS])
        )
    stages.sort(key=lambda stage: (stage.name.facet or "", stage.name.key))
    write_page(path, "evaluation.html", scores=scores, stages=stages)


def _get_label_names(outcome: Outcome) -> tuple[str | None, str | None]:
    expected, predicted = (
        label.name if label else None for label in (outcome.expected, outcome.predicted)
    )
    return expected, predicted


def _compute_bins(reliability: Reliability, clusters: np.ndarray) -> list[ReliabilityBin]:
    masks = [reliability.bins == index for index in np.unique(reliability.bins)]
    accuracies = [Ratio((reliability.is_right & mask)[:, None] * 1.0, mask * 1.0) for mask in masks]
    return [
        ReliabilityBin(
            int(mask.sum()),
            float(reliability.probability[mask].mean()),
            accuracy.value,
            draws.interval,
        )
        for mask, accuracy, draws in zip(
            masks, accuracies, resample_ratios(accuracies, clusters), strict=True
        )
    ]
