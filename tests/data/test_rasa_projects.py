import json

import pytest

from slu_prob.data import DataError, Lexicon, read_records


def write_files(root, files):
    """Write each file. One without content has a single example, which is its name."""
    for name, content in (files if isinstance(files, dict) else dict.fromkeys(files)).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content or f"nlu:\n- intent: go\n  examples: |\n    - {name}\n")


def read_texts(path):
    return [record.text for record in read_records(path)]


@pytest.mark.parametrize(
    ("path", "expected", "skipped"),
    [
        ("", ["data/nlu.yml"], ["tests/test_nlu.yml"]),
        ("", ["data/a/b.yml", "data/nlu.yml"], ["backup/nlu.yml", "old.yml"]),
        ("", ["data/nlu.yml"], ["train_test_split/training_data.yml"]),
        ("", ["bot/data/nlu.yml"], ["bot/tests/greetings.yml", "bot/old/nlu.yml"]),
        ("", ["nlu.yml"], ["tests/data/nlu.yml", "test_greetings.yml", "Test/a.yml"]),
        ("", ["data/contest.yml", "data/test_drive.yml"], ["data/test_nlu.yml"]),
        ("data", ["data/test_drive.yml"], ["data/nlu_test.yml", "data/test/a.yml"]),
        ("split", ["split/training_data.yml"], ["split/test_data.yml"]),
        ("test", ["test/data/nlu.yml"], ["test/tests/a.yml"]),
        ("tests", ["tests/a.yml", "tests/data/b.yml", "tests/test_nlu.yml"], []),
        ("tests/nlu", ["tests/nlu/test_a.yml", "tests/nlu/test_nlu.yml"], []),
        ("tests/test_nlu.yml", ["tests/test_nlu.yml"], []),
    ],
)
def test_only_training_files_are_read(tmp_path, caplog, path, expected, skipped):
    write_files(tmp_path, expected + skipped)
    assert read_texts(tmp_path / path) == expected
    assert all(name.removeprefix(f"{path}/") in caplog.text for name in skipped)
    assert bool(caplog.text) == bool(skipped)


def test_a_project_with_only_a_test_set_has_no_records(tmp_path):
    write_files(tmp_path, {"tests/test_nlu.yml": None, "data/rules.yml": "rules: []"})
    with pytest.raises(DataError, match="no training file"):
        read_texts(tmp_path)


@pytest.mark.parametrize("directory", ["", "data/"])
def test_other_files_are_skipped(tmp_path, caplog, directory):
    files = {
        f"{directory}nlu.yml": None,
        f"{directory}playbook.yml": "- hosts: all\n",
        f"{directory}chart.yaml": "{{ include }}: [\n",
        f"{directory}endpoints.yml": "nlu:\n  url: x\n",
        f"{directory}menu.json": "[1]",
        "env/pyvenv.cfg": "home = x",
        "env/rasa/data/nlu.yml": None,
    }
    write_files(tmp_path, files)
    assert read_texts(tmp_path) == [f"{directory}nlu.yml"]
    [message] = caplog.messages
    assert all(name in message for name in ("playbook", "chart", "endpoints", "menu"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.yml", "nlu:\n- intent: [\n", r"b\.yml:3: invalid YAML"),
        ("b.json", '{"rasa_nlu_data": {', r"b\.json:1: invalid JSON"),
        ("b.json", '{"luis_schema_version": "7.0.0"}', "rasa data convert"),
    ],
)
def test_an_unreadable_nlu_file_is_an_error(tmp_path, name, content, message):
    write_files(tmp_path / "data", {"a.yml": None, name: content})
    with pytest.raises(DataError, match=message):
        read_texts(tmp_path)


def test_symbolic_links_are_followed_once(tmp_path):
    write_files(tmp_path, ["bot/data/nlu.yml", "common/chat.yml"])
    for name, target in ("a", "common"), ("b", "common"), ("loop", "bot"):
        (tmp_path / "bot/data" / name).symlink_to(tmp_path / target)
    assert read_texts(tmp_path / "bot") == ["common/chat.yml", "bot/data/nlu.yml"]


def test_imported_projects_are_read(tmp_path):
    expected = ["bot/data/nlu.yml", "bot/skills/a/data/nlu.yml", "b/data/nlu.yml"]
    write_files(tmp_path, [*expected, "bot/skills/unused/data/nlu.yml", "b/tests/test_nlu.yml"])
    configs = {
        "bot/config.yml": "importers:\n- name: MultiProjectImporter\nimports:\n- skills/a\n",
        "bot/skills/a/config.yml": "imports:\n- ../../../b\n",
    }
    write_files(tmp_path, configs)
    assert read_texts(tmp_path / "bot") == expected


def test_merging_projects_gives_a_warning(tmp_path, caplog):
    write_files(tmp_path, ["a/data/nlu.yml", "b/data/nlu.yml"])
    assert len(read_texts(tmp_path)) == 2
    assert "merged several projects: a, b" in caplog.text


def format_json(**sections):
    return json.dumps({"rasa_nlu_data": sections})


@pytest.mark.parametrize("has_yaml", [True, False])
def test_json_is_read_with_its_lexicon(tmp_path, has_yaml):
    entities = [
        {"start": 0, "end": 4, "entity": "city", "value": "Oslo"},
        {"start": 7, "end": 10, "entity": "city", "value": "New York", "role": "to"},
        {"start": 7, "end": 10, "entity": "team"},
    ]
    content = format_json(
        common_examples=[{"text": "Oslo to NY", "intent": "fly", "entities": entities}],
        entity_synonyms=[{"value": "New York", "synonyms": ["NYC"]}],
        regex_features=[{"name": "zip", "pattern": "[0-9]{5}"}],
        lookup_tables=[
            {"name": "city", "elements": ["Rome"]},
            {"name": "city", "elements": "data/cities.txt"},
        ],
    )
    write_files(tmp_path, {"data/a.json": content, "data/cities.txt": "Lima\n\nBern\n"})
    write_files(tmp_path, ["data/nlu.yml"] * has_yaml)
    records = list(read_records(tmp_path))
    assert [record.intent for record in records] == ["fly", "go"][: 1 + has_yaml]
    extra = {"entity": "city", "role": "to", "value": "New York"}
    assert [(s.type, s.start, s.end, s.extra) for s in records[0].slots] == [
        ("city", 0, 4, {}),
        ("to.city", 8, 10, extra | {"other_entities": [{"entity": "team"}]}),
    ]
    assert Lexicon.of(records[-1:]) == Lexicon(
        {"*": {"New York": ["NYC"]}}, {"city": ["Rome", "Lima", "Bern"]}, {"zip": ["[0-9]{5}"]}
    )


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"common_examples": [{"intent": "go"}]}, "'common_examples.0.text' is missing"),
        (
            {
                "common_examples": [
                    {"text": "a", "entities": [{"start": 0, "end": 2, "entity": "x"}]}
                ]
            },
            "example 1: the entity at 0:2",
        ),
        ({"lookup_tables": [{"name": "a", "elements": "b.txt"}]}, "'b.txt' does not exist"),
    ],
)
def test_json_errors_name_the_cause(tmp_path, sections, message):
    write_files(tmp_path, {"a.json": format_json(**sections)})
    with pytest.raises(DataError, match=message):
        read_texts(tmp_path / "a.json")
