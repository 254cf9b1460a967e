"""Snips, with ASR hypotheses of synthesised speech."""

from itertools import groupby
from operator import itemgetter

from slu_prob.data.corpora.sources import fetch_path, read_csv_rows
from slu_prob.data.records import Record


def load_snips_asr(split: str) -> list[Record]:
    """Load `split` with the reference as the text. Only the test split has several hypotheses."""
    hypotheses = {
        row["id"]: [row["text"]] for row in read_csv_rows(fetch_path(f"snips_asr/asr/{split}.csv"))
    }
    if split == "test":
        # The alternatives have no ids, but are in lexicographic id order: 0, 1, 10, 100.
        groups = groupby(
            read_csv_rows(fetch_path("snips_asr/asr/test.conf.csv")), itemgetter("transcription")
        )
        for key, (_, rows) in zip(sorted(hypotheses), groups, strict=True):
            # This file alone joins spelt letters, as in "t._v".
            hypotheses[key] += [row["hypothesis"].replace("._", " ") for row in rows]
    return [
        Record(text=row["text"], intent=row["label"], nbest=hypotheses[row["id"]], id=row["id"])
        for row in read_csv_rows(fetch_path(f"snips_asr/reference/{split}.csv"))
    ]
