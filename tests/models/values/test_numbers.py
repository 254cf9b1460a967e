import pytest
from babel.numbers import format_decimal
from hypothesis import given, settings
from hypothesis import strategies as st

from slu_prob.models.values import Range, convert_unit, parse_unit, parse_value
from slu_prob.models.values.resolution import build_resolution


def resolve_number(text, language="en"):
    parsed = parse_value(text, "number", language)
    return parsed and build_resolution(parsed)


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        "two": 2,
        "Twenty-one": 21,
        "zero": 0,
        "one hundred and five": 105,
        "a hundred": 100,
        "a thousand and one": 1001,
        "half a dozen": 6,
        "minus eight": -8,
        "−8": -8,
        "three point five": 3.5,
        "point twenty five": 0.25,
        "two and a half": 2.5,
        "one hundred and three quarters": 100.75,
        "two thirds": 2 / 3,
        "1 1/2": 1.5,
        "1½": 1.5,
        ".5": 0.5,
        "1,200": 1200,
        "1 200": 1200,
        "12,34,567": 1234567,
        "20.": 20,
        "2.33k": 2330,
        "1.1 million": 1100000,
        "1e3": 1000,
        "the third": 3,
        "21st": 21,
        "the last one": -1,
        "second to last": -2,
        "１２": 12,
        "٤٢": 42,
        "٣٫٥": 3.5,
        "४२": 42,
    }.items(),
)
def test_numbers(text, expected):
    resolution = resolve_number(text)
    assert resolution == (expected, None, "=", ())
    assert type(resolution.value) is type(expected)


@pytest.mark.parametrize(
    "text",
    [
        *("", "007", "a few", "one two", "two fifty", "nan", "9" * 16, "9" * 999, "1,2", "1.2.3"),
        *("24/7", "4 out of 5", "top 3", "all 4", "2 cups", "20 or so apples", "20 to 10", "1e999"),
        *("5 km to 10 kg", "1/0", "not 5", "twenty 5"),
        *("a hundred and first", "1^2^3", "1e3^2"),
    ],
)
def test_a_text_with_an_unexplained_token_has_no_number(text):
    assert resolve_number(text) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        "$20": (20, "USD", "="),
        "twenty bucks": (20, "USD", "="),
        "-$5": (-5, "USD", "="),
        "$20 CAD": (20, "CAD", "="),
        "€1.5m": (1500000, "EUR", "="),
        "3 dollars and 50 cents": (3.5, "USD", "="),
        "fifty pence": (0.5, "GBP", "="),
        "10 Swiss francs": (10, "CHF", "="),
        "10 francs": (10, "franc", "="),
        "5m": (5, "m", "="),
        "half a kilo": (0.5, "kg", "="),
        "an hour and a half": (1.5, "h", "="),
        "2 hours 30 minutes": (2.5, "h", "="),
        "minus five degrees Celsius": (-5, "°C", "="),
        "50%": (50, "%", "="),
        "under 20 dollars": (20, "USD", "<"),
        "no more than 5": (5, None, "<="),
        "not under 5": (5, None, ">="),
        "4 stars and up": (4, "star", ">="),
        "18 or older": (18, None, ">="),
        "older than 30": (30, None, ">"),
        "20+": (20, None, ">="),
        "within 5 miles": (5, "mi", "<="),
        "between 10 and 20 dollars": ("10/20", "USD", "="),
        "between one hundred and two hundred": ("100/200", None, "="),
        "10-20": ("10/20", None, "="),
        "2 to 3 million": ("2000000/3000000", None, "="),
        "two to three hundred dollars": ("200/300", "USD", "="),
        "fifty to two hundred": ("50/200", None, "="),
        "500 to 2 million": ("500/2000000", None, "="),
        "at least 10 but under 20": ("10/20", None, "<"),
        "under 20 and over 10": ("10/20", None, None),
    }.items(),
)
def test_units_comparisons_and_ranges(text, expected):
    assert resolve_number(text) == (*expected, ())


def test_an_approximate_value_has_a_range_as_a_candidate():
    assert resolve_number("about $20") == (20, "USD", "=", ("18/22",))
    assert parse_value("around 1990", "year").candidates[1] == Range(1988, 1992)


def test_alternatives_are_candidates():
    assert resolve_number("2 or 3 people") == (2, "person", "=", (3,))
    assert resolve_number("two or three thousand") == (2000, None, "=", (3000,))


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("cs", "1,250", (1.25, None, "=")),
        ("pl", "1,250", (1.25, None, "=")),
        ("ja", "1,250", (1250, None, "=")),
        ("pl", "5 kilogramów", (5, "kg", "=")),
        ("de", "1.200", (1200, None, "=")),
        ("de", "8.5", (8.5, None, "=")),
        ("de", "unter zwanzig Euro", (20, "EUR", "<")),
        ("fr", "quatre-vingt-dix", (90, None, "=")),
        ("es", "entre 10 y 20 euros", ("10/20", "EUR", "=")),
        ("pt", "vinte e um", (21, None, "=")),
    ],
)
def test_other_languages(language, text, expected):
    assert resolve_number(text, language)[:3] == expected


@settings(derandomize=True, deadline=None)
@given(
    st.decimals(-(10**9), 10**9, places=2),
    st.sampled_from(["en", "de", "fr", "cs", "hi", "ru", "ja"]),
)
def test_a_number_formatted_for_its_language_is_read_back(number, language):
    text = format_decimal(number, locale=language)
    assert parse_value(text, "number", language).candidates == (Range(*[float(number)] * 2),)


@pytest.mark.parametrize(
    ("value", "source", "target", "expected"),
    [
        (2, "hours", "minutes", 120),
        (1, "mile", "km", 1.609344),
        (212, "°F", "°C", 100),
        (2, "pounds", "gbp", 2),
        (1, "pounds", "oz", 16),
        (1, "kg", "km", None),
        (1, "euros", "usd", None),
    ],
)
def test_unit_conversion(value, source, target, expected):
    assert convert_unit(value, parse_unit(source), parse_unit(target)) == expected
