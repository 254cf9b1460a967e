"""Tree output of `TreeParser`. Its tagger interface is tested in test_every_tagger.py."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import slu_prob
from slu_prob.data import Record, Slot, Tree, load_corpus, parse_tree, tokenize, tree_of
from slu_prob.data.trees import extract_leaf_text
from slu_prob.inference.structured.parsing import decisions, derivation
from slu_prob.models import TreeParser
from slu_prob.models.taggers import Pin
from slu_prob.models.taggers.tree_parser.log_linear import IndexedFeatures


def make_tree_record(notation, **fields):
    return Record(text=extract_leaf_text(notation), tree=notation, **fields)


NAMES = ["Nora", "Omar", "Ann Lee", "Bo"]
RECORDS = [
    make_tree_record(pattern.format(name))
    for name in NAMES
    for pattern in (
        "[IN:GO drive to [SL:TO [IN:HOME [SL:WHO {} ] 's house ] ] ]",
        "[IN:GO drive to [SL:TO {} Street ] ]",
        "[IN:GO now drive to [SL:TO [IN:HOME the house ] ] with {} ]",
        "[IN:CALL ring [SL:WHO {} ] at 5 pm ! ]",
    )
]
EXHAUSTIVE_WIDTH = 128


@pytest.fixture(scope="module")
def parser():
    return TreeParser().fit(RECORDS * 2)


def test_nested_trees_are_learned_and_printed_for_raw_text(parser):
    assert [parse.notation for parse in parser.parse(r.text for r in RECORDS)] == [
        r.tree for r in RECORDS
    ]
    house, call = parser.parse(["drive to  Zed's house", "ring Bo at 5pm!"])
    assert house.notation == "[IN:GO drive to [SL:TO [IN:HOME [SL:WHO Zed ] 's house ] ] ]"
    assert house.slots == (Slot("TO", 10, 21),)
    assert call.notation == RECORDS[-1].tree


def enumerate_bracketings(labels, start, stop, get_children):
    """Return all bracketings of one-letter words, with subtrees from ``get_children``."""
    if start == stop:
        return [()]
    results = enumerate_bracketings(labels, start + 1, stop, get_children)
    for label in labels:
        for end in range(start + 1, stop + 1):
            for children in get_children(label, start, end):
                node = Tree(label, 2 * start, 2 * end - 1, children)
                results = results + [
                    (node, *rest) for rest in enumerate_bracketings(labels, end, stop, get_children)
                ]
    return results


def enumerate_trees(n_words):
    """Return all legal trees. In `RECORDS`, HOME opens only with TO, and a nested WHO with both."""

    def enumerate_children(label, first, stop):
        if label != "SL:TO":
            return [()]
        start = 2 * first
        return [()] + [
            (Tree("IN:HOME", start, 2 * end - 1, who),)
            for end in range(first + 1, stop + 1)
            for who in [(), *((Tree("SL:WHO", start, 2 * n + 1),) for n in range(first, end))]
        ]

    return [
        Tree(root, 0, 2 * n_words - 1, children)
        for root, label in [("IN:GO", "SL:TO"), ("IN:CALL", "SL:WHO")]
        for children in enumerate_bracketings([label], 0, n_words, enumerate_children)
    ]


def compute_tree_probability(parser, tree, text):
    """Multiply the probabilities of the derivation's decisions, one decision tree at a time."""
    searcher, [batch] = parser._searcher, parser._iter_batches([text], None)
    (grammar, scorer, *_), forests = searcher.parser, searcher.parser[2:]
    grammar, scorer = (type(arrays)(*map(np.asarray, arrays)) for arrays in (grammar, scorer))
    step_features = parser._extractor.extract_features(
        batch.utterances, parser.classer_.classify(batch.utterances)
    )
    features = IndexedFeatures.from_step_features(step_features, grammar, parser.keys_)
    chains = [[parser.labels_[n - 1] for n in chain if n] for chain in grammar.chains]

    def score_decision(forest, build_context, partial, step, outcome):
        words = searcher.weights.sum_rows(features.rows[[step]]), features.word_features[[step]]
        [context], [scores] = build_context(grammar, scorer, partial, *words)
        roots, feature, threshold, child, row, leaves, _, powers = map(np.asarray, forest)
        total = 0
        for node in roots:
            while child[node] != node:
                node = child[node] + (context[feature[node]] > threshold[node])
            total = total + leaves[row[node]].astype(float)
        combined = total ** powers[0] * np.exp(scores.astype(float)) ** powers[1]
        return combined[outcome] / combined.sum()

    partial, product, inner_nodes = (
        derivation.initialize_parse(grammar, (1,)),
        1,
        list(tree.nodes())[1:],
    )
    steps = [(0, [tree.label])] + [
        (
            1 + sum(n.start < offset < n.end for n in inner_nodes),
            [n.label for n in inner_nodes if n.start == offset],
        )
        for offset in range(0, len(text), 2)
    ]
    for step, (kept_depth, labels) in enumerate(steps):
        outcome = 0 if kept_depth == partial.depth else kept_depth
        product *= score_decision(forests[0], decisions.build_close_context, partial, step, outcome)
        partial, chain = (
            derivation.close_brackets(partial, np.array([kept_depth])),
            chains.index(labels),
        )
        product *= score_decision(forests[1], decisions.build_open_context, partial, step, chain)
        partial = derivation.open_chain(grammar, partial, np.array([chain]), features.word[[step]])
    return product


@pytest.mark.parametrize(
    ("text", "width"),
    [("a 5 !", EXHAUSTIVE_WIDTH), pytest.param("a 5 ! b", 2048, marks=pytest.mark.full)],
)
def test_a_wide_beam_equals_exhaustive_search(parser, text, width):
    exact = {
        tree: compute_tree_probability(parser, tree, text)
        for tree in enumerate_trees(len(text.split()))
    }
    assert sum(exact.values()) == pytest.approx(1, abs=1e-5)
    exact = {tree: p for tree, p in exact.items() if tree.intent == "GO"}
    exact = {tree: p / sum(exact.values()) for tree, p in exact.items()}
    [parses] = parser.k_best_trees([{"text": text, "intent": "GO"}], width)
    assert len(parses) == len(exact) > 100
    assert {parse.tree: parse.probability for parse in parses} == pytest.approx(exact, rel=1e-3)
    assert all(a.probability >= b.probability for a, b in pairwise(parses))


def test_a_narrow_beam_gives_trees_their_exact_probabilities(parser):
    [parses] = parser.k_best_trees([text := "a 5 ! b c d"], 4)
    expected = [compute_tree_probability(parser, parse.tree, text) for parse in parses]
    assert [parse.probability for parse in parses] == pytest.approx(expected, rel=1e-3)


def test_an_intent_or_a_pin_conditions_the_trees(parser):
    def get_tree_probabilities(item, pins=()):
        [parses] = parser.k_best_trees([item], EXHAUSTIVE_WIDTH, pins=[pins])
        return {parse.tree: parse.probability for parse in parses}

    def condition_on(predicate):
        matches = {tree: p for tree, p in get_tree_probabilities("5 !").items() if predicate(tree)}
        return pytest.approx(
            {tree: p / sum(matches.values()) for tree, p in matches.items()}, abs=1e-4
        )

    assert get_tree_probabilities({"text": "5 !", "intent": "CALL"}) == condition_on(
        lambda t: t.intent == "CALL"
    )
    pinned = {
        tree: p for tree, p in get_tree_probabilities("5 !", [Pin("TO", 0, 3)]).items() if p > 1e-7
    }
    assert pinned == condition_on(lambda t: ("SL:TO", 0, 3) in [c[:3] for c in t.children])


def assert_well_formed(text, parse):
    tokens = tokenize(text)
    starts, ends = {token.start for token in tokens}, {token.end for token in tokens}
    assert parse.tree[1:3] == ((min(starts), max(ends)) if tokens else (0, 0))
    for node in parse.tree.nodes():
        edges = [node.start, *(edge for child in node.children for edge in child[1:3]), node.end]
        assert edges == sorted(edges)
        assert not tokens or (node.start in starts and node.end in ends)
    reparsed = parse_tree(parse.notation, text)  # raises if the leaves do not match the text
    assert [node.label for node in reparsed.nodes()] == [node.label for node in parse.tree.nodes()]


PIECES = ["drive to ", "Bo", "'s house ", "ring ", "[", "]", "\\", "明天", " ", "\u200d", "\u0301"]


@settings(deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join))
def test_any_text_gets_well_formed_trees_over_its_tokens(parser, text):
    [(tagging, parses)] = parser.tag_with_trees([text], k=3)
    for parse in parses:
        assert_well_formed(text, parse)
    assert [Slot(*span[:3]) for span in tagging.best] == list(parses[0].slots)


def test_empty_and_very_long_texts_share_a_batch(parser):
    texts = ["", "drive to Bo's house " * 1000, {"text": " ", "intent": "CALL"}]
    empty, long, blank = parser.parse(texts)
    assert (empty.notation, blank.notation, blank.probability) == ("[IN:GO ]", "[IN:CALL ]", 1)
    assert_well_formed(texts[1], long)
    assert parser.parse([]) == []


def test_flat_and_nested_records_are_merged_by_their_shared_labels():
    slot = {"type": "place", "start": 9, "end": 18}
    both = make_tree_record("[IN:GO drive to [SL:TO Bo Street ] ]", intent="go", slots=[slot])
    flat = {"text": "take me: the docks", "intent": "go", "slots": [slot]}
    parser = TreeParser().fit([*RECORDS, both, *[flat] * 6, "no labels"])
    assert parser.slot_types_ == ["WHO", "place"]
    parse, nested = parser.parse([flat, RECORDS[0].text])
    assert parse.notation == "[IN:GO take me : [SL:TO the docks ] ]"
    assert (parse.slots, nested.notation) == ((Slot("place", 9, 18),), RECORDS[0].tree)


@pytest.mark.parametrize("options", [{}, pytest.param({"advised": False}, marks=pytest.mark.full)])
def test_weights_and_states_decide_between_competing_trees(options):
    seats, time = "[IN:SAY [SL:SEATS two ] ]", "[IN:SAY [SL:TIME two ] ]"
    for high_weight, low_weight in (seats, time), (time, seats):
        parser = TreeParser(**options).fit(
            [make_tree_record(high_weight, weight=9.0), make_tree_record(low_weight)] * 20
        )
        assert parser.parse(["two"])[0].notation == high_weight
        assert parser.parse(["two"])[0].probability == pytest.approx(0.9, abs=0.06)
    stateful = [
        make_tree_record(seats, state="ask_seats"),
        make_tree_record(time, state=["ask_time", "late"]),
    ]
    parses = TreeParser(**options).fit(stateful * 20).parse(stateful)
    assert [parse.notation for parse in parses] == [seats, time]


def test_a_dictionary_generalises_to_unseen_names():
    names = [f"{a}{b}{c}" for a in "bcdfgh" for b in "aeiou" for c in "xy"]
    np.random.default_rng(0).shuffle(names)
    records = [
        make_tree_record(f"[IN:FIND find [SL:{'TO' if n % 2 else 'WHO'} {name} ] ]")
        for n, name in enumerate(names)
    ]
    parser = TreeParser(dictionaries={"person": names[::2], "town": names[1::2]}).fit(records[10:])
    assert [parse.notation for parse in parser.parse(r.text for r in records[:10])] == [
        r.tree for r in records[:10]
    ]


def test_loaded_and_cloned_parsers_give_the_same_trees(parser, tmp_path):
    slu_prob.save(parser, tmp_path / "model")
    expected = parser.k_best_trees(RECORDS[:3])
    assert slu_prob.load(tmp_path / "model").k_best_trees(RECORDS[:3]) == expected
    assert clone(parser).fit(RECORDS * 2).k_best_trees(RECORDS[:3]) == expected


@pytest.mark.full
@pytest.mark.parametrize("notation", ["[A [B [C [D [E deep ] ] ] ] down ]", "[IN:STOP stop it ]"])
def test_one_tree_with_any_labels_is_enough(notation):
    parser = TreeParser(n_trees=1).fit([make_tree_record(notation)])
    assert parser.parse([extract_leaf_text(notation)])[0].notation == notation


def test_brackets_that_cannot_be_learned_are_reported(caplog):
    split_by_outermost = Record(text="at 5pm", tree="[A at [B 5 ] pm ]")
    TreeParser()._annotate_records([*RECORDS, split_by_outermost])
    assert not caplog.messages
    misaligned = ["[A at [B [C 5 ] pm ] ]", "[A at [B 5 [C pm ] ] ]", "[A [B ] at 5 pm ]"]
    TreeParser()._annotate_records(
        [*RECORDS, *(Record(text="at 5pm", tree=tree) for tree in misaligned)]
    )
    [message] = caplog.messages
    assert f"in 3 of the trees, such as {misaligned[2]!r}" in message


def test_invalid_calls_raise_descriptive_errors(parser):
    with pytest.raises(NotFittedError):
        TreeParser().parse(["go"])
    for setting in {"n_trees": 0}, {"beam_width": 1.5}, {"advised": "no"}:
        with pytest.raises(ValueError, match=f"{next(iter(setting))} must"):
            TreeParser(**setting).fit(RECORDS)
    with pytest.raises(ValueError, match="k must"):
        parser.k_best_trees(["go"], 0)


@pytest.mark.full
@pytest.mark.usefixtures("corpora")
@pytest.mark.parametrize(
    ("corpus", "min_accuracy"), [("topv2_navigation", 0.65), ("topv2_reminder", 0.63)]
)
def test_a_quarter_of_topv2_reaches_the_minimum_accuracy(corpus, min_accuracy):
    parser, valid = (
        TreeParser().fit(load_corpus(corpus, "train")[::4]),
        load_corpus(corpus, "valid"),
    )
    parses = parser.parse(record.text for record in valid)
    assert (
        np.mean([a.tree == tree_of(b) for a, b in zip(parses, valid, strict=True)]) > min_accuracy
    )
