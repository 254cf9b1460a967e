"""MovieGenre's documents: plot outlines and critics' reviews, labelled with their film's genres.

The extra key `film` is an IMDb id, or a number prefixed with `rt` for the 48,785 reviews whose
source has none. An outline's `director` and `cast` are lists.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from slu_prob.data.corpora.sources import fetch_path, read_csv_rows
from slu_prob.data.records import Record

_IMDB_GENRES = {
    name: name.lower().replace(" ", "-")
    for name in (
        *("Action", "Adventure", "Animation", "Biography", "Comedy", "Crime", "Documentary"),
        *("Drama", "Family", "Fantasy", "Film Noir", "History", "Horror", "Musical", "Mystery"),
        *("Romance", "Sci-Fi", "Sport", "Thriller", "War", "Western"),
    )
}
_ROTTEN_TOMATOES_GENRES = {
    **{name: (genre,) for name, genre in _IMDB_GENRES.items()},
    "Action and Adventure": ("action", "adventure"),
    "Anime and Manga": ("animation",),
    "Kids and Family": ("family",),
    "Musical and Performing Arts": ("musical",),
    "Mystery and Suspense": ("mystery", "thriller"),
    "Science Fiction and Fantasy": ("fantasy", "sci-fi"),
    "Sports and Fitness": ("sport",),
}
_LIST_ITEM = re.compile(r"""(['"])(.+?)\1(?=, |\]$)""")


class _FilmDocument(NamedTuple):
    film: str
    text: str
    genres: list[str]
    metadata: Mapping[str, object] = {}


def load_outlines() -> list[Record]:
    return _build_records(_read_imdb_outlines(), "outlines")


def load_reviews() -> list[Record]:
    return _build_records(chain(_read_rt_reviews(), _read_rt_critics()), "reviews")


def _build_records(documents: Iterator[_FilmDocument], source: str) -> list[Record]:
    return [
        Record(text=text.strip(), facets={"genre": genres}, source=source, film=film, **metadata)
        for film, text, genres, metadata in documents
        if genres and text.strip()
    ]


def _read_imdb_outlines() -> Iterator[_FilmDocument]:
    for path in sorted(fetch_path("imdb_by_year").glob("merged_movies_data_????.csv")):
        for row in read_csv_rows(path):
            film = row["Movie Link"].partition("/title/")[2].partition("/")[0]
            genres = {_IMDB_GENRES.get(name) for name in _parse_string_list(row["genres"])}
            metadata = {
                "title": row["Title"].split(". ", 1)[-1],  # strip the rank prefix
                "year": int(row["Year"]),
                "director": _parse_string_list(row["directors"]),
                "cast": _parse_string_list(row["stars"]),
            }
            yield _FilmDocument(film, row["description"], sorted(filter(None, genres)), metadata)


def _parse_string_list(literal: str) -> list[str]:
    """Parse a list literal of strings. `ast.literal_eval` would dominate the loading time."""
    return [item.replace("\\'", "'") for _, item in _LIST_ITEM.findall(literal)]


def _read_rt_reviews() -> Iterator[_FilmDocument]:
    directory = fetch_path("rt_reviews")
    genres = {
        row["id"]: sorted(
            {g for name in row["genre"].split("|") for g in _ROTTEN_TOMATOES_GENRES.get(name, ())}
        )
        for row in read_csv_rows(directory / "rt.movie_info.tsv.gz", delimiter="\t")
    }
    for row in read_csv_rows(directory / "rt.reviews.tsv.gz", "latin-1", delimiter="\t"):
        yield _FilmDocument(f"rt{row['id']}", row["review"], genres.get(row["id"], []))


def _read_rt_critics() -> Iterator[_FilmDocument]:
    genres = {outline.film: outline.genres for outline in _read_imdb_outlines()}
    for row in read_csv_rows(fetch_path("rt_critics/critics.csv")):
        film = "tt" + row["imdb"].zfill(7)
        yield _FilmDocument(film, row["quote"], genres.get(film, []))
