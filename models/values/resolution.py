"""The public form of a parsed value."""

from typing import NamedTuple

from slu_prob.models.values.ranges import ParsedValue, Range, Relation

type Value = str | int | float | bool


class Resolution(NamedTuple):
    """A slot's value. The other fields are set only for a number or a time.

    Attributes
    ----------
    value : str, int, float or bool
        The canonical value, or the text.
    unit : str or None
        An ISO 4217 currency code, or a unit such as "km".
    relation : {"=", "<", "<=", ">", ">="} or None
        How the requested values compare with ``value``. An interval has "=" if it includes both
        ends, ">" if it excludes only its start, "<" if only its end, and None if both.
    candidates : tuple
        The other values of an ambiguous text.
    """

    value: Value
    unit: str | None = None
    relation: Relation | None = None
    candidates: tuple[Value, ...] = ()


def build_resolution(parsed: ParsedValue) -> Resolution:
    value, *others = dict.fromkeys(map(_format_range, parsed.candidates))
    return Resolution(value, parsed.unit, get_relation(parsed.candidates[0]), tuple(others))


def get_relation(bounds: Range) -> Relation | None:
    if bounds.includes_low != bounds.includes_high:
        return "<" if bounds.includes_low else ">"
    if not bounds.includes_low:
        return None
    return "<=" if bounds.low is None else ">=" if bounds.high is None else "="


def _format_range(bounds: Range) -> Value:
    """Return the bound of a compared number or duration, and "start/end" for any other range."""
    ends = [end for end in dict.fromkeys(bounds[:2]) if end is not None]
    is_time = isinstance(ends[0], str) and not ends[0].startswith("P")
    if bounds.low == bounds.high or (len(ends) == 1 and not is_time):
        return ends[0]
    return "/".join(".." if end is None else str(end) for end in bounds[:2])
