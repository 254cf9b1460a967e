"""MovieGenre's utterances: MIT's movie queries, with genres derived from their genre slots."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from slu_prob.data.corpora import films, slu
from slu_prob.data.corpora.sources import read_bundled_table
from slu_prob.data.records import Record, Slot


class _GenreTerm(NamedTuple):
    text: str
    genre: str
    kind: str  # "name" or "synonym"


def load_movie_genre(split: str) -> list[Record]:
    if split == "documents":
        return films.load_outlines()
    if split == "reviews":
        return films.load_reviews()
    return [
        *_label_queries(slu.load_mit_movie(split)),
        *_label_trivia_questions(slu.load_mit_movie_trivia(split)),
    ]


def _label_queries(queries: list[Record]) -> Iterator[Record]:
    for query in queries:
        slots = _normalize_slot_types(query)
        if terms := _find_genre_slot_terms(query.text, slots):
            is_named = any(term.kind == "name" for term in terms)
            yield _build_record(query.text, slots, terms, "named" if is_named else "synonym")
        elif not ({"genre", "plot"} & {slot.type for slot in slots} or _find_terms(query.text)):
            yield _build_record(query.text, slots, [], "none")


def _label_trivia_questions(questions: list[Record]) -> Iterator[Record]:
    """Yield the questions that have a plot slot, labelled with their genre slots removed."""
    for question in questions:
        slots = _normalize_slot_types(question)
        terms = _find_genre_slot_terms(question.text, slots)
        if terms and any(slot.type == "plot" for slot in slots):
            yield _build_record(*_remove_genre_slots(question.text, slots), terms, "implied")


def _build_record(
    text: str, slots: Sequence[Slot], terms: list[_GenreTerm], stratum: str
) -> Record:
    genres = sorted({term.genre for term in terms})
    return Record(text=text, slots=slots, facets={"genre": genres}, stratum=stratum)


def _normalize_slot_types(record: Record) -> list[Slot]:
    return [Slot(slot.type.lower(), slot.start, slot.end) for slot in record.slots or ()]


def _remove_genre_slots(text: str, slots: list[Slot]) -> tuple[str, list[Slot]]:
    remaining_slots, n_deleted = [], 0
    for slot in slots:
        start, end = slot.start - n_deleted, slot.end - n_deleted
        if slot.type == "genre":
            text = text[:start] + text[end + 1 :]  # including the following space
            n_deleted += end + 1 - start
        else:
            remaining_slots.append(Slot(slot.type, start, end))
    return text.rstrip(), remaining_slots


def _find_genre_slot_terms(text: str, slots: list[Slot]) -> list[_GenreTerm]:
    spans = (text[slot.start : slot.end] for slot in slots if slot.type == "genre")
    return [term for span in spans for term in _find_terms(span)]


def _find_terms(text: str) -> list[_GenreTerm]:
    padded = f" {text} "
    return [term for term in _load_terms() if f" {term.text} " in padded]


@cache
def _load_terms() -> list[_GenreTerm]:
    """Load the model-labelled table that defines the labels. No model may use it as input."""
    return [_GenreTerm(*row) for row in read_bundled_table("genre_terms.tsv")]
