"""A query plan evaluated row by row, on Python values, with no SQL and none of the product's code.

A row maps each column to the list of values that its cell denotes: none for NULL.
"""

import unicodedata
from datetime import datetime, time
from functools import cmp_to_key

from slu_prob.query.plan import AnyOf, InRange, MatchCount, NameMatch, Not


def split_name(name):
    """Return the words of a name in the Latin script, reduced to ASCII letters and digits."""
    words = [""]
    for character in unicodedata.normalize("NFD", name.replace("ı", "i")):
        if character.isascii() and character.isalnum():
            words[-1] += character.lower()
        elif character not in "'’" and not unicodedata.combining(character):
            words.append("")
    return [word for word in words if word]


def is_within(value, interval):
    low, high = interval.low, interval.high
    if isinstance(value, datetime) and isinstance(high if low is None else low, time):
        value = value.time()
    if low is not None and (value < low or (value == low and not interval.includes_low)):
        return False
    return high is None or value < high or (value == high and interval.includes_high)


def matches_name(item, name, mode):
    stored, requested = split_name(item), split_name(name)
    if mode == "words":
        return any(stored[i : i + len(requested)] == requested for i in range(len(stored)))
    return "".join(stored) == "".join(requested)


def is_satisfied(predicate, row):
    match predicate:
        case AnyOf(alternatives):
            return any(is_satisfied(alternative, row) for alternative in alternatives)
        case Not(operand):
            return not is_satisfied(operand, row)
        case InRange(target, interval):
            return any(is_within(value, interval) for value in row[target.column.name])
        case NameMatch(target, name, mode):
            return any(matches_name(item, name, mode) for item in row[target.column.name])


def compare_rows(order, first, second):
    for key in order:
        if isinstance(key, MatchCount):
            a, b = (-sum(is_satisfied(p, row) for p in key.predicates) for row in (first, second))
        else:
            a, b = first[key.target.column.name], second[key.target.column.name]
            if not a or not b:
                a, b = not a, not b
            elif key.is_descending:
                a, b = b, a
        if a != b:
            return -1 if a < b else 1
    return 0


def evaluate_plan(plan, rows):
    """Return the rows that ``plan`` selects. Ties keep the order of ``rows``."""
    selected = [row for row in rows if all(is_satisfied(p, row) for p in plan.filters)]
    selected.sort(key=cmp_to_key(lambda a, b: compare_rows(plan.order, a, b)))
    return selected[: plan.limit]
