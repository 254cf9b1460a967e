"""Negated slots, excluded values and coordinated values in a restaurant domain."""

from functools import partial
from itertools import cycle, product

import pytest
from support.tagged_records import make_record

from slu_prob import Pipeline, load
from slu_prob.data import Record
from slu_prob.models import ExclusionFinder, FacetInterpreter, ValueResolver
from slu_prob.models.exclusions import english
from slu_prob.models.taggers import Pin, Span

CUISINES = ["thai", "indian", "mexican", "italian", "japanese", "french"]
IMPLIED = {"spicy": CUISINES[:3], "pizza": ["italian"], "sushi": ["japanese"]}
CONSTRAINTS = [
    *((" that is ", (price, "price")) for price in ("cheap", "expensive")),
    *((" in the ", (area, "area")) for area in ("north", "south", "old town square")),
    *((" under ", (f"{n} dollars", "cost")) for n in (10, 20, 35)),
    *((" with ", (amenity, "amenity")) for amenity in ("no smoking", "parking", "a terrace")),
    *((" for ", (day, "day")) for day in ("friday", "monday")),
]


def make_records():
    requests = [((food, "food"), " food", [food]) for food in CUISINES]
    requests += [("something ", word, foods) for word, foods in IMPLIED.items()]
    requests.append(("a ", "place", []))
    prefixes = cycle(["i want ", "find me ", ""])
    return [
        make_record(next(prefixes), *request, *constraint, facets={"cuisine": foods})
        for (*request, foods), constraint in product(requests, [(), *CONSTRAINTS])
    ]


@pytest.fixture(scope="module")
def slot_pipeline():
    return Pipeline().fit(record | {"facets": {}} for record in make_records())


@pytest.fixture(scope="module")
def facet_pipeline():
    interpreter = FacetInterpreter(["lexical", "linear"], n_folds=2)
    return Pipeline(interpreter=interpreter).fit(make_records())


def format_slots(parse):
    return ["-" * slot.negated + slot.text for slot in parse.slots]


def get_cuisines(facets):
    return {choice.value for choice in facets["cuisine"] if choice.probability > 0.5}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("it's not expensive", ["-expensive"]),
        ("a place that is not cheap in the north", ["-cheap", "north"]),
        (
            "thai food but not in the old town square or the south",
            ["thai", "-old town square", "-south"],
        ),
        ("a place not located in the north", ["-north"]),
        ("thai food outside the north", ["thai", "-north"]),
        ("a place without parking", ["-parking"]),
        ("a place with no smoking", ["no smoking"]),
        ("Anything but Thai food", ["-Thai"]),
        ("no thai food", ["-thai"]),
        ("no greasy thai food", ["-thai"]),
        ("i do not really enjoy thai food", ["-thai"]),
        ("no thai, french", ["-thai", "-french"]),
        ("no thai, cheap", ["-thai", "cheap"]),
        ("no i want thai food", ["thai"]),
        ("no no the thai place", ["thai"]),
        ("uh no in the north", ["north"]),
        ("no make it for friday", ["friday"]),
        ("no thanks find me thai food", ["thai"]),
        ("no not thai food", ["-thai"]),
        ("thai food not under 20 dollars", ["thai", "20 dollars"]),
        ("i don't want anything under 20 dollars", ["-20 dollars"]),
        ("nothing priced under 20 dollars", ["-20 dollars"]),
    ],
)
def test_slots_are_negated_without_facets(slot_pipeline, text, expected):
    assert format_slots(slot_pipeline.parse(text)) == expected


def test_an_nbest_list_has_negated_slots(slot_pipeline):
    nbest = Record(nbest=[("not in the north", -0.1), ("not in the north uh", -1.0)])
    assert format_slots(slot_pipeline.parse(nbest)) == ["-north"]


def test_a_pin_keeps_a_cue_in_its_slot(slot_pipeline):
    parse = slot_pipeline.parse("not cheap", pins=[Pin("price", 0, 9)])
    assert format_slots(parse) == ["not cheap"]


def test_a_model_file_without_a_finder_negates_slots(slot_pipeline, tmp_path):
    slot_pipeline.save(path := tmp_path / "model.slu")
    pipeline = load(path)
    pipeline.exclusions_ = None
    assert format_slots(pipeline.parse("no thai food in the north")) == ["-thai", "north"]


def test_a_cue_is_pinned_only_in_a_closed_slot_type(slot_pipeline):
    build_cue_pins = partial(slot_pipeline.exclusions_.build_cue_pins, predict_spans=None)
    assert build_cue_pins("not cheap", [Span("price", 0, 9, 0.9)]) == [Pin(None, 0, 3)]
    assert build_cue_pins("no music", [Span("amenity", 0, 8, 0.9)]) == []


@pytest.mark.parametrize(
    ("text", "is_negated"),
    [
        ("no later than 1985", False),
        ("nothing older than 1990", False),
        ("one that is not more than twenty", False),
        ("not before next friday", False),
        ("nothing over $20", False),
        ("flight no 1234", False),
        ("i don't want anything older than 1990", True),
        ("one that isn't more than 20", True),
        ("no 1980s", True),
    ],
)
def test_a_negator_that_belongs_to_a_quantity_is_no_cue(text, is_negated):
    start = text.rindex(" ") + 1
    [part] = ExclusionFinder().fit([]).separate([text], spans=[[Span("x", start, len(text), 1)]])
    assert part.is_negated(start, len(text)) == is_negated


def test_a_comparator_without_a_quantity_does_not_disable_the_cue():
    [part] = ExclusionFinder().fit([]).separate(["no post apocalyptic films"])
    assert part.is_negated(3, 19)


@pytest.mark.parametrize(
    ("training_text", "settings", "is_negated"),
    [
        ("quero reservar uma mesa para dois em um restaurante perto de casa", {}, False),
        ("i want to book a table for two at some place near my house", {}, True),
        ("quiero reservar una mesa para dos en un sitio cerca de casa", {"cues": ["no"]}, True),
    ],
)
def test_the_default_cue_no_applies_only_to_english(training_text, settings, is_negated):
    [part] = ExclusionFinder(**settings).fit([training_text]).separate(["pizza no centro"])
    assert part.is_negated(9, 15) == is_negated


@pytest.mark.parametrize(
    ("text", "requested", "excluded"),
    [
        ("thai or italian", "thai italian", ""),
        ("french food or maybe japanese", "french japanese", ""),
        ("i want french thai or italian food", "french thai italian", ""),
        ("sushi or pizza", "japanese italian", ""),
        ("french or italian but no sushi", "french italian", "japanese"),
        ("not french or italian", "", "french italian"),
        ("something spicy", "thai indian mexican", ""),
        ("nothing spicy", "", "thai indian mexican"),
        ("no i want french food", "french", ""),
    ],
)
def test_every_value_of_a_phrase_or_list_is_found(facet_pipeline, text, requested, excluded):
    parse = facet_pipeline.parse(text)
    assert get_cuisines(parse.facets) == set(requested.split())
    assert get_cuisines(parse.excluded) == set(excluded.split())


@pytest.mark.parametrize(
    "text",
    ["somewhere not expensive", "food not in the north", "i don't want anything under 20 dollars"],
)
def test_a_negated_slot_of_another_type_gives_no_facet_value(facet_pipeline, text):
    parse = facet_pipeline.parse(text)
    assert [slot.negated for slot in parse.slots] == [True]
    assert parse.facets == parse.excluded == {"cuisine": []}


def test_a_negated_phrase_trains_every_value_that_it_excludes():
    records = [
        {"text": "a curry", "facets": {"cuisine": ["thai"]}},
        {"text": "nothing spicy or french", "excluded": {"cuisine": ["french", "indian", "thai"]}},
    ]
    *_, spicy, french = ExclusionFinder().fit(records).lessons(records)
    assert spicy.facets == {"cuisine": ("indian", "thai")}
    assert french.facets == {"cuisine": ("french",)}


@pytest.mark.parametrize(
    ("text", "requested", "excluded"),
    [
        ("no french, italian", "", "french italian"),
        ("no french, italian please", "italian", "french"),
        ("not french, italian", "italian", "french"),
        ("without parking, italian", "italian", ""),
        ("no greasy italian food", "", ""),
        ("no big greasy oily italian food", "", ""),
        ("no damn italian food", "", "italian"),
        ("i don't enjoy italian food", "", "italian"),
        ("no spicy thai food", "", "thai"),
        ("a french-free place", "", "french"),
        ("nothing where they serve raw fish as sushi", "", "japanese"),
    ],
)
def test_the_scope_of_a_cue_is_never_requested(facet_pipeline, text, requested, excluded):
    parse = facet_pipeline.parse(text)
    assert get_cuisines(parse.excluded) == set(excluded.split())
    assert get_cuisines(parse.facets) == set(requested.split())
    assert {s.text for s in parse.slots if s.type == "food" and not s.negated} <= {requested}


def test_a_restricted_value_is_reported_as_unmatched(facet_pipeline):
    parse = facet_pipeline.parse("no greasy italian food")
    assert parse.slots == []
    assert [(entry.name, entry.text) for entry in parse.unmatched] == [
        ("cuisine", "greasy italian")
    ]


def test_a_coordinated_value_has_its_single_item_probability(facet_pipeline):
    def get_probabilities(text):
        return {c.value: c.probability for c in facet_pipeline.parse(text).facets["cuisine"]}

    combined = get_probabilities("i want french or italian food")
    expected = get_probabilities("i want french food") | get_probabilities("i want italian food")
    assert combined == pytest.approx(expected)


def test_a_list_of_names_in_a_title_is_no_list_of_values():
    titles = ["thai and french", "french or thai", "thai", "french"]
    records = [
        *(
            {"text": f"read the book {t} {n}", "facets": {"cuisine": []}}
            for t in titles
            for n in "xyz"
        ),
        *(
            {"text": f"eat {t} food {n}", "facets": {"cuisine": [t]}}
            for t in titles[2:]
            for n in "xyz"
        ),
    ]
    interpreter = FacetInterpreter(["lexical", "linear"], n_folds=3)
    parse = Pipeline(interpreter=interpreter).fit(records).parse("read the book french and thai")
    assert parse.facets == {"cuisine": []}


@pytest.mark.parametrize(
    ("language", "text", "is_negated"),
    [
        ("de", "eine Komödie ohne [Horror]", True),
        ("de", "alles außer Krieg oder [Horror]", True),
        ("de", "[Horror] mag ich nicht", True),
        ("de", "ich mag [Horror] nicht", True),
        ("de", "ich mag [Horror] nicht so sehr, lieber Drama", True),
        ("de", "ich mag Drama nicht, aber [Horror]", False),
        ("de", "[Horror] und nicht so viel Drama", False),
        ("nl", "ik wil [horror] niet", True),
        ("de", "kein Drama, sondern [Horror]", False),
        ("de", "Ohne viel [Grusel]", True),
        ("en", "[Horror] is not my thing", True),
        ("de", "nicht mehr als [20 Euro]", False),
        ("nl", "ik wil geen [horror]", True),
        ("nl", "waarom geen [horror]", False),
        ("fr", "je ne veux pas de film d’[horreur]", True),
        ("fr", "non une [comédie]", False),
        ("fr", "pas de drame je veux une [comédie]", False),
        ("es", "no quiero películas de [terror]", True),
        ("es", "no, una [comedia]", False),
        ("it", "non voglio un film [horror]", True),
        ("it", "no una [commedia]", False),
        ("pt", "uma comédia sem [terror]", True),
        ("pt", "pizza no [centro]", False),
    ],
)
def test_default_cues_follow_the_language(language, text, is_negated):
    start, end = text.index("["), text.index("]") - 1
    text = text.replace("[", "").replace("]", "")
    finder = ExclusionFinder().fit([], language=language)
    [part] = finder.separate([text], spans=[[Span("x", start, end, 1)]])
    assert part.is_negated(start, end) == is_negated


def test_the_value_language_selects_the_cues_of_a_saved_pipeline(tmp_path):
    records = [
        make_record(prefix, (genre, "genre"))
        for prefix, genre in product(
            ["ich will ", "etwas mit ", "zeig mir "], ["Horror", "Krieg", "Musik"]
        )
    ]
    Pipeline(values=ValueResolver(language="de")).fit(records).save(path := tmp_path / "de.slu")
    assert format_slots(load(path).parse("etwas ohne Horror")) == ["-Horror"]


@pytest.mark.parametrize("cues", [english.CUES, ["!"], ["Außer", "pas d'"]])
def test_the_fast_search_finds_every_cue(cues):
    texts = ["thai food", *(f"Food,{cue.upper()} thai" for cue in cues), "I can find it"]
    finder = ExclusionFinder(cues=cues).fit([])
    expected = [row for row, part in enumerate(finder.separate(texts)) if part.cues]
    assert finder.find_negated_texts(texts) == expected == list(range(1, len(cues) + 1))
