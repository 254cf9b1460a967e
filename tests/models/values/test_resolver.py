import re
import subprocess
import sys
from datetime import datetime, timedelta, timezone

import pytest
from sklearn.exceptions import NotFittedError

from slu_prob.models import ValueResolver

WEDNESDAY = datetime(2027, 1, 6, 9, 4)


def make_slot_record(slot_type, text, weight=1.0, **extra):
    span = {"type": slot_type, "start": 0, "end": len(text), **extra}
    return {"text": text, "slots": [span], "weight": weight}


def fit_resolver(*slot_types, **settings):
    return ValueResolver(**settings).fit(
        [make_slot_record(slot_type, "x") for slot_type in slot_types]
    )


def test_synonyms_ignore_case_and_spacing_and_apply_only_to_their_type():
    model = fit_resolver("city", "team", synonyms={"city": {"New York": ["NY", "the Big Apple"]}})
    for text in "ny", "The  big apple", "new york":
        assert model.resolve("city", text) == "New York"
    assert model.resolve("city", "Albany") == "Albany"
    assert model.resolve("team", "NY") == "NY"


def test_the_highest_weight_training_value_is_used_unless_a_synonym_is_listed():
    records = [
        make_slot_record("city", "LA", value="Louisiana"),
        make_slot_record("city", "la", 0.7, value="Los Angeles"),
        make_slot_record("city", "La", 0.7, value="Los Angeles"),
    ]
    model = ValueResolver().fit(records)
    assert [model.resolve("city", t) for t in ("LA", "los angeles")] == ["Los Angeles"] * 2
    with_synonyms = ValueResolver({"city": {"Lagos": ["LA"]}}).fit(records)
    assert with_synonyms.resolve("city", "LA") == "Lagos"


def test_training_values_determine_the_kind_and_dates_are_not_memorised():
    records = [
        make_slot_record("departure", "tomorrow", value="2020-05-02"),
        make_slot_record("table", "four", value=4),
        make_slot_record("title", "Alien", value=348),
    ]
    model = ValueResolver().fit(records)
    assert model.resolve("departure", "tomorrow", WEDNESDAY) == "2027-01-07"
    assert model.resolve("table", "six") == 6
    assert [model.resolve("title", text) for text in ("alien", "1917")] == [348, "1917"]


@pytest.mark.parametrize("value", [{"from": 1}, float("nan"), WEDNESDAY])
def test_a_value_that_is_no_string_or_number_is_reported(value, caplog):
    assert (
        ValueResolver().fit([make_slot_record("city", "NY", value=value)]).resolve("city", "NY")
        == "NY"
    )
    assert "ignored" in caplog.text


@pytest.mark.parametrize("slot_type", ["title", "phone_number", "time_zone", "update", "message"])
def test_other_slot_types_remain_text_for_any_value(slot_type):
    texts = ["Yesterday", "1917", "Seven", "10:30"]
    model = ValueResolver().fit([make_slot_record(slot_type, text) for text in texts])
    assert [model.resolve(slot_type, text) for text in texts] == texts


@pytest.mark.parametrize(
    ("slot_type", "text", "expected"),
    [
        ("party_size_number", "two", 2),
        ("maxPrice", "$20", 20),
        ("rating", "PG 13", "PG 13"),
        ("timeRange", "tomorrow", "2027-01-07"),
        ("duration", "ten minutes", "PT10M"),
        ("depart_time", "7", "07:00"),
        ("depart_time", "1700", "17:00"),
        ("date", "7", "7"),
    ],
)
def test_the_name_of_a_slot_type_selects_its_scale(slot_type, text, expected):
    assert fit_resolver(slot_type).resolve(slot_type, text, WEDNESDAY) == expected


def test_the_slot_type_decides_between_a_time_of_day_and_a_duration():
    kinds = dict.fromkeys(["heure", "duree", "quand"], "time")
    model = fit_resolver(*kinds, kinds=kinds, language="fr")
    values = [model.resolve(slot_type, "trois heures") for slot_type in kinds]
    assert values == ["03:00", "PT3H", "trois heures"]


@pytest.mark.parametrize(
    ("slot_type", "unit"), [("price", "GBP"), ("weight", "lb"), ("amount", "pound")]
)
def test_the_slot_type_decides_what_a_pound_is(slot_type, unit):
    assert fit_resolver(slot_type).resolve_span(slot_type, "3 pounds", 0, 8) == (3, unit, "=", ())


def resolve_marked(slot_type, marked, **settings):
    """Resolve each span in square brackets. Those in braces are slots of another type."""
    text = re.sub(r"[][{}]", "", marked)
    spans = {"[": [], "{": []}
    for index, match in enumerate(re.finditer(r"[\[{](.*?)[]}]", marked)):
        start = match.start() - 2 * index
        spans[match[0][0]].append((start, start + len(match[1])))
    model = fit_resolver(slot_type, **settings)
    return [
        model.resolve_span(slot_type, text, *span, WEDNESDAY, spans["{"])[:3] for span in spans["["]
    ]


@pytest.mark.parametrize(
    ("slot_type", "marked", "expected"),
    [
        ("price", "a meal under [20] dollars please", [(20, "USD", "<")]),
        ("price", "a meal [under 20] dollars", [(20, "USD", "<")]),
        ("price", "{under} [20] {dollars}", [(20, "USD", "<")]),
        ("price", "nothing over $[20]", [(20, "USD", "<=")]),
        ("price", "less than or equal to [20]", [(20, None, "<=")]),
        ("price", "[20] euros or less", [(20, "EUR", "<=")]),
        ("price", "between [10] and [20] dollars", [(10, "USD", ">="), (20, "USD", "<=")]),
        ("price", "between [10 and 20] dollars", [("10/20", "USD", "=")]),
        ("price", "over [20] and under [50]", [(20, None, ">"), (50, None, "<")]),
        ("price", "[10] or [20]", [(10, None, "="), (20, None, "=")]),
        ("rating", "rated at least [8.5] on IMDb", [(8.5, None, ">=")]),
        ("count", "a table for [2] in Boston", [(2, None, "=")]),
        ("count", "[2] to go", [(2, None, "=")]),
        ("count", "[2] plus 3 children", [(2, None, "=")]),
        ("count", "the top [3]", [(3, None, "=")]),
        ("count", "post [3] letters", [(3, None, "=")]),
        ("count", "not [5]", [(5, None, "=")]),
        ("when", "see you at [seven]", [("07:00", None, "=")]),
        ("when", "at [seven] pm", [("19:00", None, "=")]),
        ("when", "any flight after [5 pm]", [("17:00", None, ">")]),
        ("when", "before [this weekend]", [("2027-01-09/2027-01-10", None, "<")]),
        ("when", "from [3] to [5 pm]", [("15:00", None, ">="), ("17:00", None, "<=")]),
        ("when", "from [Monday] to {Friday}", [("2027-01-11", None, "=")]),
        ("when", "two days after [tomorrow]", [("2027-01-09", None, "=")]),
        ("when", "on [the 5th] of March at 7", [("2027-03-05", None, "=")]),
        ("when", "{March} [5th]", [("2027-03-05", None, "=")]),
        ("time", "at half past [six]", [("06:30", None, "=")]),
        ("time", "[5 pm] March 3", [("17:00", None, "=")]),
        ("time", "Friday after [5 pm]", [("17:00", None, ">")]),
        ("time", "[twenty thirty]", [("20:30", None, "=")]),
        ("when", "[Friday] at 7", [("2027-01-08", None, "=")]),
        ("when", "orders from [yesterday]", [("2027-01-05", None, "=")]),
        ("when", "from [1990] on", [("1990", None, ">=")]),
        ("when", "from [1990] on Netflix", [("1990", None, "=")]),
        ("count", "[2] plus a baby", [(2, None, "=")]),
        ("count", "[3] second class tickets", [(3, None, "=")]),
        ("count", "adults - [2]", [(2, None, "=")]),
        ("count", "set it to -[2]", [(-2, None, "=")]),
        ("when", "stop by [tomorrow]", [("2027-01-07", None, "=")]),
        ("when", "finish by [tomorrow]", [("2027-01-07", None, "<=")]),
        ("when", "orders from last [Friday]", [("2027-01-01", None, "=")]),
        ("when", "the day after [tomorrow]", [("2027-01-08", None, "=")]),
        ("when", "any day after [tomorrow]", [("2027-01-07", None, ">")]),
        ("when", "move it from [3 pm] to [5 pm]", [("15:00", None, "="), ("17:00", None, "=")]),
        ("duration", "turn off after [10 minutes]", [("PT10M", None, "=")]),
        ("duration", "ready within [2 hours]", [("PT2H", None, "<=")]),
        ("duration", "a timer for [10] minutes", [("PT10M", None, "=")]),
        ("duration", "a timer for [1:30]", [("1:30", None, None)]),
        ("time", "in [5] minutes", [("PT5M", None, "=")]),
        ("title", "under [20] dollars", [("20", None, None)]),
    ],
)
def test_the_words_around_a_slot_give_its_relation_and_unit(slot_type, marked, expected):
    assert resolve_marked(slot_type, marked) == expected


@pytest.mark.parametrize(
    ("language", "slot_type", "marked", "expected"),
    [
        ("nl", "count", "een tafel voor [2] personen", (2, None, "=")),
        ("nl", "date", "een tafel voor [morgen]", ("2027-01-07", None, "=")),
        ("it", "price", "un vino da [20] euro", (20, "EUR", "=")),
        ("fr", "date", "[vendredi] dernier", ("2027-01-01", None, "=")),
    ],
)
def test_the_words_around_a_slot_in_other_languages(language, slot_type, marked, expected):
    assert resolve_marked(slot_type, marked, language=language) == [expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        "tonight at 8:30": ("20:30",),
        "8:30 tomorrow morning": ("08:30",),
        "this evening after 8:30": ("20:30",),
        "good morning, book it for 8:30": ("08:30", "20:30"),
        "7 in the morning or 8:30 in the evening": ("20:30",),
    }.items(),
)
def test_an_adjacent_part_of_the_day_selects_a_candidate(text, expected):
    start = text.index("8:30")
    resolution = fit_resolver("time").resolve_span("time", text, start, start + 4, WEDNESDAY)
    assert (resolution.value, *resolution.candidates) == expected


def test_a_training_value_does_not_remove_a_unit_or_a_comparison():
    model = ValueResolver().fit([make_slot_record("price", "under $20", value=20)])
    assert model.resolve_span("price", "under $20", 0, 9) == (20, "USD", "<", ())


def test_a_training_value_is_not_reread_with_the_separators_of_the_language():
    model = ValueResolver(language="de").fit([make_slot_record("size", "Standard", value=1.125)])
    assert model.resolve("size", "Standard") == 1.125


def test_a_synonym_is_compared_like_a_number():
    synonyms = {"count": {"13": ["baker's dozen"]}}
    assert resolve_marked("count", "over a [baker's dozen]", synonyms=synonyms)[0][0] == 13
    assert resolve_marked("count", "over [baker's dozen]", synonyms=synonyms) == [(13, None, ">")]


def test_dates_are_relative_to_the_reference_time():
    model = fit_resolver("date")
    late_evening = datetime(2027, 1, 6, 23, 30, tzinfo=timezone(timedelta(hours=-8)))
    assert model.resolve("date", "tomorrow", late_evening) == "2027-01-07"
    before, today, after = datetime.now(), model.resolve("date", "today"), datetime.now()
    assert today in (f"{before:%F}", f"{after:%F}")


def test_kinds_languages_and_synonyms_combine():
    settings = {"kinds": {"wann": "time", "preis": "number", "date": "text"}, "language": "de"}
    model = fit_resolver(
        "wann", "preis", "date", synonyms={"preis": {"12": ["Dutzend"]}}, **settings
    )
    assert model.resolve("wann", "morgen", WEDNESDAY) == "2027-01-07"
    assert model.resolve("date", "morgen", WEDNESDAY) == "morgen"
    numbers = [model.resolve("preis", text) for text in ("einundzwanzig", "1.200,5", "dutzend")]
    assert numbers == [21, 1200.5, 12]
    assert fit_resolver("date", language="zh").resolve("date", "明天", WEDNESDAY) == "2027-01-07"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"synonyms": {"town": {}}}, "'town', which is not in the training data"),
        ({"synonyms": {"city": ["NY"]}}, "must map values to lists"),
        ({"synonyms": {"city": {"New York": "NY"}}}, "list of strings"),
        ({"synonyms": {"city": {"Lagos": ["LA"], "Los Angeles": ["la"]}}}, "synonym of both"),
        ({"kinds": {"city": "place"}}, "a kind must be"),
        ({"language": "English"}, "language must be a code"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        fit_resolver("city", **settings)


def test_resolving_needs_a_fit():
    with pytest.raises(NotFittedError):
        ValueResolver().resolve("city", "NY")


def test_number_and_date_libraries_are_imported_lazily():
    records = [make_slot_record("date", "x"), make_slot_record("title", "x")]
    script = (
        "import sys; from slu_prob.models import ValueResolver;"
        f"ValueResolver().fit({records}).resolve('title', 'Up');"
        "assert not {'babel', 'dateparser', 'text_to_num'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
