"""The first argument of every semantic action."""

from datetime import date, datetime
from typing import NamedTuple

from slu_prob.models.values.lexicons import Conventions
from slu_prob.models.values.ranges import Scale


class TimeOfDayRequiredError(Exception):
    """Raised when a value depends on the time of day, and the context has only the date."""


class Context(NamedTuple):
    """``now`` is None in a first attempt, whose result can be cached for the whole day."""

    scale: Scale
    conventions: Conventions
    today: date
    now: datetime | None = None

    def get_now(self) -> datetime:
        if self.now is None:
            raise TimeOfDayRequiredError
        return self.now
