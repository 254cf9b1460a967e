"""DSTC2's original logs: one directory per call, with `log.json` and optionally `label.json`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from slu_prob.data.errors import DataError
from slu_prob.data.files import StrPath, read_lines
from slu_prob.data.formats.acts import build_label_fields, build_system_fields, format_act_labels
from slu_prob.data.records import Record

LOG_FILE, LABEL_FILE = "log.json", "label.json"

EMPTY_NBEST = [("", 0.0)]  # replaces an empty n-best list

ASRSource = Literal["live", "batch", "cnet"]


def find_logs(path: StrPath) -> list[Path]:
    """Return the log of the call at `path`, or of each call up to three directories below it."""
    if not Path(path).is_dir():
        return [Path(path).with_name(LOG_FILE) if Path(path).name == LABEL_FILE else Path(path)]
    return sorted(log for depth in range(4) for log in Path(path).glob("*/" * depth + LOG_FILE))


def read_dstc2(path: StrPath, encoding: str, source: ASRSource = "live") -> Iterator[Record]:
    """Yield one record per turn, with the live or batch n-best list or the confusion network.

    A turn with an empty n-best list gets one empty hypothesis. The `excluded` values of the facet
    `acts` are labelled as none.
    """
    if not (logs := find_logs(path)):
        raise DataError(f"{path}: no {LOG_FILE} in this directory or up to three levels below it")
    for log in logs:
        yield from read_call(log, encoding, source)


def read_call(log: Path, encoding: str, source: ASRSource) -> Iterator[Record]:
    turns, label_file = _read_turns(log, encoding), log.with_name(LABEL_FILE)
    has_labels = label_file.exists(follow_symlinks=False)
    labels = _read_turns(label_file, encoding) if has_labels else [None] * len(turns)
    if len(labels) != len(turns):
        raise DataError(f"{label_file}: has {len(labels)} turns, but its log has {len(turns)}")
    call = "/".join(log.absolute().parent.parts[-2:])
    for turn_index, (turn, label) in enumerate(zip(turns, labels, strict=True)):
        location = f"{log.parent}: turn {turn_index}"
        try:
            fields = _extract_asr_fields(turn["input"], source)
            fields |= build_system_fields(turn["output"]["dialog-acts"])
            if label is not None:
                acts = format_act_labels(label["semantics"]["json"])
                fields |= build_label_fields(acts, label["transcription"])
            record = Record(**fields, call=call, turn=turn_index)
        except KeyError as error:
            raise DataError(f"{location}: {error} is missing") from None
        except (TypeError, ValueError) as error:
            raise DataError(f"{location}: {error}") from None
        yield record


def _extract_asr_fields(outputs: Any, source: ASRSource) -> dict[str, Any]:
    if source == "cnet":
        return {"confusion_network": outputs["batch"]["cnet"]}
    entries = [(entry["asr-hyp"], entry["score"]) for entry in outputs[source]["asr-hyps"]]
    return {"nbest": entries or EMPTY_NBEST}


def _read_turns(path: Path, encoding: str) -> list[Any]:
    text = "\n".join(line.text for line in read_lines(path, encoding))
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path}: invalid JSON: {error}") from None
    match document:
        case {"turns": [*turns]}:
            return turns
    raise DataError(f"{path}: expected an object with a list of 'turns'")
