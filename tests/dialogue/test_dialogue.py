import json
import re
import sqlite3
from contextlib import closing
from copy import copy

import pytest
from sklearn.exceptions import NotFittedError
from support.utterances import BOOKINGS, ERRANDS, make_record

import slu_prob
from slu_prob import Catalogue, DataError, Dialogue, Pipeline, example
from slu_prob.dialogue import Request
from slu_prob.dialogue.discourse_markers import extract_content_words, match_choices
from slu_prob.models import Prompter
from slu_prob.results import FacetValue, ScoredSlot


@pytest.fixture
def film_dialogue(pipeline, tmp_path):
    example.create_database(tmp_path / "films.db")
    with Catalogue(tmp_path / "films.db") as catalogue:
        yield Dialogue(pipeline, catalogue)


@pytest.fixture(scope="module")
def errand_pipeline():
    return Pipeline().fit(ERRANDS)


@pytest.fixture(scope="module")
def booking_pipeline():
    first_turns = [
        make_record(f"{verb} a table", "book", state="START") for verb in ("book", "reserve")
    ]
    return Pipeline().fit(BOOKINGS + first_turns * 4)


def run_turns(dialogue, *turns):
    return [dialogue.say(turn) for turn in turns][-1]


def get_slots(reply):
    return {slot.type: slot.text for slot in reply.request.slots if not slot.negated}


def get_genres(facets):
    return [genre.value for genre in facets["genre"]]


def test_follow_ups_filter_the_rows(film_dialogue):
    reply = run_turns(film_dialogue, "find me a scary movie", "from the 80s", "no comedies")
    assert reply.kind == "refined"
    assert get_genres(reply.request.facets) == ["horror"]
    assert get_genres(reply.request.excluded) == ["comedy"]
    assert reply.rows
    for row in reply.rows:
        assert row["year"] // 10 == 198
        assert "horror" in row["genre"]
        assert "comedy" not in row["genre"]
    json.dumps(reply.to_dict())


def test_a_later_value_replaces_an_earlier_one_and_removes_its_exclusion(film_dialogue):
    turns = "a scary movie from the 80s", "no comedies", "what about the 90s", "make it a comedy"
    reply = run_turns(film_dialogue, *turns, "with Bill Murray")
    assert get_slots(reply) == {"year": "the 90s", "genre": "comedy", "actor": "Bill Murray"}
    assert get_genres(reply.request.excluded) == []
    assert [row["title"] for row in reply.rows] == ["Groundhog Day"]


def test_an_exclusion_removes_a_requested_value(film_dialogue):
    reply = run_turns(
        film_dialogue, "a scary movie with Tom Hanks", "no horror", "without Tom Hanks"
    )
    assert (get_slots(reply), get_genres(reply.request.facets)) == ({}, [])
    assert reply.rows
    assert not any("Tom Hanks" in row["actor"] or "horror" in row["genre"] for row in reply.rows)


def test_a_low_probability_facet_does_not_replace_an_explicit_one():
    explicit = Request(facets={"genre": [FacetValue("horror", 0.9)]})
    implicit = Request(facets={"genre": [FacetValue("comedy", 0.5)]})
    assert get_genres(explicit.merge_turn(implicit).facets) == ["horror"]
    assert get_genres(Request().merge_turn(implicit).facets) == ["comedy"]


@pytest.mark.parametrize("follow_up", ["from the 90s", "starring Tom Hanks", "no horror"])
def test_a_fragment_inherits_the_intent_from_the_context(film_dialogue, follow_up):
    assert film_dialogue.pipeline.parse(follow_up).intent.name != "play_movie"
    reply = run_turns(film_dialogue, "play a thriller", follow_up)
    assert (reply.kind, reply.request.intent) == ("refined", "play_movie")
    assert get_slots(reply)["genre"] == "thriller"


def test_a_new_intent_resets_the_request_unless_it_has_an_anaphor(film_dialogue):
    reply = run_turns(film_dialogue, "find me a scary movie from the 80s", "who directed Alien")
    assert (reply.kind, reply.request.intent) == ("started", "movie_info")
    assert (get_slots(reply), get_genres(reply.request.facets)) == ({"title": "Alien"}, [])
    reply = film_dialogue.say("play it")
    assert (reply.request.intent, get_slots(reply)) == ("play_movie", {"title": "Alien"})


@pytest.mark.parametrize(
    ("text", "keeps_year"),
    [
        ("find a comedy", False),
        ("I'd like a movie with Tom Hanks", False),
        ("Could you show me westerns?", False),
        ("must have Tom Hanks", True),
        ("I want one with Tom Hanks", True),
        ("find a comedy instead", True),
        ("preferably with Tom Hanks", True),
        ("I don't want comedies", True),
    ],
)
def test_only_a_complete_sentence_with_the_same_intent_resets_the_request(
    film_dialogue, text, keeps_year
):
    reply = run_turns(film_dialogue, "find me a scary movie from the 80s", text)
    assert (reply.kind == "refined", "year" in get_slots(reply)) == (keeps_year, keeps_year)


@pytest.mark.parametrize("needs", [["genre"], ["year"]])
def test_a_sentence_refines_if_it_answers_a_prompt_or_lacks_a_required_slot(pipeline, needs):
    prompting_pipeline = copy(pipeline)
    prompting_pipeline.prompter_ = Prompter(needs={"find_movie": needs}).fit(example.utterances())
    reply = run_turns(Dialogue(prompting_pipeline), "find me a movie from the 80s", "find a comedy")
    assert get_slots(reply) == {"year": "the 80s", "genre": "comedy"}


@pytest.mark.parametrize(
    "turns",
    [
        ["a comedy or a western"],
        ["comedies or westerns from the 60s"],
        ["a comedy", "or a western"],
    ],
)
def test_alternatives_are_all_queried(film_dialogue, turns):
    reply = run_turns(film_dialogue, *turns)
    assert sorted(get_genres(reply.request.facets)) == ["comedy", "western"]
    assert {"comedy", "western"} <= set(re.findall(r"\w+", str(reply.query.parameters)))


@pytest.mark.parametrize("text", ["qzx vrrp", "?!", ""])
def test_an_out_of_scope_turn_preserves_the_request(film_dialogue, text):
    assert film_dialogue.say(text).request is None
    before = film_dialogue.say("a western").request
    reply = film_dialogue.say(text)
    assert (reply.kind, reply.request) == ("out_of_scope", before)


@pytest.mark.parametrize("answer", ["{}", "travel", "Travel, please", "number {}."])
def test_an_unclear_request_is_reparsed_with_the_selected_intent(errand_pipeline, answer):
    dialogue = Dialogue(errand_pipeline)
    clarification = dialogue.say("try Paris")
    assert (clarification.kind, sorted(clarification.choices), clarification.request) == (
        "unclear",
        ["email", "travel"],
        None,
    )
    assert dialogue.say("7").choices == dialogue.say("qzx").choices == clarification.choices
    reply = dialogue.say(answer.format(clarification.choices.index("travel") + 1))
    assert (reply.request.intent, get_slots(reply), reply.choices) == (
        "travel",
        {"city": "Paris"},
        (),
    )


def test_a_clarification_question_can_be_ignored_or_declined(errand_pipeline):
    reply = run_turns(Dialogue(errand_pipeline), "try Paris", "email Bob")
    assert (get_slots(reply), reply.choices) == ({"contact": "Bob"}, ())
    reply = run_turns(Dialogue(errand_pipeline), "try Paris", "neither")
    assert (reply.request, reply.choices) == (None, ())


def test_the_current_intent_resolves_an_ambiguous_turn(errand_pipeline):
    assert get_slots(run_turns(Dialogue(errand_pipeline), "email Bob", "try Paris")) == {
        "contact": "Paris"
    }


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("the second one", ["PlayMovie"]),
        ("one", ["find_movie"]),
        ("play movie", ["PlayMovie"]),
        ("find_movie", ["find_movie"]),
        ("movie", ["find_movie", "PlayMovie"]),
        ("pl ay", ["PlayMovie"]),  # as "round trip" matches SearchRoundtripFlights
        ("0", []),
        ("third", []),
        ("play Alien", None),
    ],
)
def test_choices_by_number_or_name(answer, expected):
    assert match_choices(answer, ["find_movie", "PlayMovie"]) == expected


def test_only_a_sentence_has_content_words_outside_slots():
    year = [ScoredSlot("year", 0, 3, "80s", "80s", 1)]
    assert extract_content_words("80s, what about it?", year) == []
    assert extract_content_words("80s is what I'm looking for", year) == ["what", "looking"]


def test_questions_set_the_state_that_determines_a_numbers_slot_type(booking_pipeline):
    dialogue = Dialogue(booking_pipeline)
    assert dialogue.state == ("START",)
    replies = [dialogue.say(turn) for turn in ("book a table", "two", "two")]
    assert [(reply.question, reply.state) for reply in replies] == [
        ("Which seats?", ("ask_seats",)),
        ("Which time?", ("ask_time",)),
        (None, ()),
    ]
    assert get_slots(replies[-1]) == {"seats": "two", "time": "two"}


def test_a_question_accepts_an_unknown_word_or_no_preference_but_not_out_of_scope_text(
    booking_pipeline,
):
    dialogue = Dialogue(booking_pipeline)
    reply = run_turns(dialogue, "book a table", "qzx vrrp, wug")
    assert (reply.kind, reply.question) == ("out_of_scope", "Which seats?")
    reply = run_turns(dialogue, "I don't mind", "noon, please")
    assert (get_slots(reply), reply.question) == ({"time": "noon"}, None)


def test_an_unknown_word_fills_the_prompted_slot_regardless_of_the_state(booking_pipeline):
    dialogue = Dialogue(booking_pipeline)
    dialogue.say("book a table")
    dialogue.state = "ask_floor"
    assert get_slots(dialogue.say("dozen")) == {"seats": "dozen"}


def test_the_caller_can_set_the_next_turns_state(booking_pipeline):
    dialogue = Dialogue(booking_pipeline)
    dialogue.state = "ask_floor"
    reply = dialogue.say("two")
    assert (reply.request.intent, get_slots(reply), reply.state) == ("lift", {"floor": "two"}, ())


def test_settings_give_questions_to_data_without_states(tmp_path):
    prompter = Prompter(needs={"travel": ["city"]}, questions={"city": "Where to?"})
    Pipeline(prompter=prompter).fit(ERRANDS).save(tmp_path / "model")
    dialogue = Dialogue(slu_prob.load(tmp_path / "model"))
    assert dialogue.say("visit").question == "Where to?"
    assert get_slots(dialogue.say("Paris")) == {"city": "Paris"}


def test_undo_reverts_drops_and_resets(film_dialogue):
    replies = [
        film_dialogue.say("a western"),
        film_dialogue.say("from the 60s"),
        film_dialogue.drop("genre"),
    ]
    assert (list(get_slots(replies[-1])), get_genres(replies[-1].request.facets)) == (["year"], [])
    film_dialogue.say("qzx")
    assert film_dialogue.reset().request is None
    for previous_reply in reversed(replies):
        undone = film_dialogue.undo()
        assert (undone.request, undone.rows) == (previous_reply.request, previous_reply.rows)
    assert (film_dialogue.undo().request, film_dialogue.undo().kind) == (None, "unchanged")
    with pytest.raises(DataError, match="cannot drop 'year'"):
        film_dialogue.drop("year")


def test_an_order_and_a_limit_refine_the_request_and_persist(film_dialogue):
    def get_years(text):
        return [row["year"] for row in film_dialogue.say(text).rows]

    years = get_years("a western")
    assert get_years("newest first") == sorted(years, reverse=True)
    assert get_years("just the top 3") == sorted(years, reverse=True)[:3]
    assert get_years("show the oldest ones first") == sorted(years)[:3]
    assert get_years("from the 60s") == sorted(y for y in years if y // 10 == 196)[:3]


def test_a_reply_reports_near_misses_and_values_that_the_table_lacks(film_dialogue):
    reply = film_dialogue.say("a comedy with Bill Muray")
    assert [miss.value for miss in reply.near_misses] == ["Bill Murray"]
    assert reply.rows
    reply = film_dialogue.say("with Tom Zanzibar")
    assert (reply.query, reply.rows) == (None, None)
    assert [(entry.name, entry.text) for entry in reply.unmatched] == [("actor", "Tom Zanzibar")]
    assert film_dialogue.drop("actor").rows


def test_a_failing_query_keeps_the_values_for_the_next(film_dialogue, tmp_path):
    def rename_table(old, new):
        with closing(sqlite3.connect(tmp_path / "films.db")) as connection:
            connection.execute(f"ALTER TABLE {old} RENAME TO {new}")

    film_dialogue.say("a western")
    rename_table("films", "gone")
    failed = film_dialogue.say("from the 60s")
    assert failed.rows is None
    assert "no such table" in failed.error
    rename_table("gone", "films")
    assert {row["year"] // 10 for row in film_dialogue.say("no comedies").rows} == {196}


def test_an_interrupted_turn_changes_nothing(film_dialogue, monkeypatch):
    def raise_interrupt(query):
        raise KeyboardInterrupt

    before = film_dialogue.say("a western").request
    monkeypatch.setattr(film_dialogue.catalogue, "rows", raise_interrupt)
    for action in lambda: film_dialogue.say("from the 60s"), lambda: film_dialogue.drop("genre"):
        with pytest.raises(KeyboardInterrupt):
            action()
    assert film_dialogue.request == before


def test_a_model_without_intents_has_one_topic():
    dialogue = Dialogue(Pipeline().fit([utterance.replace(intent=None) for utterance in ERRANDS]))
    assert get_slots(run_turns(dialogue, "visit Rome", "email Bob")) == {
        "city": "Rome",
        "contact": "Bob",
    }
    with pytest.raises(NotFittedError):
        Dialogue(Pipeline())
