import json
import sqlite3
import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slu_prob.data import DataError
from slu_prob.query import Catalogue, Query, TableMapping, create_catalogue

FILMS = [
    {"title": "Big", "year": 1988, "actor": ["Tom Hanks"], "genre": ["Comedy"]},
    {"title": "Grease", "year": 1978, "actor": ["Hankson"], "genre": ["musical", "romance"]},
    {"title": "Once", "year": 2007, "actor": [], "genre": ["Music", "romance"]},
    {"title": "Amélie", "year": 2001, "genre": ["romance", "comedy", "Épopée"]},
    {"title": "100%_ O'Brien; --", "year": 1968, "genre": ["comedy", "horror", "film noir"]},
    {"title": "1000 Ways!\\", "year": None, "genre": None},
]
BIG, GREASE, ONCE, AMELIE, OBRIEN, WAYS = (film["title"] for film in FILMS)


@pytest.fixture(scope="module")
def path(engine):
    return engine.create_from_rows(FILMS)


@pytest.fixture(scope="module")
def films(path):
    with Catalogue(path) as catalogue:
        yield catalogue


def query_titles(catalogue, facets, slots=(), excluded=None):
    return [row["title"] for row in catalogue.rows(catalogue.query(facets, slots, excluded))]


def test_the_query_is_short_and_runs_as_shown(sqlite):
    with Catalogue(path := sqlite.create_from_rows(FILMS)) as films:
        query = films.query({"genre": ["romance"]}, [("year", "the 70s")])
        assert films.rows(query) == FILMS[1:2]
    assert query == Query(
        'SELECT * FROM "items" WHERE instr("genre", :genre) > 0'
        ' AND "year" BETWEEN :year_from AND :year_to LIMIT 50',
        {"genre": "romance", "year_from": 1970, "year_to": 1979},
    )
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute(query.sql, query.parameters).fetchone()[0] == GREASE


@pytest.mark.parametrize(
    "serialize",
    [
        list,
        ", ".join,
        "|".join,
        " | ".join,
        json.dumps,
        lambda items: json.dumps(items) if len(items) == 2 else ",".join(items),
    ],
)
def test_a_list_column_matches_whole_items_by_default(serialize, engine):
    rows = [{"title": f["title"], "Genres": f["genre"] and serialize(f["genre"])} for f in FILMS]
    with Catalogue(engine.create_from_rows(rows)) as films:
        assert query_titles(films, {"genre": ["music"]}) == [ONCE]
        assert query_titles(films, {"genre": ["COMEDY"]}) == [BIG, AMELIE, OBRIEN]
        assert query_titles(films, {"genre": ["épopée"]}) == [AMELIE]
        assert query_titles(films, {"genre": ["film noir"]}) == [OBRIEN]
        assert query_titles(films, {"genre": ["noir", "%", "mus_c"]}) == []
        assert query_titles(films, {}, [("genre", "music")]) == [ONCE]
        assert query_titles(films, {}, [], {"genre": ["music", "comedy"]}) == [GREASE, WAYS]


@pytest.mark.parametrize(
    ("column_type", "first_genres", "second_genres"),
    [
        ("TEXT[]", "'{Music, Film Noir}'", "'{musical, NULL}'"),
        ("kind[]", "'{Music, Film Noir}'", "'{musical}'"),
        ("JSONB", """'["Music", "Film Noir"]'""", """'["musical"]'"""),
    ],
)
def test_postgresql_array_and_jsonb_columns_are_lists(
    postgresql, column_type, first_genres, second_genres
):
    url = postgresql.create_from_script(f"""
        CREATE TYPE kind AS ENUM ('Music', 'musical', 'Film Noir');
        CREATE TABLE films (
            title VARCHAR(9), genres {column_type}, seen TIMESTAMP, price NUMERIC(4, 2)
        );
        INSERT INTO films VALUES ('A', {first_genres}, '1984-05-01 20:00', 1.5),
            ('B', {second_genres}, NULL, NULL), ('C', NULL, NULL, NULL);
    """)
    with Catalogue(url) as films:
        assert films.rows(films.query({"genre": ["music"]}, [("price", "1.5")])) == [
            {
                "title": "A",
                "genres": ["Music", "Film Noir"],
                "seen": "1984-05-01T20:00:00",
                "price": 1.5,
            }
        ]
        assert query_titles(films, {}, [("genre", "noir"), ("seen", "1984-05-01T20:00")]) == ["A"]
        assert query_titles(films, {}, [], {"genre": ["film noir"]}) == ["B", "C"]


def test_a_mapping_translates_to_database_values_and_sorts_null_last(path):
    values = {"Tunes": ["music", "musical"], "noir": "film noir"}
    mapping = TableMapping(facets={"genre": {"values": values}}, order=["-year"])
    with Catalogue(path, mapping) as films:
        assert query_titles(films, {"genre": ["tunes"]}) == [ONCE, GREASE]
        assert query_titles(films, {}, [], {"genre": ["tunes", "noir"]}) == [AMELIE, BIG, WAYS]


def test_rows_that_match_most_values_come_first(films):
    first, *others = query_titles(films, {"genre": ["comedy", "romance"]})
    assert (first, set(others)) == (AMELIE, {BIG, GREASE, ONCE, OBRIEN})


def test_an_excluded_value_is_never_filtered_for(films):
    no_horror = {"genre": ["horror"]}
    assert query_titles(films, {"genre": ["comedy", "Horror"]}, [], no_horror) == [BIG, AMELIE]
    expected = [BIG, GREASE, ONCE, AMELIE, WAYS]
    assert query_titles(films, {}, [("genre", "horror")], no_horror) == expected
    assert query_titles(films, no_horror, [], no_horror) == expected


def test_a_facets_slot_and_unmapped_slots_are_ignored(films):
    slots = [("genre", "scary"), ("plot", "a ghost"), ("year", "recent"), ("title", " ")]
    assert query_titles(films, {"genre": ["horror"]}, slots) == [OBRIEN]
    assert len(query_titles(films, {"genre": [], "mood": []}, slots)) == len(FILMS)


@pytest.mark.parametrize(
    ("slots", "expected"),
    [
        ([("title", "O'Brien; --")], [OBRIEN]),
        ([("title", "100%_")], [OBRIEN]),
        ([("title", "!\\")], [WAYS]),
        ([("title", "AMÉLIE")], [AMELIE]),
        ([("actor", "hanks")], [BIG]),
        ([("Actors", "tom  hanks")], [BIG]),
        ([("year", "before 1970")], [OBRIEN]),
        ([("year", "2001"), ("year", "seventies")], [GREASE, AMELIE]),
        ([("year", "after 1980"), ("title", "once"), ("title", "grease")], [ONCE]),
    ],
)
def test_slots_filter_the_rows(films, slots, expected):
    assert query_titles(films, {}, slots) == expected


@pytest.fixture(scope="module")
def substring_films(path):
    with Catalogue(path, TableMapping(slots={"title": {"match": "contains"}})) as catalogue:
        yield catalogue


@given(st.text('01%_!\\";:-o', min_size=1, max_size=3))
def test_any_value_is_bound_and_matched_as_text(substring_films, value):
    assert query_titles(substring_films, {}, [("title", value)]) == [
        film["title"] for film in FILMS if value in film["title"].lower()
    ]


def test_a_slot_with_no_column_is_reported_once_unless_it_is_ignored(path, caplog):
    with Catalogue(path, TableMapping(ignore=("mood",))) as films:
        for _ in range(2):
            assert len(query_titles(films, {}, [("star", "Hanks"), ("mood", "glad")])) == len(FILMS)
    [message] = caplog.messages
    assert 'slots.star = "COLUMN"' in message


def test_the_error_for_an_unmapped_facet_suggests_a_mapping(films, path):
    with pytest.raises(DataError, match=r'facets.mood = "COLUMN" \(one of title, year'):
        films.query({"mood": ["dark"]}, [])
    with Catalogue(path, TableMapping(facets={"mood": "genre"}, ignore=["era"])) as mapped:
        assert query_titles(mapped, {"mood": ["horror"], "era": ["old"]}) == [OBRIEN]


def test_a_string_instead_of_a_value_list_is_rejected(films):
    with pytest.raises(DataError, match="list of strings"):
        films.query({"genre": "comedy"}, [])


def test_a_mapping_with_joins(engine, tmp_path):
    unknown_date, text_type = (
        ("'unknown'", "STRING") if engine.name == "sqlite" else ("NULL", "CHAR(5)")
    )
    path = engine.create_from_script(f"""
        CREATE TABLE films (id INTEGER PRIMARY KEY, title TEXT, released DATE, rated {text_type});
        INSERT INTO films VALUES (1, 'A', '1984-05-01', 'PG'), (2, 'B', '1989-12-31', 'PG-13'),
            (3, 'C', {unknown_date}, 'PG');
        CREATE TABLE genres (id INTEGER, name TEXT);
        INSERT INTO genres VALUES (7, 'Music'), (8, 'Musical');
        CREATE TABLE links (film INTEGER, genre INTEGER);
        INSERT INTO links VALUES (1, 7), (1, 8), (2, 8), (NULL, 7);
    """)
    (tmp_path / "mapping.toml").write_text("""
        columns = ["title"]
        order = ["-title"]
        limit = 2
        slots.year = "released"
        slots.rating = { column = "rated", match = "equal" }
        [facets.genre]
        column = "name"
        join = [
            { table = "links", column = "film", references = "id" },
            { table = "genres", column = "id", references = "genre" },
        ]
    """)
    with Catalogue(path, tmp_path / "mapping.toml") as films:
        assert films.rows(films.query({}, [])) == [{"title": "C"}, {"title": "B"}]
        assert query_titles(films, {"genre": ["music"]}) == ["A"]
        assert query_titles(films, {"genre": ["music", "musical"]}) == ["A", "B"]
        assert query_titles(films, {}, [], {"genre": ["music"]}) == ["C", "B"]
        assert query_titles(films, {}, [("year", "after 1984")]) == ["B"]
        assert query_titles(films, {}, [("rating", "pg")]) == ["C", "A"]
        assert query_titles(films, {}, [("id", "2"), ("id", "two")]) == ["B"]


def test_identifiers_with_special_characters_are_quoted(engine):
    row = {"order": 1, 'a "b" :c 5%': "x", "price range": "cheap", "类型": ["喜剧"]}
    database = engine.create_from_rows([row, {"order": 2}], table="select; --")
    with Catalogue(database, TableMapping(columns=list(row))) as catalogue:
        query = catalogue.query(
            {"price_range": ["cheap"], "类型": ["喜剧"]}, [('a "b" :c 5%', "x")]
        )
        assert catalogue.rows(query) == [row]


def test_rows_can_be_written_as_json(sqlite):
    path = sqlite.create_from_script(
        "CREATE TABLE t (a BLOB, b REAL, c JSON); INSERT INTO t VALUES (x'ff', 9e999, '[')"
    )
    with Catalogue(path) as catalogue:
        assert catalogue.rows(catalogue.query({}, [])) == [{"a": "_w==", "b": None, "c": "["}]


def test_the_connection_is_read_only(films):
    with pytest.raises(DataError, match=r"read-?only"):
        films.rows(Query("DELETE FROM items", {}))
    assert len(query_titles(films, {})) == len(FILMS)


def test_a_missing_driver_names_the_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(DataError, match=r"slu-prob\[postgres\]"):
        Catalogue(f"postgres:///films?host={tmp_path}")


@pytest.mark.parametrize("prefix", ["", "sqlite:///"])
def test_a_missing_file_is_not_created(prefix, tmp_path):
    with pytest.raises(DataError, match="no such database file"):
        Catalogue(f"{prefix}{tmp_path}/missing.db")
    assert not list(tmp_path.iterdir())


def test_unusable_databases_raise_descriptive_errors(engine, tmp_path):
    with pytest.raises(DataError, match="it has no tables"):
        Catalogue(engine.create_from_script(""))
    with (
        Catalogue(
            engine.create_from_script("CREATE TABLE a (x TEXT); CREATE TABLE b (y TEXT)")
        ) as c,
        pytest.raises(DataError, match=r'set table = "NAME" \(one of a, b\)'),
    ):
        c.query({})
    (tmp_path / "films.csv").write_text("title,year\n" * 20)
    with pytest.raises(DataError, match=r"films.csv: file is not a database$"):
        Catalogue(tmp_path / "films.csv")


@pytest.mark.parametrize(
    "url",
    [
        "nosuch://me:s3cret@host/films",
        "nosuch://host/films?password=s3cret",
        "nosuch://me:x@s3cret@host/films",
        "nosuch://me:x@y/s3cret@host/films",
        "nosuch://me:s3cret/films",
        "nosuch:/me:s3cret@host/films",
        "nosuch://me:x@y?s3cret@host/films",
        "host=db user=me password=s3cret dbname=films",
        "dbname=films password = 'a s3cret'",
        "directory/host=db password=s3cret",
        "Server=db;Uid=me;Pwd={s3cret};",
        '{"host": "db", "password": "s3cret"}',
        "nosuch://host=db password=s3cret",
        "nosuch://host/films;password=s3cret",
        "nosuch://host/films?user=me;password=s3cret",
        "nosuch:///?odbc_connect=PWD%3Ds3cret",
        "sqlite:///missing.db?password=s3cret",
        "jdbc:nosuch://host/films?password=s3cret",
    ],
)
def test_passwords_are_never_shown(url):
    with pytest.raises(DataError) as error_info:
        Catalogue(url)
    assert "s3cret" not in str(error_info.value)
    assert error_info.value.__cause__ is None


def test_a_password_option_is_in_no_repr_or_server_message(postgresql):
    url = postgresql.create_from_script("CREATE TABLE films (title TEXT)") + "&password=s3cret"
    with Catalogue(url) as films:
        assert "s3cret" not in repr(films)
        with pytest.raises(DataError, match=r'column "\*\*\*" does not exist'):
            films.rows(Query("SELECT s3cret FROM films", {}))


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("tabel = 'items'", "mapping.toml:1: unknown key 'tabel'"),
        ("facets.genre = {column = 'genre', match = 'near'}", "facets.genre.match': .*'equal'"),
        ("limit = -1", "'limit': "),
        ("limit = ?", "mapping.toml:1: invalid TOML"),
        ("table = 'films'", "'films' is not a table; choose from items"),
        ("slots.star = 'cast'", "'cast' is not a column of 'items'; choose from title"),
        ("slots.year.unit = 'parsecs'", "slots.year.unit must be a unit"),
        ("order = ['-rank']", "'rank' is not a column"),
    ],
)
def test_an_invalid_mapping_raises_a_one_line_error(toml, message, path, tmp_path):
    (tmp_path / "mapping.toml").write_text(toml)
    with pytest.raises(DataError, match=message) as error_info:
        Catalogue(path, tmp_path / "mapping.toml")
    assert "\n" not in str(error_info.value)


@pytest.mark.parametrize("rows", [[], [{}], ["Big"], [{"a": 1, "A": 2}], [{"a": 10**30}]])
def test_a_failed_write_keeps_the_old_catalogue(rows, tmp_path):
    create_catalogue(tmp_path / "films.db", FILMS)
    before = (tmp_path / "films.db").read_bytes()
    with pytest.raises(DataError):
        create_catalogue(tmp_path / "films.db", rows, replace=True)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_only_an_idle_database_is_replaced_and_only_on_request(tmp_path):
    create_catalogue(path := tmp_path / "films.db", FILMS)
    with pytest.raises(DataError, match="the file already exists"):
        create_catalogue(path, FILMS[:1])
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("PRAGMA journal_mode = wal; DELETE FROM items")
        with pytest.raises(DataError, match="in use"):
            create_catalogue(path, FILMS[:1], replace=True)
    create_catalogue(path, FILMS[:1], replace=True)
    with Catalogue(path) as films:
        assert query_titles(films, {}) == [BIG]
