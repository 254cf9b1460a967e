"""`MEMMTagger`, against a token-by-token evaluation of its weights over all paths."""

from collections import defaultdict
from itertools import product

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import clone

import slu_prob
from slu_prob.data import DataError, Record, Slot, load_corpus
from slu_prob.data.formats.brackets import parse_brackets
from slu_prob.data.formats.tags import decode_tags
from slu_prob.models import MEMMTagger
from slu_prob.models.taggers import Pin
from slu_prob.models.taggers.memm.counts import reweight_records

TAGS = ["boundary", "O", "B-city", "I-city", "B-day", "I-day"]


def parse_record(annotation, **fields):
    text, slots = parse_brackets(annotation)
    return Record(text=text, slots=slots, **fields)


def predict_slots(tagger, text, **fields):
    [spans] = tagger.predict([Record(text=text, **fields)])
    return [(span.type, text[span.start : span.end]) for span in spans]


TRIPS = [
    parse_record("fly to [city: new york] on [day: next friday]", intent="fly"),
    parse_record("[city: rome] [city: new york city]", intent="fly", state=["where", "late"]),
    parse_record("[day: friday] please", intent="wait", state="late"),
    parse_record("on [day: new year s day] please", intent="wait"),
    parse_record("new please", intent="wait", weight=2.5),
]
TEXTS = ["york", "new york on friday", "on new zzz city please"]


@pytest.fixture(scope="module", params=[2, 64], ids=["some pairs", "all pairs"])
def tagger(request):
    return MEMMTagger(variance=0.3, max_pairs=request.param, random_state=0).fit(TRIPS)


def enumerate_posterior(tagger, text):
    """Evaluate Eq. 2 for every IOB-2 sequence."""
    [batch] = tagger._iter_batches([text], None)
    by_word = tagger.weights_[np.hstack(tagger._context.compute_blocks(batch.utterances))].sum(
        axis=1
    )
    by_tag, by_pair = np.split(tagger.weights_[tagger._context.n_rows :], [len(TAGS)])
    by_pair = dict(zip(map(tuple, tagger.tag_pairs_), by_pair, strict=True))
    result = {}
    for path in product(range(1, len(TAGS)), repeat=len(by_word)):
        probability, earlier, previous = 1.0, 0, 0
        for scores, tag in zip(by_word, path, strict=True):
            legal = [t[0] in "OB" or (t[0] == "I" and t[1:] == TAGS[previous][1:]) for t in TAGS]
            scores = scores + by_tag[previous] + by_pair.get((earlier, previous), 0)
            probability *= softmax(np.where(legal, scores, -np.inf))[tag]
            earlier, previous = previous, tag
        if probability:
            result[tuple(decode_tags(text.split(), [TAGS[tag] for tag in path]))] = probability
    return result


def test_spans_and_best_segmentations_equal_enumeration(tagger):
    predictions = zip(TEXTS, tagger.tag(TEXTS, 1e-3), tagger.k_best(TEXTS, 4), strict=True)
    for text, tagging, frames in predictions:
        exact, by_span = enumerate_posterior(tagger, text), defaultdict(float)
        for slots, probability in exact.items():
            for slot in slots:
                by_span[slot] += probability
        likely = {Slot(*span[:3]): span.probability for span in tagging.likely}
        assert likely == pytest.approx({s: p for s, p in by_span.items() if p >= 1e-3}, abs=1e-5)
        ranked = sorted(exact, key=exact.get, reverse=True)[:4]
        assert [frame.slots for frame in frames] == ranked
        assert [f.probability for f in frames] == pytest.approx([exact[r] for r in ranked], 1e-4)
        assert tuple(Slot(*span[:3]) for span in tagging.best) == ranked[0]


def test_pins_and_intents_condition_the_same_distribution(tagger):
    text = TEXTS[1]
    exact = enumerate_posterior(tagger, text)
    pinned = {slots: p for slots, p in exact.items() if Slot("day", 4, 8) in slots}
    [[best]] = tagger.k_best([text], 1, pins=[[Pin("day", 4, 8)]])
    assert best.probability == pytest.approx(max(pinned.values()) / sum(pinned.values()), 1e-4)
    no_city = sum(p for slots, p in exact.items() if all(s.type == "day" for s in slots))
    assert np.exp(tagger.log_allowed([text], ["wait"])[0, 0]) == pytest.approx(no_city, 1e-4)


def test_samples_follow_the_distribution(tagger):
    n, exact = 2000, enumerate_posterior(tagger, "new york")
    samples = [frame.slots for frame in tagger.sample(["rome", "new york"], n, random_state=0)[1]]
    for slots, p in exact.items():
        assert abs(samples.count(slots) / n - p) < 4 * np.sqrt(p * (1 - p) / n) + 1 / n


def test_both_trainers_fit_the_same_tagger():
    settings = {"variance": 0.3, "features": "paper", "n_epochs": 150, "random_state": 0}
    scgis, gradient = (MEMMTagger(trainer=t, **settings).fit(TRIPS) for t in ("scgis", "gradient"))
    assert np.abs(scgis.weights_).max() > 0.3
    np.testing.assert_allclose(gradient.weights_, scgis.weights_, atol=0.005)


def test_the_tag_before_last_is_a_feature():
    """The last tag depends on the tag two back, which depends on a word outside its window."""
    data = [parse_record("a x [p: x] x [q: x]"), parse_record("b x [r: x] x [s: x]")]
    settings = {"features": "paper", "n_epochs": 20, "random_state": 0}
    assert MEMMTagger(**settings).fit(data).score(data) == 1
    assert MEMMTagger(max_pairs=0, **settings).fit(data).score(data) < 1


def test_the_dialogue_state_determines_the_slot_type():
    data = [
        parse_record("[seats: two]", state="how many"),
        parse_record("[time: two]", state=["when", "pm"]),
    ]
    tagger = MEMMTagger(random_state=0).fit(data)
    assert predict_slots(tagger, "two", state=["how many", "unseen"]) == [("seats", "two")]
    assert predict_slots(tagger, "two", state="when") == [("time", "two")]


def test_dictionaries_distinguish_unseen_words_and_are_saved_with_the_model(tmp_path):
    data = [parse_record(f"play [artist: {name}]") for name in ("abba", "blur", "cream")]
    data += [parse_record(f"play [genre: {name}]") for name in ("disco", "emo", "folk")]
    (file := tmp_path / "artists.txt").write_text("Abba\nBlur\nCream\nQueen\n")
    dictionaries = {"artists": str(file), "genres": ["disco", "emo", "folk", "zouk"]}
    slu_prob.save(
        MEMMTagger(dictionaries=dictionaries, random_state=0).fit(data), tmp_path / "model"
    )
    file.unlink()
    tagger = slu_prob.load(tmp_path / "model")
    assert predict_slots(tagger, "play queen") == [("artist", "queen")]
    assert predict_slots(tagger, "play zouk") == [("genre", "zouk")]


def test_partial_records_train_only_their_labelled_slots():
    partial = parse_record("rome or [city: oslo]", partial=True, weight=50)
    tagger = MEMMTagger(random_state=0).fit(
        [parse_record("[city: rome] or not"), partial, "raw words"]
    )
    assert predict_slots(tagger, "rome or oslo") == [("city", "rome"), ("city", "oslo")]


@pytest.mark.parametrize(
    ("chunk", "weights"), [(1, [12, 2, 0.5, 3]), (4, [3, 1, 0.5, 3]), (np.inf, [1, 1, 0.5, 3])]
)
def test_counts_are_chunked_within_a_source_and_then_weighted(chunk, weights):
    data = (
        [parse_record("yes")] * 10
        + [parse_record("yes", weight=2)]
        + [parse_record("[a: yes]")] * 2
    )
    data += [parse_record("no", weight=0.5), parse_record("yes", source="web")]
    assert [record.weight for record in reweight_records(data, chunk, {"web": 3})] == weights


def test_source_weights_resolve_conflicting_labels():
    data = [parse_record("[a: it]", source="old")] * 5 + [parse_record("[b: it]", source="new")]
    assert predict_slots(MEMMTagger(random_state=0).fit(data), "it") == [("a", "it")]
    reweighted = MEMMTagger(source_weights={"old": 0.05}, random_state=0)
    assert predict_slots(reweighted.fit(data), "it") == [("b", "it")]
    with pytest.raises(DataError, match=r"names 'odl'.*'new', 'old'"):
        MEMMTagger(source_weights={"odl": 2}).fit(data)


def test_both_of_two_alternating_intents_are_learned():
    """Each intent allows both types, so only the intent feature distinguishes them."""
    type_of = {"x": "a", "y": "b"}
    data = [parse_record(f"[{type_of[i]}: it] {n}", intent=i) for n in range(30) for i in type_of]
    data += [parse_record("[b: that]", intent="x"), parse_record("[a: that]", intent="y")]
    tagger = MEMMTagger(random_state=0).fit(data)
    assert [predict_slots(tagger, "it now", intent=i) for i in type_of] == [
        [("a", "it")],
        [("b", "it")],
    ]
    assert np.abs(tagger.weights_[tagger._context.n_rows - 2 :][:2]).max(axis=1).min() > 0.1


def test_a_dictionary_given_as_a_path_can_be_saved(tmp_path):
    (file := tmp_path / "cities.txt").write_text("rome\n")
    slu_prob.save(MEMMTagger(dictionaries={"city": file}).fit(TRIPS), tmp_path / "model")
    loaded = slu_prob.load(tmp_path / "model")
    assert (loaded.dictionaries, loaded.dictionaries_) == ({"city": str(file)}, {"city": ["rome"]})


def test_tuning_selects_a_chunk_that_downweights_a_repeated_label_error():
    data = [parse_record("to [day: rome]")] * 50
    data += [parse_record("to [city: rome]", state=state) for state in "abcd"]
    tagger = MEMMTagger(random_state=0)
    tagger.tune(data, [parse_record("to [city: rome]")], variances=[0.1], chunks=[1, 50, 100])
    assert tagger.dev_scores_ == [(0.1, 1, 0), (0.1, 50, 1)]
    assert (tagger.variance, tagger.chunk) == (0.1, 50)
    np.testing.assert_array_equal(clone(tagger).fit(data).weights_, tagger.weights_)


@pytest.mark.parametrize("trainer", ["gradient", "scgis"])
def test_data_without_slots(trainer):
    tagger = MEMMTagger(trainer=trainer, features="paper").fit([parse_record("hello there")])
    assert tagger.predict(["hello", ""]) == [[], []]
    assert np.isfinite(tagger.weights_).all()


@pytest.mark.parametrize(
    "setting",
    [
        {"variance": 0},
        {"chunk": 0.5},
        {"source_weights": {"a": -1}},
        {"features": "all"},
        {"trainer": "gis"},
        {"max_pairs": -1},
        {"n_epochs": 1.5},
    ],
)
def test_an_invalid_setting_is_named_in_the_error(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must"):
        MEMMTagger(**setting).fit(TRIPS)


@pytest.mark.full
@pytest.mark.usefixtures("corpora")
@pytest.mark.parametrize(("name", "min_f1"), [("atis", 0.917), ("snips", 0.910)])
def test_f1_is_within_two_points_of_crfsuite_and_spans_are_calibrated(name, min_f1):
    tagger = MEMMTagger(random_state=0).fit(load_corpus(name, "train"))
    test = [record.replace(intent=None) for record in load_corpus(name, "test")]
    assert tagger.score(test) > min_f1
    predictions = zip(test, tagger.predict(test), strict=True)
    residuals = [
        s.probability - (Slot(*s[:3]) in r.slots) for r, spans in predictions for s in spans
    ]
    assert abs(np.mean(residuals)) < 0.03
