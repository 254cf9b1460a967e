"""The real corpora, checked against the counts that their sources publish."""

import ast
import csv
from collections import Counter

import pytest

from slu_prob.data import CORPORA, Slot, fetch_corpus, load_corpus, read_records
from slu_prob.query import read_items

pytestmark = pytest.mark.usefixtures("corpora")

SPLIT_SIZES = {
    "atis": (4478, 500, 893),
    "snips": (13084, 700, 700),
    "snips_asr": (13084, 700, 700),
    "mit_movie": (9775, 2443),
    "mit_movie_trivia": (7816, 1953),
    "mit_restaurant": (7660, 1521),
    "cais": (7995, 994, 1012),
    "massive_en": (11514, 2033, 2974),
    "massive_ko": (11514, 2033, 2974),
    "massive_zh": (11514, 2033, 2974),
    "topv2_navigation": (20998, 2971, 6075),
    "topv2_reminder": (17840, 2526, 5767),
    "dstc2": (11677, 3934),
    "dstc2_nbest": (11677, 3934),
    "clinc150": (15000, 3000, 4500, 100, 100, 1000),
    "movie_genre": (10147, 2459, 60528, 64203),
    "sgd_flights": (1211, 611, 245),
    "sgd_genre": (1223, 143, 192),
    "sgd_cuisine": (642, 45, 45, 3441),
}


def get_slot_texts(record):
    return [(slot.type, record.text[slot.start : slot.end]) for slot in record.slots]


@pytest.mark.full
@pytest.mark.parametrize("name", CORPORA)
def test_splits_have_the_published_sizes(name):
    assert fetch_corpus(name).is_dir()
    assert (
        tuple(len(load_corpus(name, split)) for split in CORPORA[name].splits) == SPLIT_SIZES[name]
    )


@pytest.mark.full
@pytest.mark.parametrize(
    ("path", "format", "n_records"),
    [
        ("atis/test", None, 893),
        ("snips/valid", None, 700),
        ("snips_asr/asr/test.csv", None, 700),
        ("mit_restaurant/restauranttest.bio", None, 706),
        ("cais/test/ch.test", "conll", 1012),
        ("massive/en-US.jsonl", None, 16521),
        ("massive/en-zh-CN.xlsx", None, 16521),
        ("topv2/reminder_eval.tsv", None, 2526),
        ("dstc2/wcn/valid", "wcn", 3934),
        ("dstc2/raw", None, 133),
    ],
)
def test_corpus_files_load_with_read_records(corpora, path, format, n_records):
    assert sum(1 for _ in read_records(corpora / path, format)) == n_records


@pytest.mark.full
@pytest.mark.parametrize(
    ("path", "n_items"),
    [
        ("imdb_by_year", 63250),
        ("wikipedia_movies", 36273),
        ("rt_critics/critics.csv", 27631),
        ("worldcuisines/final_data.csv", 2414),
        ("cambridge_restaurants/restaurant_db.json", 110),
    ],
)
def test_tables_load_as_catalogues(corpora, path, n_items):
    assert len(read_items([corpora / path])) == n_items


def test_every_b_tag_of_atis_is_one_slot(corpora):
    tags = (corpora / "atis/test/seq.out").read_text().split()
    slot_counts = Counter(
        slot.type for record in load_corpus("atis", "test") for slot in record.slots
    )
    assert slot_counts == Counter(tag[2:] for tag in tags if tag.startswith("B-"))


def test_chinese_text_is_unspaced():
    record = load_corpus("cais", "test")[0]
    assert (record.intent, record.slots) == ("PlayMusic", (Slot("singer_name", 1, 4),))


@pytest.mark.full
def test_massive_chinese_text_does_not_leak_slot_boundaries():
    record = load_corpus("massive_zh", "test")[0]
    assert (record.text, record.intent) == ("这周五点叫我起床", "alarm_set")
    assert get_slot_texts(record) == [("date", "这周"), ("time", "五点")]


def test_dstc2_has_a_span_where_a_value_occurs_as_whole_words():
    record = load_corpus("dstc2", "train")[1]
    assert (record.text, record.intent) == ("moderately priced swedish food", "inform")
    assert get_slot_texts(record) == [("food", "swedish")]
    assert record.extra["acts"] == ["inform-food-swedish", "inform-pricerange-moderate"]


@pytest.mark.parametrize(
    ("split", "counts"),
    [
        pytest.param("train", (3435, 492, 1968, 4252), marks=pytest.mark.full),
        ("test", (848, 156, 456, 999)),
    ],
)
def test_movie_genre_strata(split, counts):
    records = load_corpus("movie_genre", split)
    strata = Counter(record.extra["stratum"] for record in records)
    assert tuple(strata[name] for name in ("named", "synonym", "implied", "none")) == counts
    assert all((r.facets["genre"] == ()) == (r.extra["stratum"] == "none") for r in records)


def test_only_genre_words_are_removed_from_implied_utterances():
    expected = {}
    for question in load_corpus("mit_movie_trivia", "test"):
        characters = list(question.text)
        for slot in question.slots:
            if slot.type == "Genre":
                characters[slot.start : slot.end] = " " * (slot.end - slot.start)
        other_slots = [
            (type.lower(), text) for type, text in get_slot_texts(question) if type != "Genre"
        ]
        expected.setdefault(" ".join("".join(characters).split()), []).append(other_slots)
    implied = [r for r in load_corpus("movie_genre", "test") if r.extra["stratum"] == "implied"]
    assert implied
    assert all(get_slot_texts(record) in expected[record.text] for record in implied)


def test_a_flight_turn_has_the_system_s_last_acts_as_its_state():
    first_turn, answer = load_corpus("sgd_flights", "valid")[:2]
    assert first_turn.state == ("START",)
    assert answer.state == ("REQUEST:departure_date", "REQUEST:origin_city")
    assert answer.intent == "SearchOnewayFlight"
    assert get_slot_texts(answer) == [
        ("origin_city", "Vancouver"),
        ("departure_date", "3rd of March"),
    ]


@pytest.mark.parametrize(
    ("facet", "n_values", "n_paraphrased"),
    [pytest.param("genre", 25, 581, marks=pytest.mark.full), ("cuisine", 70, 469)],
)
def test_sgd_requests_have_a_canonical_value_and_a_span_of_its_form(facet, n_values, n_paraphrased):
    splits = [load_corpus(f"sgd_{facet}", split) for split in ("train", "valid", "test")]
    records = [record for split in splits for record in split]
    assert len({record.facets[facet] for record in records}) == n_values
    assert (
        sum(record.facets[facet] != (record.extra["form"],) for record in records) == n_paraphrased
    )
    for record in records:
        assert dict(get_slot_texts(record))[facet].lower() == record.extra["form"]


def test_food_documents_are_labelled_like_the_requests():
    documents = load_corpus("sgd_cuisine", "documents")
    counts = Counter((d.extra["source"], name) for d in documents for name in d.facets["cuisine"])
    assert (counts["dishes", "thai"], counts["reviews", "indian"]) == (24, 220)
    assert counts["dishes", "global"] == 0


@pytest.mark.full
def test_outlines_match_the_python_lists_in_the_files(corpora):
    expected, people = Counter(), {}
    for path in sorted(corpora.glob("imdb_by_year/*.csv")):
        with path.open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                if row["description"]:
                    expected.update(set(ast.literal_eval(row["genres"])))
                    names = [ast.literal_eval(row[key] or "[]") for key in ("directors", "stars")]
                    people[row["Movie Link"].split("/")[4]] = names
    documents = load_corpus("movie_genre", "documents")
    counts = Counter(genre for document in documents for genre in document.facets["genre"])
    assert len(counts) == 21
    assert counts == {genre: expected[genre.replace("film-", "film ").title()] for genre in counts}
    films = {document.extra["film"]: document.extra for document in documents}
    assert all([film["director"], film["cast"]] == people[key] for key, film in films.items())
    fields = [films["tt0108525"][key] for key in ("source", "title", "year")]
    assert fields == ["outlines", "Wayne's World 2", 1993]
