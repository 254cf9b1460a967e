"""Parsing, training and scoring on ASR hypotheses."""

import copy
import gc
import json
import sys
from collections import defaultdict

import numpy as np
import pytest
from scipy.special import softmax
from support.utterances import make_nbest_record

from slu_prob import DataError, Dialogue, Pin, Pipeline, Record, evaluate, load
from slu_prob.cli import main
from slu_prob.data import write_records
from slu_prob.models import HMMTagger, HypothesisWeigher, Router, SemiCRFTagger

# Twelve paths. Because of null arcs, some have the same word sequence.
ARCS = [
    *([0, 1, "find", -0.3], [0, 1, "play", -1.9]),
    *([1, 2, "a", -0.2], [1, 2, "!NULL", -1.0], [1, 5, "a", -1.2], [5, 2, "!NULL", 0.0]),
    *([2, 3, "western", -0.6], [2, 3, "comedy", -1.1], [3, 4, "with Clint Eastwood", 0.0]),
]


def enumerate_paths(node=0):
    if node == 4:
        yield [], 0.0
    for start, end, word, score in ARCS:
        if start == node:
            yield from (
                ([word] * (word != "!NULL") + rest, score + s) for rest, s in enumerate_paths(end)
            )


def replace_weigher(pipeline, **settings):
    modified = copy.copy(pipeline)
    modified.weigher_ = HypothesisWeigher(**settings).fit()
    return modified


@pytest.mark.parametrize("scale", [1.0, 0.3])
def test_a_tiny_lattice_gives_the_sum_over_all_its_paths(pipeline, scale):
    texts, scores = zip(
        *((" ".join(words), score) for words, score in enumerate_paths()), strict=True
    )
    assert len(set(texts)) < len(texts) == 12
    options = {"ranking": 9, "alternatives": 0.05, "k_best": 4}
    weights, sums = softmax(scale * np.array(scores)), defaultdict(float)
    for weight, parse in zip(weights, pipeline.parse_many(texts, **options), strict=True):
        for item in parse.ranking:
            sums[item.name] += weight * item.probability
        for item in parse.slots + parse.alternatives:
            sums[item.type, item.text] += weight * item.probability
        for item in parse.frames:
            sums[item.intent, *((s.type, s.text) for s in item.slots)] += weight * item.probability
    interpreter = pipeline.interpreter_
    genres = weights @ interpreter.predict_proba(texts)["genre"]

    actual = replace_weigher(pipeline, scale=scale).parse({"lattice": {"arcs": ARCS}}, **options)
    assert actual.intent.probability == pytest.approx(sums[actual.intent.name], abs=1e-4)
    assert {"western", "comedy"} <= {item.text for item in actual.slots + actual.alternatives}
    for item in actual.ranking:
        assert item.probability == pytest.approx(sums[item.name], abs=1e-4)
    for item in actual.slots + actual.alternatives:
        assert item.probability == pytest.approx(sums[item.type, item.text], abs=1e-4)
        assert actual.hypotheses[item.hypothesis].text[item.start : item.end] == item.text
    for item in actual.frames:
        key = item.intent, *((slot.type, slot.text) for slot in item.slots)
        assert item.probability == pytest.approx(sums[key], abs=1e-4)
    best = actual.facets["genre"][0]
    assert best.value == interpreter.values_["genre"][genres.argmax()]
    assert best.probability == pytest.approx(genres.max(), abs=1e-4)


@pytest.mark.parametrize("text", ["a  Western with Clint Eastwood", "a film, but no horror", ""])
def test_a_single_hypothesis_parses_like_plain_text(pipeline, text):
    options = {"ranking": 2, "alternatives": 0.01, "k_best": 2, "explain": True, "spread": True}
    for nbest in [text], [(text, -7.0)], [(text, -1.0), (text, -2.0)]:
        nbest_record = Record(text="the transcript is never read", nbest=nbest)
        assert pipeline.parse(nbest_record, **options) == pipeline.parse(text, **options)


def test_a_value_absent_from_the_top_hypothesis_can_be_selected(pipeline):
    top, other = "find a western", "find a western with Clint Eastwood"
    parse = pipeline.parse(
        make_nbest_record((top, 0.4), (other, 0.3), ("uh " + other.lower(), 0.3))
    )
    assert (parse.text, parse.hypothesis) == (other, 1)
    actor = parse.slots[-1]
    assert (actor.text, actor.hypothesis) == (parse.text[actor.start : actor.end], 1)
    assert actor.type == "actor"
    assert 0.45 < actor.probability <= 0.6
    # A slot that only the top hypothesis contains has too little probability, and is dropped.
    rest = [(f"{word} {top}", 0.24) for word in ("uh", "please", "ok")]
    assert "actor" not in [
        slot.type for slot in pipeline.parse(make_nbest_record((other, 0.28), *rest)).slots
    ]


def test_exclusions_and_scope_follow_the_hypothesis_weights(pipeline):
    excluding, requesting = "a film but no horror", "a film about horror"
    [exclusion] = pipeline.parse(excluding).excluded["genre"]
    parse = pipeline.parse(make_nbest_record((excluding, 0.7), (requesting, 0.3)))
    assert parse.excluded["genre"][0].probability == pytest.approx(0.7 * exclusion.probability)
    assert "horror" not in [genre.value for genre in parse.facets["genre"]]
    parse = pipeline.parse(make_nbest_record((excluding, 0.2), (requesting, 0.8)))
    assert (parse.excluded["genre"], parse.facets["genre"][0].value) == ([], "horror")
    assert pipeline.parse(
        make_nbest_record(("", 0.4), ("qzx", 0.3), (requesting, 0.3))
    ).intent.out_of_scope
    assert not pipeline.parse(
        make_nbest_record(("", 0.4), (excluding, 0.3), (requesting, 0.3))
    ).intent.out_of_scope


def test_a_second_facet_value_needs_sufficient_hypothesis_weight(pipeline):
    def parse_genres(*pairs):
        return {genre.value for genre in pipeline.parse(make_nbest_record(*pairs)).facets["genre"]}

    both, comedies = (
        "find a comedy or a western",
        [f"{w} find a comedy" for w in ("uh", "ok", "so")],
    )
    assert parse_genres((both, 0.28), *((text, 0.24) for text in comedies)) == {"comedy"}
    assert parse_genres((both, 0.7), (comedies[0], 0.3)) == {"comedy", "western"}


def test_a_batch_parses_a_repeated_hypothesis_once(pipeline, monkeypatch):
    nbest = make_nbest_record(("play Alien", 0.6), ("find Alien", 0.4))
    other, plain = (
        make_nbest_record(("find Alien", 0.7), ("a comedy", 0.3)),
        Record(text="play Alien"),
    )
    items = [nbest, other, nbest, nbest.replace(state="ask"), plain, plain]
    intents = [None, None, "find_movie", None, None, None]
    pins = [[], [], [], [], [], [Pin("actor", 5, 10)]]
    single_parses = [
        pipeline.parse(item, intent=intent, pins=item_pins)
        for item, intent, item_pins in zip(items, intents, pins, strict=True)
    ]
    predict, sizes = Router.predict, []

    def record_batch_size(router, records, *arguments, **options):
        sizes.append(len(records))
        return predict(router, records, *arguments, **options)

    monkeypatch.setattr(Router, "predict", record_batch_size)
    batched_parses = pipeline.parse_many(items, intents=intents, pins=pins)
    for single, batched in zip(single_parses, batched_parses, strict=True):
        assert (single.intent.name, single.hypotheses) == (batched.intent.name, batched.hypotheses)
        assert single.intent.probability == pytest.approx(batched.intent.probability, abs=1e-4)
        assert [(s.type, s.text) for s in single.slots] == [(s.type, s.text) for s in batched.slots]
    # Of ten hypotheses, only one repeats with the same intent, state and pins.
    assert sizes == [9]


def test_parsing_never_pauses_the_garbage_collector(pipeline):
    states = set()
    sys.setprofile(lambda *_: states.add(gc.isenabled()))
    try:
        pipeline.parse("a comedy")
        pipeline.tagger_.predict(["a comedy"])
    finally:
        sys.setprofile(None)
    assert states == {True}


def test_a_batch_may_mix_texts_nbest_lists_and_pins(pipeline):
    nbest_record = make_nbest_record(("play Alien", 0.6), ("play Aliens", 0.4))
    items, pins = ["a comedy", nbest_record, nbest_record], [[], [], [Pin("actor", 5, 10)]]
    plain, summed, pinned = pipeline.parse_many(
        items, pins=pins, intents=[None, "find_movie", None]
    )
    assert plain.hypotheses is pinned.hypotheses is None
    assert (summed.intent.name, len(summed.hypotheses)) == ("find_movie", 2)
    assert [(slot.type, slot.text) for slot in pinned.slots] == [("actor", "Alien")]


def test_a_large_lattice_is_pruned_and_a_cycle_is_rejected(pipeline):
    arcs = [[n, n + 1, word, score] for n in range(40) for word, score in [("a", 0.0), ("b", -1.0)]]
    parse = pipeline.parse({"lattice": {"arcs": [*arcs, [40, 41, "comedy", 0.0]]}})
    assert len(parse.hypotheses) == pipeline.weigher_.max_hypotheses
    assert parse.hypotheses[0].text == "a " * 40 + "comedy"
    assert parse.hypotheses[0].probability == pytest.approx(1 / (1 + 31 / np.e))
    for invalid in {"nbest": []}, {"lattice": {"arcs": [*arcs, [9, 3, "c", 0.0]]}}:
        with pytest.raises(DataError):
            pipeline.parse(invalid)


def test_a_dialogue_takes_hypotheses(pipeline):
    dialogue = Dialogue(pipeline)
    dialogue.say("find me a western")
    nbest_record = make_nbest_record(
        ("with", 0.4), ("with Clint Eastwood", 0.3), ("starring Clint Eastwood", 0.3)
    )
    reply = dialogue.say(nbest_record)
    assert reply.kind == "refined"
    assert {"western", "Clint Eastwood"} <= {slot.text for slot in reply.request.slots}


def test_scores_are_by_value_and_count_the_recognisers_errors(pipeline):
    text, slots = "find a western", [{"type": "genre", "start": 7, "end": 14}]
    gold = {"text": text, "slots": slots, "facets": {"genre": ["western", "war"]}}
    shifted = gold | {"nbest": ["Find me a western!", text]}
    misrecognized = gold | {"nbest": [("find a comedy", 0.0), ("find comedy", -9.0)]}
    scores = evaluate(pipeline, [shifted, misrecognized, gold | {"nbest": [text]}])
    assert scores.slot_f1 == pytest.approx(2 / 3)
    assert scores.facet_precision == {"genre": pytest.approx(2 / 3)}
    assert scores.facet_recall == {"genre": pytest.approx(2 / 6)}
    assert (scores.word_error, scores.oracle_word_error) == pytest.approx((2 / 9, 1 / 9))
    assert (scores.sentence_error, scores.oracle_sentence_error) == pytest.approx((2 / 3, 1 / 3))
    assert scores.character_error == pytest.approx((2 + 6) / 36)  # "me", and western to comedy
    assert evaluate(pipeline, [{"nbest": [text], "slots": slots}]).word_error is None

    repeated = {
        "text": "western? no, uh, western",
        "slots": [{"type": "genre", "start": 0, "end": 7}],
    }
    stub = copy.copy(pipeline)
    stub.parse_many = lambda _: [
        pipeline.parse(repeated, pins=[Pin(None, 0, 7), Pin("genre", 17, 24)])
    ]
    assert [evaluate(stub, [repeated], by_value=flag).slot_recall for flag in (False, True)] == [
        0,
        1,
    ]


ASR_CONFUSIONS = {"thai": "tie", "greek": "creek", "korean": "career", "indian": "engine"}


def simulate_calls():
    """Simulate calls with misrecognized foods, overconfident scores and a state-dependent "yes"."""
    rng, records = np.random.default_rng(0), []
    for n in range(160):
        food, distractor = rng.choice(list(ASR_CONFUSIONS), 2, replace=False).tolist()
        texts = [f"i want {ASR_CONFUSIONS[name]} food" for name in (food, distractor)]
        order = -1 if rng.random() < 0.25 else 1
        nbest = list(zip(texts[::order], (0.0, -20.0), strict=True))
        fields = {"facets": {"food": [food]}, "call": n // 4}
        records.append(Record(text=f"i want {food} food", intent="inform", nbest=nbest, **fields))
        confirmation = {"text": "yes", "nbest": [("yes", 0.0)], "state": f"confirm-{food}"}
        records.append(Record(**confirmation, intent="affirm", **fields))
    return records


@pytest.fixture(scope="module")
def nbest_pipeline():
    return Pipeline().fit(simulate_calls())


def test_training_on_hypotheses_learns_asr_confusions_and_the_dialogue_state(
    nbest_pipeline, tmp_path
):
    assert nbest_pipeline.interpreter_.uses_hypotheses_
    nbest_pipeline.save(tmp_path / "model")
    for food, asr_word in ASR_CONFUSIONS.items():
        nbest_record = Record(nbest=[f"i want {asr_word} food", "i want food"])
        for record in nbest_record, Record(text="yes", state=f"confirm-{food}"):
            parse = load(tmp_path / "model").parse(record, explain=True)
            assert parse == nbest_pipeline.parse(record, explain=True)
            [value], [explanation] = parse.facets["food"], parse.explanations["food"]
            assert value.value == food
            log_odds = np.log(value.probability / (1 - value.probability))
            assert sum(reason.logit for reason in explanation.reasons) == pytest.approx(
                log_odds, abs=1e-2
            )


def test_nbest_slot_probabilities_allow_for_a_value_that_no_hypothesis_has():
    """The recogniser outputs "thai" for both foods, so that value is correct half the time."""
    hypotheses = ["i want thai food", "want thai food"]
    records = [
        Record(
            text=f"i want {food} food",
            slots=[{"type": "food", "start": 7, "end": 7 + len(food)}],
            nbest=hypotheses,
        )
        for food in ["thai", "greek"] * 150
    ]
    pipeline = Pipeline().fit(records)
    [slot] = pipeline.parse({"nbest": hypotheses}).slots
    assert slot.probability == pytest.approx(0.5, abs=3 * 0.5 / 100**0.5)  # 100 are held out
    pipeline.heard_slots_ = None
    assert pipeline.parse({"nbest": hypotheses}).slots[0].probability > 0.9


def test_an_nbest_model_treats_a_lattice_as_the_list_of_its_paths(nbest_pipeline):
    nbest = [(" ".join(words), score) for words, score in enumerate_paths()]
    from_nbest, from_lattice = (
        nbest_pipeline.interpreter_.predict_proba(
            [nbest_pipeline.weigher_.rescore_record(Record(**fields))]
        )["food"]
        for fields in ({"nbest": nbest}, {"lattice": {"arcs": ARCS}})
    )
    assert from_nbest == pytest.approx(from_lattice, abs=1e-5)
    assert nbest_pipeline.parse({"nbest": ["tie food"]}) == nbest_pipeline.parse("tie food")


@pytest.fixture
def run(capsys):
    def run_command(*arguments, stream="out"):
        with pytest.raises(SystemExit) as exit_info:
            main(list(map(str, arguments)))
        assert not exit_info.value.code
        return getattr(capsys.readouterr(), stream)

    return run_command


def test_the_commands_read_an_slf_file_at_another_scale(run, model_file, tmp_path):
    slf, data = tmp_path / "turn.slf", tmp_path / "turn.jsonl"
    slf.write_text("N=2 L=2\nJ=0 S=0 E=1 W=western a=-300\nJ=1 S=0 E=1 W=comedy a=-305\n")
    for options, scale in ([], 1), (["--scale", 0.1], 0.1):
        parse = json.loads(run("parse", model_file, "--input", slf, "--json", *options))
        weights = [hypothesis["probability"] for hypothesis in parse["hypotheses"]]
        assert weights == pytest.approx(softmax([0, -5 * scale]))
    assert "--input" in run("parse", model_file, slf, stream="err")
    with pytest.raises(SystemExit, match="--scale must be finite"):
        main(["parse", str(model_file), "a western", "--scale", "nan"])

    # Two identical hypotheses outweigh a higher-scoring one only at a low scale.
    nbest = [("a western", 0.0), ("a comedy", -5.0), ("a comedy", -5.0)]
    write_records([Record(text="a comedy", nbest=nbest)], data)
    for options, errors in ([], 1), (["--scale", 0.1], 0):
        scores = json.loads(run("evaluate", model_file, data, "--json", *options))
        assert scores["sentence_error"] == errors


def test_the_commands_fit_the_scale_on_validation_calls(run, tmp_path):
    data, model, records = tmp_path / "calls.jsonl", tmp_path / "model", []
    for record in simulate_calls()[::2]:
        nbest = [entry.model_dump() for entry in record.nbest]
        for food, asr_word in ASR_CONFUSIONS.items():
            nbest = [entry | {"text": entry["text"].replace(asr_word, food)} for entry in nbest]
        records.append(Record(text=record.text, intent=record.text, nbest=nbest, call=record.call))
    write_records(records, data)
    run("train", data, "-o", model, "--transcripts")
    # The top hypothesis is correct with probability 0.75, so 20 * scale is near log 3.
    assert 0.02 < load(model).weigher_.scale_ < 0.12
    first = json.loads(run("parse", model, "--input", data, "--json").splitlines()[0])
    assert first["text"] == first["hypotheses"][first["hypothesis"]]["text"]
    assert 0.55 < first["intent"]["probability"] < 0.9
    scores = json.loads(run("evaluate", model, data, "--json"))
    assert scores["intent_accuracy"] == pytest.approx(1 - scores["sentence_error"])
    assert "heard" in run("parse", model, "--input", data)


@pytest.mark.parametrize(
    "tagger", [SemiCRFTagger(), pytest.param(HMMTagger(), marks=pytest.mark.full)]
)
def test_a_tagger_learns_misrecognized_slots_only_from_hypotheses(tagger):
    records = [
        make_nbest_record(
            (f"{prefix} {asr_word} food", 0.6),
            (f"{prefix} {asr_word} foot", 0.4),
            text=f"{prefix} {food} food",
            slots=[{"type": food, "start": 5, "end": 5 + len(food)}],
        )
        for food, asr_word in ASR_CONFUSIONS.items()
        for prefix in ("want", "find", "some", "like") * 4
    ]
    weigher = HypothesisWeigher(1, 1)
    for use_nbest in False, True:
        model = Pipeline(tagger=tagger, weigher=weigher, train_on_hypotheses=use_nbest).fit(records)
        types = [
            [slot.type for slot in model.parse(f"want {w} food").slots]
            for w in ASR_CONFUSIONS.values()
        ]
        assert (types == [[food] for food in ASR_CONFUSIONS]) == use_nbest


@pytest.mark.full
def test_an_nbest_model_still_learns_from_documents():
    documents = [{"text": f"noodles with {word}", "facets": {"food": ["thai"]}} for word in "abc"]
    documents += [{"text": f"feta and {word}", "facets": {"food": ["greek"]}} for word in "abc"]
    interpreter = Pipeline().fit(simulate_calls(), documents).interpreter_
    nbest_record = make_nbest_record(("noodles", 0.5), ("feta", 0.5))
    scores = interpreter.transform([nbest_record, "noodles", "feta"])["food"].average_draws()
    for name in "tree/documents", "retrieval/documents", "lm/documents":
        combined, first, second = scores[name]
        assert first != pytest.approx(second, abs=1e-3)
        assert combined == pytest.approx((first + second) / 2, abs=1e-4)
