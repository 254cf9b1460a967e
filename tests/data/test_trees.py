import pytest
from hypothesis import given
from hypothesis import strategies as st

from slu_prob.data import (
    DataError,
    Record,
    Slot,
    Tree,
    flat_tree,
    format_tree,
    load_corpus,
    outer_slots,
    parse_tree,
    read_records,
    tokenize,
    tree_of,
    with_flat_labels,
)

TEXT = " How far to Nora's at 5pm?"
NOTATION = "[IN:FAR How far to [SL:TO [IN:HOME [SL:WHO Nora ] 's ] ] [SL:WHEN at 5 pm ] ? ]"
HOME = Tree("IN:HOME", 12, 18, (Tree("SL:WHO", 12, 16),))
TREE = Tree("IN:FAR", 1, 26, (Tree("SL:TO", 12, 18, (HOME,)), Tree("SL:WHEN", 19, 25)))


def test_spans_index_the_raw_text_however_the_leaves_are_spaced():
    assert parse_tree(NOTATION, TEXT) == TREE
    assert parse_tree(NOTATION.replace(" ]", "]").replace("5 pm", "5pm"), TEXT) == TREE
    assert parse_tree(NOTATION.replace("?", "[SL:WHO ] ?"), TEXT) == TREE
    assert format_tree(TREE, TEXT) == NOTATION


@given(st.text() | st.text("[]\\ a'5.明\u0301\u200d"), st.text("[]\\ x", min_size=1), st.data())
def test_any_text_and_label_round_trip(text, name, data):
    slots = [Slot(name, t.start, t.end) for t in tokenize(text) if data.draw(st.booleans())]
    tree = flat_tree(text, name, slots)
    assert tree_of(Record(text=text, tree=format_tree(tree, text))) == tree


@pytest.mark.parametrize(
    ("notation", "message"),
    [
        ("", "no bracket"),
        ("a b", "must have a single root node"),
        ("[A a ] b", "must have a single root node"),
        ("[A a ] [A b ]", "must have a single root node"),
        ("[A a b ] ]", "unmatched ']'"),
        ("[A [B a b ]", "A is never closed"),
        ("[ a b ]", "no label"),
        ("[A a c ]", "the leaves read 'a c', but the text is 'a b'"),
        ("[A " * 10**5 + "a b" + " ]" * 10**5, "more than 32 deep"),
    ],
    ids=lambda value: value[:20],
)
def test_an_invalid_tree_is_rejected(notation, message):
    with pytest.raises(DataError, match=f"'tree': .*{message}"):
        Record(text="a b", tree=notation)


def test_flat_labels_are_derived_from_the_tree_unless_explicit():
    slots = (Slot("TO", 12, 18), Slot("WHEN", 19, 25))
    derived = with_flat_labels(Record(text=TEXT, tree=NOTATION))
    assert (derived.intent, derived.slots, outer_slots(TREE)) == ("FAR", slots, slots)
    explicit = with_flat_labels(Record(text=TEXT, tree=NOTATION, slots=[]))
    assert (explicit.intent, explicit.slots) == ("FAR", ())
    flat = tree_of(Record(text="go  home ", slots=[Slot("to", 3, 9)]))
    assert (flat, flat.intent) == (Tree("ROOT", 0, 8, (Tree("SL:to", 4, 8),)), None)
    assert tree_of(Record(text="go", slots=[], partial=True)) is tree_of(Record(text="go")) is None


@pytest.mark.parametrize("suffix", [".top", ".tsv"])
@pytest.mark.parametrize(
    ("content", "text"),
    [
        ('domain\tutterance\tsemantic_parse\nmaps\t"Go" on\t{}\n', '"Go" on'),
        ('"Go" on\t" Go " on\t{}\r\n\r\n', '"Go" on'),
        ("{}", '" Go " on'),
    ],
)
def test_top_files_are_read_with_literal_quotes(tmp_path, suffix, content, text):
    tree, path = '[IN:GO " Go " on ]', tmp_path / f"a{suffix}"
    path.write_text(content.format(tree))
    assert [(record.text, record.tree) for record in read_records(path)] == [(text, tree)]
    path.write_text(content.format(tree[:-1]))
    with pytest.raises(DataError, match=rf"a{suffix}:\d: 'tree': .*never closed"):
        list(read_records(path))


@pytest.mark.parametrize(
    ("trees", "n_warnings"),
    [(["[A a [B b ] ]", "[A [B ] a ]", "[A a [B [C]] ]"], 1), (["[A [B \\[ \\] ] ]", "[A a]"], 0)],
)
def test_empty_brackets_are_reported_once(tmp_path, caplog, trees, n_warnings):
    (path := tmp_path / "a.top").write_text("\n".join(trees))
    assert [record.tree for record in read_records(path)] == trees
    assert ["[A [B ] a ]" in message for message in caplog.messages] == [True] * n_warnings


def test_a_top_row_split_across_lines_is_rejected(tmp_path):
    (path := tmp_path / "a.tsv").write_text("utterance\tsemantic_parse\ngo\non\t[IN:GO on ]")
    with pytest.raises(DataError, match="2: only 1 of 2 cells"):
        list(read_records(path))


@pytest.mark.full
@pytest.mark.usefixtures("corpora")
def test_trees_of_raw_text_print_as_in_top():
    records = load_corpus("topv2_reminder", "valid") + load_corpus("topv2_navigation", "valid")
    matches = [format_tree(tree_of(record), record.text) == record.tree for record in records]
    assert sum(matches) / len(matches) > 0.995
