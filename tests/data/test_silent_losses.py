"""Possible data loss is reported, and lossless input produces no warning."""

import pytest

from slu_prob.data import CORPORA, DataError, Record, as_records, load_corpus, read_records
from slu_prob.data.extra_fields import find_candidate_labels


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(name, content):
        (tmp_path / name).write_text(content)
        return list(read_records(tmp_path / name))

    return write_and_read


def test_a_conll_intent_is_read_in_any_case_and_never_dropped(read_content):
    assert read_content("a.conll", "# Intent = go\nhi O\n")[0].intent == "go"
    with pytest.raises(DataError, match=r"a\.conll:1: no tokens follow"):
        read_content("a.conll", "# intent = go\n\nhi O\n")


@pytest.mark.parametrize(
    ("example", "is_malformed"),
    [
        ("to NY](city)", True),
        ("to [NY(city)", True),
        ("to [](city)", True),
        ('to [NY] {"entity": "city"}', True),
        ("to [NY](city) [sic] (please) [f(x)]", False),
    ],
)
def test_a_malformed_rasa_annotation_is_logged(read_content, caplog, example, is_malformed):
    read_content("a.yml", f"nlu:\n- intent: go\n  examples: |\n    - {example}\n")
    assert ("a.yml:4: " in caplog.text) == is_malformed


def test_an_utterance_that_equals_a_single_column_header_is_logged(read_content, caplog):
    read_content("a.csv", "text,intent\nhi,a\ntext,intent\n")
    assert not caplog.text
    read_content("a.csv", "question\nhi\nquestion\n")
    assert "a.csv:3: skipped 'question'" in caplog.text


def test_unescaped_quotes_that_join_rows_are_logged(read_content, caplog):
    read_content("a.tsv", 'text\tintent\n"two\nlines"\ta\n')
    assert not caplog.text
    read_content("a.tsv", 'text\n"hi\na nail"\n')
    assert "a.tsv:2: quotes make one cell of the lines up to 3" in caplog.text


def test_offsets_count_leading_spaces_under_a_quoted_header(read_content):
    [record] = read_content(
        "a.csv", """"text","slots"\n to NY now,"[{'type':'c','start':4,'end':6}]"\n"""
    )
    assert record.text[record.slots[0].start : record.slots[0].end] == "NY"


def test_a_list_is_rejected_as_an_intent_name():
    with pytest.raises(DataError, match=r"row 0: 'intent': .* is a list"):
        as_records({"text": ["hi"], "intent": [["greet", "ask"]]})


def test_only_keys_that_may_be_labels_are_reported():
    record = Record(text="hi", id=1, metadata={}, service="taxi", lexicon="slang")
    assert find_candidate_labels([record]) == ["service", "lexicon"]


@pytest.mark.full
@pytest.mark.parametrize("name", CORPORA)
def test_no_corpus_has_keys_to_warn_of(corpora, name):
    assert not find_candidate_labels(load_corpus(name, "train"))


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("# O\n1 B-rank\n\n#tag: B-topic\nnews O\n", ["# 1", "#tag: news"]),
        ("0 play O\n1 jazz B-genre\n\n0 hi O\n", ["play jazz", "hi"]),
        ("7 play O\n7 jazz B-genre\n\n8 hi O\n", ["play jazz", "hi"]),
        ("O 1 play\nB-genre 2 jazz\n", ["play jazz"]),
        ("1 CD B-count\n\nhi UH O\n", ["1", "hi"]),
    ],
)
def test_conll_tokens_are_not_confused_with_comments_or_indices(read_content, content, texts):
    assert [record.text for record in read_content("a.conll", content)] == texts


def test_keys_of_recognizer_responses_are_not_labels():
    assert not find_candidate_labels([Record(text="hi", is_final=False, result=[])])


@pytest.mark.parametrize(("start", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_an_invalid_byte_in_json_is_reported_with_its_line(read_content, start, ending):
    with pytest.raises(DataError, match=r"a\.json:3: byte 0x00"):
        read_content("a.json", start + ending.join(["[", '{"text": "a"},', '{"text": "\0"}]']))
