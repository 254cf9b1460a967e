"""A paired test of two pipelines on the same records."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Literal

from slu_prob.data import DataError, RecordLike
from slu_prob.evaluation.scoring import score_records
from slu_prob.metrics.bootstrap import TAIL_PROBABILITY, BootstrapDraws, Ratio, resample_ratios
from slu_prob.metrics.clusters import find_clusters
from slu_prob.metrics.counting import prepare_gold_records
from slu_prob.metrics.metric_counts import MetricName, compute_ratios, to_nested_dict
from slu_prob.metrics.scores import sort_metric_names
from slu_prob.pipeline import Pipeline


@dataclass(frozen=True)
class Difference:
    """The comparison of two pipelines on one metric.

    Attributes
    ----------
    first, second : float
        The metric of each pipeline.
    difference : float
        ``second - first``.
    interval : tuple of (float, float)
        The 95% limits of ``difference``.
    p_value : float
        Two-sided p-value, at least about 0.0005.
    better : {"first", "second"} or None
        The better pipeline if ``p_value`` is below 0.05, and otherwise None.
    """

    first: float
    second: float
    difference: float
    interval: tuple[float, float]
    p_value: float
    better: Literal["first", "second"] | None


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`, indexed like `Scores`: ``comparison["facet_error"]["genre"]``.

    Attributes
    ----------
    n_records : int
        Number of scored records.
    differences : dict of MetricName to Difference
        The comparison on each metric that both pipelines have.
    """

    n_records: int
    differences: dict[MetricName, Difference]

    def __getitem__(self, key: str) -> Any:
        return to_nested_dict(self.differences)[key]

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object that ``slu-prob compare --json`` prints."""
        entries = {name: asdict(difference) for name, difference in self.differences.items()}
        return {"n_records": self.n_records, **to_nested_dict(entries)}


def compare(
    first: Pipeline, second: Pipeline, records: Iterable[RecordLike], by_value: bool = False
) -> Comparison:
    """Compare two pipelines on every shared metric, by a paired bootstrap over the records.

    Parameters
    ----------
    first, second : Pipeline
        Fitted pipelines.
    records : iterable of RecordLike
        Labelled test records.
    by_value : bool
        Whether to match slots and trees by value instead of by offset.

    Returns
    -------
    Comparison
        Each metric's difference, interval and p-value.

    Notes
    -----
    The p-values are not corrected for multiple comparisons. The test accounts for the sampling of
    records, and not for the training seed.
    """
    gold = prepare_gold_records(records)
    first_ratios, second_ratios = (
        compute_ratios(score_records(pipeline, gold, by_value)) for pipeline in (first, second)
    )
    if not (names := sort_metric_names(first_ratios.keys() & second_ratios.keys())):
        raise DataError("nothing to compare: the two models have no score in common")
    draws = resample_ratios(
        [model_ratios[name] for name in names for model_ratios in (first_ratios, second_ratios)],
        find_clusters(gold),
    )
    changes = map(BootstrapDraws.subtract_draws, draws[1::2], draws[::2])
    differences = {
        name: _compute_difference(name, first_ratios[name], second_ratios[name], change)
        for name, change in zip(names, changes, strict=True)
    }
    return Comparison(len(gold), differences)


def _compute_difference(
    name: MetricName, first: Ratio, second: Ratio, change: BootstrapDraws
) -> Difference:
    difference = second.value - first.value
    better: Literal["first", "second"] | None = None
    if change.p_value < 2 * TAIL_PROBABILITY:
        better = "second" if (difference < 0) == name.is_cost else "first"
    return Difference(
        first.value, second.value, difference, change.interval, change.p_value, better
    )
