"""The dates of holidays, by the keys of the lexicons' ``HOLIDAY`` tables."""

from calendar import FRIDAY, MONDAY, THURSDAY

from slu_prob.models.values.grammar.periods import Recurrence

HOLIDAYS = {
    "new_years_day": Recurrence(1, 1),
    "valentines_day": Recurrence(2, 14),
    "saint_patricks_day": Recurrence(3, 17),
    "april_fools_day": Recurrence(4, 1),
    "earth_day": Recurrence(4, 22),
    "may_day": Recurrence(5, 1),
    "halloween": Recurrence(10, 31),
    "christmas_eve": Recurrence(12, 24),
    "christmas": Recurrence(12, 25),
    "boxing_day": Recurrence(12, 26),
    "new_years_eve": Recurrence(12, 31),
    "good_friday": Recurrence(easter_offset=-2),
    "easter": Recurrence(easter_offset=0),
    "easter_monday": Recurrence(easter_offset=1),
    "pentecost": Recurrence(easter_offset=49),
    # Those of the United States.
    "martin_luther_king_day": Recurrence(1, 15, MONDAY, is_floating=True),
    "memorial_day": Recurrence(5, 25, MONDAY, is_floating=True),
    "juneteenth": Recurrence(6, 19),
    "independence_day": Recurrence(7, 4),
    "labor_day": Recurrence(9, 1, MONDAY, is_floating=True),
    "veterans_day": Recurrence(11, 11),
    "thanksgiving": Recurrence(11, 22, THURSDAY, is_floating=True),
    "black_friday": Recurrence(11, 23, FRIDAY, is_floating=True),
}
