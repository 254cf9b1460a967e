"""English words that compare with the value after them, as in "under 20" and "since 1990"."""

MAGNITUDE_COMPARATORS = {
    "<": (
        "under", "below", "less than", "fewer than", "lower than", "smaller than", "shorter than",
        "cheaper than", "colder than", "lighter than", "closer than",
    ),
    ">": (
        "over", "above", "more than", "greater than", "higher than", "larger than", "bigger than",
        "longer than", "better than", "warmer than", "heavier than", "further than", "farther than",
        "more expensive than", "pricier than", "exceeding", "exceed", "exceeds", "in excess of",
        "surpass", "surpasses", "surpassing", "beyond",
    ),
    "<=": (
        "at most", "at the most", "up to", "max", "maximum", "maximum of", "a maximum of",
        "at or below", "at or under",
    ),
    ">=": (
        "at least", "at the least", "min", "minimum", "minimum of", "a minimum of", "at or above",
        "at or over", "upwards of",
    ),
}  # fmt: skip
TIME_COMPARATORS = {
    "<": ("before", "prior to", "earlier than", "sooner than"),
    ">": ("after", "later than"),
    "<=": (
        "up to", "until", "till", "til", "up until", "as late as", "on or before", "in or before",
        "at or before",
    ),
    ">=": (
        "since", "starting", "starting from", "beginning", "as of", "as early as", "as soon as",
        "on or after", "in or after", "at or after",
    ),
}  # fmt: skip
COMPARATORS = {
    relation: phrases + TIME_COMPARATORS[relation]
    for relation, phrases in MAGNITUDE_COMPARATORS.items()
}
# These are reversed between an age and a date: older than 30, but older than 1990.
AGE_COMPARATORS = {"<": ("younger than", "newer than", "more recent than"), ">": ("older than",)}
# A negator inverts the relation: "no later than" is "<=".
COMPARISON_NEGATORS = ("no", "not", "nothing", "never", "none")
