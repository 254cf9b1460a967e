import pytest

from slu_prob.data import DataError
from slu_prob.query import Catalogue, TableMapping

FILMS = """
    CREATE TABLE genres (id INTEGER PRIMARY KEY, name TEXT);
    INSERT INTO genres VALUES (7, 'Music'), (8, 'Musical');
    CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT, born TEXT);
    INSERT INTO people VALUES (1, 'Tom Hanks', '1956'), (2, 'Nora Ephron', '1941');
    CREATE TABLE films (
        id INTEGER PRIMARY KEY, title TEXT, year INTEGER, director_id INTEGER REFERENCES people (id)
    );
    INSERT INTO films VALUES (1, 'A', 1984, 2), (2, 'B', 1995, 1), (3, 'C', NULL, NULL);
"""
LINKS = """
    CREATE TABLE links (film INTEGER REFERENCES films (id), kind INTEGER REFERENCES genres (id));
    INSERT INTO links VALUES (1, 7), (2, 8), (NULL, 7);
"""
NAMES = """
    CREATE TABLE film_genres (film INTEGER REFERENCES films (id), value TEXT);
    INSERT INTO film_genres VALUES (1, 'Music'), (2, 'Musical'), (NULL, 'Music');
"""
FOREIGN_KEY = """
    ALTER TABLE films ADD COLUMN genre INTEGER REFERENCES genres (id);
    UPDATE films SET genre = id + 6 WHERE id < 3;
"""
CAST = """
    CREATE TABLE film_actors (
        film INTEGER REFERENCES films (id), person INTEGER REFERENCES people (id), part TEXT
    );
    INSERT INTO film_actors VALUES (1, 1, 'Nora');
"""


def query_titles(catalogue, *request):
    return "".join(row["title"] for row in catalogue.rows(catalogue.query(*request)))


@pytest.mark.parametrize(
    "genres", [LINKS, NAMES, FOREIGN_KEY], ids=["link_table", "value_table", "foreign_key"]
)
def test_foreign_keys_resolve_a_facet_without_a_mapping(engine, genres):
    with Catalogue(engine.create_from_script(FILMS + genres)) as films:
        assert query_titles(films, {"genre": ["music"]}) == "A"
        assert query_titles(films, {"genre": ["music", "musical"]}, [("year", "the 90s")]) == "B"
        assert query_titles(films, {}, [], {"genre": ["music"]}) == "BC"


def test_each_role_of_a_person_uses_a_separate_foreign_key(engine):
    with Catalogue(engine.create_from_script(FILMS + CAST)) as films:
        assert query_titles(films, {}, [("actor", "hanks")]) == "A"
        assert query_titles(films, {}, [("director", "hanks")]) == "B"
        assert query_titles(films, {}, [("actor", "nora")]) == ""
        assert query_titles(films, {}, [], {}, [("actor", "hanks")]) == "BC"
        assert query_titles(films, {}, [("writer", "hanks")]) == "ABC"


def test_ambiguous_join_paths_require_a_mapping(engine):
    database = engine.create_from_script(FILMS + LINKS + NAMES)
    with (
        Catalogue(database) as films,
        pytest.raises(DataError, match=r"multiple foreign key paths.*links"),
    ):
        films.query({"genre": ["music"]})
    join = {"table": "film_genres", "column": "film", "references": "id"}
    mapping = TableMapping(facets={"genre": {"column": "value", "join": [join]}})
    with Catalogue(database, mapping) as films:
        assert query_titles(films, {"genre": ["musical"]}) == "B"
