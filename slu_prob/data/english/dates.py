"""English words for dates, times of day and decades."""

MONTHS = (
    "january", "february", "march", "april", "june", "july", "august", "september", "october",
    "november", "december", "jan", "feb", "apr", "jun", "jul", "aug", "sep", "sept", "oct", "nov",
    "dec",
)  # fmt: skip
AMBIGUOUS_MONTHS = ("may",)  # a month only next to a day or a year
WEEKDAYS = (
    "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday", "mondays",
    "tuesdays", "wednesdays", "thursdays", "fridays", "saturdays", "sundays", "tues", "thurs",
    "fri",
)  # fmt: skip
RELATIVE_DAYS = ("today", "tomorrow", "tonight", "yesterday")
NAMED_TIMES = ("noon", "midday", "midnight")
# Tokens are separated by spaces.
TIME_SUFFIXES = ("am", "pm", "a . m", "p . m", "a . m .", "p . m .", "o ' clock", "oclock")

DECADE_NAMES = {
    "twenties": "20s",
    "thirties": "30s",
    "forties": "40s",
    "fifties": "50s",
    "sixties": "60s",
    "seventies": "70s",
    "eighties": "80s",
    "nineties": "90s",
    "noughties": "00s",
    "aughts": "00s",
    "two thousands": "00s",
}
