import pytest
from support.queries import compile_request

from slu_prob.query import Catalogue, Query, TableMapping

INDEXED_COLUMNS = ("title", "seats", "price", "rating", "released")


@pytest.fixture(scope="module")
def films(engine):
    date = (
        "date('1950-01-01', i || ' days')" if engine.name == "sqlite" else "DATE '1950-01-01' + i"
    )
    indexes = "".join(f"CREATE INDEX by_{name} ON films ({name});" for name in INDEXED_COLUMNS)
    database = engine.create_from_script(f"""
        CREATE TABLE films (
            id INTEGER PRIMARY KEY, title TEXT, seats INTEGER, price NUMERIC(8, 2), rating REAL,
            released DATE
        );
        WITH RECURSIVE numbers (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM numbers WHERE i < 10000)
        INSERT INTO films SELECT i, 'Café ' || i, i, i / 4.0, i / 10.0, {date} FROM numbers;
        {indexes}
        {"ANALYZE" if engine.name == "postgresql" else ""}
    """)
    with Catalogue(database, TableMapping(slots={"year": "released"})) as catalogue:
        yield catalogue


@pytest.mark.parametrize(
    ("annotation", "column"),
    [
        ("[title: cafe 77]", "title"),
        ("[title: cafe 77] or [title: CAFE 78]", "title"),
        ("[seats: 77]", "seats"),
        ("[seats: under 7.5]", "seats"),
        ("[price: 12.5]", "price"),
        ("[price: between 10 and 12 dollars]", "price"),
        ("[rating: 7.3]", "rating"),
        ("[rating: above 999]", "rating"),
        ("[year: after 1990]", "released"),
        ("[year: 1984]", "released"),
        ("[released: March 1960]", "released"),
        ("the three cheapest", "price"),
        ("the three highest rated", "rating"),
        ("newest first", "released"),
    ],
)
def test_a_query_uses_the_index_of_its_column(engine, films, annotation, column):
    query = compile_request(films, annotation).query
    explain = "EXPLAIN QUERY PLAN" if engine.name == "sqlite" else "EXPLAIN"
    plan = str(films.rows(Query(f"{explain} {query.sql}", query.parameters)))
    assert f"by_{column}" in plan
    assert "Seq Scan" not in plan


def test_a_page_of_a_reversed_index_reports_more_rows(films):
    rows, has_more_rows = films.fetch_page(compile_request(films, "the two highest rated").query)
    assert ([row["id"] for row in rows], has_more_rows) == ([10000, 9999], True)
