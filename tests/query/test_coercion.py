"""The conversion of a catalogue's cells to numbers, dates and lists."""

import csv
import json
import sqlite3
from contextlib import closing

import pytest

from slu_prob.data import DataError
from slu_prob.query import create_catalogue, read_items


@pytest.fixture
def read_column(tmp_path):
    def write_and_read(cells, delimiter=",", name="n", other_cell="Big", **options):
        with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
            rows = [["title", name], *([other_cell, cell] for cell in cells)]
            csv.writer(file, delimiter=delimiter).writerows(rows)
        return [item[name] for item in read_items([tmp_path / "a.csv"], **options)]

    return write_and_read


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (";", ["7,5", "1,250", "8"], [7.5, 1.25, 8.0]),
        (";", ["7,5", "1.250", "8"], [7.5, 1250.0, 8.0]),
        (";", ["1,234,567", "1,250", "8"], [1234567, 1250, 8]),
        (";", ["1.250", "12.500", "950"], [1250, 12500, 950]),
        (";", ["0.125", "1.250"], [0.125, 1.25]),
        (",", ["1.250,50", "2.000"], [1250.5, 2000.0]),
        (",", ["1.125", "2.250"], [1.125, 2.25]),
        (",", ["1,250", "950"], [1250, 950]),
        (",", ["1,234", "12,987", "5"], [1234, 12987, 5]),
        (",", ["$1,251", "-$2,345"], [1251, -2345]),
        (";", ["1.251 €", "2.345\xa0€"], [1251, 2345]),
        (";", ["1\u202f250,5", "1'250", "−3"], [1250.5, 1250.0, -3.0]),
        (",", ["12,34,567", "５"], [1234567, 5]),
        (",", ["87%", "#DIV/0!", "n/a"], [87, None, None]),
        (",", ["1e-05", "1.5E3", ".5"], [1e-5, 1500.0, 0.5]),
        (",", ["(1988)", "1982"], [1988, 1982]),
    ],
)
def test_a_column_follows_one_number_convention(read_column, caplog, delimiter, cells, expected):
    assert repr(read_column(cells, delimiter)) == repr(expected)
    assert not caplog.text


@pytest.mark.parametrize(("other_cell", "expected"), [("7,5", 1234), ("7.5", 1.234)])
def test_another_column_shows_the_decimal_mark(read_column, other_cell, expected):
    assert read_column(["1.234"], ";", other_cell=other_cell) == [expected]


def test_each_file_has_its_own_decimal_mark(tmp_path):
    (tmp_path / "a.csv").write_text("title,price\nBig,1.5\nUp,1.250\n")
    (tmp_path / "b.csv").write_text("title;price\nTron;1,5\nHeat;1.250\n")
    assert [item["price"] for item in read_items([tmp_path])] == [1.5, 1.25, 1.5, 1250]


@pytest.mark.parametrize(
    ("delimiter", "cells", "other_cell"),
    [
        (";", ["1,250", "8"], "Big"),
        (";", ["1.250", "2.125"], "Big"),
        (";", ["1.250", "950"], "7.5"),
        (",", ["1.250", "950"], "Big"),
        (",", ["1.250", "2.125"], "1,2"),
        (",", ["1,250", "2,125"], "Big"),
        (",", ["€1.250", "€2.125"], "Big"),
    ],
)
def test_an_ambiguous_number_needs_the_decimal_mark(read_column, delimiter, cells, other_cell):
    with pytest.raises(DataError, match=rf"a\.csv:2: '{cells[0]}' in the column 'n'.*decimal-mark"):
        read_column(cells, delimiter, other_cell=other_cell)
    values = {
        mark: read_column(cells, delimiter, other_cell=other_cell, decimal_mark=mark)[0]
        for mark in ".,"
    }
    assert values == {mark: 1.25 if mark in cells[0] else 1250 for mark in ".,"}


@pytest.mark.parametrize(
    "cells",
    [
        ["6", "about 7", "8"],
        ["7,5", "7.5"],
        ["$5", "£5"],
        ["12", "007", "13"],
        ["5", "(250)"],
        ["1988-06-03", "6/3/1988", "1/2/1990"],
        ["6/25/1982", "25/6/1982"],
        ["6/25/1982", "6/25/82"],
    ],
)
def test_an_inconsistent_column_stays_text_with_a_warning(read_column, caplog, cells):
    assert read_column(cells) == cells
    assert f"a.csv:3: the column 'n' is kept as text, since {cells[1]!r}" in caplog.text


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["6/3/1988", "6/25/1982", "N/A"], ["1988-06-03", "1982-06-25", None]),
        (["6-3-1988", "25-6-1982", "1990"], ["1988-03-06", "1982-06-25", "1990"]),
        (["03.06.1988", "1988/6/3"], ["1988-06-03", "1988-06-03"]),
        (["June 3rd, 1988", "03-Jun-1988", "Sept. 1988"], ["1988-06-03", "1988-06-03", "1988-09"]),
        (["6/25/1982 2:30 PM", "6/3/1988 0:05:09"], ["1982-06-25 14:30:00", "1988-06-03 00:05:09"]),
    ],
)
def test_unambiguous_dates_become_iso(read_column, cells, expected):
    assert read_column(cells) == expected


def test_serial_dates_are_logged(read_column, caplog):
    assert read_column(["32297"], name="release date") == [32297]
    assert "a.csv:2: 32297 in the column 'release date' is kept as a number" in caplog.text


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        (
            "genre",
            ["war; sci-fi", "drama, noir", "-"],
            [["war", "sci-fi"], ["drama", "noir"], None],
        ),
        ("genre", ["war/drama", "war"], [["war", "drama"], ["war"]]),
        ("cast", ["Ann|Lee, Bo|", "Ann"], [["Ann", "Lee, Bo"], ["Ann"]]),
        ("cast", ["['A']", "['B']", "C, D, Jr."], [["A"], ["B"], ["C", "D, Jr."]]),
    ],
)
def test_delimited_items_become_lists(read_column, name, cells, expected):
    assert read_column(cells, name=name) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["Steins;Gate", "Up"],
        ["Cambridge, UK", "Oxford, UK"],
        ["Tom &amp; Jerry", "Tom &amp; Viv"],
        ["A boy wakes up as an adult; chaos", "A crew meets a creature in space; chaos"],
        ["612 345 678", "699 123 456"],
        ["12e4", "AC/DC"],
        ["$$", "$"],
    ],
)
def test_other_text_is_unchanged(read_column, cells):
    assert read_column(cells) == cells


def test_json_strings_take_the_type_of_the_other_values(tmp_path):
    films = [
        {"id": "1", "year": 1988, "genre": ["comedy"]},
        {"id": "2", "year": "1979", "genre": "horror, sci-fi"},
    ]
    (tmp_path / "a.json").write_text(json.dumps(films))
    expected = {"id": "2", "year": 1979, "genre": ["horror", "sci-fi"]}
    assert read_items([tmp_path / "a.json"])[1] == expected
    create_catalogue(tmp_path / "a.db", films)
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        cells = connection.execute("SELECT genre FROM items").fetchall()
    assert json.loads(cells[1][0]) == expected["genre"]
