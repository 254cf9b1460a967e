"""End-to-end fits and commands on multiple devices and hosts."""

import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import numpy as np
import pytest
from support.hosts import find_free_address, run_on_hosts

import slu_prob
from slu_prob import example
from slu_prob.cli import main
from slu_prob.cli.devices import configure_device, parse_cluster_options
from slu_prob.data import DataError, write_records
from slu_prob.inference.runtime.profile import simulate_accelerator

TEXTS = np.random.default_rng(0).choice(list("abcdefghijkl"), (24, 8)).tolist()
SAMPLER_PARAMS = {"n_sweeps": 8, "n_chains": 3, "random_state": 0}


def fit_tree(patch):
    from slu_prob.models import TopicTree
    from slu_prob.models.topic_tree import initialization

    capacities, build_state = set(), initialization.build_state

    def record_capacity(n_words, capacity, *args):
        capacities.add(capacity)
        return build_state(n_words, capacity, *args)

    for name, value in {"MIN_SLOTS": 16, "MIN_LEAVES": 2, "PILOT_TOKENS": 0}.items():
        patch.setattr(initialization, name, value)
    patch.setattr(initialization, "build_state", record_capacity)
    tree = TopicTree(depth=2, gamma=30.0, **SAMPLER_PARAMS).fit(TEXTS)
    assert len(capacities) > 1, "the tree never overflowed"
    return tree


def fit_tagger(patch):
    from slu_prob.models import HMMTagger

    labelled = [record for record in example.utterances() if record.slots][:6]
    return HMMTagger(**SAMPLER_PARAMS).fit([*labelled, {"text": "something scary tonight"}])


def fit_language_model(patch):
    from slu_prob.models import PitmanYorLM

    return PitmanYorLM(order=2, **SAMPLER_PARAMS).fit(TEXTS)


def fit_as_accelerator(name, output_directory, in_threads=False):
    with simulate_accelerator(), pytest.MonkeyPatch.context() as patch:
        if in_threads:
            patch.setattr("slu_prob.models.bayesian.chains._should_shard_chains", lambda *_: False)
        model = globals()[name](patch)
    slu_prob.save(model, output_directory / f"{jax.process_index()}.slu")
    return model.traces_


@pytest.mark.full
@pytest.mark.parametrize("name", ["fit_tree", "fit_tagger", "fit_language_model"])
def test_chains_batched_on_two_hosts_match_threaded_chains_and_load_in_one_process(name, tmp_path):
    expected = fit_as_accelerator(name, tmp_path, in_threads=True)
    run_on_hosts(fit_as_accelerator, name, tmp_path, n_hosts=2, timeout=900)
    for host in range(2):
        traces = slu_prob.load(tmp_path / f"{host}.slu").traces_
        for variable, values in expected.items():
            np.testing.assert_allclose(traces[variable], values, 1e-3, 1e-4, err_msg=variable)


def run_command(arguments):
    with pytest.raises(SystemExit) as exit_info:
        main(arguments)
    return exit_info.value.code


@pytest.mark.full
@pytest.mark.parametrize("tagger", ["semicrf", "hmm"])
def test_train_on_two_hosts_writes_one_file_that_matches_a_single_process_fit(tagger, tmp_path):
    records = [{"text": r.text, "intent": r.intent, "slots": r.slots} for r in example.utterances()]
    write_records(records[::10], tmp_path / "data.jsonl")
    train = ["train", str(tmp_path / "data.jsonl"), "--tagger", tagger, "--device=cpu", "-o"]
    assert run_on_hosts(run_command, [*train, str(tmp_path / "alone.slu")]) == [0]
    cluster_options = [f"--coordinator={find_free_address()}", "--hosts=2"]
    commands = [
        [*train, str(tmp_path / f"{n}.slu"), *cluster_options, f"--host={n}"] for n in range(2)
    ]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(partial(run_on_hosts, run_command), commands)) == [[0], [0]]

    assert {path.name for path in tmp_path.iterdir()} == {"data.jsonl", "alone.slu", "0.slu"}
    texts = [record["text"] for record in records[1::40]]
    actual, expected = (
        [slot for parse in slu_prob.load(path).parse_many(texts) for slot in parse.slots]
        for path in (tmp_path / "0.slu", tmp_path / "alone.slu")
    )
    assert [(s.type, s.start, s.end) for s in actual] == [
        (s.type, s.start, s.end) for s in expected
    ]
    assert expected
    np.testing.assert_allclose(
        *([s.probability for s in slots] for slots in (actual, expected)), 0.01
    )


def test_importing_does_not_initialize_a_jax_backend():
    program = (
        "import jax, slu_prob.cli, slu_prob.config, slu_prob.storage\n"
        "from slu_prob.models import *\n"
        "jax.config.update('jax_num_cpu_devices', 3)\n"  # raises if a backend is initialized
        "assert jax.device_count('cpu') == 3"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.fixture
def environment(monkeypatch):
    """Replace `os.environ` with an empty dict, and make JAX find no GPU."""

    def raise_unknown_backend(platform):
        raise RuntimeError(f"Unknown backend: {platform}")

    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(jax, "devices", raise_unknown_backend)
    return os.environ


@pytest.mark.parametrize(
    "command",
    [
        "demo",
        "train - -o m",
        "parse m",
        "chat m",
        "evaluate m d",
        "compare m m d",
        "cross-validate d",
        "diagnose m",
        "suggest m d",
    ],
)
def test_a_missing_gpu_names_the_extra(command, environment, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"hi")))
    with pytest.raises(SystemExit, match=r"no such GPU.*slu-prob\[cuda13\]"):
        main([*command.split(), "--device", "gpu"])


def test_gpus_are_selected_among_visible_devices_without_preallocation(environment):
    environment["CUDA_VISIBLE_DEVICES"] = "4,5,7"
    for device, message in ("tpu", "must be"), ("gpu:3", "beyond"), ("gpu:2,0", "no such GPU"):
        with pytest.raises(DataError, match=message):
            configure_device(device)
    assert environment["CUDA_VISIBLE_DEVICES"] == "7,4"
    assert environment["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"


@pytest.mark.parametrize(
    "options",
    [
        (None, 2, 0),
        ("auto", 2, None),
        ("127.0.0.1", 2, 0),
        ("127.0.0.1:99999", 2, 0),
        ("127.0.0.1:9000", 2, None),
        ("127.0.0.1:9000", 2, 2),
    ],
)
def test_incomplete_cluster_options_are_rejected(options):
    with pytest.raises(DataError, match="--coordinator"):
        parse_cluster_options(*options)


def test_the_coordinator_listens_only_on_its_address(environment, monkeypatch):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **kwargs: calls.append(kwargs))
    parse_cluster_options("127.0.0.1:9000", 2, 0).initialize_distributed()
    assert calls[0]["coordinator_bind_address"] == "127.0.0.1:9000"
