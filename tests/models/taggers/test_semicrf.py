"""Behaviour specific to the semi-Markov CRF: dictionaries, patterns and long spans."""

import numpy as np
import pytest
from support.tagged_records import get_surface_forms, make_record

import slu_prob
from slu_prob import example
from slu_prob.data import DataError, load_corpus, tokenize
from slu_prob.data.tokens import tokenize_batch
from slu_prob.inference.structured.semi_crf import FeatureChannel
from slu_prob.models.annotation.utterances import Utterances
from slu_prob.models.features.dictionaries import Dictionaries, PhraseTrie, read_dictionaries
from slu_prob.models.features.patterns import Patterns
from slu_prob.models.features.token_features import Template, TokenFeatures, TokenStream
from slu_prob.models.reliability import reliability
from slu_prob.models.taggers import SemiCRFTagger

FILMS = [
    make_record("films with ", ("tom hanks", "actor")),
    make_record("films with ", ("meg ryan", "actor"), " please"),
    make_record("films with ", ("ridley scott", "director")),
    make_record("show ", ("nora ephron", "director"), " please"),
    make_record("show ", ("1999", "year"), " films"),
    make_record("show me some films please"),
]


def fit(records, **settings):
    return SemiCRFTagger(random_state=0, **settings).fit(records)


def predict_slots(tagger, record):
    text = record if isinstance(record, str) else record["text"]
    return get_surface_forms(text, tagger.predict([record])[0])


def test_three_records_are_learned():
    assert fit(FILMS[:3]).score(FILMS[:3]) == 1


def test_a_dictionary_tags_an_unseen_name_and_is_saved_with_the_model(tmp_path):
    file = tmp_path / "directors.txt"
    file.write_text("Agnès Varda\n\nRidley Scott\nNora Ephron\n", encoding="utf-8")
    tagger = fit(FILMS, dictionaries={"DIRECTOR": file, "actor": ["Bill Murray", "Tom Hanks"]})
    slu_prob.save(tagger, tmp_path / "model")
    file.unlink()
    loaded = slu_prob.load(tmp_path / "model")
    assert predict_slots(loaded, "films with AGNÈS Varda") == [("AGNÈS Varda", "director")]
    assert predict_slots(loaded, "films with bill murray") == [("bill murray", "actor")]


def test_patterns_work_without_a_matching_training_example():
    tagger = fit(FILMS, patterns=["directed by {DIRECTOR}", r"(?P<year>(19|20)\d0s)"])
    assert predict_slots(tagger, "films directed by jane campion") == [("jane campion", "director")]
    assert predict_slots(tagger, "show me some 1980s films") == [("1980s", "year")]
    assert predict_slots(fit(FILMS), "films directed by jane campion") != [
        ("jane campion", "director")
    ]


@pytest.mark.parametrize("context", ["state", "intent"])
def test_context_determines_the_type_of_an_isolated_number(context):
    records = [
        make_record((number, name), **{context: f"ask_{name}"})
        for number in ("two", "three", "four", "six")
        for name in ("seats", "time")
    ]
    # Each intent allows both types, so it can affect the type only as a feature.
    records += [
        make_record("at ", ("noon", "time"), " for ", ("us", "seats"), intent=f"ask_{name}")
        for name in ("seats", "time")
    ]
    tagger = fit(records * 3)  # training masks a random half of the intents
    for name in "seats", "time":
        assert predict_slots(tagger, {"text": "two", context: f"ask_{name}"}) == [("two", name)]


@pytest.mark.parametrize(("actor", "director"), [(0.9, 0.1), (0.1, 0.9)])
def test_fractional_weights_resolve_conflicting_labels(actor, director):
    weights = {"actor": actor, "director": director}
    tagger = fit([make_record(("eastwood", name), weight=w) for name, w in weights.items()] * 10)
    assert predict_slots(tagger, "eastwood") == [("eastwood", max(weights, key=weights.get))]


def test_unlabelled_tokens_of_a_partial_record_are_not_trained_as_outside():
    record = make_record(("1999", "year"), " films with tom hanks")
    expected = [("1999", "year"), ("tom hanks", "actor")]
    assert predict_slots(fit(FILMS + [record | {"partial": True}] * 20), record) == expected
    assert predict_slots(fit(FILMS + [record] * 20), record) == expected[:1]


def test_a_span_can_be_longer_than_every_training_span():
    generator = np.random.default_rng(0)

    def sample_plot(length):
        return " ".join(generator.choice(["a", "dog", "finds", "its", "way", "home"], length))

    tagger = fit(
        [make_record("film where ", (sample_plot(n), "plot"), " thanks") for n in range(5, 45, 4)]
    )
    long_plot = sample_plot(70)
    assert predict_slots(tagger, f"film where {long_plot} thanks") == [(long_plot, "plot")]


def test_the_bundled_examples():
    records = example.utterances()
    holdout, training = records[::5], [record for n, record in enumerate(records) if n % 5]
    assert fit(training).score(holdout) > 0.67  # CRFsuite scores 0.64


def test_phrase_matches_equal_a_brute_force_search():
    generator = np.random.default_rng(0)
    phrases = sorted({tuple(generator.choice(list("abc"), n)) for n in [1, 2, 2, 3, 3, 4, 5]})
    texts = [list(generator.choice(list("abcd"), n)) for n in generator.integers(0, 12, 200)]
    starts = np.cumsum([0, *map(len, texts)])
    expected = [
        (start + position, start + position + len(phrase), kind)
        for start, text in zip(starts, texts, strict=False)
        for position in range(len(text))
        for kind, phrase in enumerate(phrases)
        if tuple(text[position : position + len(phrase)]) == phrase
    ]
    assert sorted(
        zip(
            *PhraseTrie([" ".join(phrase) for phrase in phrases]).find_matches(
                TokenStream.from_token_lists(texts)
            ),
            strict=True,
        )
    ) == sorted(expected)


def test_tokens_share_a_row_if_and_only_if_they_share_a_feature():
    templates = [Template("word", -1), Template("suffix2"), Template("pair", 0)]
    features = TokenFeatures.from_stream(
        templates, TokenStream.from_token_lists([["go", "walking"], ["go", "riding"]])
    )
    go, walking, riding, hiking = features.compute_rows(
        TokenStream.from_token_lists([["go", "walking"], ["riding", "hiking"]])
    )
    assert (go == riding).tolist() == [True, False, False]
    assert (walking == hiking).tolist() == [False, True, False]
    assert riding[2] == hiking[2] == 0 < min(*go, *walking)


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"\d\d?:\d\d [ap]m", "at 7:30 PM or 8:15pm", {("7:30 PM", "WHOLE"), ("8:15pm", "WHOLE")}),
        (r"\d{4}", "12345 or 1999", {("1999", "WHOLE")}),
        (r"^\p{L}+", "go home", {("go", "WHOLE")}),
        ("from {place} to", "from a b to", {("a", "BEGIN"), ("b", "END")}),
        ("in {city}", "rome, within rome or in Rome", {("Rome", "BEGIN"), ("Rome", "WHOLE")}),
        ("去{city}", "明天去上海", {("上", "BEGIN"), ("上海", "WHOLE")}),
        ("in {place}", "come in", set()),
    ],
)
def test_a_pattern_matches_the_expected_spans_and_channels(pattern, text, expected):
    batch, tokens = tokenize_batch([text, text]), tokenize(text)
    utterances = Utterances(batch.words, batch.ids, batch.lengths, None, None, None, None)
    cities = Dictionaries(read_dictionaries({"city": ["Rome", "上海"]}))
    patterns = Patterns([pattern], cities.names, ["place"])
    entries = cities.find_matches(TokenStream.from_ids(batch.words, batch.ids, batch.lengths))
    first, stop, kind = patterns.find_matches(utterances, entries)
    assert len(kind) == 2 * len(expected)
    assert expected == {
        (
            text[tokens[a].start : tokens[b - 1].end],
            FeatureChannel(patterns.features[k].channel).name,
        )
        for a, b, k in zip(first % len(tokens), stop % len(tokens), kind, strict=True)
    }


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"patterns": "by {actor}"}, ValueError, "list of strings"),
        ({"patterns": ["by {actress}"]}, ValueError, "neither a slot type nor a dictionary"),
        ({"patterns": ["{DIRECTOR}"]}, ValueError, "would match nothing"),
        ({"patterns": ["(by"]}, ValueError, "invalid regular expression"),
        ({"dictionaries": ["a"]}, ValueError, "must map names"),
        ({"dictionaries": {"a": [1]}}, ValueError, "list of strings"),
        ({"dictionaries": {"a": "no such file"}}, DataError, "no such file"),
        ({"dropout": 1}, ValueError, "dropout"),
        ({"learning_rate": 0}, ValueError, "learning_rate"),
        ({"n_epochs": 0}, ValueError, "n_epochs"),
    ],
)
def test_an_invalid_setting_is_named_in_the_error(settings, error, message):
    with pytest.raises(error, match=message):
        fit(FILMS, **settings)


@pytest.mark.full
@pytest.mark.usefixtures("corpora")
def test_a_small_dataset_is_calibrated_by_a_second_fit():
    records = load_corpus("mit_restaurant", "train")
    records = [records[row] for row in np.random.default_rng(0).permutation(len(records))]
    tagger, validation = SemiCRFTagger(random_state=0).fit(records[:500]), records[-1000:]

    def compute_calibration_error():
        outcomes = [
            (span.probability, span[:3] in {(s.type, s.start, s.end) for s in record.slots})
            for record, spans in zip(validation, tagger.predict(validation), strict=True)
            for span in spans
        ]
        return reliability(*zip(*outcomes, strict=True)).error

    calibrated, tagger.calibrator_ = compute_calibration_error(), None
    assert calibrated < compute_calibration_error() - 0.02
