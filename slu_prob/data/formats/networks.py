"""Confusion networks in text files: SRILM's word meshes, and WCN-BERT's lines for DSTC2."""

import reprlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from slu_prob.data.errors import DataError
from slu_prob.data.files import (
    Line,
    StrPath,
    get_display_name,
    parse_lines,
    read_lines,
    resolve_files,
)
from slu_prob.data.formats.acts import COLUMN_SEPARATOR, build_label_fields, split_labels
from slu_prob.data.records import Record
from slu_prob.data.speech.networks import build_bin
from slu_prob.data.speech.output import extract_spoken_words

MESH_SUFFIXES = (".mesh", ".sausage")

_ACT_AND_SLOT_LEVELS = (":2", ":3")
_DELETION = "*DELETE*"


def read_wcn(path: StrPath, encoding: str) -> Iterator[Record]:
    """Read lines of a system act, `word:bin:probability` items and labels, separated by `<=>`.

    The state consists of the words of the system's acts and slots, such as `request` and `food`.
    """
    return parse_lines(read_lines(path, encoding), _parse_wcn_line)


def _parse_wcn_line(text: str) -> Record:
    columns = text.split(COLUMN_SEPARATOR)
    if len(columns) != 3:
        raise DataError("expected a system act, a network and labels, separated by <=>")
    system_act, network, labels = columns
    bins = defaultdict(list)
    for item in network.split():
        try:
            word, position, probability = item.rsplit(":", 2)
            bins[int(position)].append((word, float(probability)))
        except ValueError:
            raise DataError(f"expected word:bin:probability, not {item!r}") from None
    return Record(
        **build_label_fields(split_labels(labels), transcript=None),
        state=[i.split(":")[0] for i in system_act.split() if i.endswith(_ACT_AND_SLOT_LEVELS)],
        confusion_network=[build_bin(bins[position]) for position in sorted(bins)],
    )


def read_mesh(path: StrPath, encoding: str) -> Iterator[Record]:
    """Yield one record per mesh in a file or directory, with `reference` lines as its text."""
    for file in resolve_files(path, MESH_SUFFIXES):
        for lines in _split_meshes(read_lines(file, encoding)):
            fields = _parse_mesh(lines)
            try:
                yield Record(**fields, file=get_display_name(file))
            except DataError as error:
                raise lines[0].make_error(error) from None


def _split_meshes(lines: Iterable[Line]) -> Iterator[list[Line]]:
    mesh: list[Line] = []
    has_size = False
    for line in lines:
        keyword, *_ = line.text.split() or ["#"]
        if has_size and keyword in ("name", "numaligns"):
            yield mesh
            mesh, has_size = [], False
        has_size |= keyword == "numaligns"
        if not keyword.startswith("#"):
            mesh.append(line)
    if mesh:
        yield mesh


def _parse_mesh(lines: Sequence[Line]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    size, total, columns, reference = None, 1.0, [], {}
    column_totals: dict[int, float] = {}
    for line in lines:
        try:
            match line.text.split():
                case ["name", *name]:
                    fields["utterance"] = " ".join(name)
                case ["numaligns", number]:
                    size = int(number)
                case ["posterior", number] if float(number) > 0 or size == 0:
                    total = float(number) or 1.0
                case ["posterior", position, number] if float(number) >= 0:
                    column_totals[int(position)] = float(number)
                case ["align", position, *alternatives]:
                    posteriors = map(float, alternatives[1::2])
                    column = build_bin(zip(alternatives[::2], posteriors, strict=True))
                    columns.append((int(position), column))
                case ["reference", position, word]:
                    reference[int(position)] = word
                case ["info" | "hyps" | "time" | "transposterior", *_]:
                    pass
                case _:
                    raise ValueError
        except ValueError:
            raise line.make_error(
                "expected a line of a mesh, such as: align 0 yes 0.9 no 0.1,"
                f" not {reprlib.repr(line.text)}"
            ) from None
    columns.sort(key=lambda pair: pair[0])
    if size != len(columns) or any(position != n for n, (position, _) in enumerate(columns)):
        raise lines[0].make_error(
            "a mesh needs `numaligns N`, and one `align` line for each of 0 to N-1"
        )
    if reference:
        fields["text"] = " ".join(
            extract_spoken_words(" ".join(reference[n] for n in sorted(reference)))
        )
    bins = [_normalize_column(column, column_totals.get(n, total), total) for n, column in columns]
    return fields | {"confusion_network": bins}


def _normalize_column(
    column: dict[str, float], column_total: float, mesh_total: float
) -> dict[str, float]:
    """Convert posteriors to probabilities. As in SRILM, mass that a column lacks is a deletion."""
    if column_total < mesh_total:
        column = build_bin([*column.items(), (_DELETION, mesh_total - column_total)])
    return {word: value / max(column_total, mesh_total) for word, value in column.items()}
