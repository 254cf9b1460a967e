"""The unique derivation of a tree, and its partial parses.

The first step opens the root. Each token is then a step of two decisions: how many of the open
brackets to keep, and which chain of brackets to open, outermost first. All brackets close after the
last token. So every bracket contains a token, and every partial parse can be completed.

These functions take NumPy arrays in training and JAX arrays in search, with any leading axes.
"""

from typing import Any, NamedTuple

import numpy as np

NULL = 0  # the label above the root, the empty chain, and the outcome that closes no bracket


class Grammar(NamedTuple):
    """The chains of brackets that can open, and the labels under which they can."""

    chains: Any  # (chain, depth): labels, padded with NULL
    opens: Any  # (label, chain): whether the chain may open directly under the label
    columns: Any  # (chain, column): 1 in column 0 and in a column for each of the chain's labels
    max_depth: Any


class PartialParse(NamedTuple):
    """A partial parse. The first three fields have a last axis of depth, with the root first."""

    labels: Any  # of the open brackets, padded with NULL
    ages: Any  # steps since each opened
    first_words: Any
    depth: Any
    sibling: Any  # the label of the top bracket's latest child
    gap: Any  # steps since that child closed
    last_chain: Any
    previous_chain: Any
    used_columns: Any  # (..., column): the columns of all chains so far, except the root's

    def get_label(self, below_top: int = 0) -> Any:
        return self.get_at_level(self.labels, self.depth - 1 - below_top)

    @staticmethod
    def get_at_level(values: Any, level: Any) -> Any:
        """Return the value at ``level`` of the stack, or 0 if there is no such level."""
        return (values * (_enumerate_levels(values) == level[..., None])).sum(
            -1, dtype=values.dtype
        )


def initialize_parse(grammar: Grammar, shape: tuple[int, ...]) -> PartialParse:
    stacks = np.zeros((3, *shape, grammar.chains.shape[1]), np.int32)
    used = np.zeros((*shape, grammar.columns.shape[1]), bool)
    return PartialParse._make([*stacks, *np.zeros((5, *shape), np.int32), used])


def get_legal_closes(partial: PartialParse) -> Any:
    """Return the mask of legal outcomes: `NULL`, or a count of brackets to keep, root included."""
    outcomes = _enumerate_levels(partial.labels)
    return (outcomes == NULL) | (outcomes < partial.depth[..., None])


def get_legal_opens(grammar: Grammar, partial: PartialParse) -> Any:
    remaining_depth = grammar.max_depth - partial.depth[..., None]
    return grammar.opens[partial.get_label()] & (
        (grammar.chains != NULL).sum(-1) <= remaining_depth
    )


def close_brackets(partial: PartialParse, kept_depth: Any) -> PartialParse:
    """Close all but the outermost ``kept_depth`` brackets."""
    xp, closes = get_namespace(kept_depth), kept_depth < partial.depth
    return partial._replace(
        labels=partial.labels * (_enumerate_levels(partial.labels) < kept_depth[..., None]),
        depth=kept_depth,
        sibling=xp.where(closes, partial.get_at_level(partial.labels, kept_depth), partial.sibling),
        gap=xp.where(closes, 0, partial.gap),
    )


def open_chain(grammar: Grammar, partial: PartialParse, chain: Any, word: Any) -> PartialParse:
    """Open ``chain``, which may be empty, and consume ``word``."""
    xp, opens = get_namespace(chain), chain != NULL
    chain_index = _enumerate_levels(partial.labels) - partial.depth[..., None]
    is_new = chain_index >= 0
    new_labels = xp.take_along_axis(grammar.chains[chain], xp.maximum(chain_index, 0), axis=-1)
    labels = xp.where(is_new, new_labels, partial.labels)
    return PartialParse(
        labels,
        xp.where(is_new, 0, partial.ages) + 1,
        xp.where(is_new, word[..., None], partial.first_words),
        (labels != NULL).sum(-1, dtype=chain.dtype),
        xp.where(opens, NULL, partial.sibling),
        xp.where(opens, 0, partial.gap + 1),
        xp.where(opens, chain, partial.last_chain),
        xp.where(opens, partial.last_chain, partial.previous_chain),
        partial.used_columns | ((grammar.columns[chain] > 0) & (partial.depth > 0)[..., None]),
    )


def extract_parse_features(partial: PartialParse) -> list[Any]:
    """Return the decision-tree features of a partial parse."""
    top = partial.depth - 1
    return [
        partial.labels[..., 0],
        partial.labels[..., 1],
        partial.get_label(),
        partial.get_label(1),
        partial.depth,
        partial.get_at_level(partial.ages, top),
        partial.get_at_level(partial.first_words, top),
        partial.sibling,
        partial.gap,
        partial.last_chain,
        partial.previous_chain,
    ]


def get_namespace(array: Any) -> Any:
    """Return the module of ``array``: `numpy` or `jax.numpy`."""
    return array.__array_namespace__()


def _enumerate_levels(stack: Any) -> np.ndarray:
    return np.arange(stack.shape[-1], dtype=np.int32)
