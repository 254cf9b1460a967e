"""The time to plan and run a query on an indexed SQLite table, and whether it uses an index.

Every title is distinct. "First" is a new `Catalogue`'s first query, which reads the column's
distinct cells if it matches names. "Later" is the median of other values in the same column.
The exit status is 1 if a query scans the table.
"""

import argparse
import sqlite3
import sys
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from experiments.harness import Stopwatch, format_duration, print_table
from slu_prob.query import Catalogue

CITIES = [f"{prefix}{suffix}" for prefix in ("Ash", "Bré", "Cor") for suffix in ("ford", "ton")]
REQUESTS = {
    "price": ["between 10 and 11 dollars", "20.5", "from 30 to 31", "40"],
    "year": ["the 80s", "1994", "1970-75", "nineteen sixty"],
    "date": ["March 2020", "3 May 2019", "2018", "9 to 12 June 2021"],
    "city": ["breford", "Ashton", "corton", "ASHFORD"],
    "title": ["title 7", "Title 123", "title 4567", "title 89"],
}


def create_table(path: Path, row_count: int) -> None:
    rows = (
        (
            f"Title {index}",
            CITIES[index % len(CITIES)],
            index * 7 % 10_000 / 100,
            1920 + index * 13 % 107,
            (date(2015, 1, 1) + timedelta(index * 17 % 4000)).isoformat(),
        )
        for index in range(row_count)
    )
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(
            "CREATE TABLE items (title TEXT, city TEXT, price REAL, year INTEGER, date DATE)"
        )
        connection.executemany("INSERT INTO items VALUES (?, ?, ?, ?, ?)", rows)
        for column in REQUESTS:
            connection.execute(f"CREATE INDEX by_{column} ON items ({column})")


def measure_column(path: Path, column: str) -> tuple[list[float], bool]:
    """Return the seconds of each request, and whether all of them search an index."""
    seconds, uses_index = [], True
    with Catalogue(path) as catalogue, closing(sqlite3.connect(path)) as connection:
        for text in REQUESTS[column]:
            with Stopwatch() as stopwatch:
                query = catalogue.query({}, [(column, text)])
                rows = catalogue.rows(query)
            if not rows:
                raise RuntimeError(f"{column} {text!r} matched no row")
            seconds.append(stopwatch.seconds)
            steps = connection.execute(f"EXPLAIN QUERY PLAN {query.sql}", query.parameters)
            uses_index &= any(step[-1].startswith("SEARCH") for step in steps)
    return seconds, uses_index


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    with TemporaryDirectory() as directory:
        create_table(path := Path(directory) / "items.db", parser.parse_args().rows)
        results = {column: measure_column(path, column) for column in REQUESTS}
    rows = [
        [column, format_duration(first), format_duration(median(later)), uses_index]
        for column, ((first, *later), uses_index) in results.items()
    ]
    print_table(["column", "first", "later", "uses its index"], rows)
    return int(not all(uses_index for _, uses_index in results.values()))


if __name__ == "__main__":
    sys.exit(main())
