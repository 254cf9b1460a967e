"""Trees and topics in the pipeline and the commands."""

import json

import pytest
from support.utterances import ERRANDS

import slu_prob
from slu_prob import DataError, Pin, Pipeline, Record
from slu_prob.cli import main
from slu_prob.config import configure_pipeline
from slu_prob.data import outer_slots, parse_tree, write_records
from slu_prob.data.trees import extract_leaf_text
from slu_prob.models import MEMMTagger, SemiCRFTagger
from slu_prob.models.taggers import TAGGERS

NAMES, CITIES = ["Ann", "Bob", "Maya", "Paris"], ["Rome", "Oslo", "Lima", "Paris"]
NESTED_RECORDS = [
    Record(text=extract_leaf_text(tree), tree=tree)
    for name, city in zip(NAMES, CITIES, strict=True)
    for tree in (
        f"[IN:GO drive to [SL:TO {city} ] ]",
        f"[IN:GO drive to [SL:TO [IN:HOME [SL:WHO {name} ] 's house ] ] ]",
        f"[IN:CALL call [SL:WHO {name} ] ]",
        f"[IN:CALL try [SL:WHO {name} ] ]",
        f"[IN:GO try [SL:TO {city} ] ]",
    )
] * 6
TOPICS_CONFIG = """
[intent_classifier]
kind = "tfidf"
unclear_ratio = 0.9

[tagger]
kind = "topics"
weights = [inf]
min_records = 4
template = { kind = "semicrf" }
classifier = { kind = "tfidf" }
topics = [{ topic = "people", slots = ["contact"] }, { topic = "places", slots = ["city"] }]

[prompter]
needs = { travel = ["city"] }
"""


@pytest.fixture(scope="module")
def tree_pipeline():
    return Pipeline().fit(NESTED_RECORDS)


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(list(arguments))
        assert exit_info.value.code == 0
        return capsys.readouterr()

    return run_command


def assert_tree_matches(text, intent, slots, notation):
    tree = parse_tree(notation, text)
    assert tree.intent == intent
    assert [(s.type, s.start, s.end) for s in outer_slots(tree)] == [
        (s.type, s.start, s.end) for s in slots
    ]


def test_nested_trees_alone_train_the_parser(tree_pipeline):
    assert type(tree_pipeline.tagger_) is TAGGERS["tree"]
    parse = tree_pipeline.parse("drive to Bob's house")
    assert parse.tree == "[IN:GO drive to [SL:TO [IN:HOME [SL:WHO Bob ] 's house ] ] ]"
    assert (parse.intent.name, [slot.text for slot in parse.slots]) == ("GO", ["Bob's house"])


@pytest.mark.parametrize("text", ["try Paris", "call Bob's house", "drive [to] Zug", "", "?!"])
@pytest.mark.parametrize("intent", [None, "CALL"])
def test_every_tree_matches_the_intent_and_slots_of_its_parse(tree_pipeline, text, intent):
    parse = tree_pipeline.parse(text, intent=intent, k_best=4)
    assert_tree_matches(text, parse.intent.name, parse.slots, parse.tree)
    for frame in parse.frames:
        assert_tree_matches(text, frame.intent, frame.slots, frame.tree)
    assert len({frame.tree for frame in parse.frames}) == len(parse.frames) > 0


def test_a_pin_that_the_intent_forbids_leaves_the_intent_at_the_root(tree_pipeline):
    parse = tree_pipeline.parse("call Rome", intent="CALL", pins=[Pin("TO", 5, 9)])
    assert parse.tree == "[IN:CALL call [SL:TO Rome ] ]"


def test_flat_trees_are_returned_in_the_training_notation():
    records = [
        r.replace(tree=f"[DO {r.text.split()[0]} [WHAT {r.text.split()[1]} ] ]") for r in ERRANDS
    ]
    model = Pipeline().fit(records)
    assert isinstance(model.tagger_, SemiCRFTagger)
    assert model.parse("visit Rome").tree == "[DO visit [WHAT Rome ] ]"
    assert slu_prob.evaluate(model, records).tree_exact_match == 1


def test_a_flat_tagger_misses_exactly_the_nested_trees():
    records = [record for record in NESTED_RECORDS if not record.text.startswith("try")]
    scores = slu_prob.evaluate(Pipeline(tagger=SemiCRFTagger()).fit(records), records)
    assert (scores.intent_accuracy, scores.slot_f1) == (1, 1)
    assert scores.tree_exact_match == pytest.approx(2 / 3)
    # TO="Ann 's house" for TO/IN:HOME/WHO="Ann" is a deletion and an insertion.
    assert (scores.av_sentence_error, scores.av_token_error) == pytest.approx((1 / 3, 2 / 3))


def test_the_commands_train_show_and_score_trees(run):
    write_records(NESTED_RECORDS, "trees.jsonl")
    write_records(NESTED_RECORDS[:3], "some.jsonl")
    run("train", "trees.jsonl", "-o", "model")
    assert "[IN:HOME [SL:WHO Ann ]" in run("parse", "model", "drive to Ann's house").out
    scores = json.loads(run("evaluate", "model", "some.jsonl", "--json").out)
    assert (scores["tree_exact_match"], scores["av_token_error"]) == (1, 0)
    assert "tree exact match" in run("evaluate", "model", "some.jsonl").out


def test_the_parser_takes_flat_data(run):
    write_records(ERRANDS * 3, "flat.jsonl")
    run("train", "flat.jsonl", "-o", "model", "--tagger", "tree")
    parse = json.loads(run("parse", "model", "visit Rome", "--json").out)
    assert parse["tree"] == "[IN:travel visit [SL:city Rome ] ]"


def test_topics_and_rankings_from_a_config_file(run, tmp_path):
    write_records(ERRANDS, "flat.jsonl")
    (tmp_path / "topics.toml").write_text(TOPICS_CONFIG)
    assert "people inf" in run("train", "flat.jsonl", "-o", "model", "--config", "topics.toml").err
    parse = json.loads(run("parse", "model", "visit Paris", "--json", "--ranking", "2").out)
    assert (parse["topic"], parse["slots"][0]["type"]) == ("places", "city")
    for key, names in ("ranking", ["travel", "email"]), ("topic_ranking", ["places", "people"]):
        best, next_best = parse[key]
        assert [best["name"], next_best["name"]] == names
        assert next_best["gap"] == pytest.approx(1 - next_best["likelihood"] / best["likelihood"])
        assert best["likelihood"] != pytest.approx(best["probability"])  # a cosine similarity
    output = run("parse", "model", "try Paris", "--topic", "people", "--ranking", "2").out
    assert all(part in output for part in ("topic    people", "% behind"))
    with pytest.raises(DataError, match="unknown topic 'pets'"):
        slu_prob.load("model").parse("try Paris", topic="pets")


def test_a_table_without_a_kind_takes_the_default_for_the_data(tmp_path):
    (tmp_path / "a.toml").write_text('[tagger]\nkind = "topics"\n[tagger.template]')
    assert (
        type(configure_pipeline(tmp_path / "a.toml", records=NESTED_RECORDS).tagger.template)
        is TAGGERS["tree"]
    )
    assert type(configure_pipeline(None, "memm", records=NESTED_RECORDS).tagger) is MEMMTagger


def test_a_topic_needs_a_model_with_topics(pipeline):
    with pytest.raises(DataError, match="no tagger for each topic"):
        pipeline.parse("play Alien", topic="films")


def test_a_tree_summed_over_hypotheses_agrees_with_its_intent_and_slots(tree_pipeline):
    hypotheses = {
        "call Ann": -1.0,
        "drive to Ann 's house": -1.1,
        "drive to Ann 's house now": -1.2,
    }
    record = {"nbest": list(hypotheses.items())}
    parse = tree_pipeline.parse(record)
    assert (parse.intent.name, parse.hypothesis) == ("GO", 1)
    assert parse.tree == tree_pipeline.parse(parse.text).tree
    gold = {
        "text": "go Ann 's house",
        "tree": "[IN:GO go [SL:TO [IN:HOME [SL:WHO Ann ] 's house ] ] ]",
    }
    assert slu_prob.evaluate(tree_pipeline, [record | gold]).tree_exact_match == 1
