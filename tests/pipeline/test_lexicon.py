"""The synonyms, lookup tables and regexes of a Rasa file must affect the trained model."""

import pickle
from operator import attrgetter

import pandas as pd
import pytest

import slu_prob
from slu_prob.cli import main
from slu_prob.data import DataError, Lexicon, Record, as_records, read_records, write_records
from slu_prob.data.lexicon import share_lexicons
from slu_prob.metrics.counting import prepare_gold_records
from slu_prob.models import HMMTagger, MEMMTagger, Router, SemiCRFTagger, TopicTagger, ValueResolver
from slu_prob.models.features.lexicon import apply_lexicon
from slu_prob.worksheet import write_worksheet

CITIES = ["Oslo", "Rome", "Lima", "Bern", "Kyiv", "Riga"]
DISHES = ["soup", "rice", "stew", "cake", "fish", "tofu"]
CODES = ["ab123", "cd456", "ef789", "gh012", "ij345", "kl678"]


def format_block(heading, examples):
    return f"- {heading}\n  examples: |\n" + "".join(f"    - {example}\n" for example in examples)


def format_city(city, role):
    return f'{role} [{city}]{{"entity": "city", "role": "{role}"}}'


# Every type follows "about", so only the lexicon can determine an unseen word's type.
WORDS_BY_TYPE = {"town": CITIES, "dish": DISHES, "order-id": CODES}
TRIPS = [
    f"fly {format_city(a, 'from')} {format_city(b, 'to')}" for a in CITIES[:3] for b in CITIES[3:]
]
EXAMPLES_YAML = "nlu:\n" + "".join(
    [
        format_block(
            "intent: ask",
            [f"about [{w}]({kind})" for kind, words in WORDS_BY_TYPE.items() for w in words],
        ),
        format_block(
            "intent: fly", [*TRIPS, 'fly [SF]{"entity": "city", "role": "to", "value": "Frisco"}']
        ),
    ]
)
LEXICON_YAML = "nlu:\n" + "".join(
    [
        format_block("lookup: town", [*CITIES, "Quito"]),
        format_block("lookup: city", [*CITIES, "New York"]),
        format_block("regex: order-id", [r"(?P<letters>[a-z]{2})\d{3}"]),
        format_block("synonym: New York", ["Big Apple"]),
        format_block("synonym: soup", ["broth"]),
    ]
)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rasa")
    (directory / "nlu.yml").write_text(EXAMPLES_YAML)
    (directory / "lists.yml").write_text(LEXICON_YAML)
    return directory / "nlu.yml", directory / "lists.yml"


@pytest.fixture(scope="module")
def records(files):
    return list(read_records(files[0].parent))


def parse_values(model, text):
    return [(slot.type, slot.value) for slot in model.parse(text).slots]


def test_training_needs_no_options(files, records, tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(["train", *map(str, files), "-o", str(tmp_path / "m.slu")])
    expected = {
        "about Quito": [("town", "Quito")],
        "about zq999": [("order-id", "zq999")],
        "about broth": [("dish", "soup")],
        "fly from big apple to Rome": [("from.city", "New York"), ("to.city", "Rome")],
    }
    for model in slu_prob.load(tmp_path / "m.slu"), slu_prob.Pipeline().fit(records):
        assert {text: parse_values(model, text) for text in expected} == expected
    baseline = slu_prob.Pipeline().fit(read_records(files[0]))
    assert sum(parse_values(baseline, text) == slots for text, slots in expected.items()) <= 1


def test_groups_follow_the_words_and_not_the_values(tmp_path):
    def format_pizza(size, toppings, group):
        def annotate_span(text, entity):
            return f'[{text}]{{"entity": "{entity}", "group": "{group}"}}'

        topping_text = " and ".join(annotate_span(topping, "topping") for topping in toppings)
        return f"a {annotate_span(size, 'size')} with {topping_text}"

    topping_lists = [["ham"], ["egg", "corn"], ["corn", "ham"]]
    orders = [
        f"{format_pizza('big', a, 1)} and {format_pizza('small', b, 2)}"
        for a in topping_lists
        for b in topping_lists
    ]
    (tmp_path / "nlu.yml").write_text("nlu:\n" + format_block("intent: order", orders))
    slu_prob.Pipeline().fit(read_records(tmp_path / "nlu.yml")).save(tmp_path / "m.slu")
    text = "a small with egg and ham and a small with corn and a big with ham"
    slots = slu_prob.load(tmp_path / "m.slu").parse(text).to_dict()["slots"]
    assert "".join(slot["group"] for slot in slots) == "1112233"


def test_roles_share_entity_synonyms_and_settings_override_the_lexicon(records):
    resolver = ValueResolver(synonyms={"to.city": {"NYC": ["big apple"]}}).fit(records)
    assert resolver.resolve("from.city", "sf") == "Frisco"
    assert resolver.resolve("town", "sf") == "sf"
    assert resolver.resolve("from.city", "big apple") == "New York"
    assert resolver.resolve("to.city", "big apple") == "NYC"


def test_a_name_with_two_values_takes_the_first(records, caplog):
    conflicting = Lexicon({"*": {"stock": ["Broth"]}}).as_record()
    assert ValueResolver().fit([*records, conflicting]).resolve("dish", "broth") == "soup"
    assert "not of 'stock'" in caplog.text


def test_each_tagger_uses_supported_lexicon_entries_and_warns_about_the_rest(records, caplog):
    tagger = SemiCRFTagger(dictionaries={"town": ["Paris"]}, patterns=["about {DISH}"])
    with apply_lexicon(tagger, records):
        assert {"paris", "Quito"} <= set(tagger.dictionaries["town"])
        assert "Big Apple" in tagger.dictionaries["to.city"]
        assert len(tagger.patterns) == 2
    assert (tagger.dictionaries, tagger.patterns) == ({"town": ["Paris"]}, ["about {DISH}"])
    assert not caplog.text
    with apply_lexicon(memm := MEMMTagger(), records), apply_lexicon(HMMTagger(), records):
        assert "Quito" in memm.dictionaries["town"]
    assert "MEMMTagger cannot use regexes" in caplog.text
    assert "HMMTagger cannot use lookups" in caplog.text


@pytest.mark.parametrize(
    ("model", "attribute"),
    [
        (SemiCRFTagger(), "entries_"),
        (MEMMTagger(n_epochs=1), "dictionaries_"),
        (TopicTagger(weights=[1]), "pooled_.entries_"),
        (Router(), "tagger_.entries_"),
    ],
    ids=["semi-CRF", "MEMM", "topics", "router"],
)
def test_a_model_outside_a_pipeline_uses_the_lexicon(files, model, attribute):
    params = model.get_params()
    model.fit([record for file in files for record in read_records(file)])
    assert "quito" in attrgetter(attribute)(model)["town"]
    assert model.get_params() == params


@pytest.mark.parametrize("source", ["yaml", "mixed", "late line", "converted"])
def test_a_lexicon_after_the_utterances_survives_every_split(files, source, tmp_path):
    paths = tmp_path / "a.jsonl"
    if source == "yaml":
        paths = files
    elif source == "mixed":
        write_records(read_records(files[0]), paths)
        paths = [paths, files[1]]
    elif source == "late line":
        write_records([record for file in files for record in read_records(file)], paths)
    else:
        with pytest.raises(SystemExit, match="0"):
            main(["data", "convert", *map(str, files), "-o", str(paths)])
        assert paths.read_text().count("Quito") == 1
    data = pickle.dumps(list(read_records(paths)))
    assert data.count(b"Quito") == 1
    restored = pickle.loads(data)
    assert len(restored) == EXAMPLES_YAML.count("    - ")
    assert all("Quito" in Lexicon.of([record]).lookups["town"] for record in restored)


def test_a_lexicon_that_is_read_alone_gives_a_warning(files, caplog):
    list(read_records(files))
    assert not caplog.text
    list(read_records(files[1]))
    assert "a split of the records can lose it" in caplog.text


def test_interleaved_lexicons_become_one_shared_object():
    lexicons = [{"lookups": {"n": [word]}} for word in "ab"]
    shared = share_lexicons([Record(text="hi", lexicon=lexicons[n % 2]) for n in range(6)])
    assert len({id(record.extra["lexicon"]) for record in shared}) == 1
    assert Lexicon.of(shared[:1]).lookups == {"n": ["a", "b"]}


@pytest.mark.parametrize("lexicon", [{"lookup": {}}, {"lookups": []}, {"regexes": {"a": ["("]}}])
def test_a_malformed_lexicon_is_refused(lexicon):
    with pytest.raises(DataError):
        Lexicon.of([Record(text="a", lexicon=lexicon)])


@pytest.mark.parametrize("source_format", ["rasa", "jsonl", "frame", "csv"])
def test_any_one_record_keeps_the_whole_lexicon(records, source_format, tmp_path):
    restored = records
    if source_format == "jsonl":
        write_records(records[::-1], tmp_path / "a.jsonl")
        assert (tmp_path / "a.jsonl").read_text().count("Quito") == 1
        restored = list(read_records(tmp_path / "a.jsonl"))
    elif source_format != "rasa":
        frame = pd.DataFrame([record.to_dict() for record in records])
        frame.to_csv(tmp_path / "a.csv", index=False)
        restored = (
            as_records(frame)
            if source_format == "frame"
            else list(read_records(tmp_path / "a.csv"))
        )
    assert len(restored) == EXAMPLES_YAML.count("    - ")
    assert all("Quito" in Lexicon.of([record]).lookups["town"] for record in restored)
    assert len({id(record.extra["lexicon"]) for record in restored}) == 1


def test_a_lexicon_only_record_is_rejected_as_test_data_and_can_be_shared(files):
    joined = [record for file in files for record in read_records(file)]
    with pytest.raises(DataError, match="used only in training"):
        prepare_gold_records(joined)
    shared = Lexicon.of(joined).carried_by(joined)
    assert [Lexicon.of([record]) for record in shared] == [Lexicon.of(joined)] * (len(joined) - 1)


def test_lexicons_in_json_lines_are_merged_and_an_invalid_one_is_reported_by_line(tmp_path):
    lines = [Lexicon(lookups={"n": [word]}).as_record() for word in "ab"]
    write_records([*lines, "hi"], path := tmp_path / "a.jsonl")
    [record] = read_records(path)
    assert (record.text, Lexicon.of([record]).lookups) == ("hi", {"n": ["a", "b"]})
    path.write_text('{"text": "a"}\n{"text": "b", "lexicon": {"lookup": {}}}\n')
    with pytest.raises(DataError, match=r"a\.jsonl:2: 'lexicon'"):
        list(read_records(path))


def test_a_worksheet_does_not_repeat_the_lexicon(records, tmp_path):
    model = slu_prob.Pipeline().fit(records)
    unlabelled = [record.replace(intent=None, slots=None) for record in records]
    write_worksheet(model.suggest(unlabelled, 2), tmp_path / "a.xlsx")
    assert [record.has_lexicon for record in read_records(tmp_path / "a.xlsx")] == [False, False]
