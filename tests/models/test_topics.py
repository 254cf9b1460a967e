import tomllib
from collections import Counter, defaultdict
from math import inf

import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from support.utterances import make_record

import slu_prob
from slu_prob.data import DataError, Record
from slu_prob.models import IntentClassifier, Router, SemiCRFTagger, TopicTagger, TreeParser
from slu_prob.models.taggers import Pin, Span
from slu_prob.models.topics import TopicRules

NAMES = ["Paris", "Rome", "Oslo", "Lima", "Bern"]


def make_records(n, verb, slot, intent):
    return [make_record(f"{i} {verb} [{slot}: {NAMES[i % 5]}]", intent) for i in range(n)]


class MajorityVoteTagger(SemiCRFTagger):
    """A stub that tags the last word with its highest-weight slot type and ignores intents."""

    def fit(self, records, y=None):
        self.votes_ = defaultdict(Counter)
        for example in records:
            for slot in example.slots or ():
                self.votes_[example.text.split()[-1]][slot.type] += example.weight
        self.slot_types_ = sorted(set().union(*self.votes_.values()))
        self.intents_, self.allowed_ = (
            sorted({example.intent for example in records} - {None}),
            None,
        )
        return self

    def predict(self, records, *, pins=None):
        words = [example.text.split()[-1] for example in records]
        return [
            [
                Span(slot_type, example.text.rindex(word), len(example.text), 1.0)
                for slot_type, _ in best
            ]
            for example, word in zip(records, words, strict=True)
            for best in [self.votes_[word].most_common(1)]
        ]


# Each name is a city 20 times, a contact 5 times, a song once and a ship once.
SKEWED = [
    *make_records(100, "visit", "city", "travel"),
    *make_records(25, "email", "contact", "email"),
    *make_records(5, "play", "song", "music"),
    *make_records(5, "sail", "ship", "sail"),
]


def get_first_slot_types(predictions):
    return [spans[0].type for spans in predictions]


def make_queries(*intents):
    return [Record(text="try Rome", intent=intent) for intent in intents]


@pytest.fixture(scope="module")
def topic_tagger():
    return TopicTagger(MajorityVoteTagger(), weights=[inf, 1, 2, 16], min_records=10).fit(SKEWED)


def test_each_topic_gets_the_smallest_weight_with_minimal_validation_error(topic_tagger):
    assert topic_tagger.held_out_errors_ == {"email": [5, 5, 0, 0], "travel": [0, 0, 0, 0]}
    assert topic_tagger.weights_ == {"email": 16, "music": 1, "sail": 1, "travel": 1}
    assert topic_tagger.models_.keys() == {"email"}
    assert topic_tagger.models_["email"].votes_["Rome"] == {
        "city": 20,
        "contact": 80,
        "song": 1,
        "ship": 1,
    }


def test_validation_records_are_excluded_from_training():
    unique = [make_record(f"go [{i % 2}: w{i}]", str(i % 2)) for i in range(40)]
    model = TopicTagger(MajorityVoteTagger(), min_records=10).fit(unique)
    assert model.held_out_errors_ == {"0": [4, 4, 4], "1": [4, 4, 4]}


def test_the_intent_selects_the_model_unless_a_topic_is_passed(topic_tagger):
    records = make_queries("email", "travel", "music", "unheard of", None, "email")
    assert get_first_slot_types(topic_tagger.predict(records)) == [
        "contact",
        *["city"] * 4,
        "contact",
    ]
    topics = ["travel", None, "email", None, "email", None]
    expected = ["city", "city", "contact", "city", "contact", "contact"]
    assert get_first_slot_types(topic_tagger.predict(records, topics=topics)) == expected
    assert topic_tagger.predict([]) == []


def test_a_mapping_merges_intents_into_one_topic():
    model = TopicTagger(
        MajorityVoteTagger(), {"fun": ["music", "sail"]}, weights=[inf], min_records=10
    )
    model.fit(SKEWED)
    assert model.predict_topics(make_queries("sail", "email", None)) == [
        "fun",
        "unclassified",
        None,
    ]
    assert model.models_["fun"].slot_types_ == ["ship", "song"]
    assert model.classifier_ is None


RULES = """
[[topics]]
topic = "cue"
max_words = 1
states = ["confirm"]
[[topics]]
topic = "booking"
intents = ["fly"]
words = ["Sign me up", "book"]
[[topics]]
topic = "dated"
slots = ["date", "IN:EVENT"]
"""


def test_the_first_rule_whose_conditions_all_hold_gives_the_topic():
    expected = {
        make_record("yes", "fly", state="confirm"): "cue",
        make_record("no", "fly"): "unclassified",
        make_record("yes please", "fly", state="confirm"): "unclassified",
        make_record("sign me up [date: today]", "fly"): "booking",
        make_record("book it [date: today]", "read"): "dated",
        make_record("booked, sign me", "fly"): "unclassified",
        make_record("up", "fly"): "unclassified",
        Record(text="the game", tree="[IN:GO [SL:TO [IN:EVENT the game ] ] ]"): "dated",
        Record(text="book it", intent="fly"): None,
        make_record("book it"): None,
    }
    rules = TopicRules(tomllib.loads(RULES)["topics"])
    assert rules.label(list(expected)) == list(expected.values())
    assert rules.label([]) == []


def test_rules_read_word_classes_and_the_templates_dictionaries():
    rules = [{"topic": "dated", "classes": ["DATE"]}, {"topic": "north", "classes": ["nordic"]}]
    nordic = {"nordic": ["Oslo"]}
    texts = ["Oslo on May 3rd", "visit OSLO", "may I have 3", "<DATE> nordic", ""]
    assert TopicRules(rules, nordic).label(texts) == ["dated", "north", *["unclassified"] * 3]
    model = TopicTagger(
        MajorityVoteTagger(dictionaries=nordic), rules[1:], weights=[inf], min_records=10
    )
    assert model.fit(SKEWED).models_["north"].votes_.keys() == {"Oslo"}
    with pytest.raises(ValueError, match="'DATE' among its classes"):
        model.set_params(topics=rules).fit(SKEWED)


def test_topics_from_annotations_are_predicted_from_words():
    rules, classifier = [{"topic": "people", "slots": ["contact"]}], IntentClassifier("tfidf")
    model = TopicTagger(
        MajorityVoteTagger(), rules, weights=[16], min_records=10, classifier=classifier
    )
    model.fit(SKEWED)
    mislabelled = [
        make_record("email [city: Rome]", "travel"),
        make_record("visit [contact: Rome]", "email"),
    ]
    assert model.predict_topics(mislabelled) == ["people", "unclassified"]
    assert get_first_slot_types(model.predict(mislabelled)) == ["contact", "city"]


def test_a_fold_drops_rule_names_absent_from_its_records():
    template = TopicTagger(MajorityVoteTagger(), {"fun": ["music", "sail"], "ships": ["sail"]})
    fold_model = template.clone_for_fold(SKEWED[:-5], SKEWED)
    assert fold_model.topics == [{"topic": "fun", "intents": ["music"]}]
    assert fold_model.fit(SKEWED[:-5]).weights_ == {"fun": 1, "unclassified": 1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": []}, "weights must be"),
        ({"weights": [0.5]}, "weights must be"),
        ({"weights": [float("nan")]}, "weights must be"),
        ({"weights": 8}, "weights must be"),
        ({"min_records": 1}, "min_records"),
        ({"topics": "email"}, "topics must map"),
        ({"topics": {"a": "email"}}, "rule 1: 'intents'"),
        ({"topics": {"a": ["emial"]}}, "'emial' among its intents"),
        ({"topics": [{"topic": "a", "word": ["x"]}]}, "unknown key 'word'"),
        ({"topics": [{"topic": "a"}, {"words": ["x"]}]}, "rule 2: 'topic' is missing"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        TopicTagger(MajorityVoteTagger(), **settings).fit(SKEWED)


def test_bad_input(topic_tagger):
    with pytest.raises(NotFittedError):
        TopicTagger().predict(["go"])
    with pytest.raises(DataError, match="no record has an intent"):
        TopicTagger().fit([make_record("go [to: home]")])
    with pytest.raises(DataError, match="unknown topic 'work'"):
        topic_tagger.predict(["go"], topics=["work"])
    with pytest.raises(DataError, match="one topic or None per record"):
        topic_tagger.predict(["go"], topics=[])
    with pytest.raises(ValueError, match="does not predict trees"):
        topic_tagger.parse(["go"])


@pytest.fixture(scope="module")
def router():
    return Router(tagger=clone(TopicTagger(weights=[inf], min_records=10))).fit(SKEWED)


def test_a_router_uses_the_topic_models_after_a_round_trip(router, tmp_path):
    slu_prob.save(router, tmp_path / "model")
    loaded = slu_prob.load(tmp_path / "model")
    texts = ["email Rome", "visit Rome", "play Rome"]
    predictions = loaded.predict(texts, k_best=2)
    assert predictions == router.predict(texts, k_best=2)
    assert get_first_slot_types(prediction.tagging.best for prediction in predictions) == [
        "contact",
        "city",
        "song",
    ]
    topic_model = loaded.tagger_.models_["email"]
    assert topic_model.slot_types_ == ["contact"]
    assert loaded.tagger_.tag(make_queries("email")) == topic_model.tag(make_queries("email"))
    assert loaded.tagger_.k_best(make_queries("email"), 3) == topic_model.k_best(
        make_queries("email"), 3
    )


def test_slot_types_and_intents_unknown_to_a_topic_model_use_the_pooled_model(router):
    model = router.tagger_
    assert model.predict(make_queries("email"), pins=[[Pin("ship", 4, 8)]])[0][0].type == "ship"
    assert model.tag(make_queries("music"), topics=["email"]) == model.pooled_.tag(
        make_queries("music")
    )
    with pytest.raises(DataError, match=r"item 1: .* unknown to this tagger"):
        model.predict(make_queries("travel", "email"), pins=[[], [Pin("planet", 4, 8)]])


def test_samples_are_determined_by_the_seed(router):
    records = [Record(text="Rome try Lima", intent=name) for name in ("email", "travel", "sail")]
    first, repeated, other = (router.tagger_.sample(records, 16, seed) for seed in (0, 0, 1))
    assert first == repeated != other


@pytest.mark.full  # it compiles the parser
def test_parsers_are_selected_by_full_tree_errors(tmp_path):
    """The topics' outermost slots agree, so only nested labels reveal the errors of pooling."""
    trees = {
        "[IN:TRAVEL try [SL:TO [IN:CITY {} ] ] ]": 100,
        "[IN:EMAIL try [SL:TO [IN:CONTACT {} ] ] ]": 20,
    }
    records = [
        Record(text=f"try {name}", tree=tree.format(name), intent="any")
        for tree, n in trees.items()
        for name in NAMES * (n // 5)
    ]
    rules = [{"topic": "people", "slots": ["IN:CONTACT"]}]
    model = TopicTagger(TreeParser(1, advised=False), rules, weights=[1, inf], min_records=10)
    slu_prob.save(model.fit(records), tmp_path / "model")
    model = slu_prob.load(tmp_path / "model")
    assert model.held_out_errors_ == {"people": [4, 0], "unclassified": [0, 0]}
    texts, topics = ["try Rome"] * 2, ["unclassified", "people"]
    expected = [tree.format("Rome") for tree in trees]
    assert [parse.notation for parse in model.parse(texts, topics=topics)] == expected
    assert [row[0].notation for row in model.k_best_trees(texts, topics=topics)] == expected
    assert [row[0].notation for _, row in model.tag_with_trees(texts, topics=topics)] == expected
