"""A small, model-labelled movie assistant dataset, for demos and not for measuring accuracy."""

from pathlib import Path

from slu_prob.data import Record, read_records
from slu_prob.data.files import StrPath

_DATA_DIRECTORY = Path(__file__).parent


def utterances() -> list[Record]:
    """Load the example requests.

    Returns
    -------
    list of Record
        Utterances labelled with intents, slots and genres.
    """
    return list(read_records(_DATA_DIRECTORY / "utterances.jsonl"))


def films() -> list[Record]:
    """Load the example film synopses.

    Returns
    -------
    list of Record
        Synopses labelled with genres, for use as training documents.
    """
    return list(read_records(_DATA_DIRECTORY / "films.jsonl"))


def create_database(path: StrPath) -> None:
    """Write the example films to a SQLite catalogue.

    The columns of its ``films`` table are named after the slots and the facet.

    Parameters
    ----------
    path : str or path-like
        The database file to write.
    """
    from slu_prob.query import create_catalogue

    rows = (
        {
            "title": film.extra["title"],
            "year": film.extra["year"],
            "genre": list(film.facets["genre"]),
            "director": film.extra["director"],
            "actor": film.extra["cast"],
        }
        for film in films()
    )
    create_catalogue(path, rows, table="films")
