"""The JSON Lines writer, which is lossless."""

import json
from collections.abc import Iterable, Iterator

from slu_prob.data.errors import DataError
from slu_prob.data.lexicon import is_utterance
from slu_prob.data.records import Record
from slu_prob.data.writers.counts import WriteStats, serialize_record


def serialize_jsonl(records: Iterable[Record], stats: WriteStats) -> Iterator[str]:
    for index, record in enumerate(records):
        try:
            fields = serialize_record(record)
        except DataError as error:
            raise DataError(f"item {index}: {error}") from None
        stats.n_records += is_utterance(record)
        yield json.dumps(fields, ensure_ascii=False) + "\n"
