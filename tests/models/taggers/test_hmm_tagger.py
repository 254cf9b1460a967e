from collections import defaultdict
from itertools import pairwise, product

import numpy as np
import pytest
from arviz_stats.base import array_stats
from oracles.hmm import BOUNDARY, encode_tags, enumerate_segmentations
from scipy.special import softmax
from scipy.stats import beta
from support.tagged_records import RECORDS, get_surface_forms, make_record

from slu_prob.data import DataError, load_corpus
from slu_prob.models.taggers import HMMTagger
from slu_prob.models.taggers.tags import TagSet


def fit(records=RECORDS, **settings):
    return HMMTagger(**{"n_sweeps": 20, "random_state": 0, **settings}).fit(records)


@pytest.fixture(scope="module", params=[True, False], ids=["backoff", "textbook"])
def tagger(request):
    return fit(backoff=request.param)


def enumerate_posterior(tagger, words):
    """Return the probability of every segmentation, computed directly from the fitted tables."""
    names = TagSet(len(tagger.slot_types_)).format_names(tagger.slot_types_)
    pairs = {tuple(pair): len(names) + i for i, pair in enumerate(tagger.pairs_.tolist())}
    symbols = tagger._lexicon.encode_words(words)
    emissions = tagger._word_scorer.compute_probabilities(
        np.r_[len(tagger._lexicon), symbols[:-1]], symbols
    )
    segmentations, scores = list(enumerate_segmentations(len(words), tagger.slot_types_)), []
    for spans in segmentations:
        tags = [names.index(tag) for tag in [BOUNDARY, *encode_tags(len(words), spans), BOUNDARY]]
        states = [0, *(pairs.get(pair, pair[1]) for pair in pairwise(tags[:-1]))]
        factors = [
            *tagger.transitions_[states, tags[1:]],
            *emissions[range(len(words)), tags[1:-1]],
        ]
        scores.append(np.log(factors).sum())
    return dict(zip(segmentations, softmax(scores), strict=True))


@pytest.mark.parametrize(
    "text", ["yesterday", "play let it be now", "play qq zz 7 the yesterday news", "明 天 放 上"]
)
@pytest.mark.parametrize("threshold", [1e-4, 0.3])
def test_best_segmentation_and_span_probabilities_match_brute_force(tagger, text, threshold):
    words = text.split()
    starts = np.cumsum([0, *(len(word) + 1 for word in words)])
    posterior, expected = enumerate_posterior(tagger, words), defaultdict(float)
    for spans, probability in posterior.items():
        for name, first, stop in spans:
            expected[name, starts[first], starts[stop] - 1] += probability

    [(best, likely)] = tagger.tag([text], threshold)
    mode = max(posterior, key=posterior.get)
    assert [span[:3] for span in best] == [(n, starts[a], starts[b] - 1) for n, a, b in mode]
    assert {span[:3] for span in likely} == {s for s, p in expected.items() if p >= threshold}
    for span in best + likely:
        assert span.probability == pytest.approx(expected[span[:3]], abs=1e-5)


def test_every_legal_transition_has_positive_probability_and_rows_sum_to_one(tagger):
    tags = TagSet(len(tagger.slot_types_))
    latest = np.r_[np.arange(len(tags)), tagger.pairs_[:, 1]]
    assert ((tagger.transitions_ > 0) == tags.legal[latest]).all()
    assert tagger.transitions_.sum(axis=1) == pytest.approx(1, abs=1e-5)
    symbols = np.arange(len(tagger._lexicon))
    for previous in range(len(symbols) + 1):
        emissions = tagger._word_scorer.compute_probabilities(
            np.full_like(symbols, previous), symbols
        )
        assert emissions.min() > 0
        assert emissions.sum(axis=0) == pytest.approx(1, abs=1e-5)


def test_a_weight_repeats_its_record():
    weighted = fit([{**RECORDS[0], "weight": 3}, *RECORDS[1:], make_record(("a", "b"), weight=0)])
    repeated = fit([RECORDS[0]] * 2 + RECORDS)
    assert weighted.tag(["play yesterday"]) == repeated.tag(["play yesterday"])


def test_traces_hold_only_inferred_concentrations():
    tree = fit(transition_concentration=2.0, max_pairs=0).to_datatree()
    levels = {name.removesuffix("_concentration") for name in tree.posterior.data_vars}
    assert levels == {"class", "entity", "word", "bigram"}
    assert tree.posterior["word_concentration"].sel(tag="begin:date").shape == (2, 10)
    assert np.isfinite(tree.sample_stats["lp"]).all()


@pytest.mark.full
def test_traced_textbook_rows_have_their_conjugate_posterior():
    settings = {"transition_concentration": 4.0, "emission_concentration": 5.0, "n_sweeps": 8000}
    records = [make_record("a ", ("b", "x"), weight=3), make_record("a a")]
    tree = fit(records, backoff=False, trace_rows=True, **settings).to_datatree().posterior
    # Beta marginals. The base measures are uniform over 2 + 8 symbols and 4 initial transitions.
    cases = [
        (tree["emission"].sel(emission_cell="begin:x -> b"), beta(3.5, 4.5)),
        (tree["transition"].sel(transition_cell="boundary -> outside"), beta(2, 6)),
    ]
    for (draws, exact), level in product(cases, [0.05, 0.5, 0.95]):
        is_below = (draws.values < exact.ppf(level)).astype(float)
        assert abs(is_below.mean() - level) < 4 * array_stats.mcse(is_below)


@pytest.mark.full
def test_hidden_tags_are_constrained_by_their_intent():
    raw = [{"text": "play the news from yesterday", "intent": "music"}] * 5
    hidden_slots = fit(RECORDS + raw).to_datatree().posterior["hidden_slots"]
    assert hidden_slots.sel(slot_type="date").max() == 0 < hidden_slots.sel(slot_type="title").max()


@pytest.mark.full
def test_calibration_uses_holdout_records():
    """The labels are random, so only memorisation could predict them."""
    rng = np.random.default_rng(0)
    records = [
        make_record("play ", (f"w{i}", rng.choice(["x", "y"])), weight=3) for i in range(200)
    ]
    tagger = fit(records)
    evidence = tagger._fit(tagger._annotate_records(records), tagger.slot_types_)
    assert tagger.score(records) == 1
    assert evidence.probability[evidence.is_correct].mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.full
def test_one_fit_learns_from_labelled_partial_and_unlabelled_utterances():
    cities = ["oslo", "rome", "lima", "kiev", "bern"]
    tagged = [
        make_record("fly from ", (a, "from.city"), " to ", (b, "to.city"))
        for a in cities
        for b in cities
        if a != b
    ]
    partial_records = [
        make_record("fly from rome to oslo on ", ("monday", "day"), partial=True)
    ] * 5
    raw = ["fly from paris to rome", "fly from oslo to paris"] * 100
    tagger = fit(tagged + partial_records + raw, n_sweeps=60)
    text = "fly from paris to lima on monday"
    expected = [("paris", "from.city"), ("lima", "to.city"), ("monday", "day")]
    assert get_surface_forms(text, tagger.predict([text])[0]) == expected
    hidden_slots = tagger.to_datatree().posterior["hidden_slots"]
    assert hidden_slots.sel(slot_type="day").min() >= 5
    assert hidden_slots.sel(slot_type="to.city").mean() > 190


@pytest.mark.full
def test_partly_labelled_records_alone_are_enough():
    tagger = fit([{**record, "partial": True} for record in RECORDS])
    assert ("明天", "date") in get_surface_forms("明天去上海", tagger.predict(["明天去上海"])[0])
    assert np.isfinite(tagger.traces_["lp"]).all()


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([make_record("play it", weight=0.5)], "'play it' has weight 0.5"),
        ([make_record("play it", weight=1e9)], "smaller weights"),
    ],
)
def test_invalid_data_is_rejected(records, message):
    with pytest.raises(DataError, match=message):
        fit(records)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("emission_concentration", 0),
        ("concentration_spread", np.nan),
        ("unknown_share", 1),
        ("max_pairs", -1),
        ("n_sweeps", 2.5),
        ("n_warmup", 20),
    ],
)
def test_invalid_settings_are_rejected(name, value):
    with pytest.raises(ValueError, match=name):
        fit(**{name: value})


@pytest.mark.full
@pytest.mark.usefixtures("corpora")
@pytest.mark.parametrize(("corpus", "min_f1"), [("atis", 0.92), ("snips", 0.91)])
def test_accuracy_on_validation_data(corpus, min_f1):
    valid = load_corpus(corpus, "valid")
    predicted = HMMTagger(random_state=0).fit(load_corpus(corpus, "train")).predict(valid)
    predicted_spans = {(i, *span[:3]) for i, spans in enumerate(predicted) for span in spans}
    gold = {(i, s.type, s.start, s.end) for i, record in enumerate(valid) for s in record.slots}
    assert 2 * len(predicted_spans & gold) / (len(predicted_spans) + len(gold)) > min_f1
