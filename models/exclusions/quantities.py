"""Detection of comparisons with a number, date or time, as in "later than 1985"."""

import re
from collections.abc import Sequence
from itertools import chain

from slu_prob.data.english import comparisons, dates, negation, numbers

_COMPARATORS = {
    tuple(phrase.split())
    for phrase in chain(*comparisons.COMPARATORS.values(), *comparisons.AGE_COMPARATORS.values())
}
_MAX_COMPARATOR_LENGTH = max(map(len, _COMPARATORS))
_QUANTITY_WORDS = {
    *numbers.NUMBERS_EXCEPT_TENS,
    *numbers.TENS,
    *numbers.DAY_ORDINALS,
    *dates.MONTHS,
    *dates.AMBIGUOUS_MONTHS,
    *dates.WEEKDAYS,
    *dates.RELATIVE_DAYS,
    *dates.NAMED_TIMES,
    *dates.DECADE_NAMES,
    *negation.QUANTITY_WORDS,
}
_NUMERAL = re.compile(r"[\d$€£¥]")


def find_compared_quantity(tokens: Sequence[str], start: int) -> int | None:
    """Return the index of the quantity that follows a comparator at ``start``, if both exist."""
    for stop in range(start + 1, start + _MAX_COMPARATOR_LENGTH + 1):
        if tuple(tokens[start:stop]) in _COMPARATORS:
            for index in range(stop, len(tokens)):
                if tokens[index] in _QUANTITY_WORDS or _NUMERAL.match(tokens[index]):
                    return index
                if tokens[index] not in negation.QUANTITY_MODIFIERS:
                    break
    return None
