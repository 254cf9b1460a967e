from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slu_prob.cli import main
from slu_prob.data import DataError, Lexicon, Record, Slot, read_records, write_records

SPECIAL_STRINGS = [
    *"[](){}:#-|\"'\\\n\r\t \x85\u2028\ufeff\0去😀O",
    "B-x",
    "yes",
    "007",
    "-DOCSTART-",
]
texts = st.lists(st.sampled_from([*SPECIAL_STRINGS, *["a", " b "] * 9]), max_size=3).map("".join)
names = st.sampled_from(["city", "no", "007", "a b", "a:b)", "O", "faq/名", "#1"])
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | texts | st.just("1e5"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)
slot_specs = st.tuples(
    names, st.just({}) | st.fixed_dictionaries({"value": texts})
) | st.sampled_from(
    [
        ("to.city", {"entity": "city", "role": "to", "group": "1"}),
        ("city", {"other_entities": [{"entity": "team"}]}),
    ]
)


@st.composite
def records(draw):
    text, slots = draw(texts), []
    for _ in range(draw(st.integers(0, 2))):
        slot_text, (name, extra) = f"x{draw(texts)}".strip(), draw(slot_specs)
        slots.append(Slot(name, len(text), len(text) + len(slot_text), extra=extra))
        text += slot_text + draw(texts)
    keys = st.sampled_from(["metadata", "intent_metadata"])
    return Record(
        text=text, intent=draw(names), slots=slots, **draw(st.dictionaries(keys, json_values))
    )


entries = st.dictionaries(names, st.lists(texts, min_size=1, max_size=2, unique=True), max_size=2)
lexicons = st.builds(
    Lexicon,
    synonyms=entries.map(lambda synonyms: {"*": synonyms} if synonyms else {}),
    lookups=entries,
    regexes=st.sampled_from([{}, {"zip": [r"[0-9]{5}", r"a: \b#"]}]),
)
SIMPLE_RECORD = Record(text="hi", intent="greet", slots=[])


def write_and_read(tmp_path_factory, name, originals):
    path = tmp_path_factory.getbasetemp() / name
    report = write_records(originals, path)
    reloaded = list(read_records(path))
    n_omitted = sum(n for description, n in report.losses.items() if "left out" in description)
    assert len(reloaded) == report.n_records == len(originals) - n_omitted
    return reloaded, report.losses


@given(st.lists(records(), min_size=1, max_size=3), lexicons)
def test_json_lines_round_trip_without_loss(tmp_path_factory, base_records, lexicon):
    originals = lexicon.carried_by(base_records)
    reloaded, losses = write_and_read(tmp_path_factory, "a.jsonl.gz", originals)
    assert [record.to_dict() for record in reloaded] == [record.to_dict() for record in originals]
    assert not losses


@settings(max_examples=150)
@given(records(), lexicons)
def test_rasa_round_trips_except_for_reported_losses(tmp_path_factory, record, lexicon):
    reloaded, losses = write_and_read(
        tmp_path_factory, "a.yml", lexicon.carried_by([SIMPLE_RECORD, record])
    )
    assert Lexicon.of(reloaded) == lexicon
    if losses:
        assert len(reloaded) == 1
        assert set(record.text) & set("[]")
    else:
        assert reloaded[1].to_dict() == lexicon.carried_by([record])[0].to_dict()


@settings(max_examples=150)
@given(records())
def test_conll_round_trips_except_for_reported_losses(tmp_path_factory, record):
    def get_labels(record):
        spans = [record.text, *(record.text[slot.start : slot.end] for slot in record.slots)]
        return (
            record.intent,
            [slot.type for slot in record.slots],
            ["".join(s.split()) for s in spans],
        )

    reloaded, losses = write_and_read(tmp_path_factory, "a.conll", [record, SIMPLE_RECORD])
    if len(reloaded) == 2:
        assert get_labels(reloaded[0]) == get_labels(record)
        assert (reloaded[0].text != record.text) == any(
            "spacing" in description for description in losses
        )


def test_rasa_is_written_in_the_conventional_layout(tmp_path):
    record = Record(text="to Köln 😀", intent="no", slots=[Slot("city", 3, 7)])
    write_records(Lexicon(lookups={"city": ["Oslo"]}).carried_by([record]), tmp_path / "a.yml")
    assert (tmp_path / "a.yml").read_text("utf-8") == (
        "version: \"3.1\"\nnlu:\n- intent: 'no'\n  examples: |\n    - to [Köln](city) 😀\n"
        "- lookup: city\n  examples: |\n    - Oslo\n"
    )


@pytest.fixture
def run_convert(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    faceted = {"text": "a b", "intent": "go", "slots": [], "facets": {"genre": ["war"]}}
    write_records(
        [faceted, faceted, "c", Lexicon(lookups={"n": ["d", "e"]}).as_record()], "a.jsonl"
    )

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(["data", "convert", *arguments])
        return exit_info.value.code or capsys.readouterr().err

    return run_command


def test_convert_counts_data_that_a_format_cannot_represent(run_convert):
    stderr = run_convert("a.jsonl", "-o", "a.yml")
    for message in (
        "'facets': 2, first in 'a b'",
        "without an intent, which are left out: 1",
        "Wrote 2",
    ):
        assert message in stderr
    stderr = run_convert("a.jsonl", "-o", "a.txt", "--to", "conll")
    for message in "'facets': 2", "unlabelled words", "lookup entries: 2", "Wrote 3":
        assert message in stderr
    assert Path("a.txt").read_text() == "# intent = go\na\tO\nb\tO\n\n" * 2 + "c\tO\n\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.jsonl -o a.jsonl", "would overwrite the input"),
        ("a.jsonl -o link.yml", "would overwrite the input"),
        ("b.xlsx[a] -o b.xlsx --to jsonl", "would overwrite the input"),
        ("data -o data/old.yml", "would overwrite the input"),
        ("a.jsonl gone.jsonl -o data/old.yml", "gone.jsonl: No such file"),
        ("a.txt -o data/old.yml", "rasa cannot store any record"),
        ("a.jsonl -o a.csv", "unless --to is set"),
        ("a.jsonl -o a.csv --to csv", "cannot write 'csv'"),
    ],
)
def test_a_rejected_conversion_changes_no_file(run_convert, arguments, message):
    def read_all_files():
        return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}

    Path("data").mkdir()
    write_records([SIMPLE_RECORD], "data/old.yml")
    Path("a.txt").write_text("hello\n")
    Path("link.yml").symlink_to("a.jsonl")
    workbook = openpyxl.Workbook()
    workbook.create_sheet("a").append(["text"])
    workbook["a"].append(["hi"])
    workbook.save("b.xlsx")
    before = read_all_files()
    assert message in run_convert(*arguments.split())
    assert read_all_files() == before


def test_the_extension_of_an_unwritable_format_is_rejected(tmp_path):
    with pytest.raises(DataError, match="cannot write 'xlsx'"):
        write_records([SIMPLE_RECORD], tmp_path / "a.xlsx")
