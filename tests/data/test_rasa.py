import contextlib
import re
from collections import Counter

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from slu_prob.data import DataError, Lexicon, read_records, write_records


@pytest.fixture
def read_yaml(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_and_read(content):
        (tmp_path / "nlu.yml").write_text(content, encoding="utf-8")
        return list(read_records("nlu.yml"))

    return write_and_read


def format_nlu(*examples, heading="intent: go"):
    return f"nlu:\n- {heading}\n  examples: |\n" + "".join(
        f"    - {example}\n" for example in examples
    )


def get_slots(record):
    return [(s.type, record.text[s.start : s.end], s.extra) for s in record.slots]


@pytest.mark.parametrize(
    ("example", "text", "expected"),
    [
        ("play [Nora](artist)'s", "play Nora's", [("artist", "Nora", {})]),
        ("[明天](date)去[上海](city)", "明天去上海", [("date", "明天", {}), ("city", "上海", {})]),
        ("at [ 5 ](time:17:00)", "at  5 ", [("time", "5", {"value": "17:00"})]),
        ('[NY]{"entity": "a", "value": "}"}!', "NY!", [("a", "NY", {"value": "}"})]),
        (
            '[NY]{"entity": "a", "role": "to", "group": 2}',
            "NY",
            [("to.a", "NY", {"entity": "a", "role": "to", "group": 2})],
        ),
        (
            '[NY][{"entity": "a"}, {"entity": "b"}]',
            "NY",
            [("a", "NY", {"other_entities": [{"entity": "b"}]})],
        ),
        ("a[0][1] (b) {c} # d: [e] (f)", "a[0][1] (b) {c} # d: [e] (f)", []),
    ],
)
def test_annotations_are_parsed_into_slots(read_yaml, example, text, expected):
    [record] = read_yaml(format_nlu(example))
    assert (record.text, get_slots(record)) == (text, expected)


@pytest.mark.parametrize("name", ["yes", "no", "on", "007", "1.10", "null", "faq/ask_name"])
def test_names_and_examples_remain_strings(read_yaml, name):
    [record] = read_yaml(f"version: 3.1\nnlu:\n- intent: {name}\n  examples:\n  - text: {name}\n")
    assert (record.intent, record.text) == (name, name)


def test_metadata_and_aliases(read_yaml):
    first, second = read_yaml(
        "nlu:\n- intent: go\n  metadata: &m {by: no, n: 2}\n  examples:\n"
        "  - text: |\n      to [Oslo](city)\n    metadata: {<<: *m, n: 007}\n  - hi\n"
    )
    shared = {"intent_metadata": {"by": "no", "n": 2}}
    assert (first.text, first.extra) == ("to Oslo", shared | {"metadata": {"by": "no", "n": "007"}})
    assert (second.text, second.extra) == ("hi", shared)


def test_a_directory_gives_one_lexicon_and_logs_skipped_items(tmp_path, caplog):
    files = {
        "nlu/a.yml": format_nlu("hi") + "    # - bye\n  notes: x\n- intent: empty\n  examples:\n",
        "nlu/b.YAML": format_nlu("NY", heading="synonym: New York"),
        "nlu/more/c.yml": format_nlu("Oslo", heading="lookup: city"),
        "d.yml": format_nlu(r"[0-9]{5}", heading="regex: zip") + "stories: []\nresponses: {}\n",
        ".github/ci.yml": "{",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    [record] = read_records(tmp_path)
    expected = Lexicon({"*": {"New York": ["NY"]}}, {"city": ["Oslo"]}, {"zip": ["[0-9]{5}"]})
    assert Lexicon.of([record]) == expected
    for message in "'stories', 'responses'", "a.yml:5: skipped", "'notes'", "'empty' has no":
        assert message in caplog.text


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        ("    hello there\n", "nlu.yml:5: skipped 'hello there'"),
        ("- intent: later\n", "nlu.yml:5: intent 'later' has no examples"),
        ("- intent: later\n  metadata: {a: 1}\n", "nlu.yml:5: intent 'later' has no examples"),
        ("- lookup: city\n", "nlu.yml:5: lookup 'city' has no examples"),
    ],
)
def test_what_rasa_skips_is_skipped_with_a_warning(read_yaml, caplog, tail, message):
    records = read_yaml(format_nlu("hi") + tail + "- intent: stop\n  examples: |\n    - bye\n")
    assert [record.text for record in records] == ["hi", "bye"]
    assert message in caplog.text


ALIAS_EXPANSION = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)
)
ALIAS_CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99))
ERRORS = [
    (format_nlu("hi", '[NY]{"entity": city}'), r"5: after '\[NY\]': invalid JSON"),
    (format_nlu('[NY]{"role": "to"}'), '4: .* needs an "entity"'),
    (format_nlu('[NY]{"entity": "a", "start": 1}'), "4: .* the key 'start'"),
    (format_nlu("[NY](city"), r"4: .* expected \(entity\)"),
    (format_nlu("a", "b", "(", heading="regex: zip"), "6: .* invalid regular expression"),
    (format_nlu("hi").replace("|", ">"), "3: '>' would join"),
    (format_nlu("hi").replace("examples", "example"), "2: intent 'go' has no key 'examples'"),
    (format_nlu("hi", heading="intnet: go"), "2: an item needs one of"),
    (format_nlu("hi") + "  intent: stop\n", "5: the key 'intent' appears more than once"),
    ("version: '1.0'\n" + format_nlu("hi"), "1: version '1.0' is unknown"),
    ("nlu:\n\t- intent: go\n", "2: invalid YAML.*tabs"),
    ("version:\xa0'3.1'\n" + format_nlu("hi"), "2: invalid YAML.*no-break space"),
    ("```yaml\n" + format_nlu("hi"), "1: invalid YAML.*Markdown fence"),
    ("# é\n" + format_nlu("a\x07"), "5: YAML forbids"),
    ("stories: []\n", "1: no records"),
    ("nlu: &a [*a]\n", r"1: the alias \*a"),
    (ALIAS_EXPANSION, "1[0-9]: aliases repeat more than 1,000,000"),
    (ALIAS_CHAIN, "64: .* nests more than 64"),
    ("[" * 100_000, "1: .*nest"),
]


@pytest.mark.parametrize(("content", "message"), ERRORS, ids=[message for _, message in ERRORS])
def test_errors_name_file_line_and_cause(read_yaml, content, message):
    with pytest.raises(DataError, match=f"^nlu.yml:{message}"):
        read_yaml(content)


VALID_YAML = (
    "version: '3.1'\nnlu:\n- intent: go\n  metadata: &m {a: [1]}\n  examples: |\n"
    '    - [a](b:c) [d]{"entity": "e", "role": "f"} [g][{"entity": "h"}]\n'
    "- intent: no\n  examples:\n  - text: hi\n    metadata: *m\n"
    "- regex: r\n  examples: |\n    - a+\n- synonym: s\n  examples: |\n    - t\n"
)
FUZZ_FRAGMENTS = [
    *"[]{}():,-|>#&*!%?\"'\n\t é\x85",
    "",
    "*m",
    "<<",
    "!!set",
    "!%ff",
    r'"\ud800"',
    "---\n",
]
FUZZ_FRAGMENTS += ["null", "[]", "{}", "1", "!!null ", "!!merge "]
TOKENS = re.findall(r"\w+|\W", VALID_YAML)


@settings(max_examples=400)
@given(
    st.dictionaries(st.integers(0, len(TOKENS) - 1), st.sampled_from(FUZZ_FRAGMENTS), max_size=3)
)
def test_corrupt_files_raise_only_data_error(tmp_path_factory, mutations):
    path = tmp_path_factory.getbasetemp() / "damaged.yml"
    path.write_text("".join(mutations.get(*pair) for pair in enumerate(TOKENS)), encoding="utf-8")
    with contextlib.suppress(DataError):
        Lexicon.of(read_records(path))


@pytest.mark.parametrize(
    "name",
    [
        "financial-demo/nlu.yml",
        "rasa-demo/nlu.yml",
        "rasa-demo/products.yml",
        "rasa/demo-rasa-composite-entities.yml",
    ],
)
def test_real_files_load_completely_and_round_trip(corpora, tmp_path, name):
    path = corpora / "formats/rasa" / name
    intents, lexicon_counts, n_slots = Counter(), Counter(), 0
    for item in yaml.load(path.read_text("utf-8"), yaml.BaseLoader)["nlu"]:
        lines = {line.strip() for line in item["examples"].splitlines()}
        if "intent" in item:
            intents[item["intent"]] += len(item["examples"].splitlines())
            n_slots += item["examples"].count("](") + item["examples"].count("]{")
        else:
            lexicon_counts[next(iter(item))] += len(lines)
    records = list(read_records(path))
    lexicon = Lexicon.of(records)
    assert Counter(record.intent for record in records if record.text) == intents
    assert sum(len(record.slots or ()) for record in records) == n_slots
    sections = lexicon.synonyms.get("*", {}), lexicon.lookups, lexicon.regexes
    sizes = [sum(map(len, entry.values())) for entry in sections]
    assert sizes == [lexicon_counts["synonym"], lexicon_counts["lookup"], lexicon_counts["regex"]]

    assert not write_records(records, tmp_path / "again.yml").losses
    reloaded = list(read_records(tmp_path / "again.yml"))
    assert [entry.to_dict() for entry in reloaded] == [entry.to_dict() for entry in records]
