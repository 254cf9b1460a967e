import pytest
from sklearn.base import clone
from support.utterances import make_record

from slu_prob import Dialogue, Pipeline, read_records
from slu_prob.models import Prompter

TRIPS = [
    make_record("a trip for [party: two]", "fly", state="START"),
    make_record("[to: Rome] for [party: two]", "fly", state=["Q1", "OFFER"]),
    make_record("[to: Oslo] for [party: two]", "fly", state="Q1"),
    make_record("[date: today] for [party: two]", "fly", state="Q2"),
    make_record("fine for [party: two]", "fly", state="OFFER"),
    make_record("scary", "watch", state="Q3", facets={"genre": ["horror"]}),
]


def test_a_state_prompts_for_the_slot_that_is_specific_to_it():
    prompter = Prompter().fit([*TRIPS[:5] * 4, TRIPS[5]])
    assert prompter.states_ == {"to": "Q1", "date": "Q2", "genre": "Q3"}
    assert prompter.needs_ == {"fly": ["to", "date"], "watch": ["genre"]}
    assert prompter.opening_ == ("START",)
    assert prompter.select_prompt("fly", {"to"}) == ("date", "Which date?", ("Q2",))
    assert prompter.select_prompt("fly", {"to", "date"}) is None


def test_equivalent_slots_of_two_services_are_not_both_prompted_for():
    records = [
        make_record(f"[{name}: Rome] [date: today]", "fly", state=f"ask_{name}")
        for name in ("city", "town")
    ]
    assert Prompter().fit(records * 20).select_prompt("fly", {"town"}) is None
    # Four records are too few to infer that the two slots are mutually exclusive.
    assert Prompter().fit(records * 2).select_prompt("fly", {"town"}).name == "city"
    configured = Prompter(needs={"fly": ["town", "city"]})
    assert configured.fit(records * 20).select_prompt("fly", {"town"}).name == "city"


def test_settings_override_learned_values():
    template = Prompter({"to": "OFFER"}, {"fly": ["party", "to"]}, {"to": "Where?"}, "Q3")
    prompter = clone(template).fit(TRIPS)
    assert prompter.opening_ == ("Q3",)
    assert prompter.select_prompt("fly", {"party"}) == ("to", "Where?", ("OFFER",))


@pytest.mark.parametrize(
    "settings",
    [
        {"states": {"town": "Q1"}},
        {"questions": {"town": "Where?"}},
        {"needs": {"swim": ["to"]}},
        {"needs": {"fly": ["town"]}},
        {"needs": {"fly": "to"}},
    ],
)
def test_unknown_names_are_rejected(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Prompter(**settings).fit(TRIPS)


@pytest.mark.full
def test_flight_slots_are_filled_through_the_corpus_system_acts(corpora):
    dialogue = Dialogue(Pipeline().fit(read_records("corpus:sgd_flights/train")))
    answers = {"departure_date": "next Friday", "destination": "Seattle", "origin": "Boise"}
    reply = dialogue.say("I need to find a one way flight")
    for _ in answers:
        [state] = reply.state
        reply = dialogue.say(answers[state.removeprefix("REQUEST:").removesuffix("_city")])
    assert {s.type.removesuffix("_city"): s.text for s in reply.request.slots} == answers
    assert reply.question is None
