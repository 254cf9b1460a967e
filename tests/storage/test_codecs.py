"""Codecs cover every model, and reject undeclared keys and types."""

import inspect
import random

import numpy as np
import pytest
from compatibility.files import FORMAT_1_PATHS, FORMAT_2_DIRECTORY, edit_description, get_load_error

import slu_prob
from slu_prob.models import KneserNeyLM, MEMMTagger
from slu_prob.models.base import Model
from slu_prob.pipeline.model import STORED_CODECS
from slu_prob.storage import ModelFileError
from slu_prob.storage.codecs.values import DATA, Field, PositionalCodec, RecordCodec
from slu_prob.storage.container import pack_container

TREE_PATHS = {1: FORMAT_1_PATHS["topic_tree"], 2: FORMAT_2_DIRECTORY / "topic_tree.slu"}


def find_model_classes(base=Model):
    for subclass in base.__subclasses__():
        if subclass.__module__.startswith("slu_prob.") and not inspect.isabstract(subclass):
            yield subclass
        yield from find_model_classes(subclass)


def test_every_model_class_has_one_codec_and_one_type_id():
    assert {codec.model_class for codec in STORED_CODECS} == set(find_model_classes())
    assert len({codec.type_id for codec in STORED_CODECS}) == len(set(find_model_classes()))


def test_no_parameter_falls_back_on_the_default_of_its_constructor():
    for codec in STORED_CODECS:
        names = sorted(field.name for field in codec.parameters.fields.values())
        assert names == sorted(inspect.signature(codec.model_class).parameters), codec.type_id


def edit_key(version, key_path, value):
    """Return the sample tree's bytes with one key set to ``value``, or removed if it is None."""

    def edit_nodes(nodes):
        *parents, last = key_path.split(".")
        record = nodes[0]
        for key in parents:
            record = record[int(key) if key.isdigit() else key]
            record = record.get("dict", record) if isinstance(record, dict) else record
        if value is None:
            del record[last]
        else:
            record[last] = value

    return edit_description(TREE_PATHS[version], edit_nodes)


@pytest.mark.parametrize(
    ("version", "key_path", "location", "key"),
    [
        (1, "settings.depth", "parameters", "depth"),
        (1, "fitted.texts_id_", "state", "texts_digest"),
        (1, "fitted.draws_.0.lineage", "state.draws[0]", "node_paths"),
        (1, "fitted.chains_.ends.0.levels", "state.chains.final_states[0]", "levels"),
        (2, "parameters.depth", "parameters", "depth"),
        (2, "state.texts_digest", "state", "texts_digest"),
        (2, "state.draws.0.node_paths", "state.draws[0]", "node_paths"),
        (2, "state.chains.final_states.0.levels", "state.chains.final_states[0]", "levels"),
        (2, "state.chains.parameters.depth", "state.chains.parameters", "depth"),
        (2, "state.trace_axes.lp.group", "state.trace_axes['lp']", "group"),
    ],
)
def test_a_missing_or_unknown_key_is_refused(version, key_path, location, key, tmp_path):
    path, prefix = tmp_path / "model", f"topic_tree.{location} does not fit this slu-prob's format"
    assert get_load_error(path, edit_key(version, key_path, None)) == f"{prefix}: it lacks {key!r}"
    extra_path = f"{key_path.rpartition('.')[0]}.extra"
    message = get_load_error(path, edit_key(version, extra_path, 1))
    assert message == f"{prefix}: it has the unknown 'extra'; a newer version may read it"


@pytest.mark.parametrize(
    ("version", "key_path", "value", "expected"),
    [
        (1, "class", "Model", "a model type unknown to this slu-prob: 'Model'"),
        (1, "class", "topic_tree", "a model type unknown to this slu-prob: 'topic_tree'"),
        (2, "type", "TopicTree", "a model type unknown to this slu-prob: 'TopicTree'"),
        (2, "extra", "value", "it has the sections ['extra', 'parameters', 'state', 'type']"),
        (1, "extra", "value", "the file is damaged"),
        (1, "fitted.texts_digest_", "value", "the file is damaged"),  # collides with texts_id_
    ],
)
def test_an_unknown_type_or_section_is_refused(version, key_path, value, expected, tmp_path):
    assert expected in get_load_error(tmp_path / "model", edit_key(version, key_path, value))


def list_locations(value):
    """Return the container and the key of every value nested in ``value``."""
    keys = value if isinstance(value, dict) else range(len(value) if type(value) is list else 0)
    return [pair for key in keys for pair in [(value, key), *list_locations(value[key])]]


@pytest.fixture
def language_model():
    return KneserNeyLM(order=2).fit([["play", "jazz"], ["play", "rock"]])


@pytest.mark.parametrize(("version", "n_cases"), [(1, 400), (2, 1500)])
def test_any_description_gives_a_model_or_a_model_file_error(
    version, n_cases, language_model, tmp_path
):
    path, corrupt_path = TREE_PATHS[1], tmp_path / "corrupt"
    if version == 2:
        seeded = MEMMTagger(random_state=np.random.RandomState(0))
        slu_prob.save(slu_prob.Pipeline(language_model, seeded), path := tmp_path / "model")
    generator, messages = random.Random(0), []
    values = [None, -1, 2**70, 0.5, "", "0", [], [[]], {}, {"a": 1, "b": 2}]
    values += [{tag: x} for tag in ("dict", "array", "model", "random", "set") for x in values]

    def corrupt_description(description):
        container, key = generator.choice(list_locations(description))
        container[key] = generator.choice(values)
        if generator.random() < 0.2:
            del container[key]

    for _ in range(n_cases):
        corrupt_path.write_bytes(edit_description(path, corrupt_description))
        try:
            slu_prob.load(corrupt_path)
        except ModelFileError as error:
            messages.append(str(error))
    for expected in "damaged", "does not fit":
        assert any(expected in message for message in messages)
    deeply_nested = {"description": np.frombuffer(b"[" * 100_000, np.uint8)}
    for arrays in deeply_nested, {}:
        assert "damaged" in get_load_error(corrupt_path, pack_container(arrays, version))


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda model: setattr(model, "cache_", 1), "state: it has the unknown 'cache_'"),
        (lambda model: model.table_.pop("words"), "state.table: it lacks 'words'"),
        (lambda model: model.table_.update(extra=1), "state.table: it has the unknown 'extra'"),
        (lambda model: setattr(model, "table_", [1]), "state.table: expected a dict, not list"),
        (lambda model: setattr(model, "labels_", [{"a": 1}]), "does not declare a dict"),
    ],
)
def test_undeclared_state_is_not_saved(language_model, edit, expected, tmp_path):
    edit(language_model)
    with pytest.raises(ModelFileError, match=expected):
        slu_prob.save(language_model, tmp_path / "model")


def test_a_positional_record_can_be_reordered():
    record = RecordCodec({"weight": "weight", "bias": "bias"})
    stored = PositionalCodec(record, ("weight", "bias")).encode([1, 2], "layer", None)
    assert PositionalCodec(record, ("bias", "weight")).decode(stored, "layer", None) == [2, 1]
    with pytest.raises(ModelFileError, match="cannot save layer: 3 items"):
        PositionalCodec(record, ("weight", "bias")).encode([1, 2, 3], "layer", None)


def test_a_default_is_omitted_only_for_an_identical_value_and_is_never_shared():
    fields = {"scale": Field("scale", default=1), "names": Field("names", DATA, default={})}
    record = RecordCodec(fields)
    assert record.encode({"scale": 1, "names": {}}, "model", None) == {}
    assert record.encode({"scale": True, "names": {}}, "model", None).keys() == {"scale"}
    record.decode({}, "model", None)["names"]["a"] = 1
    assert record.decode({}, "model", None) == {"scale": 1, "names": {}}
