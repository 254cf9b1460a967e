"""Input limits accept values up to the limit, and errors name the file, line and cause."""

import json
import re
from pathlib import Path

import pytest

from slu_prob import Pipeline
from slu_prob.config import configure_pipeline
from slu_prob.data import DataError, Lattice, Record, Slot, limits, read_records, words
from slu_prob.models import IntentClassifier
from slu_prob.models.taggers import TAGGERS
from slu_prob.query import TableMapping


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text("utf-8")
    for name, value in vars(limits).items():
        if name.startswith("MAX_"):
            assert f"| {value:,.0f} | `{name}` |" in page


def make_tree_fields(depth):
    return {"text": "a", "tree": "[SL:X " * depth + "a" + " ]" * depth}


def make_lattice_fields(n_words):
    return {"lattice": {"arcs": [(n, n + 1, "a") for n in range(n_words)]}}


@pytest.mark.parametrize(
    ("make_fields", "limit"),
    [
        (lambda n: {"text": "a" * n}, limits.MAX_TEXT_CHARACTERS),
        (lambda n: {"text": "a", "weight": n}, int(limits.MAX_WEIGHT)),
        (make_tree_fields, limits.MAX_TREE_DEPTH),
        (make_lattice_fields, limits.MAX_PATH_WORDS),
    ],
)
def test_a_record_may_reach_a_limit_but_not_exceed_it(make_fields, limit):
    Record(**make_fields(limit))
    with pytest.raises(DataError, match=f"{limit:,}|{limit}"):
        Record(**make_fields(limit + 1))


def test_too_many_arcs_are_rejected_before_they_are_parsed():
    with pytest.raises(DataError, match="500,001 arcs are more than the limit"):
        Lattice(arcs=["no arc"] * (limits.MAX_ARCS + 1))


def make_id_records(make_labels, limit):
    return [Record(text="play it", **make_labels(f"id{n}")) for n in range(limit + 1)]


INTENTS = make_id_records(lambda name: {"intent": name}, limits.MAX_INTENTS)
SLOTS = make_id_records(lambda name: {"slots": [Slot(name, 5, 7)]}, limits.MAX_SLOT_TYPES)
FACETS = make_id_records(lambda name: {"facets": {"genre": name}}, limits.MAX_FACET_VALUES)


@pytest.mark.parametrize(
    ("model_class", "records", "cause"),
    [
        (Pipeline, INTENTS, "2,001 intents .* 'id0'.* ids"),
        (IntentClassifier, INTENTS, "2,001 intents"),
        (Pipeline, SLOTS, "501 slot types"),
        *((tagger, SLOTS, "501 slot types") for tagger in TAGGERS.values()),
        (Pipeline, FACETS, "2,001 facet values .* 'genre: id0'"),
        (Pipeline, [Record(text="a " * 50_001, intent="a")], "100,002 characters"),
    ],
)
def test_fit_rejects_data_that_exceeds_a_limit(model_class, records, cause):
    with pytest.raises(DataError, match=cause):
        model_class().fit(records)


def test_a_few_ids_as_intents_get_a_warning(caplog):
    IntentClassifier().fit(INTENTS[:3])
    assert "the intents may be IDs" not in caplog.text
    IntentClassifier().fit(INTENTS[:50])
    assert "the intents may be IDs" in caplog.text


def test_consecutive_flag_emoji_are_separate_tokens():
    assert words("🇩🇪🇫🇷🇮") == ["🇩🇪", "🇫🇷", "🇮"]


def make_slot_fields(*pairs):
    return {"slots": [{"type": "t", "start": start, "end": end} for start, end in pairs]}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (make_slot_fields((5, 9)), "outside the text"),
        (make_slot_fields((-1, 2)), "outside the text"),
        (make_slot_fields((3, 1)), "is empty"),
        (make_slot_fields((2, 7), (0, 4)), "at 0:4 overlaps slot 't' at 2:7"),
        ({"tree": "[IN:A play [SL:B it ]"}, "is never closed"),
        ({"tree": "[IN:A play it ] ]"}, "unmatched ']'"),
        ({"weight": -1}, "'weight': should be greater than or equal to 0"),
        ({"weight": float("nan")}, "'weight': should be a finite number"),
        ({"weight": float("inf")}, "'weight': should be a finite number"),
        ({"weight": "2"}, "'weight': should be a valid number"),
    ],
)
def test_an_invalid_record_is_reported_with_file_line_and_cause(fields, cause, tmp_path):
    path = tmp_path / "train.jsonl"
    path.write_text('{"text": "fine"}\n\n' + json.dumps({"text": "play it", **fields}))
    with pytest.raises(DataError, match=rf"train\.jsonl:3: .*{cause}"):
        list(read_records(path))


JOINS = "[[slots.a.join]]\ntable = 't'\ncolumn = 'c'\nreferences = 'r'\n[[slots.a.join]]\n"


@pytest.mark.parametrize(
    ("read_toml", "toml", "line", "cause"),
    [
        (configure_pipeline, "# n_epoch = 2\n[tagger]\nn_epoch = 2", 3, "did you mean 'n_epochs'?"),
        (configure_pipeline, "\n[tager]\nn_epochs = 2", 2, "did you mean 'tagger'?"),
        (configure_pipeline, "[tagger]\n\nknd = 'hmm'", 3, "did you mean 'kind'?"),
        (configure_pipeline, "[tagger]\n\nkind = 'semi-crf'", 3, "did you mean 'semicrf'?"),
        (
            configure_pipeline,
            "[intent_classifier]\ncost = 1\n[tagger]\ncost = 1",
            4,
            "'tagger.cost'",
        ),
        (configure_pipeline, "\nqqq = [\n1,\n]", 2, "choose from intent_classifier, tagger"),
        (
            configure_pipeline,
            "\ntagger = {'n_epochs' = '3'}",
            2,
            "should be a valid integer, not '3'",
        ),
        (configure_pipeline, "\ntagger.n_epochs = true", 2, "should be a valid integer, not True"),
        (configure_pipeline, "\n\ntrain_on_hypotheses = 'no'", 3, "should be a valid boolean"),
        (configure_pipeline, "[tagger.dictionaries]\na = ['x']\n'b.c' = 'lost.txt'", 3, "lost.txt"),
        (configure_pipeline, "\nrouting = joint\n", 2, "invalid TOML"),
        (TableMapping.from_toml, "[slots.a]\ncolum = 'b'", 2, "did you mean 'column'?"),
        (TableMapping.from_toml, JOINS + "tabel = 't'", 6, "did you mean 'table'?"),
        (TableMapping.from_toml, "table = 'a'\nlimit = true", 2, "should be a valid integer"),
    ],
)
def test_an_invalid_setting_is_reported_with_file_line_and_cause(
    read_toml, toml, line, cause, tmp_path
):
    path = tmp_path / "own.toml"
    path.write_text(toml)
    with pytest.raises(DataError, match=rf"own\.toml:{line}: .*{re.escape(cause)}"):
        read_toml(path)
