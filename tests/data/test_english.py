"""The invariants that consumers of the English word lists rely on."""

import re

import pytest
from text_to_num import alpha2digit, text2num

from slu_prob.data import words
from slu_prob.data.english import dates, discourse, negation, numbers


def collect_word_lists(*modules):
    return {name: value for m in modules for name, value in vars(m).items() if name.isupper()}


def test_no_list_has_duplicates():
    for name, entries in collect_word_lists(dates, discourse, negation, numbers).items():
        assert len(set(entries)) == len(entries), name


def test_entries_need_no_escaping_in_a_regular_expression():
    for name, entries in collect_word_lists(dates, discourse).items():
        if name != "TIME_SUFFIXES":  # matched as tokens
            assert all(re.fullmatch(r"[a-z' ]+", entry) for entry in entries), name


@pytest.mark.parametrize(
    "name", ["STOP_WORDS", "CONTINUATION_WORDS", "CHOICE_FILLERS", "MONTHS", "WEEKDAYS"]
)
def test_entries_that_are_compared_with_tokens_are_single_tokens(name):
    entries = collect_word_lists(dates, discourse)[name]
    assert words(" ".join(entries)) == list(entries)


def test_number_words_are_in_numeric_order():
    assert [text2num(word, "en") for word in numbers.CARDINALS] == list(range(1, 20))
    ordinals = [alpha2digit(word, "en", threshold=0) for word in numbers.ORDINALS]
    assert [int(ordinal[:-2]) for ordinal in ordinals] == list(range(1, 21))
