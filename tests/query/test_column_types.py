"""Columns as users' own databases declare and fill them."""

import pytest
from support.queries import run_request

from slu_prob.query import Catalogue, TableMapping

POSTGRESQL_TYPES = """
    CREATE DOMAIN whole AS int;
    CREATE TYPE level AS ENUM ('Easy', 'Hard');
    CREATE TABLE films (
        id serial PRIMARY KEY, title text, rating real, price money, score numeric(3, 1),
        free boolean, tags jsonb, meta json, years int[], seats int[], city char(12), len interval,
        starts timestamptz, ip inet, big bigint, genre text[], size whole, difficulty level
    );
    INSERT INTO films VALUES
        (1, 'İstanbul', 7.3, 12.5, 7.3, true, '["Sci-Fi", "Comédie"]', '{"a": "x"}', '{1985, 1999}',
            '{2, 4}', 'Paris', '2 hours', '2027-01-07 17:00+00', '10.0.0.1', 9007199254740993,
            '{"Action, Adventure", Drama}', 2, 'Easy'),
        (2, 'ΟΔΥΣΣΕΥΣ', 8.5, 3, 8.5, false, '["Drama"]', '[1]', '{2001}', '{12}', 'Oslo', '1 month',
            NULL, NULL, 9007199254740992, '{Comedy}', 12, 'Hard');
    CREATE VIEW plain AS SELECT id, title FROM films;
    CREATE MATERIALIZED VIEW stored AS SELECT id, title FROM films;
    CREATE SCHEMA other;
    CREATE TABLE other.genres (id int PRIMARY KEY, name text);
    CREATE TABLE other.shows (id int PRIMARY KEY, title text, genre int REFERENCES other.genres);
    INSERT INTO other.genres VALUES (5, 'drama');
    INSERT INTO other.shows VALUES (1, 'x', 5), (2, 'y', NULL);
    CREATE TABLE "pct%tab" (id int PRIMARY KEY, "100%" text, "a:b" text);
    INSERT INTO "pct%tab" VALUES (1, 'x', 'y'), (2, 'z', 'y');
"""


@pytest.fixture(scope="module")
def typed_url(postgresql):
    return postgresql.create_from_script(POSTGRESQL_TYPES)


@pytest.fixture(scope="module")
def typed_films(typed_url):
    with Catalogue(typed_url, TableMapping(table="films")) as catalogue:
        yield catalogue


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        ("[title: istanbul]", [1]),
        ("[rating: 7.3]", [1]),
        ("above [rating: 7.3]", [2]),
        ("[score: 7.3]", [1]),
        ("under [price: 12.5] dollars", [2]),
        ("cheapest first", [2, 1]),
        ("[free: false]", [2]),
        ("[tags: comedie]", [1]),
        ("[meta: x]", [1]),
        ("[year: 1999]", [1]),
        ("[year: 1986 to 1998]", []),
        ("after [year: 1999]", [2]),
        ("[seats: 2]", [1]),
        ("[city: paris]", [1]),
        ("[len: under 3 hours]", [1]),
        ("[starts: tomorrow at 9 am PST]", [1]),
        ("[ip: 10.0.0.1]", [1]),
        ("[big: 9007199254740993]", [1]),
        ("[genre: action, adventure]", [1]),
        ("[size: 2]", [1]),
        ("over [size: 3]", [2]),
        ("[difficulty: hard]", [2]),
    ],
)
def test_postgresql_types(typed_films, annotation, expected):
    assert run_request(typed_films, annotation) == (expected, {}, [])


@pytest.mark.parametrize(
    ("table", "slot"),
    [
        ("plain", ("title", "istanbul")),
        ("stored", ("title", "istanbul")),
        ("other.shows", ("genre", "Drama")),
        ("pct%tab", ("100%", "x")),
    ],
)
def test_views_and_other_schemas_are_tables(typed_url, table, slot):
    with Catalogue(typed_url, TableMapping(table=table)) as catalogue:
        assert [row["id"] for row in catalogue.rows(catalogue.query({}, [slot]))] == [1]


GENRES = [
    *("comedy; fantasy", "horror; sci-fi", "horror", '["Horror"]', '["horror, sci-fi"]'),
    *("['comedy', 'horror']", "{comedy,horror}", "Comedy/Horror", "comedy\nhorror"),
    *("psychological horror", "non-horror"),
]
CELLS = {
    "us_year": ["6/3/1988", "6/25/1982", "unknown"],
    "bracket_year": ["(1988)", "(I) (1982)", ""],
    "short_year": ["6/3/88", "6/25/82", None],
    "day_first": ["3/6/1988", "25/6/1982", None],
    "ambiguous": ["3/6/1988", "5/6/1982", None],
    "prose": ["June 3, 1988", "25 Jun 1982", "TBA"],
    "mixed_iso": ["1988-06-03T17:00:00Z", "1982-06-25 09:00", "1988-06-04"],
    "price": ["$1,250.00", "$9.50", "free"],
    "runtime": ["104 min", "2 hours", "N/A"],
    "clock": ["5:30 PM", "9:00 AM", None],
    "code": ["007", "7a", "070"],
}


@pytest.fixture(scope="module")
def text_films(engine):
    rows = [{"id": i} | {name: cells[i] for name, cells in CELLS.items()} for i in range(3)]
    with Catalogue(engine.create_from_rows(rows)) as catalogue:
        yield catalogue


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        *((f"after [{name}_year: 1990]", []) for name in ("us", "bracket", "short")),
        *((f"before [{name}_year: 1985]", [1]) for name in ("us", "bracket", "short")),
        ("sorted by bracket year", [1, 0, 2]),
        ("[day_first: June 1988]", [0]),
        ("[ambiguous: June 1988]", None),
        ("[ambiguous: 1988]", [0]),
        ("[prose: before July 1982]", [1]),
        ("[mixed_iso: June 3 1988]", [0]),
        ("over [price: 100] dollars", [0]),
        ("[price: free]", [2]),
        ("[runtime: under 110 minutes]", [0]),
        ("longest first", [1, 0, 2]),
        ("[clock: after 5 pm]", [0]),
        ("[code: 007]", [0]),
    ],
)
def test_values_stored_as_text_are_compared_as_values(text_films, annotation, expected):
    assert run_request(text_films, annotation).keys == expected


def test_an_exclusion_covers_every_form_of_list(engine):
    with Catalogue(engine.create_from_rows([{"genre": genre} for genre in GENRES])) as films:
        answer = run_request(films, "no horror", {"genre": {}}, {"genre": {"horror": 0.9}})
        assert answer.keys == [GENRES[0], GENRES[-1]]
        assert run_request(films, "horror", {"genre": {"horror": 0.9}}).keys == GENRES[1:-2]


def test_sqlite_columns_can_hold_other_types_than_they_declare(sqlite):
    path = sqlite.create_from_script("""
        CREATE TABLE films (id INTEGER, price REAL, seen DATETIME, tag TEXT COLLATE NOCASE);
        INSERT INTO films VALUES (1, 5, 1799341200, 'a,B'), (2, 'N/A', 0, 'A,b'),
            (3, 25.5, NULL, 'b'), (4, '', NULL, CAST(x'ff' AS TEXT)), (5, NULL, NULL, x'00');
    """)
    with Catalogue(path) as films:
        assert run_request(films, "over [price: 20]").keys == [3]
        assert run_request(films, "[seen: tomorrow]").keys == [1]
        assert run_request(films, "[tag: b]").keys == [1, 2, 3]


def test_an_expression_index_on_lower_does_not_hide_rows(sqlite):
    path = sqlite.create_from_script("""
        CREATE TABLE f (id INTEGER PRIMARY KEY, title TEXT, x TEXT);
        CREATE INDEX i ON f (lower(title));
        INSERT INTO f VALUES (1, 'Émile', 'a'), (2, 'Big', 'a');
    """)
    with Catalogue(path, TableMapping(slots={"title": {"match": "equal"}})) as films:
        assert run_request(films, "[title: Émile]").keys == [1]


def test_levels_are_ranked_and_negative_names_are_distinct(sqlite):
    rows = [
        {"priority": "high", "status": "not started", "room": "non-smoking"},
        {"priority": "low", "status": "open", "room": "smoking allowed"},
        {"priority": "Urgent", "status": "open", "room": None},
    ]
    with Catalogue(sqlite.create_from_rows(rows)) as tickets:
        assert run_request(tickets, "highest priority first").keys == ["Urgent", "high", "low"]
        assert run_request(tickets, "not [!status: started]") == (["high"], {}, [])
        assert run_request(tickets, "[status: started]").keys is None
        assert run_request(tickets, "[room: smoking]").keys == ["low"]
