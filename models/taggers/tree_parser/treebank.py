"""Conversion of training records to derivations, and induction of their grammar.

A chain is the sequence of nested brackets that open at one step. It is legal if training contains
it, its first label begins a chain under the same parent, and some training tree is at least as deep
as the result. Only the ratios of record weights matter.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from slu_prob.data import Record, Slot, Tree, flat_tree, parse_tree
from slu_prob.data.tokens import TokenBatch, tokenize_batch
from slu_prob.data.trees import has_empty_bracket, trim_span
from slu_prob.inference.runtime.shapes import round_to_bucket, round_to_fine_bucket
from slu_prob.inference.structured.parsing.derivation import NULL, Grammar
from slu_prob.models.annotation.utterances import NO_SLOT, Annotation, Utterances, expand_ranges

_logger = logging.getLogger(__name__)


class LabelInventory(NamedTuple):
    """A parser's labels and grammar. Label ids start at 1, and root labels have separate ids."""

    labels: list[str]
    grammar: Grammar
    slot_type: np.ndarray  # by chain: its type as a child of the root, or `NO_SLOT`
    roots: np.ndarray  # (intent, chain): the roots seen with it; the last row is for no intent


@dataclass(frozen=True)
class Treebank(Annotation):
    """Utterances with their derivations.

    At each step, ``kept_depth`` is the number of brackets left open and ``chain`` is the index of
    the chain opened. ``is_observed`` is (decision, step): only some decisions of a partly labelled
    utterance are observed. ``innermost`` has the format of ``spans``, with label id - 1 as type.
    """

    inventory: LabelInventory
    kept_depth: np.ndarray
    chain: np.ndarray
    is_observed: np.ndarray
    innermost: np.ndarray

    def to_annotation(self) -> Annotation:
        return Annotation(self.utterances, self.spans, self.complete, self.weights)


def get_root_steps(utterances: Utterances) -> np.ndarray:
    """Return the index of the step that opens each utterance's root. Its token steps follow."""
    return np.asarray(utterances.starts + np.arange(len(utterances)))


def get_token_steps(utterances: Utterances) -> np.ndarray:
    return np.asarray(np.arange(len(utterances.ids)) + utterances.row + 1)


def add_capitals(utterances: Utterances, texts: Sequence[str], tokens: TokenBatch) -> Utterances:
    rows = np.arange(len(texts)).repeat(tokens.lengths)
    positions = zip(rows.tolist(), tokens.starts.tolist(), strict=True)
    capitals = np.array([texts[row][start].isupper() for row, start in positions], bool)
    return replace(utterances, capitals=capitals)


def pair_with_trees(records: Sequence[Record]) -> tuple[list[Record], list[Tree]]:
    """Return the records that have a tree or slots, with flat labels set, and a tree for each.

    A record with both kinds of annotation maps its tree's labels to an intent and slot types, such
    as ``SL:GENRE`` to ``genre``. That mapping is applied to all records, in both directions.
    """
    parsed = {n: parse_tree(r.tree, r.text) for n, r in enumerate(records) if r.tree is not None}
    root_of: dict[str | None, str] = {}
    type_of: dict[str, str] = {}
    for n, tree in parsed.items():
        root_of.setdefault(records[n].intent or tree.intent, tree.label)
        span_types = {
            trim_span(records[n].text, s.start, s.end): s.type for s in records[n].slots or ()
        }
        type_of |= {c.label: span_types[c[1:3]] for c in tree.children if c[1:3] in span_types}
    children = (child for tree in parsed.values() for child in tree.children)
    type_of = {child.label: child.slot_type for child in children} | type_of
    label_of = {name: label for label, name in type_of.items()}
    root_of.pop(None, None)

    labelled, trees = [], []
    for n, record in enumerate(records):
        if n in parsed:
            tree = parsed[n]
            slots = tuple(Slot(type_of[c.label], c.start, c.end) for c in tree.children)
            flat = {"intent": record.intent or tree.intent, "slots": slots, "partial": False}
            labelled.append(record.model_copy(update=flat))
            trees.append(tree)
        elif record.slots is not None:
            tree = flat_tree(record.text, record.intent, record.slots)
            renamed = (c._replace(label=label_of.get(c.slot_type, c.label)) for c in tree.children)
            labelled.append(record)
            trees.append(
                tree._replace(label=root_of.get(record.intent, tree.label), children=(*renamed,))
            )
    return labelled, trees


def build_treebank(
    annotation: Annotation, n_intents: int, records: list[Record], trees: list[Tree]
) -> Treebank:
    """Build a treebank from the output of `pair_with_trees` and the annotation of ``records``."""
    texts = [record.text for record in records]
    boundaries = [[edge for s in r.slots or () for edge in (s.start, s.end)] for r in records]
    tokens = tokenize_batch(texts, boundaries)
    utterances = add_capitals(annotation.utterances, texts, tokens)
    labels, (first, stop, label, parent, is_leaf), misaligned = _collect_brackets(tokens, trees)
    _warn_invalid_brackets(records, misaligned)
    root_steps, word_steps = get_root_steps(utterances), get_token_steps(utterances)
    n_steps, is_root = len(utterances) + len(word_steps), parent == NULL
    begins = np.where(is_root, root_steps[utterances.row[first]], word_steps[first])
    ends = word_steps[stop - 1] + 1

    kept_depth = np.bincount(expand_ranges(begins + 1, ends - begins - 1), minlength=n_steps)
    opened: dict[int, tuple[int, ...]] = defaultdict(tuple)
    for step, entry in zip(begins.tolist(), label.tolist(), strict=True):
        opened[step] += (entry,)
    chains = sorted({(), *opened.values()})  # similar chains are adjacent, which suits splits
    chain_index = {entry: n for n, entry in enumerate(chains)}
    chain = np.zeros(n_steps, np.int32)
    chain[list(opened)] = [chain_index[entry] for entry in opened.values()]

    first_brackets = np.unique(begins, return_index=True)[1]
    max_depth = np.bincount(expand_ranges(begins, ends - begins)).max()
    n_inner = len(labels) - len(set(label[is_root]))
    grammar = _build_grammar(
        chains, parent[first_brackets], label[first_brackets], max_depth, n_inner
    )
    type_of_label = np.full(len(grammar.opens), NO_SLOT)
    outer = word_steps[annotation.spans[:, 0]]
    type_of_label[grammar.chains[chain[outer], 0]] = annotation.spans[:, 2]
    roots = np.zeros((n_intents + 1, len(grammar.chains)), bool)
    roots[utterances.intents, chain[root_steps]] = roots[-1, chain[root_steps]] = True

    is_observed = np.tile(annotation.complete.repeat(utterances.lengths + 1), (2, 1))
    is_observed[1, begins] = is_observed[
        :, expand_ranges(begins + 1, (ends - begins - 1) * ~is_root)
    ] = True
    is_observed[0, ends[~is_root & (ends < n_steps)]] = True
    return Treebank(
        *(utterances, annotation.spans, annotation.complete, annotation.weights),
        LabelInventory(labels, grammar, type_of_label[grammar.chains[:, 0]], roots),
        kept_depth.astype(np.int32),
        chain,
        is_observed,
        np.c_[first, stop, label - 1][(is_leaf == 1) & ~is_root],
    )


def _warn_invalid_brackets(records: list[Record], misaligned: set[int]) -> None:
    invalid_trees = [
        record.tree
        for n, record in enumerate(records)
        if record.tree is not None and (n in misaligned or has_empty_bracket(record.tree))
    ]
    if invalid_trees:
        _logger.warning(
            "inner brackets that are empty or split a token were moved or dropped in %d of the"
            " trees, such as %r",
            len(invalid_trees),
            min(invalid_trees, key=len),
        )


def _collect_brackets(
    tokens: TokenBatch, trees: list[Tree]
) -> tuple[list[str], np.ndarray, set[int]]:
    """Return the labels, the brackets as columns, and the indices of trees that split a token.

    Labels are in order of descending frequency, with root labels last. A bracket's fields are its
    first token, exclusive end token, label, parent's label, and whether it is a leaf. As in every
    tagger, only the outermost slots split tokens. A deeper bracket's boundary moves to the next
    token boundary, and the bracket is dropped if it becomes empty.
    """
    inner = Counter(node.label for tree in trees for c in tree.children for node in c.nodes())
    roots = Counter(tree.label for tree in trees)
    labels = [label for counts in (inner, roots) for label, _ in counts.most_common()]
    label_id = {label: n for n, label in enumerate(labels[: len(inner)], 1)}
    root_id = {label: n for n, label in enumerate(labels[len(inner) :], len(inner) + 1)}
    stride, rows = max(tree.end for tree in trees) + 1, []

    def visit_node(node: Tree, origin: int, label: int, parent: int) -> None:
        rows.append((origin + node.start, origin + node.end, label, parent, not node.children))
        for child in node.children:
            visit_node(child, origin, label_id[child.label], label)

    for n, tree in enumerate(trees):
        visit_node(tree._replace(start=0), n * stride, root_id[tree.label], NULL)
    origins = np.arange(len(trees)).repeat(tokens.lengths) * stride
    starts, ends, brackets = origins + tokens.starts, origins + tokens.ends, np.array(rows).T
    edges = brackets[:2].copy()
    brackets[:2] = starts.searchsorted(edges)
    is_within_token = brackets[:2] > ends.searchsorted(edges, side="right")
    misaligned = set((edges[is_within_token] // stride).tolist())
    return labels, brackets[:, brackets[0] < brackets[1]], misaligned


def _build_grammar(
    chains: list[tuple[int, ...]],
    parents: np.ndarray,
    first_labels: np.ndarray,
    depth: int,
    n_inner: int,
) -> Grammar:
    """Build a padded grammar. A chain may open under any parent seen with its first label."""
    table = np.zeros((round_to_fine_bucket(len(chains), 16), round_to_bucket(depth, 4)), np.int32)
    for row, chain in zip(table, chains, strict=False):
        row[: len(chain)] = chain
    n_labels = round_to_bucket(table.max() + 1, 16)
    can_start = np.zeros((n_labels, n_labels), bool)
    can_start[parents, first_labels] = True
    opens = can_start[:, table[:, 0]]
    opens[1:, NULL] = True

    # Root steps have separate features, so root labels can share columns with the other labels.
    column = np.where(table > n_inner, table - n_inner, table)
    columns = np.zeros((len(table), 16 * (column.max() // 16 + 1)), np.float32)
    np.put_along_axis(columns, column, 1, axis=1)
    columns[:, 0] = table[:, 0] != NULL
    return Grammar(table, opens, columns, np.array(depth, np.int32))
