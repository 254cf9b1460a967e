"""English dates, times and numbers, as dictionaries whose entries are token category sequences.

"may 3rd" and "june fifth" both match the entry ``<month> <ordinal>``, so the dictionary search for
names also finds these.
"""

import re
from collections.abc import Sequence
from itertools import product

from slu_prob.data.english import dates, numbers
from slu_prob.models.features.dictionaries import Dictionaries, Matches
from slu_prob.models.features.token_features import TokenStream

_WORDS = {
    "<month>": dates.MONTHS,
    "<weekday>": dates.WEEKDAYS,
    "<today>": dates.RELATIVE_DAYS,
    "<noon>": dates.NAMED_TIMES,
    "<number>": numbers.NUMBERS_EXCEPT_TENS,
    "<tens>": numbers.TENS,
    "<ordinal>": numbers.DAY_ORDINALS,
}
_WORD_KINDS = {word: kind for kind, words in _WORDS.items() for word in words}
_SHAPE = re.compile(
    r"(?P<year>(19|20)\d\d)|(?P<number>\d+)|(?P<ordinal>\d+(st|nd|rd|th))|(?P<clock>\d{1,4}[ap]m)"
)


def _join_product(*choices: Sequence[str]) -> list[str]:
    """Join each tuple of the Cartesian product of ``choices``, omitting empty strings."""
    return [" ".join(filter(None, parts)) for parts in product(*choices)]


_NUMERAL = ["<number>", "<tens>", "<year>"]
_SMALL_NUMBER = ["<number>", "<tens>", "<tens> <number>", "<tens> - <number>"]
_ORDINAL = ["<ordinal>", "<tens> <ordinal>", "<tens> - <ordinal>"]
_MONTH = ["<month>", *dates.AMBIGUOUS_MONTHS]
_YEAR = ["", "<year>", ", <year>"]
_CLOCK = ["<number> : <number>"]

# If two classes share an entry, the earlier class takes precedence.
_ENTRIES = {
    "DATE": [
        *("<month>", "<weekday>", "<today>"),
        *_join_product(_MONTH, ["<year>"]),
        *_join_product(_MONTH, [*_SMALL_NUMBER, *_join_product(["", "the"], _ORDINAL)], _YEAR),
        *_join_product(_ORDINAL, ["", "of"], _MONTH, _YEAR),
        *_join_product(["<number>"], ["<month>"], _YEAR),
        *_join_product(["<number> / <number>"], ["", "/ <number>", "/ <year>"]),
        "<year> - <number> - <number>",
    ],
    "TIME": [
        *("<noon>", "<clock>", "<number> : <clock>", *_CLOCK),
        *_join_product(
            [*_CLOCK, "<year>", *_join_product(["<number>"], ["", *_SMALL_NUMBER])],
            dates.TIME_SUFFIXES,
        ),
    ],
    "ORDINAL": _ORDINAL,
    "NUMBER": [
        *(entry for length in range(1, 6) for entry in _join_product(*[_NUMERAL] * length)),
        *("<tens> - <number>", "<number> . <number>", "<number> , <number>"),
    ],
}
NAMES = list(_ENTRIES)
_DICTIONARIES = Dictionaries({name: sorted(set(entries)) for name, entries in _ENTRIES.items()})


def find_matches(stream: TokenStream) -> Matches:
    """Find every date, time and number. A match's ``kind`` is an index into `NAMES`."""
    return _DICTIONARIES.find_matches(
        stream._replace(vocabulary=list(map(_get_word_kind, stream.vocabulary)))
    )


def _get_word_kind(word: str) -> str:
    shape = _SHAPE.fullmatch(word)
    return f"<{shape.lastgroup}>" if shape else _WORD_KINDS.get(word, word)
