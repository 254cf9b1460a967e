import pytest

from slu_prob.data import DataError, Lexicon, read_records

INTENT = """\
# Flights
---
type: intent
name: fly
slots:
  - name: origin
    entity: city
utterances:
  - from [origin](Oslo) to [goal:city](Lima)
  - "[origin] [goal] at 5: [seat](12 [A])"
  - to [goal] or [goal]
---
"""
ENTITY = """\
type: entity
name: city
use_synonyms: yes
values:
  - no
  - [New York, NY]
"""


def get_slots(record):
    return [(s.type, record.text[s.start : s.end], s.extra.get("entity")) for s in record.slots]


@pytest.mark.parametrize("format", [None, "snips"])
@pytest.mark.parametrize("layout", ["file", "directory", "list"])
def test_slots_take_their_entities_and_values(tmp_path, caplog, layout, format):
    files = {"a.yaml": INTENT + ENTITY} if layout == "file" else {"a.yml": INTENT, "b.yml": ENTITY}
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    paths = [tmp_path / name for name in files]
    source = {"file": paths[0], "directory": tmp_path, "list": paths}[layout]
    records = list(read_records(source, format))
    assert [(record.intent, record.text) for record in records] == [
        ("fly", "from Oslo to Lima"),
        ("fly", "no New York at 5: 12 [A]"),
        ("fly", "to NY or Oslo"),
    ]
    assert get_slots(records[1]) == [
        ("origin", "no", "city"),
        ("goal", "New York", "city"),
        ("seat", "12 [A]", None),
    ]
    assert Lexicon.of(records[2:]) == Lexicon(
        {"city": {"no": [], "New York": ["NY"]}}, {"city": ["no", "New York", "NY"]}
    )
    assert not caplog.text


@pytest.fixture
def read_yaml(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_and_read(content):
        (tmp_path / "a.yaml").write_text(content)
        return list(read_records("a.yaml"))

    return write_and_read


def format_intent(*utterances):
    return "type: intent\nname: go\nutterances:\n" + "".join(f"  - {u}\n" for u in utterances)


def test_a_builtin_entity_prefers_annotated_texts_to_english_ones(read_yaml, caplog):
    _, record = read_yaml(format_intent("pars [day:snips/datetime](demain)", "va [day]"))
    assert (record.text, caplog.text) == ("va demain", "")
    [record] = read_yaml(format_intent("go [day:snips/datetime]"))
    assert get_slots(record) == [("day", "tomorrow", "snips/datetime")]
    assert "a.yaml:4: English texts" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (format_intent("to [city] (Oslo) [city](Rome)"), "4: a space separates [city]"),
        (format_intent("hi") + "notes: x\n", "5: skipped the key 'notes'"),
        (ENTITY.replace("yes", "False") + "---\n" + format_intent("hi"), "1: skipped the synonyms"),
    ],
)
def test_ignored_input_gives_a_warning(read_yaml, caplog, content, message):
    read_yaml(content)
    assert f"a.yaml:{message}" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (format_intent("hi", "to [city](Oslo"), r"5: expected \[slot\]"),
        (format_intent("to [city"), r"4: expected \[slot\]"),
        (format_intent("to [city]()"), r"4: expected \[slot\]"),
        (format_intent("to [city]"), "4: entity 'city' has no values"),
        (format_intent("[city]"), "4: an utterance must be text; put it in quotes"),
        (format_intent("[city](Oslo) please"), "4: invalid YAML.*in quotes"),
        (format_intent(), "1: intent 'go' has no 'utterances'"),
        (format_intent("hi").replace("intent", "intnet"), "1: 'type' must be intent or entity"),
        (format_intent("hi").replace("type: intent\n", ""), "1: 'type' is missing"),
        (format_intent("hi") + ENTITY, "5: the key 'type' appears more than once"),
        (ENTITY.replace("yes", "maybe"), "1: 'use_synonyms'"),
    ],
)
def test_errors_name_the_line_and_cause(read_yaml, content, message):
    with pytest.raises(DataError, match=f"^a.yaml:{message}"):
        read_yaml(content)
