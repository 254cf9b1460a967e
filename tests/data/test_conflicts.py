import json

import pytest

from slu_prob.data import read_records, write_records

ITEM = "- intent: {}\n  examples: |\n    - {}\n"
RASA = "nlu:\n" + ITEM.format("a", "Hi there") + ITEM.format("b", "hi  there")
SNIPS = "---\ntype: intent\nname: {}\nutterances:\n- hi there\n"
OBJECTS = [json.dumps({"text": "hi there", "intent": intent}) for intent in "aabbc"]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "first", "second"),
    [
        ("a.yml", RASA + "- lookup: n\n  examples: |\n    - x\n", 4, 7),
        ("a.yaml", SNIPS.format("a") + SNIPS.format("b"), 5, 10),
        ("a.jsonl", "\n\n".join(OBJECTS), 1, 5),
        ("a.json", "[\n" + ",\n".join(OBJECTS) + "]", 2, 4),
        ("a.conll", "# intent = a\nhi O\n\n# intent = b\nhi O\n", 2, 5),
        ("a.csv", "text,intent\nhi,a\nhi,b\n", 2, 3),
        ("a.top", "[IN:a hi ]\n[IN:b hi ]\n", 1, 2),
    ],
)
def test_one_warning_names_both_lines(tmp_path, caplog, name, content, first, second):
    (tmp_path / name).write_text(content)
    list(read_records(name))
    [message] = caplog.messages
    assert message.startswith(f"{name}:{second}: ")
    assert message.endswith(f"has the intent 'b', but 'a' at {name}:{first}")


def test_a_conflict_between_files_names_both(tmp_path, caplog):
    (tmp_path / "a.jsonl").write_text(OBJECTS[0])
    (tmp_path / "b.yml").write_text(SNIPS.format("b"))
    list(read_records(["a.jsonl", "b.yml"]))
    assert caplog.messages == ["b.yml:5: 'hi there' has the intent 'b', but 'a' at a.jsonl:1"]


@pytest.mark.parametrize("fields", [{"state": "confirm"}, {"weight": 0}, {"intent": None}])
def test_another_state_or_an_unused_label_is_no_conflict(caplog, fields):
    records = [{"text": "yes", "intent": "a"}, {"text": "yes", "intent": "b"} | fields]
    write_records(records, "a.jsonl")
    assert len(list(read_records("a.jsonl"))) == 2
    assert not caplog.text


def test_many_conflicts_are_counted(caplog):
    write_records([{"text": f"{n // 2}", "intent": n % 2} for n in range(200)], "a.jsonl")
    list(read_records("a.jsonl"))
    assert len(caplog.messages) == 6
    assert caplog.messages[-1].startswith("100 texts have more than one intent")
