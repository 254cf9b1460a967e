"""Evaluation of a fitted pipeline on labelled records."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from slu_prob.data import DataError, Record, RecordLike
from slu_prob.data.files import StrPath
from slu_prob.evaluation.report import write_report
from slu_prob.metrics.counting import prepare_gold_records, score_parses
from slu_prob.metrics.metric_counts import RecordMetrics
from slu_prob.metrics.scores import Scores
from slu_prob.pipeline import Pipeline
from slu_prob.reports import check_replaceable


def evaluate(
    pipeline: Pipeline,
    records: Iterable[RecordLike],
    by: str | None = None,
    by_value: bool = False,
    report: StrPath | None = None,
) -> Scores:
    """Compute every applicable metric of a pipeline, with its 95% interval.

    Parameters
    ----------
    pipeline : Pipeline
        Fitted pipeline.
    records : iterable of RecordLike
        Labelled test records. Each counts once, regardless of its weight.
    by : str, optional
        Record key whose values are also scored separately, in ``groups``.
    by_value : bool
        Whether to match slots and trees by value, as always for ASR hypotheses.
    report : str or path-like, optional
        HTML file to write, with reliability diagrams, confusions and the worst errors.

    Returns
    -------
    Scores
        The metrics and their intervals.

    Notes
    -----
    Without ``by_value``, the slots and trees of a record without hypotheses are matched by offset.
    """
    if report is not None:
        check_replaceable(report)
    gold = prepare_gold_records(records)
    rows = {} if by is None else _group_rows(by, gold)
    metrics = score_records(pipeline, gold, by_value)
    groups = {
        name: Scores.from_metrics(
            [metrics[row] for row in group_rows], [gold[row] for row in group_rows]
        )
        for name, group_rows in rows.items()
    }
    scores = Scores.from_metrics(metrics, gold, groups or None)
    if report is not None:
        write_report(report, scores, gold, metrics)
    return scores


def score_records(
    pipeline: Pipeline, gold: Sequence[Record], by_value: bool
) -> list[RecordMetrics]:
    """Parse ``gold`` with ``pipeline``, and return the result of `score_parses`."""
    return score_parses(
        pipeline.parse_many(gold), gold, pipeline.values_, pipeline.weigher_, by_value
    )


def _group_rows(key: str, records: list[Record]) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, record in enumerate(records):
        if (value := record.to_dict().get(key)) is not None:
            rows[str(value)].append(row)
    if not rows:
        raise DataError(f"no record has the key {key!r}")
    return dict(sorted(rows.items()))
