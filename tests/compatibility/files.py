"""The paths of the sample files, and helpers that convert, edit and open model files."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import slu_prob
from slu_prob.storage import ModelFileError
from slu_prob.storage.container import pack_container, read_container

SAMPLE_DIRECTORY = Path(__file__).parents[1] / "stored"
# The files that the release of format 1 wrote, by name. They must never change.
FORMAT_1_PATHS = {path.stem: path for path in sorted(SAMPLE_DIRECTORY.glob("format-1*/*.slu"))}
FORMAT_2_DIRECTORY = SAMPLE_DIRECTORY / "format-2"
CHECKSUMS_PATH = FORMAT_2_DIRECTORY / "checksums.json"


def convert_sample(name, output_directory):
    """Save a sample of format 1 in the current format, and return the new path."""
    slu_prob.save(slu_prob.load(FORMAT_1_PATHS[name]), path := output_directory / f"{name}.slu")
    return path


def read_expected(name):
    """Return the settings and predictions that the release of format 1 recorded for a sample."""
    path = FORMAT_1_PATHS.get(name, FORMAT_1_PATHS["default"])  # or a submodel of the pipelines
    expected = json.loads(path.with_name("expected.json").read_text())[name]
    # Value parsing is code rather than model state. The recording has one text and one wrong value.
    if name == "speech":
        expected["answers"][2]["slots"][0] |= {"value": "1980/1989", "relation": "="}
    if name == "ValueResolver":
        expected["answers"][expected["answers"].index("2030-W12")] = "2030-03-19"  # in two weeks
    return expected


def compute_checksum(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def edit_description(path, edit):
    """Return the file's bytes after ``edit`` to its JSON, with its format and a valid checksum."""
    version, arrays = read_container(path)
    description = json.loads(arrays["description"].tobytes())
    edit(description)
    arrays["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    return pack_container(arrays, version)


def get_load_error(path, content):
    """Write ``content`` to ``path``, and return the message of `load` without its prefix."""
    path.write_bytes(content)
    with pytest.raises(ModelFileError) as error_info:
        slu_prob.load(path)
    prefix, _, message = str(error_info.value).partition(": ")
    assert prefix == str(path)
    return message
