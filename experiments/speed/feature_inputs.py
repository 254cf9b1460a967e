"""Inputs for `features.py`: corpora resized with synthetic words, in every file format."""

import csv
import json
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib import import_module
from itertools import cycle, islice, pairwise
from pathlib import Path
from typing import Any

import slu_prob
from experiments.harness import SLU_PROB, time_command, use_empty_compilation_cache
from slu_prob import example
from slu_prob.data import Record, load_corpus, read_records, words, write_records

NEW_WORD_RATE = 0.5  # probability that a repeated record gets a new word

load_cached_corpus = cache(load_corpus)


def resize_corpus(records: list[Record], size: int) -> list[Record]:
    """Return ``size`` shuffled records. Repeats may get a new spelling of their rarest word."""
    generator = random.Random(0)
    records = generator.sample(records, min(size, len(records)))
    counts = Counter(word for record in records for word in words(record.text))
    last_letters = [word[-1] for word in counts if word.isalpha()]

    def perturb_record(record: Record) -> Record:
        old = min(filter(str.isalpha, words(record.text)), key=counts.get, default=None)
        if old is None or generator.random() > NEW_WORD_RATE:
            return record
        new = old[:-1] + generator.choice(last_letters)  # same length, so slot offsets stay valid
        tree = record.tree and record.tree.replace(old, new)
        return record.replace(text=record.text.replace(old, new), tree=tree)

    return records + list(map(perturb_record, islice(cycle(records), size - len(records))))


def _iter_segments(record: Record) -> Iterator[tuple[str, str | None]]:
    """Split the text at slot boundaries, and yield each segment with its slot type or None."""
    types = {slot.start: slot.type for slot in record.slots}
    boundaries = sorted({0, len(record.text), *types, *(slot.end for slot in record.slots)})
    return ((record.text[start:end], types.get(start)) for start, end in pairwise(boundaries))


def _format_bracketed(record: Record) -> str:
    return "".join(
        f"[{slot_type} : {text}]" if slot_type else text
        for text, slot_type in _iter_segments(record)
    )


def _build_table(records: list[Record]) -> list[tuple[str, str]]:
    return [("annot_utt", "intent"), *((_format_bracketed(r), r.intent) for r in records)]


def _write_delimited(records: list[Record], path: Path, delimiter: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(_build_table(records))


def _write_xlsx(records: list[Record], path: Path) -> None:
    from xlsxwriter import Workbook

    with Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        for row_index, row in enumerate(_build_table(records)):
            sheet.write_row(row_index, 0, row)


def _write_json(records: list[Record], path: Path) -> None:
    path.write_text(json.dumps([record.to_dict() for record in records]))


def _write_snips(records: list[Record], path: Path) -> None:
    intents = defaultdict(list)
    for record in records:
        data = [
            {"text": t, "entity": slot_type} if slot_type else {"text": t}
            for t, slot_type in _iter_segments(record)
        ]
        intents[record.intent].append({"data": data})
    path.write_text(json.dumps(intents))


def _write_lines(format_line: Callable[[Record], str], records: list[Record], path: Path) -> None:
    path.write_text("".join(format_line(record) + "\n" for record in records), encoding="utf-8")


def _write_seq(records: list[Record], directory: Path) -> None:
    def iter_tagged_words(record: Record) -> Iterator[tuple[str, str]]:
        for text, slot_type in _iter_segments(record):
            for position, word in enumerate(text.split()):
                yield word, f"{'I' if position else 'B'}-{slot_type}" if slot_type else "O"

    directory.mkdir()
    _write_lines(
        lambda r: " ".join(word for word, _ in iter_tagged_words(r)), records, directory / "seq.in"
    )
    _write_lines(
        lambda r: " ".join(tag for _, tag in iter_tagged_words(r)), records, directory / "seq.out"
    )
    _write_lines(lambda r: r.intent, records, directory / "label")


def _format_lattice(record: Record) -> str:
    """Format an HTK lattice with one competing hypothesis per word."""
    tokens = list(filter(str.isalnum, words(record.text)))
    arcs = [
        (position, *arc) for position, w in enumerate(tokens) for arc in [(w, -1), (w + "s", -3)]
    ]
    nodes = (f"I={node}" for node in range(len(tokens) + 1))
    links = (
        f"J={n} S={position} E={position + 1} W={w} a={score}"
        for n, (position, w, score) in enumerate(arcs)
    )
    return "\n".join(["VERSION=1.0", f"N={len(tokens) + 1} L={len(arcs)}", *nodes, *links])


def _format_mesh(record: Record) -> str:
    """Format an SRILM word mesh with one competing hypothesis per word."""
    tokens = words(record.text)
    columns = (f"align {position} {word} 0.8 {word}s 0.2" for position, word in enumerate(tokens))
    return "\n".join(["name turn", f"numaligns {len(tokens)}", "posterior 1", *columns])


WRITERS: dict[str, Callable[[list[Record], Path], object]] = {
    "jsonl": write_records,
    "json": _write_json,
    "conll": partial(write_records, format="conll"),
    "rasa": partial(write_records, format="rasa"),
    "snips": _write_snips,
    "seq": _write_seq,
    "massive": partial(_write_lines, _format_bracketed),
    "top": partial(_write_lines, lambda record: record.tree),
    "csv": partial(_write_delimited, delimiter=","),
    "tsv": partial(_write_delimited, delimiter="\t"),
    "xlsx": _write_xlsx,
    "text": partial(_write_lines, lambda record: record.text),
    "slf": partial(_write_lines, _format_lattice),
    "mesh": partial(_write_lines, _format_mesh),
}


_FILE_OF_PROPERTY = {name: name for name in ("data", "model", "database")} | {
    "records": "data",
    "tokens": "data",
    "requests": "test_data",
    "pipeline": "model",
}


@dataclass
class FeatureInputs:
    """The arguments available to a feature benchmark. Files are created lazily and shared."""

    directory: Path
    corpus: str
    size: int
    model_size: int
    format: str
    options: str

    def make_files(self, names: Iterable[str]) -> None:
        """Create the files of the properties ``names`` before timing, with a separate cache."""
        with use_empty_compilation_cache():
            for name in _FILE_OF_PROPERTY.keys() & names:
                getattr(self, _FILE_OF_PROPERTY[name])

    def _ensure_file(self, split: str, size: int, format: str = "jsonl") -> Path:
        path = self.directory / f"{self.corpus}-{split}-{size}.{format}"
        if not path.exists():
            WRITERS[format](resize_corpus(load_cached_corpus(self.corpus, split), size), path)
        return path

    @property
    def data(self) -> Path:
        return self._ensure_file("train", self.size, self.format)

    @property
    def test_data(self) -> Path:
        """A file of utterances that are not in the training data. DSTC2 has no test split."""
        return self._ensure_file(
            "valid" if "dstc2" in self.corpus else "test", self.size, self.format
        )

    @property
    def model_path(self) -> Path:
        """The output path of the `train` command. Later benchmarks reuse the model at this path."""
        return (
            self.directory / f"{self.corpus}-{self.model_size}{self.options.replace(' ', '')}.slu"
        )

    @property
    def model(self) -> Path:
        if not self.model_path.exists():
            data = self._ensure_file("train", self.model_size)
            time_command(*SLU_PROB, "train", data, "-o", self.model_path, *self.options.split())
        return self.model_path

    @property
    def database(self) -> Path:
        if not (path := self.directory / "films.db").exists():
            example.create_database(path)
        return path

    @property
    def output(self) -> Path:
        (path := self.directory / "output").unlink(missing_ok=True)
        return path

    @cached_property
    def records(self) -> list[Record]:
        return list(read_records(self.data, self.format))

    @cached_property
    def requests(self) -> list[Record]:
        return list(read_records(self.test_data, self.format))

    @property
    def tokens(self) -> list[list[str]]:
        return [words(record.text) for record in self.records]

    @property
    def pipeline(self) -> Any:
        return slu_prob.load(self.model)

    @property
    def models(self) -> Any:
        """Import the pipeline and the models here, so that the timed call excludes the imports."""
        import_module("slu_prob.pipeline")
        return import_module("slu_prob.models")

    @property
    def tf_idf(self) -> Any:
        return import_module("slu_prob.models.features.ngrams").TfIdf()

    @property
    def crfsuite(self) -> Any:
        return import_module("experiments.crfsuite_peer").CRFsuite("ap")

    @property
    def fitted_crfsuite(self) -> Any:
        return self.crfsuite.fit(read_records(self._ensure_file("train", self.model_size)))

    @property
    def svm(self) -> Callable[..., object]:
        return import_module("experiments.accuracy.intents").fit_svm
