"""Metric names, and each record's contribution to the metrics."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from slu_prob.metrics.bootstrap import Ratio
from slu_prob.models.annotation.spans import SpanCounts
from slu_prob.models.reliability import N_BINS, Reliability, reliability

_ACRONYMS = {"f1": "F1", "av": "AV"}
_ASR_METRICS = ("word_error", "character_error", "sentence_error")


class MetricName(NamedTuple):
    """The name of a `Scores` field or of a stage, with ``facet`` set if it is per facet."""

    key: str
    facet: str | None = None

    def __str__(self) -> str:
        words = [_ACRONYMS.get(word, word) for word in self.key.split("_")]
        if self.facet is not None:
            words = [self.facet, *(word for word in words if word != "facet")]
        return " ".join(["recogniser", *words] if self.key in _ASR_METRICS else words)

    def append_suffix(self, suffix: str) -> "MetricName":
        return self._replace(key=f"{self.key}_{suffix}")

    @property
    def is_loss(self) -> bool:
        """Whether the metric is in nats rather than a fraction."""
        return self.key.endswith("loss")

    @property
    def is_cost(self) -> bool:
        """Whether lower is better."""
        return self.is_loss or self.key.endswith("error")

    def format_value(self, value: float, sign: str = "") -> str:
        return format(value, f"{sign}z.3f" if self.is_loss else f"{sign}z.1%")

    def format_interval(self, interval: tuple[float, float], sign: str = "") -> str:
        return " to ".join(self.format_value(bound, sign) for bound in interval)


class Label(NamedTuple):
    """An intent, a facet value, or a slot type with its words."""

    name: str
    words: str = ""


class Outcome(NamedTuple):
    """A prediction and its gold label. ``probability`` is None if ``predicted`` is None."""

    expected: Label | None
    predicted: Label | None
    is_correct: bool
    probability: float | None = None


type MetricCounts = dict[MetricName, tuple[float, float]]


@dataclass
class RecordMetrics:
    """One record's (numerator, denominator) ``counts`` by metric, and ``outcomes`` by stage."""

    counts: MetricCounts = field(default_factory=dict)
    outcomes: dict[MetricName, list[Outcome]] = field(default_factory=dict)

    def count_matches(self, stage: MetricName, matches: SpanCounts) -> None:
        n_correct, n_predicted, n_expected = matches
        self.counts[stage.append_suffix("f1")] = 2 * n_correct, n_predicted + n_expected
        self.counts[stage.append_suffix("precision")] = n_correct, n_predicted
        self.counts[stage.append_suffix("recall")] = n_correct, n_expected


def compute_ratios(metrics: Sequence[RecordMetrics]) -> dict[MetricName, Ratio]:
    """Return the `Ratio` of every metric that has a nonzero denominator in some record."""
    tables: dict[MetricName, np.ndarray] = defaultdict(lambda: np.zeros((len(metrics), 2)))
    for row, record_metrics in enumerate(metrics):
        for name, counts in record_metrics.counts.items():
            tables[name][row] = counts
    ratios_by_name = {
        name: Ratio(table[:, :1], table[:, 1])
        for name, table in tables.items()
        if table[:, 1].any()
    }
    for stage, (rows, stage_reliability) in compute_reliabilities(metrics).items():
        sizes = np.bincount(rows, minlength=len(metrics))
        gaps = np.bincount(
            rows * N_BINS + stage_reliability.bins, stage_reliability.gaps, len(metrics) * N_BINS
        )
        losses = np.bincount(rows, stage_reliability.losses, len(metrics))
        ratios_by_name[stage.append_suffix("calibration_error")] = Ratio(
            gaps.reshape(-1, N_BINS), sizes
        )
        ratios_by_name[stage.append_suffix("log_loss")] = Ratio(losses[:, None], sizes)
    return ratios_by_name


def group_outcomes_by_stage(
    metrics: Iterable[RecordMetrics],
) -> dict[MetricName, list[tuple[int, Outcome]]]:
    """Return each stage's (record index, outcome) pairs."""
    stages: dict[MetricName, list[tuple[int, Outcome]]] = defaultdict(list)
    for row, record_metrics in enumerate(metrics):
        for stage, outcomes in record_metrics.outcomes.items():
            stages[stage] += [(row, outcome) for outcome in outcomes]
    return stages


def compute_reliabilities(
    metrics: Iterable[RecordMetrics],
) -> dict[MetricName, tuple[np.ndarray, Reliability]]:
    """Return each stage's record indices and `Reliability`, over outcomes with a prediction."""
    by_stage = {}
    for stage, outcomes in group_outcomes_by_stage(metrics).items():
        if scored := [
            (row, outcome.probability, outcome.is_correct)
            for row, outcome in outcomes
            if outcome.predicted
        ]:
            rows, probability, is_correct = zip(*scored, strict=True)
            by_stage[stage] = np.array(rows), reliability(probability, is_correct)
    return by_stage


def to_nested_dict(values: Mapping[MetricName, Any]) -> dict[str, Any]:
    """Nest ``values`` by metric key, and then by facet for per-facet metrics."""
    result: dict[str, Any] = {}
    for (key, facet), value in values.items():
        result[key] = value if facet is None else result.get(key, {}) | {facet: value}
    return result
