"""Queries from annotated utterances, without a fitted tagger."""

import re
from datetime import datetime
from typing import NamedTuple

from slu_prob.models import ValueResolver
from slu_prob.results import FacetValue, Parse, ScoredSlot

NOW = datetime(2027, 1, 6, 9, 4)  # a Wednesday
_RESOLVER = ValueResolver().fit(["hello"])
_SLOT = re.compile(r"\[(!?)(\w+): (.*?)\]")


class Answer(NamedTuple):
    """The first column of each row, or None if no query ran, and the reasons by unmatched text."""

    keys: list | None
    unmatched: dict
    near_misses: list


def make_parse(annotation, facets=None, excluded=None, **fields):
    """Build a parse from "not [!actor: Tom]", where "!" negates, and {facet: {value: p}}."""
    slots, text = [], annotation
    while match := _SLOT.search(text):
        text, start, value = (
            text[: match.start()] + match[3] + text[match.end() :],
            match.start(),
            match[3],
        )
        slots.append(
            ScoredSlot(match[2], start, start + len(value), value, value, 0.9, bool(match[1]))
        )

    def to_values(by_facet):
        return by_facet and {
            facet: [FacetValue(*pair) for pair in values.items()]
            for facet, values in by_facet.items()
        }

    return Parse(
        text, slots=slots, facets=to_values(facets), excluded=to_values(excluded), **fields
    )


def compile_request(catalogue, annotation, *arguments, **fields):
    return catalogue.compile_parse(make_parse(annotation, *arguments, **fields), _RESOLVER, NOW)


def run_request(catalogue, annotation, *arguments, **fields):
    query, unmatched, near_misses = compile_request(catalogue, annotation, *arguments, **fields)
    keys = query and [next(iter(row.values())) for row in catalogue.rows(query)]
    return Answer(keys, {entry.text: entry.reason for entry in unmatched}, near_misses)
