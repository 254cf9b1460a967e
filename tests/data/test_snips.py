import contextlib
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slu_prob.data import DataError, Lexicon, Record, Slot, read_records

CHUNKS = [{"text": "fly to"}, {"text": " NY ", "entity": "city", "slot_name": "goal"}]
DATASET = {
    "language": "en",
    "intents": {"fly": {"utterances": [{"data": CHUNKS}]}},
    "entities": {
        "city": {"data": [{"value": "New York", "synonyms": ["NY"]}], "use_synonyms": True},
        "seat": {"data": [{"value": "aisle", "synonyms": ["out"]}], "use_synonyms": False},
        "snips/datetime": {},
    },
}


@pytest.fixture
def read_json(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_and_read(content, format=None):
        (tmp_path / "a.json").write_text(content)
        return list(read_records("a.json", format))

    return write_and_read


@pytest.mark.parametrize(("indent", "format"), [(None, None), (2, None), (2, "snips")])
def test_a_dataset_gives_slot_names_values_and_synonyms(read_json, caplog, indent, format):
    [record] = read_json(json.dumps(DATASET, indent=indent), format)
    assert (record.text, record.intent, record.slots) == (
        "fly to NY ",
        "fly",
        (Slot("goal", 7, 9),),
    )
    assert record.slots[0].extra == {"entity": "city"}
    lookups = {"city": ["New York", "NY"], "seat": ["aisle"]}
    assert Lexicon.of([record]) == Lexicon({"city": {"New York": ["NY"]}}, lookups)
    assert "skipped the synonyms of 'seat'" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        '[{"text": "a"}, {"text": "b"}]',
        '\n[\n {\n "text": "a"\n },\n {"text": "b"}\n]\n',
        '{"text": "a"}\n{"text": "b"}\n',
        '{\n"text": "a"\n}\n{\n"text": "b"\n}\n',
    ],
)
def test_native_records_are_read_from_a_json_file(read_json, content):
    assert read_json(content) == [Record(text="a"), Record(text="b")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"text": "a"},\n\n{"txt": "b"}]', ":3: 'text' is missing"),
        ('[{"text": "a"}\n{"text": "b"}]', ":2: invalid JSON: expected ','"),
        ('[{"text":\n"a', ":2: invalid JSON: Unterminated"),
        ('["a"]', ":1: a record must be an object"),
        ("[]", ":1: no records"),
        ('{"rasa_nlu_data": {}}', ":1: no records"),
        ('{"Play": [{"data": []}, {"data": [{}]}]}', ": not Snips data: 'Play.1.data.0.text'"),
        ('{"Play": [{"data": [{"text": " ", "entity": "x"}]}]}', ": utterance 1 of 'Play': slot"),
    ],
)
def test_errors_report_the_location(read_json, content, message):
    with pytest.raises(DataError, match=f"^a.json{message}"):
        read_json(content)


TOKENS = re.findall(r'"[^"]*"|\w+|\S', json.dumps(DATASET))
FUZZ_FRAGMENTS = [
    *"[]{},:",
    "",
    "null",
    "1",
    "[]",
    "{}",
    '""',
    '"start"',
    '"data"',
    r'"\ud800"',
    "9" * 5000,
]


@pytest.mark.parametrize("format", ["json", "snips"])
@settings(max_examples=200)
@given(
    st.dictionaries(st.integers(0, len(TOKENS) - 1), st.sampled_from(FUZZ_FRAGMENTS), max_size=2)
)
def test_corrupt_files_raise_only_data_error(tmp_path_factory, format, mutations):
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text("".join(mutations.get(*pair) for pair in enumerate(TOKENS)))
    with contextlib.suppress(DataError):
        Lexicon.of(read_records(path, format))


def test_the_benchmark_sample_loads_completely(corpora):
    path = corpora / "formats/snips/validate_PlayMusic.json"
    utterances = [
        utterance["data"] for utterance in json.loads(path.read_text("utf-8"))["PlayMusic"]
    ]
    records = list(read_records(path))
    assert [record.intent for record in records] == ["PlayMusic"] * 100
    for record, chunks in zip(records, utterances, strict=True):
        assert record.text == "".join(chunk["text"] for chunk in chunks)
        assert [(s.type, record.text[s.start : s.end]) for s in record.slots] == [
            (chunk["entity"], chunk["text"].strip()) for chunk in chunks if "entity" in chunk
        ]
