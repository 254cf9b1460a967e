"""Pipeline metrics as scikit-learn scorers, for which greater is better."""

from collections.abc import Iterable
from dataclasses import fields

from slu_prob.data import DataError, RecordLike
from slu_prob.evaluation.scoring import score_records
from slu_prob.metrics.counting import prepare_gold_records
from slu_prob.metrics.metric_counts import MetricName
from slu_prob.metrics.scores import Scores, average_over_facets, compute_point_estimates
from slu_prob.pipeline import Pipeline

_EXCLUDED_SUFFIXES = "n_records", "intervals", "groups", "chance_error"


class Scorer:
    """A callable for scikit-learn's ``scoring`` parameter.

    It parses the records once, and returns a float for one metric or a dict for several.

    Parameters
    ----------
    name, *others : str
        Fields of `Scores`, prefixed with ``neg_`` if lower is better. A per-facet metric is
        averaged over facets unless it names one, as in ``neg_facet_error:genre``.
    """

    def __init__(self, name: str, *others: str) -> None:
        keys = (
            score_field.name
            for score_field in fields(Scores)
            if not score_field.name.endswith(_EXCLUDED_SUFFIXES)
        )
        keys_by_name = {f"neg_{key}" if MetricName(key).is_cost else key: key for key in keys}
        self._names: dict[str, MetricName] = {}
        for score_name in (name, *others):
            key, _, facet = score_name.partition(":")
            if key not in keys_by_name:
                raise ValueError(
                    f"a score must be one of {', '.join(keys_by_name)}, not {score_name!r}"
                )
            self._names[score_name] = MetricName(keys_by_name[key], facet or None)

    def __call__(
        self, pipeline: Pipeline, records: Iterable[RecordLike], y: None = None
    ) -> float | dict[str, float]:
        if not isinstance(pipeline, Pipeline):
            raise ValueError(
                f"a Scorer requires a Pipeline, not a {type(pipeline).__name__}; use its `score`"
            )
        metrics = score_records(pipeline, prepare_gold_records(records), by_value=False)
        values, scores = compute_point_estimates(metrics), {}
        for score_name, name in self._names.items():
            if (value := average_over_facets(values, name)) is None:
                raise DataError(
                    f"no {score_name}: the model lacks the stage, or the records lack its labels"
                )
            scores[score_name] = -value if name.is_cost else value
        return scores if len(scores) > 1 else scores.popitem()[1]

    def __repr__(self) -> str:
        return f"Scorer({', '.join(map(repr, self._names))})"
