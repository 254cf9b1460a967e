"""English words in the cells and column names of a catalogue."""

MISSING_VALUES = frozenset(
    {"", "-", "?", "n/a", "na", "nan", "none", "null", "tba", "tbd", "unknown"}
)
BOOLEANS = {"true": 1, "yes": 1, "y": 1, "false": 0, "no": 0, "n": 0}
PRICE_LEVELS = {
    "free": 0, "cheap": 1, "inexpensive": 1, "budget": 1, "low": 1, "moderate": 2, "medium": 2,
    "mid-range": 2, "average": 2, "expensive": 3, "high": 3, "very expensive": 4, "luxury": 4,
}  # fmt: skip
# Words that negate the adjacent one, as in "non-fiction" and "gluten-free".
NEGATING_PREFIXES = ("non", "not", "no")
NEGATING_SUFFIXES = ("free",)
# The last word of the name of a column whose commas do not separate list items.
TITLE_WORDS = ("title", "name")
# Words in the name of a column in which "min" means minutes, and not minimum.
DURATION_WORDS = ("runtime", "duration", "length", "time")
# The first or last word of a slot type whose value is a bound, as in max_price.
LOWER_BOUND_WORDS = ("min", "minimum")
UPPER_BOUND_WORDS = ("max", "maximum")
# Words that end a column name without meaning the currency that has that code.
AMBIGUOUS_CURRENCY_CODES = ("all", "top", "cup", "try", "pen", "gel", "mad", "sos")
