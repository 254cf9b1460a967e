"""DSTC2's turns: transcripts alone, or with the live recogniser's n-best lists."""

import json

from slu_prob.data.corpora.sources import fetch_path, get_data_directory
from slu_prob.data.errors import DataError
from slu_prob.data.files import read_lines
from slu_prob.data.formats.acts import (
    COLUMN_SEPARATOR,
    build_label_fields,
    build_system_fields,
    format_act_labels,
    split_labels,
)
from slu_prob.data.formats.dstc2 import EMPTY_NBEST, LOG_FILE, read_call
from slu_prob.data.records import Record


def load_transcripts(split: str) -> list[Record]:
    """Load the turns in order, with intent, slots, and act labels in the extra key `acts`."""
    lines = read_lines(fetch_path(f"dstc2/transcripts/dstc2.{split}"), "utf-8")
    return [_parse_transcribed_turn(*line.text.split(f"\t{COLUMN_SEPARATOR}\t")) for line in lines]


def load_nbest(split: str) -> list[Record]:
    """Load the turns as the `dstc2` format does, from a local copy of the logs."""
    name, directory = split.replace("valid", "dev"), get_data_directory() / "dstc2"
    if (extract_path := directory / f"{name}.nbest.jsonl").exists():
        return [_parse_extracted_turn(line.text) for line in read_lines(extract_path, "utf-8")]
    if not (log_directory := directory / "data").is_dir():
        raise DataError(f"{log_directory}: no such directory; unpack DSTC2's original logs there")
    calls = fetch_path(f"dstc2/config/dstc2_{name}.flist").read_text("utf-8").split()
    return [
        turn
        for call in calls
        for turn in read_call(log_directory / call / LOG_FILE, "utf-8", "live")
    ]


def _parse_transcribed_turn(text: str, joined_labels: str) -> Record:
    labels = split_labels(joined_labels)
    return Record(
        **build_label_fields(labels, text) | {"facets": None, "excluded": None}, acts=labels
    )


def _parse_extracted_turn(line: str) -> Record:
    turn = json.loads(line)
    return Record(
        **build_label_fields(format_act_labels(turn["acts"]), turn["transcript"]),
        **build_system_fields(turn["system_acts"]),
        nbest=turn["nbest"] or EMPTY_NBEST,
        call=turn["call"],
        turn=turn["turn"],
    )
