"""Resolution of each term against its column, with a record of what fails or is corrected."""

from dataclasses import replace
from datetime import datetime
from typing import Literal, NamedTuple

from slu_prob.data.english.catalogue import NEGATING_PREFIXES
from slu_prob.query.bounds import (
    Bounds,
    ConversionError,
    convert_term,
    list_equivalent_names,
    parse_phrase,
)
from slu_prob.query.matching import find_whole_name, resolve_name
from slu_prob.query.names import find_matching_name
from slu_prob.query.plan import NameMatch
from slu_prob.query.schema import Role, Schema
from slu_prob.query.targets import Target
from slu_prob.query.terms import Term
from slu_prob.results import NearMiss

type Cause = Literal["ignored", "no_column", "incomparable", "absent"]


class Failure(NamedTuple):
    """A ``term`` that is not in the plan, with its ``cause`` and a ``reason`` for the user."""

    term: Term
    cause: Cause
    reason: str


class TermResolver:
    """The resolver of one request's terms, which collects ``failures`` and ``near_misses``."""

    def __init__(self, schema: Schema, language: str = "en", now: datetime | None = None) -> None:
        self._schema, self._language, self._now = schema, language, now
        self._targets: dict[tuple[Role, str], Target | None] = {}
        self.failures: list[Failure] = []
        self.near_misses: list[NearMiss] = []

    def add_failure(self, term: Term, cause: Cause, reason: str) -> None:
        self.failures.append(Failure(term, cause, reason))

    def check_term(self, term: Term) -> bool:
        """Return whether ``term`` may filter, and record why if not."""
        if term.name in self._schema.mapping.ignore:
            self.add_failure(term, "ignored", f"the mapping ignores {term.name!r}")
        elif (probability := term.guess_probability) is not None:
            reason = f"the request does not name it, and its probability is only {probability:.2f}"
            self.add_failure(term, "ignored", reason)
        elif not self.has_column(term):
            reason = f"table {self._schema.table.name!r} has no column for {term.name!r}"
            self.add_failure(term, "no_column", reason)
        else:
            return True
        return False

    def has_column(self, term: Term) -> bool:
        return self._get_target(term) is not None

    def is_stored(self, term: Term) -> bool:
        """Return whether the term's column has its value as a whole cell or list item."""
        target = self._get_target(term)
        return bool(target and target.scale == "text" and find_whole_name(term.value, target))

    def has_same_column(self, term: Term, other: Term) -> bool:
        first, second = self._get_target(term), self._get_target(other)
        return bool(
            first and second and (first.joins, first.column) == (second.joins, second.column)
        )

    def find_phrase(self, term: Term) -> tuple[int, int] | None:
        """Return the span of a number or a period, with its comparison and unit."""
        target = self._get_target(term)
        phrase = target and parse_phrase(term, target, self._language, self._now)
        return phrase.span if phrase else None

    def is_period(self, term: Term) -> bool:
        """Return whether ``term`` is a period, whose candidates are all bounded or all open.

        "before 9 am on Thursday" is not, and its slots, applied separately, select only Thursday.
        """
        target = self._get_target(term)
        if target is None or target.scale not in ("date", "timestamp", "time"):
            return False
        phrase = parse_phrase(term, target, self._language, self._now)
        return phrase is not None and len({None in r[:2] for r in phrase.value.candidates}) == 1

    def restore_negative_name(self, term: Term) -> Term:
        """Turn "not [started]" into a request for "not started" if only that is stored."""
        if term.is_negated and term.slot and not self.is_stored(term):
            for prefix in NEGATING_PREFIXES:
                name = replace(term, value=f"{prefix} {term.value}", is_negated=False)
                if self.is_stored(name):
                    return name
        return term

    def requests_years(self, term: Term) -> bool:
        target = self._get_target(term)
        return target is not None and target.requests_years

    def resolve_term(self, term: Term) -> list[NameMatch | Bounds]:
        """Resolve each stored spelling of a checked term, and record a failure if none resolves."""
        target = self._get_target(term)
        assert target is not None
        spellings = {value.lower(): names for value, names in target.rule.values.items()}
        failure = Failure(term, "absent", f"column {target.column.name!r} has no such value")
        results: list[NameMatch | Bounds] = []
        for value in spellings.get(term.value.lower(), (term.value,)):
            spelling = replace(term, value=value)
            if target.scale not in ("text", "level"):
                try:
                    results.append(convert_term(spelling, target, self._language, self._now))
                    continue
                except ConversionError as error:
                    failure = Failure(term, "incomparable", str(error))
            if target.storage == "parsed" and target.scale != "year":
                results += self._match_names(spelling, target)
        if not results:
            self.failures.append(failure)
        return results

    def _match_names(self, term: Term, target: Target) -> list[NameMatch]:
        if target.scale not in ("text", "level"):  # a word among numbers, such as "free"
            return list(filter(None, [find_whole_name(term.value, target)]))
        if resolved := resolve_name(term, target):
            if resolved.correction:
                self.near_misses.append(NearMiss(term.name, term.text, resolved.correction))
            return [resolved.predicate]
        names = list_equivalent_names(term, target, self._language, self._now)
        return list(filter(None, (find_whole_name(name, target) for name in names)))

    def _get_target(self, term: Term) -> Target | None:
        mapping = self._schema.mapping
        key: tuple[Role, str] = term.role, term.name
        if term.role == "slots" and (facet := find_matching_name(term.name, mapping.facets)):
            key = "facets", facet
        if key not in self._targets:
            self._targets[key] = (
                None if term.name in mapping.ignore else self._schema.get_target(*key)
            )
        return self._targets[key]
