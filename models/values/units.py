"""Units of measure and currencies."""

from fractions import Fraction
from typing import NamedTuple


class Unit(NamedTuple):
    """A unit with its CLDR identifier, whose prefix is its dimension, and its relative size."""

    identifier: str
    size: str = "1"


UNITS = {
    "ms": Unit("duration-millisecond", "0.001"),
    "s": Unit("duration-second"),
    "min": Unit("duration-minute", "60"),
    "h": Unit("duration-hour", "3600"),
    "day": Unit("duration-day", "86400"),
    "week": Unit("duration-week", "604800"),
    "month": Unit("duration-month", "2629746"),  # the Gregorian mean
    "year": Unit("duration-year", "31556952"),
    "mm": Unit("length-millimeter", "0.001"),
    "cm": Unit("length-centimeter", "0.01"),
    "m": Unit("length-meter"),
    "km": Unit("length-kilometer", "1000"),
    "in": Unit("length-inch", "0.0254"),
    "ft": Unit("length-foot", "0.3048"),
    "yd": Unit("length-yard", "0.9144"),
    "mi": Unit("length-mile", "1609.344"),
    "mg": Unit("mass-milligram", "0.001"),
    "g": Unit("mass-gram"),
    "kg": Unit("mass-kilogram", "1000"),
    "oz": Unit("mass-ounce", "28.349523125"),
    "lb": Unit("mass-pound", "453.59237"),
    "ml": Unit("volume-milliliter", "0.001"),
    "cl": Unit("volume-centiliter", "0.01"),
    "l": Unit("volume-liter"),
    "gal": Unit("volume-gallon", "3.785411784"),
    "km/h": Unit("speed-kilometer-per-hour"),
    "mph": Unit("speed-mile-per-hour", "1.609344"),
    "m²": Unit("area-square-meter"),
    "ft²": Unit("area-square-foot", "0.09290304"),
    "MB": Unit("digital-megabyte"),
    "GB": Unit("digital-gigabyte", "1000"),
    "TB": Unit("digital-terabyte", "1000000"),
    "kcal": Unit("energy-kilocalorie"),
    "%": Unit("concentr-percent"),
    "°C": Unit("temperature-celsius"),
    "°F": Unit("temperature-fahrenheit", "5/9"),
}
# Money or mass. The slot type or the column decides.
POUND = "pound"
# Names that several currencies share.
GENERIC_CURRENCIES = {
    *(POUND, "dinar", "dirham", "escudo", "florin", "franc", "guilder", "koruna", "krona", "krone"),
    *("kwacha", "leu", "lira", "manat", "peseta", "peso", "rial", "riyal", "ruble", "rupee"),
    "shilling",
}
_FREEZING_POINTS = {"°F": 32}


def is_currency(unit: str) -> bool:
    """Return whether ``unit`` is an ISO 4217 code, or a name such as "peso"."""
    return unit in GENERIC_CURRENCIES or (len(unit) == 3 and unit.isalpha() and unit.isupper())


def convert_unit(value: float, source: str, target: str) -> float | None:
    """Return ``value`` in the ``target`` unit, or None if the dimensions or currencies differ."""
    if source == POUND and target != POUND:
        source = "GBP" if is_currency(target) else "lb"
    if source == target:
        return value
    if source not in UNITS or target not in UNITS:
        return None
    old, new = UNITS[source], UNITS[target]
    if old.identifier.partition("-")[0] != new.identifier.partition("-")[0]:
        return None
    magnitude = Fraction(str(value)) - _FREEZING_POINTS.get(source, 0)
    scaled = magnitude * Fraction(old.size) / Fraction(new.size)
    return float(scaled + _FREEZING_POINTS.get(target, 0))
