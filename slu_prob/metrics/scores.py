"""Aggregation of per-record metrics: `Scores` with intervals, or faster point estimates."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields
from statistics import fmean
from typing import Any, Self

from slu_prob.data import DataError, Record
from slu_prob.metrics.bootstrap import resample_ratios
from slu_prob.metrics.clusters import find_clusters
from slu_prob.metrics.metric_counts import (
    MetricName,
    RecordMetrics,
    compute_ratios,
    compute_reliabilities,
    to_nested_dict,
)

type ByFacet = dict[str, float] | None
type Estimate = tuple[float, tuple[float, float]]  # a score and its interval

_PRIMARY_METRICS = "intent_accuracy", "slot_f1", "tree_exact_match", "facet_error"


@dataclass(frozen=True)
class Scores:
    """The evaluation metrics of a pipeline, with their 95% intervals.

    Attributes
    ----------
    n_records : int
        Number of scored records.
    intent_accuracy : float or None
        Accuracy of the top intent on in-scope records, whether or not they are rejected.
    out_of_scope_recall, refusal_error : float or None
        Fractions of out-of-scope and of in-scope records that are rejected as out of scope.
    slot_f1, slot_precision, slot_recall : float or None
        Micro-averages over the slots of fully labelled records.
    tree_exact_match : float or None
        Fraction of records whose whole tree is correct.
    av_sentence_error, av_token_error : float or None
        Fraction of records with an attribute-value error, and errors per gold pair.
    facet_error : dict of str to float, or None
        Per facet, the fraction of top predictions, including "no value", not in the gold set.
    facet_f1, facet_precision, facet_recall : dict of str to float, or None
        Per facet, micro-averages over the selected values.
    exclusion_error : dict of str to float, or None
        Per facet, the fraction of records whose excluded values are not predicted exactly.
    intent_calibration_error, slot_calibration_error, facet_calibration_error
        Expected calibration error over 15 equal-width bins.
    intent_chance_error, slot_chance_error, facet_chance_error
        The 95th percentile of the calibration error under perfect calibration.
    intent_log_loss, slot_log_loss, facet_log_loss
        Mean binary log loss of the predictions, in nats.
    word_error, character_error, sentence_error : float or None
        Error rates of the top ASR hypothesis against the transcript.
    oracle_word_error, oracle_sentence_error : float or None
        Error rates of each record's closest hypothesis to the transcript.
    intervals : dict
        The 95% limits of every metric except the chance errors, under the same keys.
    groups : dict of str to Scores, or None
        The scores for each value of the ``by`` key of `evaluate`.

    Notes
    -----
    Metrics other than log losses are fractions, and every ``facet_`` metric is a dict by facet.
    A metric is None if the model lacks the stage or the records lack its labels.
    """

    n_records: int
    intent_accuracy: float | None = None
    intent_calibration_error: float | None = None
    intent_chance_error: float | None = None
    intent_log_loss: float | None = None
    out_of_scope_recall: float | None = None
    refusal_error: float | None = None
    slot_f1: float | None = None
    slot_precision: float | None = None
    slot_recall: float | None = None
    slot_calibration_error: float | None = None
    slot_chance_error: float | None = None
    slot_log_loss: float | None = None
    tree_exact_match: float | None = None
    av_sentence_error: float | None = None
    av_token_error: float | None = None
    facet_error: ByFacet = None
    facet_f1: ByFacet = None
    facet_precision: ByFacet = None
    facet_recall: ByFacet = None
    facet_calibration_error: ByFacet = None
    facet_chance_error: ByFacet = None
    facet_log_loss: ByFacet = None
    exclusion_error: ByFacet = None
    word_error: float | None = None
    character_error: float | None = None
    sentence_error: float | None = None
    oracle_word_error: float | None = None
    oracle_sentence_error: float | None = None
    intervals: dict[str, Any] = field(default_factory=dict)
    groups: dict[str, "Scores"] | None = None

    @classmethod
    def from_metrics(
        cls,
        metrics: Sequence[RecordMetrics],
        records: Sequence[Record],
        groups: dict[str, "Scores"] | None = None,
    ) -> Self:
        """Aggregate the ``metrics`` of ``records`` and bootstrap their intervals."""
        ratios_by_name = compute_ratios(metrics)
        values = {name: ratio.value for name, ratio in ratios_by_name.items()}
        for stage, (_, reliability) in compute_reliabilities(metrics).items():
            values[stage.append_suffix("chance_error")] = reliability.chance_error
        ratios = list(ratios_by_name.values())
        resampled = resample_ratios(ratios, find_clusters(records)) if ratios else []
        draws = dict(zip(ratios_by_name, resampled, strict=True))
        intervals = to_nested_dict(
            {name: draws[name].interval for name in sort_metric_names(ratios_by_name)}
        )
        return cls(len(metrics), **to_nested_dict(values), intervals=intervals, groups=groups)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object that ``slu-prob evaluate --json`` prints, without None fields."""
        return asdict(self, dict_factory=lambda pairs: {k: v for k, v in pairs if v is not None})

    def get_estimates(self) -> dict[MetricName, Estimate]:
        """Return the value and interval of each metric that has an interval."""
        by_name: dict[MetricName, Estimate] = {}
        for key, limits in self.intervals.items():
            value = getattr(self, key)
            if isinstance(value, dict):
                by_name |= {
                    MetricName(key, facet): (value[facet], interval)
                    for facet, interval in limits.items()
                }
            else:
                by_name[MetricName(key)] = value, limits
        return {name: by_name[name] for name in sort_metric_names(by_name)}


def sort_metric_names(names: Iterable[MetricName]) -> list[MetricName]:
    """Sort in the field order of `Scores`, with per-facet metrics last and grouped by facet."""
    keys = [score_field.name for score_field in fields(Scores)]
    return sorted(names, key=lambda name: (name.facet or "", keys.index(name.key)))


def compute_point_estimates(metrics: Sequence[RecordMetrics]) -> dict[MetricName, float]:
    """Return each metric's value without its interval, which costs more than parsing."""
    return {name: ratio.value for name, ratio in compute_ratios(metrics).items()}


def average_over_facets(values: dict[MetricName, float], requested: MetricName) -> float | None:
    """Return metric ``requested``, averaged over facets unless it names one, or None if absent."""
    matches = [value for name, value in values.items() if requested in (name, MetricName(name.key))]
    return fmean(matches) if matches else None


def compute_overall_score(metrics: Sequence[RecordMetrics]) -> float:
    """Return the mean of the available primary metrics, counting an error rate as 1 - error."""
    values = compute_point_estimates(metrics)
    means = {name: average_over_facets(values, name) for name in map(MetricName, _PRIMARY_METRICS)}
    scores = [
        1 - mean if name.is_cost else mean for name, mean in means.items() if mean is not None
    ]
    if not scores:
        raise DataError(f"cannot score: the records have none of {', '.join(_PRIMARY_METRICS)}")
    return fmean(scores)
