"""The training weight of each distinct utterance: its chunked count times its source's weight."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

from slu_prob.data import DataError, Record
from slu_prob.data.records import SOURCE_KEY


def reweight_records(
    records: Sequence[Record], chunk: float, source_weights: Mapping[str, float]
) -> list[Record]:
    """Merge duplicate records and reweight them.

    Records with the same text, labels, state and source are merged, and their count is the sum of
    their weights. The paper's Eq. 4 divides the count by ``chunk``, with a lower bound of 1; a
    count below 1 is unchanged. The result is multiplied by the source's weight, which is 1 for an
    unlisted source. Raise `DataError` if a source in ``source_weights`` has no records.
    """
    duplicates: dict[tuple[str | None, Hashable], list[Record]] = {}
    for record in records:
        content = record.text, record.slots, record.partial, record.intent, record.state
        duplicates.setdefault((_get_source(record), content), []).append(record)

    sources = collect_sources(records)
    if missing := sorted(source_weights.keys() - sources):
        raise DataError(
            f"source_weights names {missing[0]!r}, but no record has that {SOURCE_KEY!r};"
            f" the records have {', '.join(map(repr, sorted(sources))) or 'none'}"
        )
    weighted = []
    for (source, _), (first, *others) in duplicates.items():
        count = first.weight + sum(other.weight for other in others)
        weight = max(min(count, 1), count / chunk)
        if source is not None:
            weight *= source_weights.get(source, 1)
        weighted.append(first if weight == first.weight else first.replace(weight=float(weight)))
    return weighted


def collect_sources(records: Iterable[Record]) -> set[str]:
    return {source for source in map(_get_source, records) if source is not None}


def _get_source(record: Record) -> str | None:
    source = record.extra.get(SOURCE_KEY)
    return None if source is None else str(source)
