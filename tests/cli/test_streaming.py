"""The ``parse`` command as a subprocess with real pipes."""

import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE

import pytest

from slu_prob import Pipeline, example
from slu_prob.cli import main
from slu_prob.data import DataError
from slu_prob.pipeline import options

TIMEOUT_SECONDS = 120  # reached only if the process hangs
FORMATTERS = {"text": str, "jsonl": lambda text: json.dumps({"text": text})}


@pytest.fixture(scope="module")
def small_pipeline():
    return Pipeline().fit([{"text": "play jazz", "intent": "play"}, {"text": "up", "intent": "up"}])


@pytest.fixture(scope="module")
def small_model_file(small_pipeline, tmp_path_factory):
    path = tmp_path_factory.mktemp("streaming") / "small.slu"
    small_pipeline.save(path)
    return path


@pytest.fixture
def start_parse(monkeypatch):
    """Start the command with Python's default output buffering."""
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    processes = []

    def start_parse(*arguments):
        command = [sys.executable, "-m", "slu_prob", "parse", *map(str, arguments)]
        processes.append(subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0))
        return processes[-1]

    yield start_parse
    for process in processes:
        with process:
            process.kill()


def read_line(process):
    reader = ThreadPoolExecutor(1)
    future = reader.submit(process.stdout.readline)
    reader.shutdown(wait=False)
    return future.result(TIMEOUT_SECONDS).decode()


@pytest.mark.parametrize(("format", "flags"), [("text", []), ("jsonl", ["--json"])])
def test_each_line_is_parsed_until_stdout_closes(start_parse, small_model_file, format, flags):
    process = start_parse(small_model_file, "--format", format, *flags)
    for text in "play jazz", "louder":
        process.stdin.write(f"{FORMATTERS[format](text)}\n\n".encode())
        while text not in (line := read_line(process)):
            assert line
    process.stdout.close()
    process.stdin.write(f"{FORMATTERS[format]('anyone there')}\n".encode())
    assert process.wait(TIMEOUT_SECONDS) == 141
    assert process.stderr.read() == b""


@pytest.mark.parametrize("format", FORMATTERS)
@pytest.mark.parametrize(
    ("error", "expected_type", "message"),
    [
        (KeyError("column"), KeyError, "column"),
        (OSError(5, "the database failed"), SystemExit, r"^slu-prob: \[Errno 5\] the database"),
    ],
)
def test_a_parse_error_is_not_reported_as_an_input_error(
    small_model_file, monkeypatch, format, error, expected_type, message
):
    def raise_error(self, records, *_, **__):
        if records:
            raise error
        return []

    monkeypatch.setattr(Pipeline, "parse_many", raise_error)
    line = f"{FORMATTERS[format]('play jazz')}\n".encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(line)))
    with pytest.raises(expected_type, match=message):
        main(["parse", str(small_model_file), "--format", format])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_reported_once_as_an_output_error(small_model_file):
    command = [sys.executable, "-m", "slu_prob", "parse", small_model_file]
    with Path("/dev/full").open("wb") as full_device:
        process = subprocess.run(
            command, input="play jazz\n", stdout=full_device, stderr=PIPE, text=True
        )
    assert process.returncode == 1
    assert process.stderr == "slu-prob: cannot write the output: No space left on device\n"


@pytest.mark.parametrize(
    ("invalid", "cause"),
    [
        (b"{", "in.jsonl:3: invalid JSON"),
        (b'{"text": "\xff"}', "in.jsonl:3: "),
        (b'{"text": "%s"}' % (b"a" * 100_001), "utterance 3: 'aaa"),
    ],
    ids=["invalid_json", "invalid_utf8", "too_long"],
)
def test_results_before_an_invalid_line_are_printed(
    small_model_file, tmp_path, capsys, invalid, cause
):
    path = tmp_path / "in.jsonl"
    path.write_bytes(b'{"text": "one"}\n{"text": "two"}\n' + invalid + b'\n{"text": "four"}\n')
    with pytest.raises(SystemExit, match=cause):
        main(["parse", str(small_model_file), "--json", "--input", str(path)])
    lines = capsys.readouterr().out.splitlines()
    assert [json.loads(line)["text"] for line in lines] == ["one", "two"]


@pytest.mark.parametrize("invalid", [None, "a" * 100_001], ids=["wrong_type", "too_long"])
def test_parse_many_yields_the_results_before_an_invalid_item(small_pipeline, invalid):
    results = small_pipeline.parse_many(["one", "two", invalid])
    assert [next(results).text, next(results).text] == ["one", "two"]
    with pytest.raises(DataError):
        next(results)


def test_read_ahead_is_bounded_for_long_utterances(small_pipeline):
    texts = iter(["play jazz " * 10_000] * 100)
    next(small_pipeline.parse_many(texts))
    assert len(list(texts)) > 90


def test_read_ahead_is_bounded_for_large_lattices(
    small_pipeline, small_model_file, tmp_path, monkeypatch
):
    monkeypatch.setattr(options, "MAX_BATCH_LENGTH", 100)
    lattice_record = {"lattice": {"arcs": [[0, 1, "up", -n] for n in range(60)]}}
    records = iter([lattice_record] * 10)
    next(small_pipeline.parse_many(records))
    assert len(list(records)) == 8

    sizes = []
    monkeypatch.setattr(
        Pipeline, "parse_many", lambda _, batch, *a, **k: sizes.append(len(batch)) or ()
    )
    (tmp_path / "in.jsonl").write_text(f"{json.dumps(lattice_record)}\n" * 5)
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["parse", str(small_model_file), "--input", str(tmp_path / "in.jsonl")])
    assert sizes == [2, 2, 1]


def read_rss_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="reads the memory usage from /proc")
def test_a_million_lines_of_new_words_use_constant_memory(start_parse, tmp_path):
    records = [record.replace(facets={}, excluded={}) for record in example.utterances()]
    Pipeline().fit(records).save(tmp_path / "model.slu")
    with (tmp_path / "in.txt").open("w") as file:
        file.writelines(f"{records[n % len(records)].text} w{n}\n" for n in range(1_000_000))
    process = start_parse(tmp_path / "model.slu", "--json", "--input", tmp_path / "in.txt")
    memory = []
    with open(process.stdout.fileno(), "rb", closefd=False) as lines:
        for count, _ in enumerate(lines, 1):
            if count in (200_000, 990_000):  # the bounded caches are full by line 200,000
                memory.append(read_rss_megabytes(process))
    assert (count, process.wait()) == (1_000_000, 0)
    assert memory[1] - memory[0] < 30  # retaining only the new words would take 45 MB
