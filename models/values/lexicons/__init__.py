"""Each language's phrases, with the terminal symbols that they stand for.

In a language's TOML file, a list holds the phrases of a terminal without a value, and an upper-case
table holds those of each value. ``common.toml`` applies to every language. The names of months,
weekdays, units and currencies, and the decimal separator, come from CLDR through Babel.
"""

import re
import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from slu_prob.data.english import comparisons
from slu_prob.models.values.units import GENERIC_CURRENCIES, UNITS

type Terminal = tuple[str, Any]
type Entry = tuple[str, Terminal]

# A number with separators or spaced thousands, a word, or a symbol. Other punctuation is ignored.
TOKEN = re.compile(
    r"(?<![\d.,:/])\d{1,3}(?:[ \u00a0\u202f]\d{3})+(?:[.,]\d+)?(?![\d:/])"
    r"|(?:(?<![\w.])\.)?\d+(?:[.,:/\u066b\u066c\u2044]\d+)*"
    r"|[^\W\d_](?:(?![¼-¾⅐-⅞])[^\W\d_]|[\u0300-\u036f\u0900-\u0903\u093a-\u094f])*"
    r"|(?<=\d)\.|(?<!\w)['‘’](?=\d\d)|[^\w\s.,،\u200e\u200f'‘’ʼ\"“”()!?]"
)
_CONNECTOR = re.compile(r"(?<=\w)[-/](?=\w)")
_COMBINING_ACCENTS = dict.fromkeys(range(0x300, 0x370))
_PLURAL_SAMPLES = 1, 2, 5  # one count for each plural form of most languages
# Codes and names of units that more often mean something else next to a number, as in "top 3".
_COMMON_WORDS = {
    *("all", "ang", "bad", "bam", "bob", "cup", "gel", "gold", "in", "mad", "mark", "marks", "mop"),
    *("pen", "real", "reals", "rub", "silver", "sit", "sos", "top", "try", "unit", "units"),
}
_ENGLISH_TERMINALS = {
    "SIZE_RELATION": comparisons.MAGNITUDE_COMPARATORS,
    "TIME_RELATION": comparisons.TIME_COMPARATORS,
    "AGE_RELATION": comparisons.AGE_COMPARATORS,
    "negator": comparisons.COMPARISON_NEGATORS,
}


class Conventions(NamedTuple):
    """How a language writes numbers and dates. ``date_order`` is a permutation of "DMY"."""

    has_decimal_comma: bool
    has_ordinal_dot: bool
    has_date_hyphen: bool
    date_order: str
    is_translated: bool


class Lexicon(NamedTuple):
    """The terminals of each sequence of tokens, with the sequences' proper prefixes and tokens."""

    terminals: dict[tuple[str, ...], list[Terminal]]
    prefixes: set[tuple[str, ...]]
    vocabulary: set[str]


def normalize_word(word: str) -> str:
    """Remove case and accents, which typed and recognised text often lacks."""
    if word.isascii():
        return word.lower()
    return unicodedata.normalize("NFKD", word.casefold()).translate(_COMBINING_ACCENTS)


def has_word_lists(language: str) -> bool:
    return bool(_read_file(language))


@cache
def load_conventions(language: str) -> Conventions:
    from babel.numbers import get_decimal_symbol

    locale = _load_locale(language)
    pattern = locale.date_formats["short"].pattern
    order = "".join(dict.fromkeys(re.sub("[^DMY]", "", pattern.upper())))
    has_comma = get_decimal_symbol(locale) == ","
    is_translated = not has_word_lists(language)
    has_hyphen = "-" in pattern or (is_translated and order == "YMD")  # "3月15日" becomes "3-15"
    return Conventions(has_comma, "d." in pattern, has_hyphen, order, is_translated)


@cache
def load_lexicon(language: str, is_for_numbers: bool) -> Lexicon:
    """Return the lexicon for numbers with their units, or the one for times."""
    entries = [*_list_entries(_read_file("common")), *_list_entries(_read_file(language))]
    if language == "en":
        entries += _list_entries(_ENGLISH_TERMINALS)
        entries += _list_entries(
            {"UNIT": {name: [name, f"{name}s"] for name in GENERIC_CURRENCIES}}
        )
    if not is_for_numbers:
        entries = [entry for entry in entries if entry[1][0] not in ("UNIT", "CENTS")]
    terminals = _index_entries(entries)
    generators = (
        [_list_unit_names, _list_currency_nouns] if is_for_numbers else [_list_calendar_names]
    )
    for generate in generators:
        for phrase, candidates in _index_entries(generate(language)).items():
            # Earlier entries take precedence, and a name of several units has no single meaning.
            listed = terminals.setdefault(phrase, [])
            symbols = [symbol for symbol, _ in listed + candidates]
            is_usable = not is_for_numbers or " ".join(phrase) not in _COMMON_WORDS
            listed += [pair for pair in candidates if is_usable and symbols.count(pair[0]) == 1]
    terminals = {phrase: listed for phrase, listed in terminals.items() if listed}
    prefixes = {phrase[:length] for phrase in terminals for length in range(1, len(phrase))}
    return Lexicon(terminals, prefixes, {word for phrase in terminals for word in phrase})


@cache
def _read_file(name: str) -> dict[str, Any]:
    path = files(__name__) / f"{name}.toml"
    return tomllib.loads(path.read_text("utf-8")) if path.is_file() else {}


def _load_locale(language: str) -> Any:
    from babel import Locale

    return Locale.parse("fil" if language == "tl" else language, sep="-")


def _list_entries(tables: dict[str, Any]) -> Iterator[Entry]:
    for symbol, table in tables.items():
        if isinstance(table, dict):
            for key, phrases in table.items():
                value = (Fraction if "." in key else int)(key) if key[-1].isdecimal() else key
                yield from ((phrase, (symbol, value)) for phrase in phrases)
        else:
            yield from ((phrase, (symbol, None)) for phrase in table)


def _index_entries(entries: Iterable[Entry]) -> dict[tuple[str, ...], list[Terminal]]:
    index: dict[tuple[str, ...], list[Terminal]] = defaultdict(list)
    for phrase, terminal in entries:
        words = TOKEN.findall(_CONNECTOR.sub(" ", phrase))
        if terminal not in (listed := index[tuple(map(normalize_word, words))]):
            listed.append(terminal)
    return dict(index)


def _list_calendar_names(language: str) -> Iterator[Entry]:
    locale = _load_locale(language)
    for symbol, names in ("MONTH", locale.months), ("WEEKDAY", locale.days):
        for width in "wide", "abbreviated":
            yield from ((name, (symbol, key)) for key, name in names["format"][width].items())


def _list_unit_names(language: str) -> Iterator[Entry]:
    from babel.numbers import get_currency_symbol
    from babel.units import format_unit

    locale = _load_locale(language)
    for code, unit in UNITS.items():
        yield code, ("UNIT", code)
        for count in _PLURAL_SAMPLES:
            text = format_unit(count, unit.identifier, "long", locale=locale)
            yield text.replace(str(count), " "), ("UNIT", code)
    for code in locale.currencies:
        symbol = get_currency_symbol(code, locale)
        names = [code, symbol, f"{code}$"] if "$" in symbol else [code, symbol]
        yield from ((name, ("UNIT", code)) for name in names)
    yield from _list_currency_names(language)


def _list_currency_nouns(language: str) -> Iterator[Entry]:
    """Yield "zloty" for "Polish zloty". Other languages put the adjective last."""
    for name, terminal in _list_currency_names(language) if language == "en" else ():
        if (noun := name.split()[-1]).islower():
            yield noun, terminal


@cache
def _list_currency_names(language: str) -> list[Entry]:
    from babel.numbers import get_currency_name

    locale = _load_locale(language)
    return [
        (get_currency_name(code, count, locale), ("UNIT", code))
        for code in locale.currencies
        for count in _PLURAL_SAMPLES
    ]
