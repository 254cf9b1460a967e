"""Joint prediction of intents, slots and values by the pipeline."""

from dataclasses import replace
from datetime import datetime

import pytest
from support.utterances import BOOKINGS, ERRANDS, make_record

import slu_prob
from slu_prob import Catalogue, DataError, Pin, Pipeline, Record, example
from slu_prob.models import FacetInterpreter, ValueResolver
from slu_prob.models.taggers import TAGGERS, MEMMTagger, SemiCRFTagger
from slu_prob.query import TableMapping, create_catalogue


@pytest.fixture(scope="module")
def fitted_pipeline():
    return Pipeline(values=ValueResolver({"city": {"Roma": ["Rome"]}})).fit(ERRANDS)


@pytest.mark.parametrize("has_intents", [True, False])
def test_gold_labels_of_a_record_do_not_affect_its_parse(fitted_pipeline, has_intents):
    model = (
        fitted_pipeline
        if has_intents
        else Pipeline().fit([r.replace(intent=None) for r in ERRANDS])
    )
    mislabelled = [
        make_record("try [contact: Paris]", "email"),
        make_record("try [city: Paris]", "travel"),
    ]
    expected = model.parse("try Paris", k_best=3, alternatives=0.01)
    assert [model.parse(r, k_best=3, alternatives=0.01) for r in mislabelled] == [expected] * 2
    scores = slu_prob.evaluate(model, mislabelled)
    assert scores.slot_recall == 0.5
    assert scores.intent_accuracy == (0.5 if has_intents else None)


def test_out_of_fold_slots_follow_the_predicted_intent(monkeypatch):
    tagged_records, tag = [], SemiCRFTagger.tag

    def record_call(self, records, *arguments, **options):
        tagged_records.extend(records)
        return tag(self, records, *arguments, **options)

    monkeypatch.setattr(SemiCRFTagger, "tag", record_call)
    # The fold that holds out the last record has no training example of its intent.
    records = [*ERRANDS, make_record("phone [contact: Ann]", "call")]
    records = [r.replace(facets={"urgent": []}) for r in records]
    Pipeline(interpreter=FacetInterpreter(["slot_type"], n_folds=2)).fit(records)
    assert all(r.slots is None for r in tagged_records)
    intents = {r.intent for r in tagged_records if r.text == "phone Ann"}
    assert intents
    assert intents <= {"email", "travel"}


def test_the_dialogue_state_disambiguates_a_number():
    model = Pipeline().fit(BOOKINGS)
    records = [Record(text="two", state=f"ask_{kind}") for kind in ("seats", "time", "floor")]
    assert [
        (parse.intent.name, *((slot.type, slot.value) for slot in parse.slots))
        for parse in model.parse_many(records)
    ] == [("book", ("seats", 2)), ("book", ("time", "02:00")), ("lift", ("floor", "two"))]


@pytest.mark.parametrize("tagger", TAGGERS)
def test_three_examples_of_one_intent(tagger):
    records = [make_record(f"play [genre: {genre}]", "music") for genre in ("jazz", "rock", "soul")]
    parse = Pipeline(tagger=TAGGERS[tagger]()).fit(records).parse("play jazz")
    assert (parse.intent.name, parse.intent.probability) == ("music", 1)
    assert [(slot.type, slot.text) for slot in parse.slots] == [("genre", "jazz")]


def test_frames_and_alternatives_contain_both_interpretations(fitted_pipeline):
    parse = fitted_pipeline.parse("try Paris", k_best=4, alternatives=0.1)
    top = {(frame.intent, *(slot.type for slot in frame.slots)) for frame in parse.frames[:2]}
    assert top == {("email", "contact"), ("travel", "city")}
    probabilities = [frame.probability for frame in parse.frames]
    assert probabilities == sorted(probabilities, reverse=True)
    assert {slot.type for slot in parse.slots + parse.alternatives} == {"contact", "city"}
    assert not set(parse.slots) & set(parse.alternatives)


def test_intents_and_pins_stay_aligned_across_batches(fitted_pipeline):
    pins = [[], [], [Pin("city", 4, 9)], [Pin("contact", 4, 9)]]
    parses = fitted_pipeline.parse_many(
        ["try Paris"] * 4, batch_size=3, intents=["travel", "email", None, None], pins=pins
    )
    assert [parse.slots[0].type for parse in parses] == ["city", "contact"] * 2
    for count in 1, 3:
        with pytest.raises(DataError, match="one entry for each"):
            list(fitted_pipeline.parse_many(["try Paris"] * 2, intents=["email"] * count))


def test_a_saved_synonym_reaches_the_query(fitted_pipeline, tmp_path):
    fitted_pipeline.save(tmp_path / "model")
    create_catalogue(tmp_path / "db", [{"city": "Roma"}, {"city": "Romeoville"}])
    with Catalogue(tmp_path / "db") as cities:
        parse = slu_prob.load(tmp_path / "model").parse("visit Rome", cities)
    assert (parse.slots[0].text, parse.slots[0].value) == ("Rome", "Roma")
    assert parse.rows == [{"city": "Roma"}]


def test_a_time_reaches_the_query_while_a_title_and_a_decade_stay_text(pipeline, tmp_path):
    times = ["2027-01-07 17:00:00", "2027-01-07T17:00", "2027-01-08 17:00:00"]
    rows = [{"title": "Yesterday", "year": year, "time": t} for year in (1984, 2019) for t in times]
    create_catalogue(tmp_path / "db", rows)
    pins = [Pin("title", 0, 9), Pin("year", 10, 17), Pin("time", 18, 34)]
    with Catalogue(tmp_path / "db", TableMapping(ignore=("genre",))) as catalogue:
        text, now = "Yesterday the 80s tomorrow at 5 pm", datetime(2027, 1, 6)
        parse = pipeline.parse(text, catalogue, pins=pins, now=now)
    assert [slot.value for slot in parse.slots] == ["Yesterday", "the 80s", "2027-01-07T17:00"]
    assert parse.rows == rows[:2]


@pytest.mark.parametrize("cells", [("Friday", "Monday"), ("2027-01-08", "2027-01-11")])
def test_a_date_value_is_matched_only_against_a_date_column(tmp_path, cells):
    records = [make_record(f"[day: {day}] and [weekday: {day}]") for day in ("Friday", "Monday")]
    rows = [{"day": day, "weekday": "Friday"} for day in cells]
    create_catalogue(tmp_path / "db", rows)
    with Catalogue(tmp_path / "db") as catalogue:
        parse = (
            Pipeline().fit(records).parse("Friday and Friday", catalogue, now=datetime(2027, 1, 6))
        )
    assert [slot.value for slot in parse.slots] == ["2027-01-08", "Friday"]
    assert parse.rows == rows[:1]


def test_requesting_alternatives_changes_no_other_field(pipeline):
    texts = [" ".join(r.text.split()[::-2]) for r in example.utterances()[:200]]
    now = datetime(2027, 1, 6)
    parses = list(pipeline.parse_many(texts, alternatives=0.001, now=now))
    expected = list(pipeline.parse_many(texts, now=now))
    assert [replace(parse, alternatives=None) for parse in parses] == expected
    assert min(slot.probability for parse in parses for slot in parse.alternatives) < 0.01
    for parse in parses:
        spans = [(slot.type, slot.start, slot.end) for slot in parse.slots + parse.alternatives]
        assert len(set(spans)) == len(spans)


@pytest.mark.parametrize(
    ("tagger", "invalid_settings"),
    [
        (
            SemiCRFTagger(patterns=["by {Director}", "(?P<director>lee)"]),
            {"patterns": ["by {typo}"]},
        ),
        (MEMMTagger(source_weights={"rare": 2}), {"source_weights": {"typo": 2}}),
    ],
)
def test_settings_may_name_labels_that_a_fold_lacks(tagger, invalid_settings):
    records = [*ERRANDS, make_record("by [director: Lee]", "email", source="rare")]
    records = [r.replace(facets={"urgent": []}) for r in records]
    interpreter = FacetInterpreter(["slot_type"], n_folds=2)
    model = Pipeline(tagger=tagger, interpreter=interpreter).fit(records)
    assert "director" in model.tagger_.slot_types_
    # Invalid settings are reported even for a tagger that is used only in the folds.
    interpreter.tagger = type(tagger)(**invalid_settings)
    with pytest.raises((ValueError, DataError), match="typo"):
        Pipeline(interpreter=interpreter).fit(records)
