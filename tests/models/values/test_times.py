from datetime import date, datetime, time, timedelta

import pytest
from babel.dates import format_date
from hypothesis import given, settings
from hypothesis import strategies as st

from slu_prob.models.values import Range, get_time_extent, parse_value
from slu_prob.models.values.lexicons import load_lexicon
from slu_prob.models.values.resolution import build_resolution

WEDNESDAY = datetime(2027, 1, 6, 9, 4)
SEEDED = settings(derandomize=True, deadline=None, max_examples=200)


def list_values(text, language="en", now=WEDNESDAY):
    """Return the value and the candidates, separated by spaces, or None."""
    if parsed := parse_value(text, "time", language, now):
        resolution = build_resolution(parsed)
        return " ".join([resolution.value, *resolution.candidates])
    return None


DATES = {
    "tomorrow": "2027-01-07",
    "the day before yesterday": "2027-01-04",
    "two days after tomorrow": "2027-01-09",
    "in two weeks": "2027-01-20",
    "a month ago": "2026-12-06",
    "Friday": "2027-01-08",
    "Wednesday": "2027-01-13 2027-01-06",
    "this Monday": "2027-01-11",
    "next Friday": "2027-01-15 2027-01-08",
    "Friday next week": "2027-01-15",
    "Monday in two weeks": "2027-01-18",
    "Friday the 13th": "2027-08-13",
    "January sixth": "2027-01-06",
    "the third of March": "2027-03-03",
    "the 3rd": "2027-02-03",
    "Feb 29": "2028-02-29",
    "3/4/2027": "2027-03-04 2027-04-03",
    "25/12/26": "2026-12-25",
    "2027-03-04": "2027-03-04",
    "March twenty twenty seven": "2027-03",
    "June fifth nineteen eighty": "1980-06-05",
    "the last Friday of February": "2027-02-26",
    "Easter Monday": "2027-03-29",
    "Thanksgiving 2026": "2026-11-26",
    "next week": "2027-W02",
    "last week": "2026-W53",
    "next month": "2027-02",
    "1917": "1917",
    "March fifth twenty twenty seven": "2027-03-05",
    "tomorrow or Friday": "2027-01-07 2027-01-08",
}
TIMES = {
    "seven thirty pm": "19:30",
    "7:30": "07:30 19:30",
    "07:30": "07:30",
    "١٧:٣٠": "17:30",
    "six o'clock": "06:00 18:00",
    "half past six": "06:30 18:30",
    "a quarter to one": "12:45 00:45",
    "seven oh five a.m.": "07:05",
    "12:30 am": "00:30",
    "5 in the morning": "05:00",
    "eighteen hundred hours": "18:00",
    "8ish": "08:00 20:00 07:30/08:30 19:30/20:30",
    "the 7 pm": "19:00",
    "tomorrow at twenty thirty": "2027-01-07T20:30",
    "tonight at 8:30": "2027-01-06T20:30",
    "tonight at 1": "2027-01-07T01:00",
    "tomorrow evening at 7:30": "2027-01-07T19:30",
    "tomorrow seven thirty pm": "2027-01-07T19:30",
    "tomorrow at 6.45": "2027-01-07T06:45 2027-01-07T18:45",
    "tomorrow at seven": "2027-01-07T07:00 2027-01-07T19:00",
    "today at noon": "2027-01-06T12:00",
    "Friday at midnight": "2027-01-08T00:00 2027-01-09T00:00",
    "Wednesday at 3pm": "2027-01-06T15:00 2027-01-13T15:00",
    "Wednesday at 8am": "2027-01-13T08:00 2027-01-06T08:00",
    "now": "2027-01-06T09:04",
    "in one second": "2027-01-06T09:04:01",
    "in half an hour": "2027-01-06T09:34",
    "an hour and a half ago": "2027-01-06T07:34",
    "5 pm EST": "17:00-05:00",
    "5pm UTC+5:30": "17:00+05:30",
    "tomorrow at 5 pm PST": "2027-01-07T17:00-08:00",
    "2027-03-05T17:00": "2027-03-05T17:00",
    "2027-03-05T17:00:00Z": "2027-03-05T17:00+00:00",
}
INTERVALS = {
    "3-5 pm": "15:00/17:00",
    "11 to 2 pm": "11:00/14:00",
    "10pm-2am": "22:00/02:00",
    "Friday 10pm-2am": "2027-01-08T22:00/2027-01-09T02:00",
    "from 2pm for 90 minutes": "14:00/15:30",
    "after 5 pm": "17:00/..",
    "before Friday": "../2027-01-08",
    "since Monday": "2027-01-04/..",
    "until the end of March": "../2027-03-31",
    "tomorrow after 5 pm": "2027-01-07T17:00/2027-01-07T23:59",
    "before 9 am on Thursday": "2027-01-07T00:00/2027-01-07T09:00",
    "after 11 pm and before 2 am": "23:00/02:00",
    "around 5 pm": "17:00 16:30/17:30",
    "tomorrow around noon": "2027-01-07T12:00 2027-01-07T11:30/2027-01-07T12:30",
    "the twenties": "1920/1929 2020/2029",
    "this weekend": "2027-01-09/2027-01-10",
    "over the weekend": "2027-01-09/2027-01-10",
    "Mon-Wed": "2027-01-11/2027-01-13",
    "9 to 12 June": "2027-06-09/2027-06-12",
    "from November to February": "2026-11/2027-02",
    "Monday 9am to Friday 5pm": "2027-01-11T09:00/2027-01-15T17:00",
    "the next 3 days": "2027-01-07/2027-01-09",
    "within two hours": "2027-01-06T09:04/2027-01-06T11:04",
    "Q3 2026": "2026-07/2026-09",
    "the 80s": "1980/1989",
    "1990s": "1990/1999",
    "the past week": "2026-12-30/2027-01-06",
    "in the last month": "2026-12-06/2027-01-06",
    "more than 2 days ago": "../2027-01-04",
    "older than 2 hours": "../2027-01-06T07:04",
    "not until Friday": "2027-01-08/..",
    "through Friday": "../2027-01-08",
    "today until 8": "2027-01-06T00:00/2027-01-06T08:00 2027-01-06T00:00/2027-01-06T20:00",
    "in the afternoon": "12:00/16:00 12:00/18:00",
    "Sunday night": "2027-01-10T20:00/2027-01-10T23:59 2027-01-10T18:00/2027-01-10T23:59",
}
DURATIONS = {
    "ten minutes": "PT10M",
    "1.5 hours": "PT1H30M",
    "1h30": "PT1H30M",
    "a fortnight": "P2W",
    "2 weeks and 3 days": "P17D",
    "a year and a half": "P1Y6M",
    "three nights": "P3D",
}


@pytest.mark.parametrize(("text", "expected"), (DATES | TIMES | INTERVALS | DURATIONS).items())
def test_english(text, expected):
    assert list_values(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("", "7", "soon", "Feb 30", "25:00", "13 am", "every Monday", "Mondays", "not tomorrow"),
        *("tomorrow after work", "the coming days", "next week at 5", "Monday 5 March 2027"),
        *("in 99999999999 years", "in 1.5 months", "tomorrow PST", "yesterday tomorrow"),
        *("5 pm in the morning", "a few days ago", "next Friday 5/13", "Friday 1-8"),
        *("Friday five", "\u0301"),
    ],
)
def test_a_text_with_an_unexplained_or_contradictory_token_has_no_time(text):
    assert list_values(text) is None


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("fr", "demain à huit heures", "2027-01-07T08:00 2027-01-07T20:00"),
        ("fr", "demain 18h", "2027-01-07T18:00"),
        ("fr", "dans 2h30", "2027-01-06T11:34"),
        ("fr", "après-demain", "2027-01-08"),
        ("fr", "ce soir à huit heures moins le quart", "2027-01-06T19:45"),
        ("fr", "14h-16h", "14:00/16:00"),
        ("fr", "3/4/2027", "2027-04-03"),
        ("de", "um 18 Uhr", "18:00"),
        ("de", "acht Uhr dreißig", "08:30 20:30"),
        ("de", "halb acht abends", "19:30"),
        ("de", "morgen", "2027-01-07"),
        ("de", "heute Morgen um 7", "2027-01-06T07:00"),
        (
            "de",
            "heute Morgen",
            "2027-01-06T08:00/2027-01-06T12:00 2027-01-06T05:00/2027-01-06T12:00",
        ),
        ("de", "Dienstagabend um acht", "2027-01-12T20:00"),
        ("de", "vor zwei Tagen", "2027-01-04"),
        ("es", "mañana a las ocho de la mañana", "2027-01-07T08:00"),
        ("de", "8.30", "08:30 20:30"),
        ("es", "cuarto para las ocho", "07:45 19:45"),
        ("fr", "pendant deux heures", "PT2H"),
        ("it", "5 marzo alle otto", "2027-03-05T08:00 2027-03-05T20:00"),
        ("it", "dalle 9 alle 17", "09:00/17:00"),
        ("nl", "8.30 uur", "08:30 20:30"),
        ("nl", "voor vrijdag", "../2027-01-08"),
        ("es", "unas horas", None),
        ("it", "domani alle otto e mezza di sera", "2027-01-07T20:30"),
        ("it", "dopo domani", "2027-01-08"),
        ("it", "da lunedì", "2027-01-11/.."),
        ("nl", "morgenavond om half negen", "2027-01-07T20:30"),
        ("cs", "21.11.", "2027-11-21"),
        ("pl", "21.11.", "2027-11-21"),
        ("cs", "příští týden", "2027-W02"),
        ("cs", "za dva týdny", "2027-01-20"),
        ("pt", "em dois dias", "2027-01-08"),
        ("ru", "15 марта 2027 года", "2027-03-15"),
        ("ru", "завтра в 8 часов", None),
        ("ru", "сейчас", "2027-01-06T09:04"),
        ("bg", "до петък", None),
        ("ko", "내일 오후 3시", "2027-01-07T15:00"),
        ("ko", "3시까지", None),
        ("ja", "3月15日", "2027-03-15"),
        ("zh", "明天下午3点", None),
    ],
)
def test_other_languages(language, text, expected):
    assert list_values(text, language) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        "1994": Range(1994, 1994),
        "'94": Range(1994, 1994),
        "nineteen eighty four": Range(1984, 1984),
        "two thousand and five": Range(2005, 2005),
        "last year": Range(2026, 2026),
        "2020-03-05T17:00Z": Range(2020, 2020),
        "1980-85": Range(1980, 1985),
        "1998-02": Range(1998, 2002),
        "the late nineteen seventies": Range(1976, 1979),
        "the last five years": Range(2022, 2027),
        "from 1990 on": Range(1990, None),
        "pre-1970": Range(None, 1970, includes_high=False),
        "after the 80s": Range(1989, None, includes_low=False),
        "after March 1990": Range(1990, None),
        "no later than 1985": Range(None, 1985),
        "nothing older than 1990": Range(1990, None),
        "1990 or newer": Range(1990, None),
    }.items(),
)
def test_years(text, expected):
    assert parse_value(text, "year", now=WEDNESDAY).candidates == (expected,)


def test_a_week_number_in_december_may_be_in_the_next_year():
    weeks = [list_values(f"week {n}", now=datetime(2026, 12, 20)) for n in (1, 50)]
    assert weeks == ["2027-W01", "2026-W50"]


def test_morgen_after_a_weekday_is_the_morning():
    assert list_values("Donnerstagmorgen", "de").startswith("2027-01-07T08:00/")


@pytest.mark.parametrize("text", ["in 1.5 days", "in 20 hours"])
def test_a_value_that_depends_on_the_hour_is_not_cached_by_day(text):
    early, late = (list_values(text, now=datetime(2026, 7, 14, hour)) for hour in (0, 22))
    assert early[:10] < late[:10]


@pytest.mark.parametrize(
    ("endpoint", "expected"),
    {
        "2027": (datetime(2027, 1, 1), datetime(2028, 1, 1)),
        "2026-12": (datetime(2026, 12, 1), datetime(2027, 1, 1)),
        "2026-W53": (datetime(2026, 12, 28), datetime(2027, 1, 4)),
        "2027-03-05T17:00:30": (datetime(2027, 3, 5, 17, 0, 30), datetime(2027, 3, 5, 17, 0, 31)),
        "23:59": (time(23, 59), time(0, 0)),
        "PT10M": None,
    }.items(),
)
def test_time_extents(endpoint, expected):
    assert get_time_extent(endpoint) == expected


@SEEDED
@given(
    st.dates(date(1950, 1, 1), date(2099, 12, 31)),
    st.sampled_from(["en", "de", "es", "fr", "it", "nl", "pl", "ko"]),
    st.sampled_from(["medium", "long", "full"]),
)
def test_a_date_formatted_for_its_language_is_read_back(day, language, form):
    assert list_values(format_date(day, form, language), language) == day.isoformat()


@SEEDED
@given(st.datetimes(datetime(2000, 1, 1), datetime(2040, 1, 1)), st.integers(1, 500))
def test_relative_times_agree_with_the_standard_library(now, count):
    now = now.replace(second=0, microsecond=0)
    assert list_values(f"{count} weeks ago", now=now) == f"{now - timedelta(weeks=count):%F}"
    later = now + timedelta(minutes=count)
    assert list_values(f"in {count} minutes", now=now) == f"{later:%FT%H:%M}"
    assert list_values("next week", now=now) == f"{now + timedelta(weeks=1):%G-W%V}"


@SEEDED
@given(st.sampled_from(list(DATES | TIMES | INTERVALS | DURATIONS)), st.data())
def test_an_inserted_word_is_never_dropped(text, data):
    words = text.split()
    words.insert(data.draw(st.integers(0, len(words))), "except")
    assert list_values(" ".join(words)) is None


@settings(SEEDED, max_examples=500)
@given(
    st.sampled_from(["en", "de", "fr"]),
    st.sampled_from(["time", "clock", "year", "number"]),
    st.data(),
)
def test_any_sequence_of_known_words_gives_ordered_ranges_or_nothing(language, scale, data):
    phrases = [" ".join(words) for words in load_lexicon(language, False).terminals]
    numerals = ["0", "5", "12", "30", "2027", "9999", "7:30", "1/2", "3.4.", "-"]
    words = data.draw(st.lists(st.sampled_from(phrases) | st.sampled_from(numerals), max_size=4))
    parsed = parse_value(" ".join(words), scale, language, WEDNESDAY)
    for low, high, *_ in parsed.candidates if parsed else ():
        if isinstance(low, str) and isinstance(high, str) and low[:4].isdecimal():
            assert get_time_extent(low)[0] < get_time_extent(high)[1]
        elif not isinstance(low, str) and None not in (low, high):
            assert low <= high
