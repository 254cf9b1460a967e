"""Names: normalisation, whole and partial matches, near misses, and the cache of cells."""

import unicodedata

import pytest
from support.queries import run_request

from slu_prob.query import Catalogue, TableMapping, distinct
from slu_prob.results import NearMiss

TITLES = [
    *("Up", "Upgrade", "Superman", "Up in the Air", "Old Peacock", "Café Noël", "Ocean’s Eleven"),
    *("İstanbul", "Işık", "ΟΔΥΣΣΕΥΣ", "Straße", "Łódź", unicodedata.normalize("NFD", "Amélie")),
    *("Spider-Man", "Fast & Furious", "I, Robot", "Robot", "千と千尋の神隠し", "Alien", "Rocky II"),
    *("Apollo 13", "Ireland", "Iran", "Austria", "Zambia", "Heat", "Golden Horse", "Doll House"),
    *("Paula Smith", "Marlow", "Mallow", "C++", "C#", "A-", "कम", "!!!"),
]


@pytest.fixture(scope="module")
def films(engine):
    rows = [{"title": title, "actor": []} for title in TITLES]
    rows[0]["actor"], rows[1]["actor"] = ["Tom Hanks", "Meg Ryan"], ["Alfred Hitchcock", "Hankson"]
    with Catalogue(engine.create_from_rows(rows)) as catalogue:
        yield catalogue


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("up", "Up"),
        ("the air", "Up in the Air"),
        ("cafe noel", "Café Noël"),
        ("Ocean's Eleven", "Ocean’s Eleven"),
        ("oceans eleven", "Ocean’s Eleven"),
        ("istanbul", "İstanbul"),
        ("ISIK", "Işık"),
        ("οδυσσεύς", "ΟΔΥΣΣΕΥΣ"),
        ("STRASSE", "Straße"),
        ("lodz", "Łódź"),
        ("Amélie", unicodedata.normalize("NFD", "Amélie")),
        ("spiderman", "Spider-Man"),
        ("fast and furious", "Fast & Furious"),
        ("i robot", "I, Robot"),
        ("ｒｏｂｏｔ", "Robot"),
        ("千尋", "千と千尋の神隠し"),
        ("c#", "C#"),
        ("!!!", "!!!"),
    ],
)
def test_a_name_finds_its_row_in_any_spelling(films, name, expected):
    assert run_request(films, f"[title: {name}]") == ([expected], {}, [])


@pytest.mark.parametrize(
    ("slot_type", "name", "value", "title"),
    [
        ("title", "Old Peacok", "Old Peacock", "Old Peacock"),
        ("title", "the old peacock", "Old Peacock", "Old Peacock"),
        ("title", "supreman", "Superman", "Superman"),
        ("title", "Apolo 13", "Apollo 13", "Apollo 13"),
        ("actor", "tom hank", "Tom Hanks", "Up"),
        ("actor", "Hitchcok", "Alfred Hitchcock", "Upgrade"),
    ],
)
def test_a_near_miss_is_resolved_and_reported(films, slot_type, name, value, title):
    expected = [title], {}, [NearMiss(slot_type, name, value)]
    assert run_request(films, f"[{slot_type}: {name}]") == expected


@pytest.mark.parametrize(
    "name",
    [
        *("Aliens", "Rocky III", "Apollo 18", "Iceland", "Iraq", "Australia", "Gambia", "Heart"),
        *("Golden House", "Paul Smith", "Malow Marlow", "grade", "C", "A", "काम"),
    ],
)
def test_a_different_name_finds_no_row(films, name):
    keys, unmatched, near_misses = run_request(films, f"[title: {name}]")
    assert (keys, list(unmatched), near_misses) == (None, [name], [])


def test_a_surname_finds_whole_words_within_one_item(films):
    assert run_request(films, "[actor: Hanks]").keys == ["Up"]
    assert run_request(films, "[actor: Hanks Meg]").keys is None


@pytest.mark.parametrize("max_cached_cells", [distinct.MAX_CACHED_CELLS, 1])
def test_changed_rows_are_found_at_once(engine, monkeypatch, max_cached_cells):
    monkeypatch.setattr(distinct, "MAX_CACHED_CELLS", max_cached_cells)
    database = engine.create_from_script(
        "CREATE TABLE films (title TEXT, genre TEXT);"
        "INSERT INTO films VALUES ('Big', 'comedy'), ('Alien', 'horror')"
    )
    with Catalogue(database, TableMapping(order=["title"])) as films:
        assert run_request(films, "no [!genre: horror]").keys == ["Big"]
        assert run_request(films, "[title: it]").keys is None
        engine.run_script(database, "INSERT INTO films VALUES ('It', 'drama; HORROR')")
        assert run_request(films, "no [!genre: horror]").keys == ["Big"]
        assert run_request(films, "[title: it]").keys == ["It"]
        engine.run_script(database, "UPDATE films SET title = 'Bug' WHERE title = 'Big'")
        assert run_request(films, "[title: bug]").keys == ["Bug"]
