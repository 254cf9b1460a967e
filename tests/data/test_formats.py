import contextlib
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slu_prob.data import FORMATS, DataError, Record, Slot, read_records, write_records

FLIGHT = Record(text="fly New York Köln", slots=[Slot("city", 4, 12), Slot("city", 13, 17)])
SEQ = {"seq.in": "fly New  York Köln\n", "seq.out": "O B-city I-city B-city \n", "label": "go\n"}


@pytest.fixture
def read_files(tmp_path, monkeypatch):
    """Write files to the working directory, then read `path`, by default the first file."""
    monkeypatch.chdir(tmp_path)

    def write_and_read(files, path=None, **options):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_records(path or next(iter(files)), **options))

    return write_and_read


@pytest.mark.parametrize(
    "row", ["{1} {2}", "{2}\t{1}", "{2} {1} NN", "{1} NN B-NP {2}", "{0}\t{1}\tgo\t{2}\t"]
)
@pytest.mark.parametrize(
    "tags",
    [
        "O B-city I-city B-city",
        "O I-city I-city B-city",
        "O B-city E-city S-city",
        "O B-city L-city U-city",
        "O B-city M-city S-city",
    ],
)
def test_conll_layouts_and_tag_schemes_agree(read_files, row, tags):
    cells = zip(range(1, 5), FLIGHT.text.split(), tags.split(), strict=True)
    block = "\n".join(row.format(*cell) for cell in cells)
    content = f"-DOCSTART- -X- O O\n\n{block}\n \n\n# id = 2\n# intent = go\n{block}"
    assert read_files({"a.conll": content}) == [FLIGHT, FLIGHT.replace(intent="go")]


def test_conll_tokens_may_look_like_tags_or_comments(read_files):
    first, second = read_files({"a.bio": "O\tO\nB-title\tB-movie\nO\tnow\n\nB-title\tO\n"})
    assert (first.text, first.slots) == ("O B-movie now", (Slot("title", 2, 9),))
    assert (second.text, second.slots) == ("O", (Slot("title", 0, 1),))
    assert read_files({"b.bio": "# O\n1 B-rank\n"})[0].text == "# 1"


def test_a_character_level_file_reads_its_sidecar_intent_file(read_files):
    files = {
        "a.bio": "放 O\n  O\nU B-name\n2 E-name\n\n上海 S-city\n好 O\n",
        "a.bio.intent": "a\nb\n",
    }
    assert read_files(files) == [
        Record(text="放 U2", intent="a", slots=[Slot("name", 2, 4)]),
        Record(text="上海 好", intent="b", slots=[Slot("city", 0, 2)]),
    ]
    with pytest.raises(DataError, match="ends after 1 intents"):
        read_files(files | {"a.bio.intent": "a\n"})
    with pytest.raises(DataError, match="intent:3: more intents than utterances"):
        read_files(files | {"a.bio.intent": "a\nb\nc\n"})


def test_ignored_columns_and_files_are_logged(read_files, caplog):
    assert read_files({"a.bio": "# text = EU O\nEU NNP B-org\n"})[0].text == "EU"
    read_files({"seq.in": "hi\n", "label.txt": "greet\nbye\n"})
    assert "a.bio:2: of 3 columns, only the token, 'EU', and its tag, 'B-org'" in caplog.text
    assert "label.txt: not read" in caplog.text


def test_a_misnamed_label_file_is_rejected(read_files):
    with pytest.raises(DataError, match=r"labels: .* one line per utterance.* name it label,"):
        read_files({"seq.in": "hi\nbye\n", "seq.out": "O\nO\n", "labels": "a\nb\n"})


def test_json_from_a_data_frame_has_nan_for_no_label(read_files):
    records = read_files({"a.jsonl": '{"text": "a", "intent": NaN}\n{"text": "b", "intent": 7.0}'})
    assert [record.intent for record in records] == [None, "7"]


@pytest.mark.parametrize("line", ["text, then call me", "text mum", "[noise] hello", "plan B-2 O"])
def test_an_utterance_is_not_detected_as_a_labelled_format(read_files, line):
    assert read_files({"a.txt": line}) == [Record(text=line)]


@pytest.mark.parametrize(
    ("missing_file", "expected"),
    [
        (None, FLIGHT.replace(intent="go")),
        ("label", FLIGHT),
        ("seq.out", Record(text=FLIGHT.text, intent="go")),
    ],
)
def test_seq_directories_need_only_one_kind_of_label(read_files, missing_file, expected):
    files = {name: text for name, text in SEQ.items() if name != missing_file}
    assert read_files(files, ".") == read_files(files, "seq.in") == [expected]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_plain_text_gives_one_record_for_each_line(read_files, newline, encoding):
    lines = [" café ", "", "a\u2028b"]
    records = read_files({"a.TXT": newline.join(lines).encode(encoding)}, encoding=encoding)
    assert [record.text for record in records] == lines


def test_standard_input_is_streamed_and_left_open(monkeypatch):
    stdin = io.TextIOWrapper(io.BytesIO(b'{"text": "hi"}\n' * 10_000))
    monkeypatch.setattr("sys.stdin", stdin)
    records = read_records("-", "jsonl")
    assert next(records).text == "hi"
    records.close()
    assert stdin.buffer.read()


def test_text_that_looks_labelled_needs_an_explicit_format(read_files):
    files = {"train.txt": "Paris\tB-city\n"}
    with pytest.raises(DataError, match="looks like conll"):
        read_files(files)
    assert read_files(files, format="conll")[0].text == "Paris"
    assert read_files(files, format="text")[0].text == "Paris\tB-city"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.jsonl": '{"text": "a"}\n\n{"text": "b",}'}, "a.jsonl:3: invalid JSON"),
        ({"a.jsonl": '["a"]'}, "a.jsonl:1: each line must be one complete JSON object"),
        ({"a.jsonl": '{"text": "a", "text": "b"}'}, "a.jsonl:1: the key 'text' appears more"),
        ({"a.jsonl": '{"text": "a", "id": "\\uD800"}'}, "a.jsonl:1: a \\u escape is a lone"),
        ({"a.jsonl": '{"text": "a", "weight": NaN}'}, "a.jsonl:1: 'weight'"),
        ({"a.jsonl": "[" * 100_000}, "a.jsonl:1: the JSON is nested too deeply"),
        ({"a.jsonl": "\n \n"}, "a.jsonl:1: no records"),
        ({"a.txt": ""}, "a.txt:1: no records"),
        ({"a.txt": b"ok\n" * 9000 + b"caf\xe9\n"}, "a.txt:9001: byte 0xe9 is not"),
        ({"a.txt": "hi".encode("utf-16-le")}, "a.txt:1: byte 0x00 is not"),
        ({"a.txt": '{"text": "a"}'}, "a.txt:1: this looks like jsonl"),
        ({"a.txt": "\nEU NNP B-NP B-ORG"}, "a.txt:2: this looks like conll"),
        ({"a.txt": "id\tText\tintent"}, "a.txt:1: this looks like tsv"),
        ({"a.txt": "text,intent"}, "a.txt:1: this looks like csv"),
        ({"a.txt": "[IN:GO go ]"}, "a.txt:1: this looks like top"),
        ({"a.bio": "to O\nParis\n"}, "a.bio:2: expected a token and its tag"),
        ({"a.bio": "to O\nParis city\n"}, "a.bio:2: 'city' is not a tag"),
        ({"a.bio": "to O\nNew York B-city\n"}, "a.bio:2: 3 columns, but line 1 has 2"),
        ({**SEQ, "seq.out": "O O\n"}, "seq.out:1: 2 tags for 4 tokens"),
        ({**SEQ, "seq.out": "O O O 0\n"}, "seq.out:1: '0' is not a tag"),
        ({**SEQ, "label": "go\ngo\n"}, "seq.in:2: the file has ended, unlike label"),
        ({**SEQ, "label": "\ngo\n"}, "label:1: the line is blank"),
        ({"a.doc": "hi"}, "a.doc: cannot tell the format"),
    ],
)
def test_malformed_files_are_reported_with_line_and_cause(read_files, files, message):
    with pytest.raises(DataError, match=rf"\A{re.escape(message)}.*\Z"):
        read_files(files)


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("gone", {}, "gone: No such file"),
        ("gone", {"format": "jsonl"}, "gone: No such file"),
        (".", {}, "not a directory with a seq.in file"),
        (".", {"format": "text"}, "Is a directory"),
        ("a.txt", {"format": "xml"}, "unknown format 'xml'"),
        ("a.txt", {"encoding": "utf-9"}, "unknown text encoding"),
        ("a.txt", {"encoding": "utf-16"}, "a.txt:1: not utf-16 text"),
    ],
)
def test_invalid_paths_and_options_are_rejected(read_files, path, options, message):
    with pytest.raises(DataError, match=message):
        read_files({"a.txt": "hi!"}, path, **options)


FUZZ_FRAGMENTS = [
    *'{}[]:,"\n\t #O1é\u200b',
    '"text"',
    '"slots"',
    '"nbest"',
    "null",
    "B-x",
    "E-x",
    "intent=",
]


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=100)
@given(st.lists(st.sampled_from(FUZZ_FRAGMENTS)).map("".join))
def test_readers_raise_only_data_error(tmp_path_factory, format, content):
    directory = tmp_path_factory.mktemp("fuzz")
    for name in SEQ:
        (directory / name).write_text(content, encoding="utf-8")
    with contextlib.suppress(DataError):
        list(read_records(directory / "seq.in", format))


labels = st.lists(st.sampled_from(["war", "喜剧", "NA", "7"]), max_size=2)
records = st.builds(
    Record,
    text=st.text().map("ok {}".format),
    intent=st.none() | st.just("find"),
    slots=st.sampled_from([None, [], [Slot("x", 0, 2)]]),
    partial=st.booleans(),
    facets=st.dictionaries(st.just("genre"), labels),
    excluded=st.dictionaries(st.just("genre"), labels),
    state=labels,
    weight=st.floats(0, 9),
    nbest=st.none() | st.just([{"text": "ok", "score": -1}]),
    note=st.none() | st.text(),
)


@given(st.lists(records, min_size=1, max_size=3))
def test_json_lines_round_trip(tmp_path_factory, originals):
    path = tmp_path_factory.mktemp("trip") / "a.jsonl"
    write_records(originals, path)
    assert list(read_records(path)) == originals
