"""Renaming Python identifiers and adding an optional parameter need no new format."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from compatibility.files import CHECKSUMS_PATH, FORMAT_1_PATHS, convert_sample, read_expected
from compatibility.predictions import to_approx
from compatibility.training_data import get_document_data
from numpy.testing import assert_array_equal

import slu_prob
from slu_prob import storage
from slu_prob.models import PitmanYorLM
from slu_prob.pipeline.model import STORED_CODECS
from slu_prob.storage.codecs import language_models
from slu_prob.storage.codecs.model import ModelCodec
from slu_prob.storage.codecs.sampling import build_sampler_fields
from slu_prob.storage.codecs.values import Field, RecordCodec
from slu_prob.storage.registry import Registry

SAMPLER = "genre_lm_documents"
TRIE_FIELDS = {key: f"ngram_{key}" for key in ("suffixes", "prefixes", "words", "level_offsets")}


class RenamedLM(PitmanYorLM):
    """`PitmanYorLM` in a later version.

    ``order`` is ``max_order``, ``trie_`` is ``index_`` with its fields renamed and reordered, and
    ``burstiness`` is new. Its default differs from 0, which reproduces the earlier behaviour.
    """

    def __init__(
        self,
        max_order=3,
        burstiness=0.5,
        discount=None,
        strength=None,
        n_sweeps=60,
        n_chains=2,
        random_state=None,
        n_warmup=None,
        n_stored=2,
        discount_prior=(1.0, 1.0),
        strength_prior=(1.0, 2.0),
        probes=None,
    ):
        vars(self).update({name: value for name, value in locals().items() if name != "self"})

    # These properties simulate the renaming within the inherited methods.
    @property
    def order(self):
        return self.max_order

    @property
    def trie_(self):
        return {old: self.index_[new] for old, new in TRIE_FIELDS.items()}

    @trie_.setter
    def trie_(self, fields):
        self.index_ = {new: fields[old] for old, new in TRIE_FIELDS.items()}


def build_renamed_registry():
    [codec] = [codec for codec in STORED_CODECS if codec.model_class is PitmanYorLM]
    parameters = codec.parameters.fields | {
        "order": "max_order",
        "burstiness": Field("burstiness", default=0.0),
    }
    trie = replace(codec.state.fields["trie"], name="index_", codec=RecordCodec(TRIE_FIELDS))
    sampler_fields = build_sampler_fields(
        parameters, language_models._PITMAN_YOR_CHAIN_STATE, language_models._PITMAN_YOR_STATISTICS
    )
    state = codec.state.fields | {"trie": trie} | sampler_fields
    renamed = ModelCodec(codec.type_id, RenamedLM, parameters=parameters, state=state)
    return Registry([renamed if other is codec else other for other in STORED_CODECS])


def patch_registry(monkeypatch):
    for module in "files", "model":
        monkeypatch.setattr(f"slu_prob.pipeline.{module}.REGISTRY", build_renamed_registry())


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """The same pipeline by format, as written before the renaming."""
    converted_path = convert_sample("bayesian", tmp_path_factory.mktemp("format-2"))
    return {1: FORMAT_1_PATHS["bayesian"], 2: converted_path}


@pytest.mark.parametrize("version", [1, 2])
def test_a_renamed_model_loads_predicts_and_extends(paths, version, monkeypatch, tmp_path):
    data = get_document_data()
    original = slu_prob.load(paths[version]).samplers[SAMPLER]
    patch_registry(monkeypatch)
    pipeline = slu_prob.load(paths[version])
    renamed = pipeline.samplers[SAMPLER]
    assert (type(renamed), renamed.max_order, renamed.burstiness) == (RenamedLM, 2, 0.0)
    assert_array_equal(renamed.score_words(data[0]), original.score_words(data[0]))

    pipeline.save(tmp_path / "again.slu")
    assert (tmp_path / "again.slu").read_bytes() == paths[2].read_bytes()

    for model in original, renamed:
        model.extend(*data, n_sweeps=2)
    assert_array_equal(renamed.traces["lp"].values, original.traces["lp"].values)
    with pytest.raises(ValueError, match=r"\(burstiness was 0.0 and is 0.5\)"):
        renamed.set_params(burstiness=0.5).extend(*data, n_sweeps=2)


def test_an_earlier_version_refuses_a_file_that_uses_the_new_parameter(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch_registry(patch)
        slu_prob.save(RenamedLM(), tmp_path / "model")
        assert slu_prob.load(tmp_path / "model").burstiness == 0.5
    with pytest.raises(storage.ModelFileError, match="has the unknown 'burstiness'"):
        slu_prob.load(tmp_path / "model")


DESCRIBE_SAMPLES = """
import json, pathlib, slu_prob
from compatibility.predictions import get_predictions
from compatibility.files import FORMAT_1_PATHS, compute_checksum, convert_sample
from compatibility.training_data import get_document_data, get_tagger_data, get_tree_data

paths = {name: convert_sample(name, pathlib.Path()) for name in FORMAT_1_PATHS}
samplers = slu_prob.load(FORMAT_1_PATHS["bayesian"]).samplers
samplers["genre_lm_documents"].extend(*get_document_data(), n_sweeps=1)
slu_prob.load(paths["hmm_tagger"]).extend(*get_tagger_data(), n_sweeps=1)
slu_prob.load(paths["topic_tree"]).extend(*get_tree_data(), n_sweeps=1)
assert type(samplers["tagger"]).__name__.startswith("Renamed")
results = {n: [compute_checksum(p), get_predictions(slu_prob.load(p))] for n, p in paths.items()}
print(json.dumps(results))
"""


def iterate_fields(codec):
    """Yield every stored key within ``codec``, with its Python name."""
    for key, field in getattr(codec, "fields", {}).items():
        yield key, field.name
        yield from iterate_fields(field.codec)
    for attribute in "parameters", "state", "record", "item", "inner":
        if hasattr(codec, attribute):
            yield from iterate_fields(getattr(codec, attribute))


@pytest.mark.full
def test_renaming_throughout_a_copy_of_the_source_changes_no_file(tmp_path):
    """Rename every class and fitted attribute, and each record field that a regex can isolate."""
    keys, names = zip(*(pair for c in STORED_CODECS for pair in iterate_fields(c)), strict=True)
    new_names = {name: f"renamed_{name}" for name in set(names) - set(keys) if "_" in name}
    for codec in STORED_CODECS:
        new_names[codec.model_class.__name__] = f"Renamed{codec.model_class.__name__}"
    pattern = re.compile(rf"\b({'|'.join(new_names)})\b")
    sample_directory = CHECKSUMS_PATH.parents[1]
    sources = (
        Path(slu_prob.__file__).parent,
        sample_directory,
        sample_directory.with_name("compatibility"),
    )
    for source in sources:
        shutil.copytree(source, tmp_path / source.name, ignore=shutil.ignore_patterns("*.pyc"))
    for path in tmp_path.rglob("*.py"):
        if path.parent.name != "migrations":
            path.write_text(pattern.sub(lambda match: new_names[match[0]], path.read_text()))

    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-c", DESCRIBE_SAMPLES]
    results = json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))
    for name, checksum in json.loads(CHECKSUMS_PATH.read_text()).items():
        assert results[name] == [checksum, to_approx(read_expected(name)["answers"])], name
