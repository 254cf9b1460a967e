"""Saving and loading whole files: round trips, damaged files and failed writes."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from compatibility.files import get_load_error
from safetensors.numpy import load_file, save_file

import slu_prob
from slu_prob.models import ExclusionFinder, IntentClassifier, KneserNeyLM
from slu_prob.storage import ModelFileError, check_replaceable
from slu_prob.storage.container import FORMAT_VERSION, pack_container, read_container

TEXTS = ["something that will cheer me up", "a western with Clint Eastwood", ""]


@pytest.fixture
def small_model():
    return KneserNeyLM(order=2).fit([["play", "jazz"], ["play", "rock"]])


@pytest.fixture
def path(small_model, tmp_path):
    slu_prob.save(small_model, tmp_path / "model")
    return tmp_path / "model"


def test_a_new_process_gives_the_same_parses(pipeline, model_file):
    command = [sys.executable, "-m", "slu_prob", "parse", model_file, *TEXTS, "--json"]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    assert list(map(json.loads, lines)) == [p.to_dict() for p in pipeline.parse_many(TEXTS)]
    assert list(model_file.parent.iterdir()) == [model_file]


def test_settings_traces_and_shared_models_survive_a_round_trip(pipeline, model_file):
    loaded = slu_prob.load(model_file)
    assert loaded.interpreter_.router_.tagger_ is loaded.tagger_
    for name, sampler in pipeline.samplers.items():
        assert loaded.samplers[name].get_params() == sampler.get_params()
        assert loaded.samplers[name].to_datatree().equals(sampler.to_datatree())


def test_any_model_can_be_saved_without_a_pipeline(small_model, tmp_path):
    slu_prob.save(small_model, tmp_path / "lm")
    texts = [["play", "polka"]]
    assert slu_prob.load(tmp_path / "lm").score_samples(texts) == small_model.score_samples(texts)
    slu_prob.save(IntentClassifier(random_state=np.random.RandomState(3)), tmp_path / "unfitted")
    restored = slu_prob.load(tmp_path / "unfitted").random_state
    assert restored.rand() == np.random.RandomState(3).rand()


def test_a_model_from_an_arpa_file_needs_no_discounts(small_model, path, tmp_path):
    small_model.to_arpa(tmp_path / "lm.arpa")
    slu_prob.save(KneserNeyLM.from_arpa(tmp_path / "lm.arpa"), path)
    assert slu_prob.load(path).score([["play"]]) == pytest.approx(small_model.score([["play"]]))


def test_the_same_model_gives_the_same_bytes(path):
    """Equal sets can differ in iteration order, as sets of strings do between processes."""
    contents = set()
    for order in [[0, 8], [8, 0]] * 8:
        slu_prob.save(ExclusionFinder(cues=set(order)), path)
        contents.add(path.read_bytes())
    assert len(contents) == 1


def test_safetensors_itself_opens_the_file(path):
    assert b"kneser_ney_language_model" in load_file(path)["description"].tobytes()


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), ids="format-{}".format)
def content(request, path):
    """A model in the current format, and a minimal container in each earlier one."""
    if request.param == FORMAT_VERSION:
        return path.read_bytes()
    return bytes(pack_container({"description": np.zeros(8, np.uint8)}, request.param))


def test_truncation_at_any_offset_is_detected(path, content):
    for size in range(len(content)):
        cause = "the file is truncated" if size >= 37 else "first few bytes"
        assert cause in get_load_error(path, content[:size])


def test_a_bit_flip_at_any_offset_is_detected(path, content):
    for offset, byte in enumerate(content):
        for bit in range(8) if offset < 100 else [offset % 8]:  # the preamble is in the first 100
            changed = content[:offset] + bytes([byte ^ 1 << bit]) + content[offset + 1 :]
            assert "the file is damaged" in get_load_error(path, changed)
    assert "checksum does not match" in get_load_error(path, content + b"\n")
    check_replaceable(path)


def test_a_file_relabelled_as_another_supported_format_is_damaged(path):
    relabelled = path.read_bytes().replace(b"format %04d" % FORMAT_VERSION, b"format 0001", 1)
    assert get_load_error(path, relabelled) == "the file is damaged: its header has changed"


def test_a_newer_file_asks_for_an_upgrade(path):
    newer = pack_container(read_container(path)[1], FORMAT_VERSION + 1)
    assert get_load_error(path, newer) == (
        f"the file has format {FORMAT_VERSION + 1}, and this slu-prob reads formats 1 to"
        f" {FORMAT_VERSION}; upgrade slu-prob"
    )


def test_a_non_model_file_is_neither_loaded_nor_replaced(path):
    save_file({"weights": np.zeros(30)}, path, {"format": "np"})
    for content in path.read_bytes(), b'{"text": "play jazz"}\n' * 9, bytes(999):
        assert get_load_error(path, content) == "not a slu-prob model file"
        with pytest.raises(ModelFileError, match="exists and is not a model"):
            check_replaceable(path)


def test_a_model_that_could_not_be_loaded_is_not_saved(small_model, path):
    class CustomLM(KneserNeyLM):
        pass

    before = path.read_bytes()
    del small_model.table_
    for model, cause in (
        (CustomLM(), "hold a CustomLM"),
        ("lm", "not a str"),
        (small_model, "lacks 'table_'"),
    ):
        with pytest.raises(ModelFileError, match=cause):
            slu_prob.save(model, path)
    assert path.read_bytes() == before


def test_a_symlink_and_the_permissions_are_preserved(path):
    path.chmod(0o640)
    (link := path.with_name("latest")).symlink_to(path)
    slu_prob.save(KneserNeyLM(order=5), link)
    assert link.is_symlink()
    assert (slu_prob.load(path).order, path.stat().st_mode & 0o777) == (5, 0o640)


# The first save fails at byte 101, as on a full disk. The second save blocks at that byte.
SAVE_WITH_SIZE_LIMIT = """
import resource, signal, sys, slu_prob
from slu_prob.models import KneserNeyLM

def wait_for_stdin(*_):
    print("stalled", flush=True)
    sys.stdin.read()

save, model = slu_prob.save, KneserNeyLM(order=5)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
for handler in signal.SIG_IGN, wait_for_stdin:
    signal.signal(signal.SIGXFSZ, handler)
    try:
        save(model, sys.argv[1])
    except slu_prob.SluProbError as error:
        print(error, flush=True)
        input()
"""


def test_a_full_disk_and_a_kill_leave_the_previous_model(small_model, path):
    def list_temporary_files():
        return [entry for entry in path.parent.rglob("*") if entry != path]

    before, pipe = path.read_bytes(), subprocess.PIPE
    command = [sys.executable, "-B", "-c", SAVE_WITH_SIZE_LIMIT, path]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as child:
        assert child.stdout.readline() == f"{path}: cannot write: File too large\n"
        assert (path.read_bytes(), list_temporary_files()) == (before, [])

        print(file=child.stdin, flush=True)
        assert child.stdout.readline() == "stalled\n"
        assert path.read_bytes() == before
        slu_prob.save(small_model, path)  # must keep a running writer's temporary file
        assert 100 in map(os.path.getsize, list_temporary_files())
        child.kill()
    assert child.returncode == -signal.SIGKILL
    assert path.read_bytes() == before
    assert list_temporary_files()
    slu_prob.save(small_model, path)
    assert not list_temporary_files()
