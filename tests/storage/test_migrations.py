"""The migration from format 1 is pure, and distinguishes changed from unchanged settings."""

import ast
import sys
from pathlib import Path

import numpy as np
import pytest
from compatibility.files import FORMAT_1_PATHS, edit_description
from compatibility.training_data import get_tree_data

import slu_prob
from slu_prob.storage import migrations
from slu_prob.storage.container import pack_container, read_container
from slu_prob.storage.migrations.format_1 import _compute_settings_digest
from slu_prob.storage.nodes import deserialize_nodes, serialize_nodes


@pytest.mark.parametrize("name", FORMAT_1_PATHS)
def test_migrating_modifies_no_node_and_copies_no_array(name):
    version, arrays = read_container(FORMAT_1_PATHS[name])
    nodes = deserialize_nodes(arrays)
    original = pack_container(serialize_nodes(nodes))
    migrated = serialize_nodes(migrations.migrate_nodes(nodes, version))
    assert pack_container(serialize_nodes(nodes)) == original
    del migrated["description"], arrays["description"]
    assert set(map(id, migrated.values())) == set(map(id, arrays.values()))


def test_migrations_import_no_model_and_no_codec():
    modules = set()
    for path in Path(migrations.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module)
    external = {name for name in modules if not name.startswith(migrations.__name__)}
    assert {name for name in external if name.partition(".")[0] not in sys.stdlib_module_names} <= {
        "numpy",
        *(f"slu_prob.storage.{name}" for name in ("container", "errors", "nodes")),
    }


def test_a_setting_changed_after_loading_format_1_is_refused():
    tree = slu_prob.load(FORMAT_1_PATHS["topic_tree"]).set_params(min_eta=0.1)
    with pytest.raises(ValueError, match=r"settings have changed.*min_eta was 0.05 and is 0.1"):
        tree.extend(*get_tree_data(), n_sweeps=1)


def load_with_settings(path, **settings):
    """Load the sample tree as if ``settings`` had been changed between fitting and saving."""

    def update_settings(nodes):
        nodes[0]["settings"].update(settings)

    path.write_bytes(edit_description(FORMAT_1_PATHS["topic_tree"], update_settings))
    return slu_prob.load(path)


def test_a_setting_changed_before_saving_format_1_is_refused_in_both_formats(tmp_path):
    tree = load_with_settings(tmp_path / "changed.slu", min_eta=0.1)
    slu_prob.save(tree, tmp_path / "converted.slu")
    for model in tree, slu_prob.load(tmp_path / "converted.slu"):
        with pytest.raises(ValueError, match="settings have changed"):
            model.extend(*get_tree_data(), n_sweeps=1)


def test_the_schedule_may_change_before_saving_format_1(tmp_path):
    tree = load_with_settings(tmp_path / "changed.slu", n_warmup=3, n_stored=2, random_state=7)
    assert tree.extend(*get_tree_data(), n_sweeps=2).traces["lp"].values.shape == (1, 3)


def test_the_settings_digest_matches_format_1_for_every_value_type():
    settings = {"probes": [("né",)], "eta": None, "alpha_prior": np.array([5.0, 1.0]), "gamma": 1}
    assert _compute_settings_digest("TopicTree", settings) == "ea1265e420eb5c56101fc43f1dbf4cc6"
