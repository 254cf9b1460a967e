import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slu_prob.data import tokenize, words
from slu_prob.data.tokens import tokenize_batch

edge_case_characters = st.sampled_from(
    [*"aS1 '’-_.\tİßǅéệ明がー한ก้ำ≠¨…ﷺ①", "\u0301", "\u00ad", "\u200b", "\u200d"]
)
texts = st.text(edge_case_characters | st.characters(codec="utf-8"), max_size=12)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("play Nora's album", "play nora 's album"),
        ("play Nora’s album", "play nora 's album"),
        ("play Nora 's album", "play nora 's album"),
        ("call O'Sullivan & Co.", "call o ' sullivan & co ."),
        ("明天去上海 by G7", "明 天 去 上 海 by g7"),
        ("İzmir to KÖLN, Straße", "izmir to köln , strasse"),
        ("오전 다섯 시에", "오전 다섯 시에"),
        ("हिन्दी फ़िल्म", "हिन्दी फ़िल्म"),
        ("ไปที่", "ไ ป ที่"),
        ("ＴＶ\u3000co\u00admedy\u200bshow", "tv comedy show"),
        (" \t\u200b", ""),
    ],
)
def test_token_texts(text, expected):
    assert words(text) == expected.split()


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_offsets_index_the_callers_string(form):
    text = unicodedata.normalize(form, "İzmir  to Köln, start art")
    substrings = [unicodedata.normalize("NFC", text[t.start : t.end]) for t in tokenize(text)]
    assert substrings == ["İzmir", "to", "Köln", ",", "start", "art"]
    assert tokenize(text)[-1].start == len(text) - 3


def test_boundaries_split_only_the_tokens_that_they_fall_in():
    assert tokenize("at 7PM ok", [3, 4, 7, 99]) == [
        ("at", 0, 2),
        ("7", 3, 4),
        ("pm", 4, 6),
        ("ok", 7, 9),
    ]


@settings(max_examples=300)
@given(texts)
def test_every_path_and_unicode_form_gives_the_same_words(text):
    expected = [token.text for token in tokenize(text)]
    assert all(word.split() == [word] for word in expected)
    for form in (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)):
        assert words(form) == expected


@settings(max_examples=300)
@given(st.text(st.sampled_from("aLlsT1' _") | st.characters(codec="ascii")))
def test_the_ascii_fast_path_agrees_with_the_general_path(text):
    assert tokenize(text + " é")[:-1] == tokenize(text)


@given(texts, st.sets(st.integers(0, 12)))
def test_no_token_crosses_a_boundary(text, boundaries):
    for token in tokenize(text, boundaries):
        assert token.text
        assert not any(token.start < boundary < token.end for boundary in boundaries)


EDGE_CASE_TEXTS = st.text("aZ9 's’İ\u0301\u00ad\u200d\n\t上🙂ﬁ.ﷺ", max_size=12)


@settings(max_examples=300)
@given(
    st.lists(st.tuples(EDGE_CASE_TEXTS | st.text(), st.sets(st.integers(0, 12))), max_size=5),
    st.booleans(),
)
def test_a_batch_has_the_tokens_of_each_text(cases, has_boundaries):
    texts = [text for text, _ in cases]
    boundaries = [
        [offset for offset in row if has_boundaries and offset <= len(text)] for text, row in cases
    ]
    expected = list(map(tokenize, texts, boundaries))
    batch = tokenize_batch(texts, boundaries)
    actual = zip([batch.words[i] for i in batch.ids], batch.starts, batch.ends, strict=True)
    assert list(actual) == [token for row in expected for token in row]
    assert batch.lengths.tolist() == list(map(len, expected))
    assert sorted(batch.words) == sorted({token.text for row in expected for token in row})
