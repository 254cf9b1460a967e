"""Comparisons, order, facets and unmatched values, from the utterance to the rows."""

import pytest
from support.queries import compile_request, run_request

from slu_prob.query import Catalogue, TableMapping
from slu_prob.results import Intent, ScoredSlot

RESTAURANTS = """
    CREATE TABLE restaurants (
        id TEXT PRIMARY KEY, name TEXT, cuisine TEXT, area TEXT, price_usd NUMERIC(5, 2),
        rating REAL, wait_minutes INTEGER, distance INTEGER, opened DATE, closes TIME,
        booked TIMESTAMP, weekday TEXT, parking BOOLEAN, tier TEXT, review_count INTEGER
    );
    INSERT INTO restaurants VALUES
        ('a', 'Old Peacock', 'thai', 'north', 10, 8, 30, 4, '1985-12-31', '22:00:00',
            '2027-01-07 07:00:00', 'Friday', TRUE, 'moderate', 7),
        ('b', 'Top Five', 'indian', 'south', 20, 8.5, 120, 3, '1990-01-01', '17:00:00',
            '2027-01-07 19:00:00', 'Thursday', FALSE, 'expensive', 90),
        ('c', 'The Longest Day', 'ethiopian', 'north', 19.99, 7.3, 90, 2, '2027-01-11', '01:00:00',
            '2027-01-08 00:00:00', 'Monday', TRUE, 'cheap', 12),
        ('d', 'Top Gun', 'thai', 'east', 35, 9, 150, 1, '2027-01-18', '23:30:00',
            '2027-01-06 23:59:59', 'Friday', FALSE, 'moderate', 3);
    INSERT INTO restaurants (id) VALUES ('e');
"""


@pytest.fixture(scope="module")
def database(engine):
    return engine.create_from_script(RESTAURANTS)


@pytest.fixture(scope="module")
def restaurants(database):
    mapping = TableMapping(slots={"year": "opened", "date": "opened", "time": "booked"})
    with Catalogue(database, mapping) as catalogue:
        yield catalogue


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        ("[price: under 20 dollars]", "ac"),
        ("under [price: 20] dollars", "ac"),
        ("no more than [!price: $20]", "abc"),
        ("between [price: 10] and [price: 20] dollars", "abc"),
        ("over [price: 10] but under [price: 30]", "bc"),
        ("under [price: 15] or over [price: 30]", "ad"),
        ("[price: 10] or [price: 35] dollars", "ad"),
        ("[price: 19.99]", "c"),
        ("not [!price: 20] dollars", "acde"),
        ("[min_price: 15], [max_price: 20]", "bc"),
        ("rated above [rating: 8]", "bd"),
        ("rated at least [rating: 8].[rating: 5]", "bd"),
        ("[rating: 7.3]", "c"),
        ("[rating: nine stars]", "d"),
        ("[wait: under 2 hours]", "ac"),
        ("[wait: an hour and a half]", "c"),
        ("under [distance: 2.5]", "cd"),
        ("[distance: 2.5]", ""),
        ("under [distance: 999999999999]", "abcd"),
        ("no later than [year: 1985]", "a"),
        ("nothing older than [!year: 1990]", "bcd"),
        ("[year: 1980-85]", "a"),
        ("[date: 1990]", "b"),
        ("[date: next week]", "c"),
        ("after [date: next week]", "d"),
        ("[date: next Monday at 5 pm]", "c"),
        ("[time: tomorrow]", "ab"),
        ("[time: tomorrow at seven]", "ab"),
        ("[time: tomorrow] after [time: 5 pm]", "b"),
        ("[time: 7 pm]", "b"),
        ("[closes: after 5 pm]", "ad"),
        ("[closes: 11 pm to 2 am]", "cd"),
        ("[closes: tonight at 10]", "a"),
        ("[weekday: Friday]", "ad"),
        ("[weekday: tomorrow]", "b"),
        ("with [parking: parking]", "ac"),
        ("[parking: no]", "bd"),
        ("not in the [!area: north]", "bde"),
        ("[cuisine: thai] or [cuisine: indian]", "abd"),
        ("[tier: cheap]", "c"),
        ("nothing between [price: 10] and [!price: 19.99] dollars", "bde"),
        ("[comparator: under] [price: 20] [currency: dollars]", "ac"),
        ("no [area: later] [year: than 1985]", "a"),
        ("[closes: 10]", "a"),
        ("[cuisine: thai] in the [area: north] or [cuisine: indian] in the [area: east]", "a"),
        ("[cuisine: thai] or [cuisine: indian] in the [area: north] or [area: south]", "ab"),
        ("[cuisine: indian] or something in the [area: east]", "bd"),
        ("[cuisine: thai] or korean in the [area: east]", "d"),
        ("under [price: 15] or rated above [rating: 8.5]", "ad"),
        ("[rating: 8] or more in the [area: north]", "a"),
        ("[cuisine: thai] under [price: 15] or in the [area: south]", "a"),
        ("[cuisine: indian] or in the [area: north], not [!tier: cheap]", "ab"),
        ("cheapest last", "dbcae"),
        ("lowest wait last", "dbcae"),
        ("cheapest last minute table", "acbde"),
        ("cheapest first", "acbde"),
        ("most expensive first", "dbcae"),
        ("[price: cheapest] [cuisine: thai]", "ad"),
        ("Highest-rated, under [price: 30]", "bac"),
        ("sorted by price", "acbde"),
        ("sort them by price, high to low", "dbcae"),
        ("ordered by rating", "dbace"),
        ("in descending order of distance", "abcde"),
        ("sorted by name [area: north]", "ac"),
        ("sorted by tier", "cadbe"),
        ("alphabetically", "acbde"),
        ("newest first", "dcbae"),
        ("the nearest", "dcbae"),
        ("lowest wait first", "acbde"),
        ("with the most reviews", "bcade"),
        ("top 3", "dba"),
        ("[name: top 3]", "dba"),
        ("the [distance: two] cheapest", "ac"),
        ("cheapest two", "ac"),
        ("cheapest [count: 2] restaurants", "ac"),
        ("cheapest [distance: 2] block walk", "c"),
        ("first 2 in the [area: north]", "ac"),
        ("for two cheapest first", "acbde"),
        ("the cheapest [rating: 8 star] one", "a"),
        ("not the cheapest, what most people like", "abcde"),
        ("[name: Top Gun]", "d"),
        ("[name: the longest day]", "c"),
        ("[name: top five]", "b"),
    ],
)
def test_a_request_returns_exactly_its_rows(restaurants, annotation, expected):
    assert run_request(restaurants, annotation) == (list(expected), {}, [])


@pytest.mark.parametrize(
    ("annotation", "expected", "text", "reason"),
    [
        ("[cuisine: thai] [distance: under 2 miles]", "ad", "under 2 miles", "unit of column"),
        ("[cuisine: thai] under [price: €20]", "ad", "€20", "is in USD"),
        ("[cuisine: thai] under [price: 20] euros", "ad", "20", "is in USD"),
        ("[cuisine: thai] [price: cheap]", "ad", "cheap", "not a number"),
        ("[cuisine: thai] [date: 5 pm]", "ad", "5 pm", "time of day"),
        ("[cuisine: thai] [time: tomorrow at 5 pm PST]", "ad", "tomorrow at 5 pm PST", "time zone"),
        ("[cuisine: thai] [music: jazz]", "ad", "jazz", "no column"),
        ("[cuisine: thai] biggest first", "ad", "biggest first", "no sortable column"),
        ("[cuisine: thai] or [cuisine: polish]", "ad", "polish", "no such value"),
        ("not [!cuisine: polish]", "abcde", "polish", "no such value"),
        ("[cuisine: thai] in the [area: west]", None, "west", "no such value"),
        ("[cuisine: thai] highest area first", "ad", "highest area first", "no sortable column"),
        ("[cuisine: thai] or in the [area: west]", "ad", "west", "no such value"),
        ("[cuisine: thai], [date: recent]", "ad", "recent", "not a date"),
        ("[music: jazz]", None, "jazz", "no column"),
        ("[price: cheap]", None, "cheap", "not a number"),
    ],
)
def test_what_misses_the_query_is_unmatched(restaurants, annotation, expected, text, reason):
    keys, unmatched, _ = run_request(restaurants, annotation)
    assert keys == (expected and list(expected))
    assert list(unmatched) == [text]
    assert reason in unmatched[text]


@pytest.mark.parametrize(
    ("annotation", "values", "expected", "unmatched"),
    [
        ("not [!tier: expensive]", {"thai": 0.48}, "acde", ["thai"]),
        ("something spicy", {"thai": 0.52}, "ad", []),
        ("thai or indian", {"thai": 0.6, "indian": 0.3}, "abd", []),
        ("[cuisine: curry] or in the [area: east]", {"indian": 0.9}, "bd", []),
        (
            "[cuisine: thai] [area: east] or [cuisine: indian]",
            {"thai": 0.6, "indian": 0.3},
            "bd",
            [],
        ),
        ("[cuisine: curry]", {"indian": 0.9}, "b", []),
        ("[cuisine: ethiopian]", {}, "c", []),
        ("[cuisine: ethiopian]", {"indian": 0.6}, "c", ["indian"]),
        ("not [!cuisine: ethiopian]", {}, "abde", []),
        ("[cuisine: polish]", {}, None, ["polish"]),
        ("[cuisine: polish]", {"thai": 0.3}, None, ["thai", "polish"]),
        ("pizza", {"italian": 0.9}, None, ["italian"]),
    ],
)
def test_a_facet_filters_unless_it_is_a_guess(restaurants, annotation, values, expected, unmatched):
    answer = run_request(restaurants, annotation, {"cuisine": values})
    assert (answer.keys, list(answer.unmatched)) == (expected and list(expected), unmatched)


def test_an_out_of_scope_request_runs_no_query(restaurants):
    intent = Intent("find", 0.9, unclear=False, out_of_scope=True)
    keys, unmatched, _ = run_request(restaurants, "fly [area: north]", intent=intent)
    assert keys is None
    assert unmatched == dict.fromkeys(["fly north", "north"], "the request is out of scope")


def test_a_probable_slot_of_another_hypothesis_is_unmatched(restaurants):
    slots = [ScoredSlot("area", 0, 4, "east", "east", 0.6, hypothesis=1)]
    answer = run_request(restaurants, "yeast [cuisine: thai]", hypothesis=0, alternatives=slots)
    assert answer == (["a", "d"], {"east": "it is not in the selected hypothesis"}, [])


def test_a_mapping_sets_a_unit_caps_the_limit_and_ignores_a_slot(database):
    mapping = TableMapping(slots={"distance": {"unit": "km"}}, limit=3, ignore=["area"])
    with Catalogue(database, mapping) as restaurants:
        assert run_request(restaurants, "[distance: under 1.5 miles]").keys == ["c", "d"]
        assert run_request(restaurants, "the four cheapest").keys == ["a", "c", "b"]
        answer = run_request(restaurants, "[area: east]")
    assert answer == (["a", "b", "c"], {"east": "the mapping ignores 'area'"}, [])


def test_an_incomparable_argument_matches_no_row_and_is_logged(restaurants, caplog):
    assert restaurants.rows(restaurants.query({}, [("distance", "under 2 miles")])) == []
    assert "unit of column 'distance'" in caplog.text


@pytest.mark.parametrize(
    ("annotation", "row_count", "expected"),
    [("cheapest first", 5, False), ("top 5", 5, False), ("top 4", 4, True)],
)
def test_a_page_reports_whether_more_rows_match(restaurants, annotation, row_count, expected):
    query = compile_request(restaurants, annotation).query
    rows, has_more_rows = restaurants.fetch_page(query)
    assert (rows, len(rows), has_more_rows) == (restaurants.rows(query), row_count, expected)
