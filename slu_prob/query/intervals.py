"""Intervals of numbers, timestamps or times of day, and the rules for combining them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

type Candidates = tuple["Interval", ...]  # the possible meanings of one value


@dataclass(frozen=True)
class Interval:
    """The values from ``low`` to ``high``, where None is unbounded.

    Both bounds are numbers, datetimes or times. Datetimes and times include ``low`` and exclude
    ``high``. ``is_next_day`` marks the part after midnight of a range of times.
    """

    low: Any
    high: Any
    includes_low: bool = True
    includes_high: bool = True
    is_next_day: bool = False

    @property
    def is_unbounded(self) -> bool:
        return self.low is None or self.high is None

    @property
    def first_bound(self) -> Any:
        return self.high if self.low is None else self.low

    @property
    def bound_type(self) -> object:
        """A key that is equal for intervals whose bounds can be compared."""
        bound = self.first_bound
        return None if isinstance(bound, int | float) else (type(bound), bound.tzinfo is None)

    def __contains__(self, value: Any) -> bool:
        return (
            self.low is None or value > self.low or (self.includes_low and value == self.low)
        ) and (
            self.high is None or value < self.high or (self.includes_high and value == self.high)
        )

    def intersect(self, other: "Interval") -> "Interval | None":
        """Return the values in both intervals, or None if there are none."""
        lows = [(i.low, not i.includes_low) for i in (self, other) if i.low is not None]
        highs = [(i.high, i.includes_high) for i in (self, other) if i.high is not None]
        low: Any
        high: Any
        low, excludes_low = max(lows, default=(None, False))
        high, includes_high = min(highs, default=(None, True))
        if lows and highs and (low > high or (low == high and (excludes_low or not includes_high))):
            return None
        return Interval(low, high, not excludes_low, includes_high, self.is_next_day)


def combine_intervals(values: Sequence[Candidates]) -> list[Interval]:
    """Return the alternatives ("80s", "90s"), each clipped to every bound ("after 1984").

    Contradictory values ("before 1960", "after 2010") are all alternatives.
    """
    bounds = [value for value in values if all(interval.is_unbounded for interval in value)]
    alternatives = [value for value in values if value not in bounds] or bounds[:1]
    for bound in bounds:
        alternatives = [
            tuple({both: None for a, b in product(value, bound) if (both := a.intersect(b))})
            for value in alternatives
        ]
    combined = alternatives if all(alternatives) else values
    return list(dict.fromkeys(interval for value in combined for interval in value))
