import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from slu_prob import Catalogue, DataError, Pipeline, evaluate, example, load, save
from slu_prob.models import ExclusionFinder, FacetInterpreter


def make_fast_pipeline(**settings):
    return Pipeline(interpreter=FacetInterpreter(["lexical", "linear"], n_folds=2), **settings)


def parse_genres(pipeline, text):
    parse = pipeline.parse(text)
    return tuple(
        {choice.value for choice in facets["genre"]} for facets in (parse.facets, parse.excluded)
    )


def make_genre_record(text, requested="", excluded=""):
    return {
        "text": text,
        "facets": {"genre": requested.split()},
        "excluded": {"genre": excluded.split()},
    }


@pytest.fixture(scope="module")
def pipeline_without_exclusions():
    """A pipeline trained on records without exclusions."""
    records = [r for r in example.utterances() if not any(r.excluded.values())]
    return make_fast_pipeline().fit(record.replace(excluded={}) for record in records)


@pytest.fixture(params=["pipeline", "pipeline_without_exclusions"])
def any_pipeline(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    ("text", "requested", "excluded"),
    [
        ("a film, but no horror", "", "horror"),
        ("nothing scary", "", "horror"),
        ("a comedy that isn't romantic", "comedy", "romance"),
        ("anything but westerns or musicals", "", "western musical"),
        ("NO HORROR, WESTERNS, OR MUSICALS", "", "horror western musical"),
        ("no horror, comedy please", "comedy", "horror"),
        ("i dont want a war movie", "", "war"),
        ("a comedy but not a romantic comedy", "comedy", "romance"),
        ("I’m not in the mood for sci-fi", "", "sci-fi"),
        ("horror is not my thing", "", "horror"),
        ("a non-sci-fi comedy", "comedy", "sci-fi"),
        ("non Disney cartoons", "animation", ""),
        ("I don't mind horror", "horror", ""),
        ("why not a comedy", "comedy", ""),
        ("not just a comedy", "comedy", ""),
        ("nothing but comedies", "comedy", ""),
        ("no, a comedy", "comedy", ""),
        ("a horror film but not too scary", "horror", ""),
        ("something scary but not too scary", "horror", ""),
        ("something funny, but no cheesy comedies", "comedy", ""),
        ("something scary but no horror", "", "horror"),
        ("I won't watch horror", "", "horror"),
        ("I never watch horror", "", "horror"),
        ("horror isn't for me", "", "horror"),
        ("a comedy not directed by Alfred Hitchcock", "comedy", ""),
        ("a film not starring John Wayne", "", ""),
        ("no horror, westerns", "", "horror western"),
        ("no cheesy comedies", "", ""),
        ("no slow dull horror films", "", ""),
        ("a horror-free comedy", "comedy", "horror"),
    ],
)
def test_requested_and_excluded_genres_are_separated(any_pipeline, text, requested, excluded):
    assert parse_genres(any_pipeline, text) == (set(requested.split()), set(excluded.split()))


@pytest.mark.parametrize(
    "text",
    [
        "No Country for Old Men",
        "play no country for old men",
        "play No Time to Die",
        "play Anything But Love",
        "a movie about a town with no sheriff",
        "a film set in a future where there is no crime",
        "a man who does not believe in ghosts moves into a haunted house",
        "the one in which two friends date with no romance",
        "I'm not happy, cheer me up",
        "no",
        "",
    ],
)
def test_titles_plots_and_moods_exclude_nothing(any_pipeline, text):
    assert parse_genres(any_pipeline, text)[1] == set()


@pytest.mark.parametrize(
    "text",
    [
        "nothing with ghosts haunting a house",
        "I don't want a movie where people get killed by a monster",
        "no films about aliens invading the earth",
    ],
)
def test_a_long_negated_phrase_requests_nothing(pipeline_without_exclusions, text):
    parse = pipeline_without_exclusions.parse(text)
    assert parse.facets == {"genre": []}
    assert all(slot.negated for slot in parse.slots)


def test_the_query_filters_out_excluded_values(pipeline, tmp_path):
    example.create_database(tmp_path / "films.db")
    with Catalogue(tmp_path / "films.db") as films:

        def query_titles(text):
            return {row["title"] for row in pipeline.parse(text, films).rows}

        parse = pipeline.parse("a film, but no horror", films)
        assert 0.5 < parse.excluded["genre"][0].probability < 1
        assert len(parse.rows) == 50
        assert not any("horror" in row["genre"] for row in parse.rows)
        comedies, murray = (
            query_titles("an 80s comedy"),
            query_titles("an 80s comedy with Bill Murray"),
        )
        assert murray
        assert query_titles("an 80s comedy without Bill Murray") == comedies - murray
        assert query_titles("an 80s comedy not starring Bill Murray") == comedies - murray
        westerns, sixties = query_titles("a western"), query_titles("a western from the 60s")
        assert sixties
        assert query_titles("a western but not from the 60s") == westerns - sixties


@pytest.mark.parametrize(
    ("text", "slot", "is_cue"),
    [
        ("I don't mind horror", "don't", True),
        ("I don't mind horror", "horror", False),
        ("no horror", "no", True),
        ("play No", "No", False),
        ("play Non-Stop", "Non-Stop", False),
    ],
)
def test_the_words_of_a_cue_are_no_slot_unless_pinned(
    pipeline_without_exclusions, text, slot, is_cue
):
    [parts] = pipeline_without_exclusions.exclusions_.separate(
        [text], pipeline_without_exclusions.interpreter_
    )
    offsets = text.index(slot), text.index(slot) + len(slot)
    assert parts.is_cue(*offsets, probability=0.8) == is_cue
    assert not parts.is_cue(*offsets, probability=1)


def test_an_utterance_without_a_cue_reaches_the_interpreter_unchanged():
    [record] = records = example.utterances()[:1]
    stub_interpreter = type("Interpreter", (), {"values_": {"genre": ["horror"]}})
    [parts] = ExclusionFinder().fit(records).separate(records, stub_interpreter)
    assert parts.request is record


LANGUAGES = {
    "German": (
        {"horror": "Grusel", "comedy": "Klamauk", "war": "Krieg", "drama": "Tragik"},
        ["ich will {}", "zeig mir {} bitte", "{} heute", "etwas mit {}", "aber gern {}"],
        ["irgendein Film", "zeig mir etwas", "ich will einen Film bitte"],
        ["zeig mir etwas ohne {}", "ich will einen Film ohne viel {}"],
        "heute ohne {} bitte",
    ),
    "Japanese": (
        {"horror": "恐怖", "comedy": "喜劇", "war": "戦争", "drama": "悲恋"},
        ["{}が見たい", "{}を探して", "今夜は{}", "{}をお願い", "{}がいい"],
        ["何か見たい", "何か探して", "何かお願い"],
        ["{}以外が見たい", "{}以外を探して"],
        "{}以外をお願い",
    ),
}


@pytest.mark.parametrize("language", LANGUAGES)
def test_cues_are_learned_and_generalise_to_other_values(language, tmp_path):
    names, requests, neutral, exclusions, unseen = LANGUAGES[language]
    records = [
        make_genre_record(template.format(word), value)
        for value, word in names.items()
        for template in requests
    ]
    records += map(make_genre_record, neutral * 2)
    # Horror is excluded more often than it is requested, and war is never excluded.
    for value, repeats in ("horror", 6), ("drama", 1):
        records += [
            make_genre_record(template.format(names[value]), "", value) for template in exclusions
        ] * repeats
    save(make_fast_pipeline().fit(records * 2), tmp_path / "model")
    pipeline = load(tmp_path / "model")
    assert parse_genres(pipeline, unseen.format(names["war"])) == (set(), {"war"})
    assert parse_genres(pipeline, names["horror"]) == ({"horror"}, set())
    assert evaluate(pipeline, records).exclusion_error == {"genre": 0}


def test_each_part_of_an_exclusion_is_a_separate_training_record():
    records = [make_genre_record("a comedy, but nothing gory", "comedy", "horror")]
    training_records = ExclusionFinder().fit(records).lessons(records)
    assert [(r.text.strip(), r.facets) for r in training_records] == [
        ("a comedy, but nothing gory", {}),
        ("a comedy, but", {"genre": ("comedy",)}),
        ("gory", {"genre": ("horror",)}),
    ]


def test_frequent_exclusions_do_not_raise_the_prior_of_a_value():
    records = [make_genre_record("nothing gory", "", "horror")] * 5
    training_records = ExclusionFinder().fit(records).lessons(records)
    assert [r.text for r in training_records if r.facets] == ["gory"]


def test_a_word_that_only_accompanies_a_cue_is_not_learned_as_one():
    texts = ["etwas ohne horror", "bitte ohne viel horror", "gern ohne viel horror"]
    finder = ExclusionFinder().fit([make_genre_record(text, "", "horror") for text in texts * 3])
    assert finder.find_negated_texts(["ohne Krieg", "viel Krieg"]) == [0]


def test_a_facet_that_is_only_ever_excluded_is_rejected():
    records = [
        make_genre_record("a comedy", "comedy"),
        {"text": "not dark", "excluded": {"mood": ["dark"]}},
    ]
    with pytest.raises(DataError, match="'mood', which is missing from every record's 'facets'"):
        make_fast_pipeline().fit(records)


def test_training_labels_can_disable_a_cue(pipeline_without_exclusions):
    finder = ExclusionFinder().fit([make_genre_record("skip me to the comedy", "comedy")] * 30)
    parts = finder.separate(["skip horror", "no horror"], pipeline_without_exclusions.interpreter_)
    assert [len(part.excluded["genre"]) for part in parts] == [0, 1]


def test_cues_are_configurable(pipeline_without_exclusions):
    finder = clone(ExclusionFinder(cues=["Pas d'"], trailing_cues=[]))
    with pytest.raises(NotFittedError):
        finder.separate(["no horror"], pipeline_without_exclusions.interpreter_)
    parts = finder.fit([]).separate(
        ["pas d' horror", "no horror"], pipeline_without_exclusions.interpreter_
    )
    assert [len(part.excluded["genre"]) for part in parts] == [1, 0]
    with pytest.raises(ValueError, match="cues must be a list"):
        ExclusionFinder(cues="no").fit([])
