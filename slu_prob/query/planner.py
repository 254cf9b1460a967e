"""Query planning: conversion of a request's terms and order phrases to a `Plan`."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from slu_prob.data import words
from slu_prob.models.exclusions.mentions import find_mention
from slu_prob.query.bounds import Bounds
from slu_prob.query.clauses import Clause, split_disjunctions
from slu_prob.query.intervals import combine_intervals
from slu_prob.query.names import find_matching_name
from slu_prob.query.ordering import OrderPhrase
from slu_prob.query.overnight import resolve_overnight_ranges
from slu_prob.query.phrases import merge_phrases
from slu_prob.query.plan import AllOf, AnyOf, InRange, MatchCount, Not, Plan, Predicate, SortKey
from slu_prob.query.resolution import TermResolver
from slu_prob.query.schema import Schema
from slu_prob.query.sorting import RequestedOrder, resolve_order
from slu_prob.query.terms import Term
from slu_prob.results import NearMiss, Unmatched

_NO_ROWS = AnyOf(())

_logger = logging.getLogger(__name__)


def plan_request(
    terms: list[Term],
    phrases: Sequence[OrderPhrase],
    facets: Sequence[str],
    schema: Schema,
    language: str,
    now: datetime | None,
) -> tuple[Plan | None, list[Unmatched], list[NearMiss]]:
    """Plan a parse or a dialogue's request, given the names of the model's ``facets``.

    There is no plan if a column lacks a required value, or if nothing is left of the request.
    """
    resolver = TermResolver(schema, language, now)
    phrases = [phrase for phrase in phrases if not _is_slot_value(phrase, terms, resolver)]
    order = resolve_order(phrases, schema)
    terms = [term for term in terms if term.slot not in order.covered_slots]
    terms = merge_phrases(list(map(resolver.restore_negative_name, terms)), resolver)
    terms, disjunctions = split_disjunctions(terms)
    filters = _plan_filters(terms, facets, resolver)
    for clauses in disjunctions:
        filters += _plan_disjunction(clauses, facets, resolver)
    plan = _build_plan(filters, order, schema)
    has_lost_terms = any(f.cause in ("no_column", "incomparable") for f in resolver.failures)
    is_answerable = _NO_ROWS not in plan.filters and (
        plan.filters or order.keys or not has_lost_terms
    )
    unmatched = [failure.term.to_unmatched(failure.reason) for failure in resolver.failures]
    return (
        plan if is_answerable else None,
        list(dict.fromkeys(unmatched + order.unmatched)),
        list(dict.fromkeys(resolver.near_misses)),
    )


def plan_arguments(terms: list[Term], schema: Schema) -> Plan:
    """Plan the arguments of `Catalogue.query`, which has only the log to report on them.

    A required value that cannot be compared matches no row, unless it is a vague year.
    """
    resolver = TermResolver(schema)
    filters = _plan_filters(terms, (), resolver)
    for miss in resolver.near_misses:
        _logger.warning(
            "%s %r is matched to the closest value, %r", miss.name, miss.text, miss.value
        )
    incomparable = [f for f in resolver.failures if f.cause == "incomparable"]
    for term, _, reason in incomparable:
        _logger.warning("%s %r is not in the query: %s", term.name, term.text, reason)
        failed = {failure.term for failure in resolver.failures}
        has_alternative = any(t.name == term.name and not t.is_negated for t in set(terms) - failed)
        if not (term.is_negated or has_alternative or resolver.requests_years(term)):
            filters.append(_NO_ROWS)
    return _build_plan(filters, resolve_order((), schema), schema)


def _is_slot_value(phrase: OrderPhrase, terms: list[Term], resolver: TermResolver) -> bool:
    """Return whether ``phrase`` is part of a slot that filters, such as the title "top five"."""
    is_number = phrase.limit is not None and phrase.is_optional
    check_slot = resolver.has_column if is_number else resolver.is_stored
    return any(term.slot in phrase.slots and check_slot(term) for term in terms)


def _build_plan(filters: list[Predicate], order: RequestedOrder, schema: Schema) -> Plan:
    """Sort by the requested keys, then by the alternatives matched, then by the mapping's keys."""
    groups = [predicate for predicate in filters if isinstance(predicate, AnyOf)]
    counted = [p for group in groups if _can_match_several(group) for p in group.alternatives]
    default_keys = [
        SortKey(schema.get_column_target(column), is_descending)
        for column, is_descending in schema.order
    ]
    match_counts = [MatchCount(tuple(counted))] if counted else []
    return Plan(tuple(filters), (*order.keys, *match_counts, *default_keys), order.limit)


def _plan_filters(
    terms: list[Term], facets: Sequence[str], resolver: TermResolver
) -> list[Predicate]:
    groups: dict[str, list[Term]] = defaultdict(list)
    for term in filter(resolver.check_term, dict.fromkeys(terms)):
        groups[find_matching_name(term.name, facets) or term.name].append(term)
    filters: list[Predicate] = []
    for name, group in groups.items():
        filters += _plan_group(
            _merge_facet_slots(group, resolver) if name in facets else group, resolver
        )
    return resolve_overnight_ranges(filters)


def _plan_disjunction(
    clauses: list[Clause], facets: Sequence[str], resolver: TermResolver
) -> list[Predicate]:
    """Return one filter, or none if no clause has a term that can filter."""
    planned = [
        filters for clause in clauses if (filters := _plan_filters(clause, facets, resolver))
    ]
    alternatives = [AllOf(tuple(filters)) for filters in planned if _NO_ROWS not in filters]
    return [_join_alternatives(alternatives)] if planned else []


def _merge_facet_slots(terms: list[Term], resolver: TermResolver) -> list[Term]:
    """Drop the slots that a facet interprets: "scary" is no genre, but implies horror.

    A slot remains if the facet has no value for it, or if the column stores its text. The latter
    is a value that the model lacks, so it overrides the model's choice.
    """
    values = [term for term in terms if term.role == "facets"]
    slots = [term for term in terms if term.role == "slots"]
    kept = [
        slot
        for slot in slots
        if not any(find_mention(value.value, words(slot.value)) for value in values)
        and (
            all(value.is_negated != slot.is_negated for value in values) or resolver.is_stored(slot)
        )
    ]
    requested = [slot for slot in slots if not slot.is_negated]
    if requested and all(slot in kept for slot in requested):
        for value in (value for value in values if not value.is_negated):
            resolver.add_failure(
                value, "ignored", f"the request names {requested[0].text!r} instead"
            )
        values = [value for value in values if value.is_negated]
    return values + kept


def _plan_group(terms: list[Term], resolver: TermResolver) -> list[Predicate]:
    """Return the filters for the terms of one facet or slot type."""
    names: list[Predicate] = []
    exclusions: list[Predicate] = []
    # A date and a time of day must both hold, so each type of bound is combined separately.
    ranges: dict[object, list[Bounds]] = defaultdict(list)
    for term in terms:
        results = resolver.resolve_term(term)
        if matches := [result for result in results if not isinstance(result, Bounds)]:
            (exclusions if term.is_negated else names).append(_join_alternatives(matches))
        for bounds in (result for result in results if isinstance(result, Bounds)):
            if bounds.is_negated:
                exclusions += [InRange(bounds.target, interval) for interval in bounds.candidates]
            else:
                ranges[bounds.candidates[0].bound_type].append(bounds)
    requirements: list[list[Predicate]] = [
        [InRange(group[0].target, i) for i in combine_intervals([b.candidates for b in group])]
        for group in ranges.values()
    ]
    is_absent = any(
        failure.cause == "absent" and failure.term in terms and not failure.term.is_negated
        for failure in resolver.failures
    )
    if not requirements and (names or is_absent):
        requirements = [[]]
    filters = [_join_alternatives([*alternatives, *names]) for alternatives in requirements]
    return [*filters, *map(Not, dict.fromkeys(exclusions))]


def _join_alternatives(predicates: Sequence[Predicate]) -> Predicate:
    distinct = tuple(dict.fromkeys(predicates))
    return distinct[0] if len(distinct) == 1 else AnyOf(distinct)


def _can_match_several(predicate: Predicate) -> bool:
    """Return whether a row can satisfy both ``predicate`` and another one on its column."""
    if isinstance(predicate, AnyOf):
        return any(map(_can_match_several, predicate.alternatives))
    return not isinstance(predicate, Not | AllOf) and bool(
        predicate.target.has_lists or predicate.target.joins
    )
