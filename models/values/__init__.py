"""Normalisation of slot texts to canonical values."""

from slu_prob.models.values.parsing import get_wall_clock, parse_unit, parse_value
from slu_prob.models.values.phrases import expand_span
from slu_prob.models.values.ranges import ParsedValue, Range, Relation, Scale, get_time_extent
from slu_prob.models.values.resolution import Resolution, Value
from slu_prob.models.values.resolver import ValueResolver
from slu_prob.models.values.units import convert_unit, is_currency

__all__ = [
    "ParsedValue",
    "Range",
    "Relation",
    "Resolution",
    "Scale",
    "Value",
    "ValueResolver",
    "convert_unit",
    "expand_span",
    "get_time_extent",
    "get_wall_clock",
    "is_currency",
    "parse_unit",
    "parse_value",
]
