"""Bounds and alternatives around a ``POINT``, which is a `ParsedValue` of any scale."""

from slu_prob.models.values.grammar.chart import Rule
from slu_prob.models.values.grammar.context import Context
from slu_prob.models.values.ranges import ParsedValue, Range, Relation

NEGATED: dict[Relation, Relation] = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def apply_relation(_: Context, relation: Relation, point: ParsedValue) -> ParsedValue:
    """Return the open range that compares with ``point``. "After May" starts when May ends."""
    bounds = (
        {
            "<": Range(None, low, includes_high=False),
            "<=": Range(None, high),
            ">": Range(high, None, includes_low=False),
            ">=": Range(low, None),
        }[relation]
        for low, high, *_inclusions in point.candidates
    )
    return ParsedValue(tuple(dict.fromkeys(bounds)), point.unit)


def get_common_unit(first: ParsedValue, second: ParsedValue) -> str | None:
    """Return the unit that either value states, or raise ValueError if they differ."""
    if first.unit and second.unit and first.unit != second.unit:
        raise ValueError(f"the units {first.unit!r} and {second.unit!r} differ")
    return first.unit or second.unit


def _can_sort_as_text(*times: str) -> bool:
    """Return whether ``times`` are all dates or all times of day, rather than durations."""
    return all(time[:4].isdecimal() for time in times) or all(time[2] == ":" for time in times)


def _intersect_bounds(_: Context, first: ParsedValue, second: ParsedValue) -> ParsedValue | None:
    lower, upper = first.candidates[0], second.candidates[0]
    if lower.low is None:
        lower, upper = upper, lower
    if lower.low is None or upper.high is None:
        return None
    if isinstance(lower.low, str) and not _can_sort_as_text(lower.low, str(upper.high)):
        return None
    is_overnight = lower is first.candidates[0] and str(lower.low)[2:3] == ":"
    is_ordered = lower.low < upper.high or is_overnight  # type: ignore[operator]
    if len(first.candidates) * len(second.candidates) > 1 or not is_ordered:
        return None
    bounds = Range(lower.low, upper.high, lower.includes_low, upper.includes_high)
    return ParsedValue((bounds,), get_common_unit(first, second))


def join_alternatives(_: Context, first: ParsedValue, second: ParsedValue) -> ParsedValue:
    candidates = tuple(dict.fromkeys(first.candidates + second.candidates))
    return ParsedValue(candidates, get_common_unit(first, second))


RULES = [
    Rule(
        "SIZE_RELATION", "SIZE_RELATION|COMPARATIVE or equal", lambda _, relation: relation[0] + "="
    ),
    Rule("SIZE_RELATION", "equal or SIZE_RELATION", lambda _, relation: relation[0] + "="),
    Rule("SIZE_RELATION", "negator SIZE_RELATION", lambda _, relation: NEGATED[relation]),
    Rule("TIME_RELATION", "negator TIME_RELATION", lambda _, relation: NEGATED[relation]),
    Rule("AGE_RELATION", "negator AGE_RELATION", lambda _, relation: NEGATED[relation]),
    Rule("VALUE", "approximately|equal? POINT approximately?"),
    Rule("VALUE", "BOUND|INTERVAL"),
    Rule("BOUND", "equal? POINT SUFFIX_RELATION", lambda c, p, r: apply_relation(c, r, p)),
    Rule("INTERVAL", "BOUND and|but? BOUND", _intersect_bounds),
    Rule("ALTERNATIVES", "POINT|ALTERNATIVES or POINT", join_alternatives),
    Rule("VALUE", "ALTERNATIVES", cost=0.5),
]
