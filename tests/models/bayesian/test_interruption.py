"""`train`, interrupted by a signal and rerun, writes the same model as an uninterrupted run."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from safetensors.numpy import load_file

from slu_prob import example
from slu_prob.data import write_records


@pytest.mark.full
@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL])
def test_train_resumes_to_the_same_model(tmp_path, stop_signal):
    data, config = tmp_path / "data.jsonl", tmp_path / "long.toml"
    records = [{"text": record.text, "slots": record.slots} for record in example.utterances()[::5]]
    write_records([*records, {"text": "something scary tonight"}], data)
    config.write_text("tag_unlabelled = true\n[tagger]\nn_sweeps = 600\n")
    # A background job inherits an ignored SIGINT.
    prelude = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    program = [sys.executable, "-c", f"{prelude}; from slu_prob.cli import main; main()"]
    command = [*program, "train", data, "--tagger", "hmm", "--config", config, "-o"]
    model, directory = tmp_path / "resumed.slu", tmp_path / "resumed.slu.checkpoints"

    with subprocess.Popen([*command, model, "--checkpoint-every", "0"]) as process:
        while process.poll() is None and not any(directory.glob("[!.]*")):
            time.sleep(0.005)
        process.send_signal(stop_signal)
    assert process.returncode
    assert not model.exists()

    stderr = subprocess.run([*command, model], check=True, capture_output=True, text=True).stderr
    assert "from checkpoints" in stderr
    assert not directory.exists()
    subprocess.run([*command, tmp_path / "uninterrupted.slu"], check=True)
    np.testing.assert_equal(load_file(model), load_file(tmp_path / "uninterrupted.slu"))
