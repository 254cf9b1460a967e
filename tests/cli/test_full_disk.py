"""A failed write gives one line that names the path, and leaves the previous file intact."""

import gc
import io
import os
import resource
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from slu_prob import Pipeline, SluProbError
from slu_prob.cli import main
from slu_prob.data import write_records
from slu_prob.data.corpora import sources
from slu_prob.models import KneserNeyLM

# A file left open after a failed write reports a second error from its destructor.
pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")

RECORDS = [
    *({"text": f"play some {genre}", "intent": "music"} for genre in ("jazz", "rock", "soul")),
    *({"text": f"wake me at {hour}", "intent": "alarm"} for hour in ("five", "six", "nine")),
]
STDOUT_ERROR = "slu-prob: cannot write the output: {}"


@contextmanager
def limit_file_size(max_bytes):
    """Writes beyond ``max_bytes`` fail with EFBIG, since Python ignores SIGXFSZ."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


@pytest.fixture(scope="module")
def input_paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    paths = {"MODEL": "model.slu", "DATA": "data.jsonl", "POOL": "pool.txt"}
    paths = {placeholder: directory / name for placeholder, name in paths.items()}
    Pipeline().fit(RECORDS).save(paths["MODEL"])
    write_records(RECORDS, paths["DATA"])
    paths["POOL"].write_text("play the radio\nwake me up\n")
    return paths


@pytest.fixture
def run_command(input_paths, tmp_path, monkeypatch):
    """Run a command in ``tmp_path``, and return its exit status or error message."""
    monkeypatch.chdir(tmp_path)

    def run_command(command):
        with pytest.raises(SystemExit) as exit_info:
            main([str(input_paths.get(word, word)) for word in command.split()])
        return exit_info.value.code

    return run_command


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize(
    "command",
    [
        "suggest MODEL POOL -o out.xlsx",
        "suggest MODEL POOL -o out.jsonl",
        "data convert DATA -o out.jsonl",
        "data convert DATA -o out.jsonl.gz",
        "data convert DATA -o out.yml",
        "catalogue DATA --replace -o out.db",
        "evaluate MODEL DATA -o out.html",
        "diagnose MODEL -o out.html",
        "train DATA -o out.slu",
    ],
)
def test_command_reports_output_path_and_keeps_previous_file(
    run_command, command, tmp_path, capsys
):
    output_path = Path(command.split()[-1])
    assert run_command(command) == 0  # this also writes the compilation cache, before the limit
    file_size = output_path.stat().st_size
    if command.startswith("suggest"):  # it never replaces a file
        output_path.unlink()
    expected_files = read_directory(tmp_path)
    capsys.readouterr()

    for max_bytes in 16, file_size * 9 // 10:
        with limit_file_size(max_bytes):
            message = run_command(command)
            gc.collect(1)
        cause = "disk I/O error" if output_path.suffix == ".db" else "File too large"
        assert message == f"slu-prob: {output_path}: cannot write: {cause}"
        assert read_directory(tmp_path) == expected_files
        stdout, stderr = capsys.readouterr()
        assert stdout == ""
        assert all(line.startswith("Fitting ") for line in stderr.splitlines())  # progress bars


def test_arpa_export_reports_output_path_and_keeps_previous_file(tmp_path):
    model = KneserNeyLM(2).fit([record["text"].split() for record in RECORDS])
    path = tmp_path / "model.arpa"
    model.to_arpa(path)
    expected_files = read_directory(tmp_path)
    with pytest.raises(SluProbError, match=r"model\.arpa: cannot write: "), limit_file_size(100):
        model.to_arpa(path)
    assert read_directory(tmp_path) == expected_files


@pytest.mark.usefixtures("capsys")  # the default capture writes to a file, which the limit covers
def test_corpus_download_reports_output_path(run_command, input_paths, tmp_path, monkeypatch):
    source = sources.CorpusFile("atis/data", ".", ".", input_paths["DATA"].name, sha256="0" * 64)
    monkeypatch.setattr(sources, "list_sources", lambda: [source])
    monkeypatch.setattr(sources, "user_cache_path", lambda name: tmp_path)
    monkeypatch.delenv("SLU_PROB_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=input_paths["DATA"].parent)
    with HTTPServer(("127.0.0.1", 0), handler) as server, limit_file_size(16):
        monkeypatch.setenv("SLU_PROB_MIRROR", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.handle_request, daemon=True).start()
        message = run_command("data fetch atis")
    assert message.startswith(f"slu-prob: {tmp_path}/corpora/atis/data: download failed: ")
    assert message.endswith("File too large")
    assert read_directory(tmp_path / "corpora/atis") == {}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "data list",
        "parse MODEL hello",
        "parse MODEL hello --json",
        "chat MODEL",
        "chat MODEL --json",
        "suggest MODEL POOL",
        "evaluate MODEL DATA",
        "evaluate MODEL DATA --json",
        "compare MODEL MODEL DATA --json",
        "cross-validate DATA --folds 2 --json",
        "diagnose MODEL",
        "diagnose MODEL --json",
    ],
)
def test_command_reports_full_stdout(run_command, command, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"play some jazz\n")))
    # Closing the stream must not fail again, as the interpreter's final flush would.
    with Path("/dev/full").open("w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        message = run_command(command)
    assert message == STDOUT_ERROR.format("No space left on device")


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_partial_write_to_stdout_is_an_error(tmp_path, unbuffered):
    with (tmp_path / "stdout").open("wb") as stream:
        process = subprocess.run(
            [
                sys.executable,
                "-B",
                "-c",
                "import resource; from slu_prob.cli import main;"
                "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); main(['data', 'list'])",
            ],
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            stdout=stream,
            stderr=subprocess.PIPE,
            text=True,
        )
    assert process.returncode == 1
    assert process.stderr == STDOUT_ERROR.format("File too large\n")
