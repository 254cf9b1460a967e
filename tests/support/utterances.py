"""Small labelled data sets that several tests share."""

import numpy as np

from slu_prob.data import Record
from slu_prob.data.formats.brackets import parse_brackets


def make_record(annotation, intent=None, **fields):
    text, slots = parse_brackets(annotation)
    return Record(text=text, slots=slots, intent=intent, **fields)


CONTACTS, CITIES = ["Paris", "Ann", "Bob", "Maya"], ["Paris", "Rome", "Oslo", "Lima"]
ERRANDS = [
    *(
        make_record(f"{verb} [contact: {n}]", "email")
        for verb in ("email", "try")
        for n in CONTACTS
    ),
    *(make_record(f"{verb} [city: {n}]", "travel") for verb in ("visit", "try") for n in CITIES),
    *[make_record("visit [city: Paris]", "travel")] * 4,
] * 2

BOOKINGS = [
    make_record(f"[{kind}: {number}]", intent, state=f"ask_{kind}")
    for number in ("two", "three", "four", "five", "six")
    for kind, intent in (("seats", "book"), ("time", "book"), ("floor", "lift"))
] * 2


def make_nbest_record(*pairs, **fields):
    return Record(nbest=[(text, float(np.log(weight))) for text, weight in pairs], **fields)
