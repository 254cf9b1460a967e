import pytest
from support.queries import run_request

from slu_prob.query import Catalogue, TableMapping

FIRST, LAST = 1900, 2030


@pytest.fixture(scope="module")
def films(sqlite):
    rows = [{"year": year} for year in range(FIRST, LAST + 1)]
    with Catalogue(sqlite.create_from_rows(rows), TableMapping(limit=0)) as catalogue:
        yield catalogue


def list_years(ranges):
    return [year for first, last in ranges for year in range(first, last + 1)]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1994"], [(1994, 1994)]),
        (["the 80s"], [(1980, 1989)]),
        (["the '80s"], [(1980, 1989)]),
        (["1980 s"], [(1980, 1989)]),
        (["1920’s"], [(1920, 1929)]),
        (["Eighties"], [(1980, 1989)]),
        (["the 00s"], [(2000, 2009)]),
        (["2010s"], [(2010, 2019)]),
        (["late nineties"], [(1996, 1999)]),
        (["mid-70s"], [(1973, 1976)]),
        (["before 1970"], [(FIRST, 1969)]),
        (["before the 80s"], [(FIRST, 1979)]),
        (["after 2010"], [(2011, LAST)]),
        (["after the 80s"], [(1990, LAST)]),
        (["since 2010"], [(2010, LAST)]),
        (["2010 or later"], [(2010, LAST)]),
        (["1970 or before"], [(FIRST, 1970)]),
        (["no later than 1970"], [(FIRST, 1970)]),
        (["between 1990 and 1995"], [(1990, 1995)]),
        (["1990-1995"], [(1990, 1995)]),
        (["after 1990 but before 1995"], [(1991, 1994)]),
        (["60s or 80s"], [(1960, 1969), (1980, 1989)]),
        (["after 1990", "before 2000"], [(1991, 1999)]),
        (["80s", "90s", "after 1984"], [(1985, 1989), (1990, 1999)]),
        (["before 1960", "after 2010"], [(FIRST, 1959), (2011, LAST)]),
        (["recent", "19945"], [(FIRST, LAST)]),
        (["1980-85"], [(1980, 1985)]),
        (["from 1990 on"], [(1990, LAST)]),
        (["'94"], [(1994, 1994)]),
        (["nineteen eighty four"], [(1984, 1984)]),
    ],
)
def test_year_phrases_select_ranges(films, texts, expected):
    rows = films.rows(films.query({}, [("year", text) for text in texts]))
    assert [row["year"] for row in rows] == list_years(expected)


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        ("a film between 1980 and [year: 1990]", (1980, 1990)),
        ("from [year: 1980] to 1990 please", (1980, 1990)),
        ("anything Older than [year: 1990]", (FIRST, 1989)),
        ("nothing Older than [year: 1990]", (1990, LAST)),
        ("made before the [year: 1980s]", (FIRST, 1979)),
        ("the late [year: eighties] or later", (1986, LAST)),
        ("from 1980 or [year: 1990]", (1990, 1990)),
        ("before sunrise from [year: 1995]", (1995, 1995)),
        ("after [year: 2010] and [year: recent]", (2011, LAST)),
    ],
)
def test_a_year_slot_is_extended_to_its_range_modifiers(films, annotation, expected):
    assert run_request(films, annotation).keys == list_years([expected])
