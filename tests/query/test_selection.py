"""The table that a request queries, if the mapping names none."""

import pytest
from support.queries import run_request

from slu_prob.data import DataError
from slu_prob.query import Catalogue, TableMapping

TABLES = """
    CREATE TABLE films (id INTEGER PRIMARY KEY, title TEXT, year INTEGER, rating REAL, tags JSON);
    INSERT INTO films VALUES (1, 'Big', 1988, 7, '["toys"]');
    CREATE TABLE reviews (
        id INTEGER PRIMARY KEY, film INTEGER REFERENCES films (id), author TEXT, rating REAL,
        body TEXT, tags TEXT
    );
    INSERT INTO reviews VALUES (2, 1, 'Ann', 7, 'fine', '[1]');
    CREATE TABLE users (id INTEGER, a TEXT, b TEXT, c TEXT, d TEXT, e TEXT, f TEXT);
    INSERT INTO users (id) VALUES (3);
    CREATE TABLE migrations (version TEXT);
"""


@pytest.fixture(scope="module")
def database(engine):
    return engine.create_from_script(TABLES)


@pytest.fixture(scope="module")
def catalogue(database):
    with Catalogue(database) as catalogue:
        yield catalogue


def test_the_table_with_the_requested_columns_is_queried(catalogue):
    assert run_request(catalogue, "[year: 1988] [rating: 7]").keys == [1]
    assert run_request(catalogue, "[rating: 7]", {"year": {}}).keys == [1]
    queries = [catalogue.query({}, [slot]) for slot in [("year", "1988"), ("author", "Ann")]]
    assert [catalogue.rows(query)[0]["tags"] for query in queries] == [["toys"], "[1]"]


@pytest.mark.parametrize(
    ("annotation", "tables"),
    [("[rating: 7]", "reviews, films"), ("anything", "users, reviews, films")],
)
def test_a_tie_is_an_error_that_names_the_tables(catalogue, annotation, tables):
    with pytest.raises(DataError, match=rf'set table = "NAME" \(one of {tables}\)'):
        run_request(catalogue, annotation)


def test_the_columns_of_a_mapping_select_the_table(database):
    with Catalogue(database, TableMapping(order=["year"])) as films:
        assert run_request(films, "anything").keys == [1]
