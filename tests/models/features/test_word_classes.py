import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from support.utterances import make_record

import slu_prob
from slu_prob.models import WordClasser


def transform_text(model, text):
    return " ".join(model.transform([text])[0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("on May 3rd, 2020", "on <DATE>"),
        ("the twenty-first of June or tomorrow", "the <DATE> or <DATE>"),
        ("2020-05-03 12/25", "<DATE> <DATE>"),
        ("may I go on Friday", "may i go on <DATE>"),
        ("5:30pm, 7 p.m. or eight thirty am", "<TIME> , <TIME> or <TIME>"),
        ("six o'clock", "<TIME>"),
        ("two hundred fifty seats at 3.5", "<NUMBER> seats at <NUMBER>"),
        ("the 2nd one", "the <ORDINAL> <NUMBER>"),
        ("明天 ٣", "明 天 <NUMBER>"),
        ("", ""),
    ],
)
def test_dates_times_and_numbers(text, expected):
    assert transform_text(WordClasser().fit(), text) == expected


def test_matches_do_not_cross_utterance_boundaries():
    model = WordClasser({"city": ["new york"]}).fit()
    actual = model.transform(["june", "", "3rd new", "york"])
    assert actual == [["<DATE>"], [], ["<ORDINAL>", "new"], ["york"]]
    assert model.transform([]) == []


def test_precedence_is_dictionaries_then_patterns_then_numbers(tmp_path):
    (tmp_path / "films.txt").write_text("1917\nThe Two Towers\n")
    model = WordClasser({"film": tmp_path / "films.txt"}, patterns={"year": r"\d{4}"}).fit()
    assert (
        transform_text(model, "1917 in 2019 or the two towers 3")
        == "<film> in <year> or <film> <NUMBER>"
    )
    assert model.transform([""]) == [[]]


def match_greedily(tokens, dictionaries):
    """Replace matches in order of precedence: longest, then leftmost, then first listed."""
    output, unmatched = list(tokens), set(range(len(tokens)))
    for length in range(len(tokens), 0, -1):
        for start in range(len(tokens) - length + 1):
            positions = range(start, start + length)
            for name, phrases in dictionaries.items():
                if (
                    unmatched.issuperset(positions)
                    and " ".join(tokens[i] for i in positions) in phrases
                ):
                    unmatched -= set(positions)
                    output[start : start + length] = [f"<{name}>"] + [None] * (length - 1)
    return list(filter(None, output))


@pytest.mark.parametrize("seed", range(3))
def test_overlaps_are_resolved_as_by_a_greedy_loop(seed):
    generator = np.random.default_rng(seed)

    def sample_phrases(n, length_bound):
        sizes = generator.integers(2, length_bound, n)
        return [" ".join(generator.choice(list("abc"), size)) for size in sizes]

    dictionaries, texts = {name: sample_phrases(5, 5) for name in "XYZ"}, sample_phrases(200, 16)
    expected = [match_greedily(text.split(), dictionaries) for text in texts]
    assert WordClasser(dictionaries).fit().transform(texts) == expected


TRIPS = [make_record(f"fly to [city: {name}]") for name in ("New York", "New York", "Oslo")]


def test_fit_transform_excludes_each_utterances_slots_from_its_classes():
    model = WordClasser()
    assert [row[2:] for row in model.fit_transform(TRIPS)] == [["<city>"], ["<city>"], ["oslo"]]
    assert transform_text(model, "oslo to new york") == "<city> to <city>"
    assert transform_text(WordClasser(learn=False).fit(TRIPS), "oslo") == "oslo"


def test_a_value_that_is_rarely_a_slot_gets_no_class():
    records = [make_record("play [title: it]"), *[make_record("stop it")] * 20]
    assert transform_text(WordClasser().fit(records), "it") == "it"
    unlabelled = [records[0], *["stop it"] * 20]
    assert transform_text(WordClasser().fit(unlabelled), "it") == "<title>"


def test_a_saved_model_contains_the_dictionary_entries(tmp_path):
    (tmp_path / "names.txt").write_text("Ann\n")
    model = WordClasser({"name": tmp_path / "names.txt"}, patterns={"code": "x+"}, builtin=False)
    slu_prob.save(clone(model).fit(TRIPS), tmp_path / "model")
    (tmp_path / "names.txt").unlink()
    assert (
        transform_text(slu_prob.load(tmp_path / "model"), "ann xx oslo 3")
        == "<name> <code> <city> 3"
    )


def test_bad_input():
    with pytest.raises(NotFittedError):
        WordClasser().transform(["go"])
    with pytest.raises(ValueError, match="patterns must map"):
        WordClasser(patterns=["a+"]).fit()
    with pytest.raises(ValueError, match="invalid regular expression"):
        WordClasser(patterns={"code": "("}).fit()
    with pytest.raises(ValueError, match="dictionaries must map"):
        WordClasser(["oslo"]).fit()
