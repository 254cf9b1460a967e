"""English words that request an order or a number of rows."""

# The attribute that each superlative sorts by, and whether the order is descending.
SUPERLATIVES = {
    ("price", False): (
        "cheapest", "least expensive", "most affordable", "lowest priced", "least costly",
        "best price", "best prices", "best priced", "best fare", "best fares",
    ),
    ("price", True): ("most expensive", "priciest", "dearest", "costliest", "highest priced"),
    ("rating", True): (
        "highest rated", "best rated", "top rated", "most highly rated", "best reviewed",
        "highest scoring", "best",
    ),
    ("rating", False): ("lowest rated", "worst rated", "worst reviewed", "worst"),
    ("popularity", True): ("most popular",),
    ("popularity", False): ("least popular",),
    ("date", True): ("newest", "most recent", "most recently", "youngest"),
    ("date", False): ("oldest", "least recent", "chronologically", "chronological order"),
    ("time", True): ("latest",),
    ("time", False): ("earliest", "soonest"),
    ("duration", True): ("longest", "slowest"),
    ("duration", False): ("shortest", "fastest", "quickest"),
    ("distance", True): ("farthest", "furthest"),
    ("distance", False): ("nearest", "closest"),
    ("size", True): ("biggest", "largest"),
    ("size", False): ("smallest",),
    ("weight", True): ("heaviest",),
    ("weight", False): ("lightest",),
    ("title", False): ("alphabetically", "alphabetical order", "alphabetical"),
}  # fmt: skip
# The column names of each attribute, best first. "-" marks a column with the reverse order.
_DATES = ("release date", "released", "year", "published", "date", "created", "added", "-age")
ATTRIBUTE_COLUMNS = {
    "price": ("price", "cost", "fare", "fee", "rent", "pricerange"),
    "rating": ("rating", "score", "stars", "vote average"),
    "popularity": ("popularity", "votes", "vote count", "views", "reviews", "sales"),
    "date": _DATES,
    "time": ("time", "departure", "departs", "start", "starts", *_DATES),
    "duration": ("duration", "runtime", "running time", "length", "minutes", "hours", "pages"),
    "distance": ("distance",),
    "size": ("size", "area", "capacity", "population"),
    "weight": ("weight",),
    "title": ("title", "name"),
}
# "sorted by rating" puts the highest first.
DESCENDING_ATTRIBUTES = ("rating", "popularity")

# Before a column name, and whether the order is descending: "lowest mileage", "most reviews".
EXTREMES = {"highest": True, "lowest": False}
QUANTIFIERS = {"most": True, "least": False, "fewest": False}
SORT_PREFIXES = (
    r"(?:sort|order|rank|arrang)(?:e|ed)?(?: (?:them|it|these|those|(?:the )?results))? by",
    "order of",
)
DIRECTIONS = {
    True: (
        "descending", "decreasing", "desc", "high to low", "highest to lowest", "highest first",
        "largest first", "newest first", "z to a", "reverse",
    ),
    False: (
        "ascending", "increasing", "asc", "low to high", "lowest to highest", "lowest first",
        "smallest first", "oldest first", "a to z",
    ),
}  # fmt: skip
# Before a superlative that requests no order: "at the latest", "not the cheapest", "my best".
NON_ORDER_PREFIXES = ("at", "not", "n't", "my", "his", "her", "their", "our")

LIMIT_PREFIXES = ("top", "first", "limit", "limit to", "limit it to")  # "top 3"
LIMIT_SUFFIXES = ("results", "options", "matches", "suggestions", "rows")  # "5 results"
# Before the number in "the five cheapest", as opposed to "for two cheapest first".
COUNT_PREFIXES = ("the", "me", "us", "show", "list", "find", "get", "your", "only", "just")
# After a number that is no count of rows: "the best 4 star hotels".
MEASURE_WORDS = (
    "star", "stars", "bed", "bedroom", "bedrooms", "seat", "seater", "door", "person", "people",
    "minute", "minutes", "hour", "hours", "day", "days", "night", "nights", "week", "weeks",
    "month", "months", "year", "years", "dollar", "dollars", "euro", "euros", "pound", "pounds",
    "inch", "percent", "am", "pm", "seasons", "floors",
)  # fmt: skip
# The other words of a turn that only changes the order: "show the cheapest ones first".
ORDER_FILLERS = (
    "show",
    "list",
    "give",
    "put",
    "sort",
    "order",
    "now",
    "which",
    "what",
    "are",
    "want",
)
