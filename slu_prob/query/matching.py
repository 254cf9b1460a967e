"""Resolution of a requested name to the values that a column stores."""

from collections.abc import Iterator
from typing import NamedTuple

from slu_prob.query.cells import list_items, split_items
from slu_prob.query.folding import split_words
from slu_prob.query.names import list_plurals
from slu_prob.query.plan import NameMatch, NameMode
from slu_prob.query.spelling import list_corrections
from slu_prob.query.targets import Target
from slu_prob.query.terms import Term


class ResolvedName(NamedTuple):
    """A predicate that matches some cell, and the stored value if the name was a near miss."""

    predicate: NameMatch
    correction: str | None = None


def resolve_name(term: Term, target: Target) -> ResolvedName | None:
    """Return the strictest match that finds a cell: "Up" is "Up" before "Up in the Air"."""
    name = term.value
    if term.role == "facets":
        return _resolve_category(name, target, term.is_negated)
    if exact := _find_first_match(name, target, _list_modes(target)):
        return ResolvedName(exact)
    article, *rest = split_words(name) or [""]
    if article == "the" and rest:
        name = " ".join(rest)
        if exact := find_whole_name(name, target):
            return ResolvedName(exact, _get_stored_spelling(exact))
    corrections = list_corrections(name, target.column.cells)
    matches = [m for c in corrections if (m := _find_first_match(c, target, _list_modes(target)))]
    return ResolvedName(matches[0], _get_stored_spelling(matches[0])) if len(matches) == 1 else None


def find_whole_name(name: str, target: Target) -> NameMatch | None:
    """Return the match of a whole cell or list item, if the column has one."""
    return _find_first_match(name, target, ["list" if target.has_lists else "equal"])


def _resolve_category(name: str, target: Target, is_negated: bool) -> ResolvedName | None:
    """Match a facet value, which is spelt correctly. An exclusion covers "psychological horror"."""
    mode: NameMode = "list"
    if target.rule.match and target.rule.match != "year":
        mode = target.rule.match
    elif is_negated:
        mode = "mention"
    for spelling in name, *sorted(list_plurals(name)):
        if match := _find_first_match(
            spelling, target, [mode, "list"] if mode == "mention" else [mode]
        ):
            return ResolvedName(match)
    return None


def _list_modes(target: Target) -> list[NameMode]:
    if target.rule.match and target.rule.match != "year":
        return [target.rule.match]
    # "smoking" is not "non-smoking", but "country" is in the title "No Country for Old Men".
    return ["list", "mention"] if target.has_lists else ["equal", "words"]


def _find_first_match(name: str, target: Target, modes: list[NameMode]) -> NameMatch | None:
    for mode in modes:
        if target.column.cells.has_match(name, mode, target.separators):
            return NameMatch(target, name, mode)
    return None


def _get_stored_spelling(match: NameMatch) -> str:
    """Return the stored item that ``match`` finds, or its name if it finds different ones."""
    target, words = match.target, set(split_words(match.name))

    def iter_items() -> Iterator[str]:
        for cell in target.column.cells.find_cells(match.name, match.mode, target.separators):
            yield from (
                split_items(cell, target.separators) if target.has_lists else list_items(cell)
            )

    items = {tuple(w): item for item in set(iter_items()) if words <= set(w := split_words(item))}
    return next(iter(items.values())) if len(items) == 1 else match.name
