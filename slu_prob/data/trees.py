"""Trees of labelled character spans, and TOP's bracket notation for them."""

import reprlib
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import regex

from slu_prob.data.errors import DataError
from slu_prob.data.limits import MAX_TREE_DEPTH
from slu_prob.data.tokens import FLAG_EMOJI_PATTERN

INTENT_PREFIX, SLOT_PREFIX = "IN:", "SL:"
NO_INTENT_LABEL = "ROOT"  # root label of a tree without an intent

_BLANK = r"\s\p{Cc}\p{Cf}"  # the characters that the tokeniser skips
_VISIBLE = regex.compile(rf"[^{_BLANK}]")
_ESCAPE = regex.compile(r"\\([\s\[\]\\])")
# An opening bracket with its label, a closing bracket, or the leaves between brackets.
_LEXEME = regex.compile(r"\[((?:\\[\s\[\]\\]|[^\s\[\]])*+)|(\])|((?:\\[\[\]\\]|[^\[\]])++)")
_SPECIAL_IN_LEAF, _SPECIAL_IN_LABEL = regex.compile(r"[\[\]\\]"), regex.compile(r"[\s\[\]\\]")
_LETTERS = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}\u00ad\u200c\u200d\u2060]*+"
# Leaves are split as in TOP: "5 pm", "Nora 's" and "7 : 30", but "don't" and "p.m ."
_LEAF = regex.compile(
    rf"\d++(?=(?:[ap]m|[AP][Mm])\b)|{_LETTERS}(?:(?!['’]s\b)['’.]{_LETTERS})*+|['’]s\b"
    rf"|{FLAG_EMOJI_PATTERN}|(?=[^{_BLANK}])\X"
)


class Tree(NamedTuple):
    """A labelled character span with its subtrees.

    Attributes
    ----------
    label : str
        Node label, such as `SL:DATE_TIME`.
    start, end : int
        Span `text[start:end]`, without leading or trailing whitespace.
    children : tuple of Tree
        Subtrees in text order. Words outside all children belong directly to this node.

    Notes
    -----
    Spans are trimmed, so trees that bracket the same characters are equal regardless of the
    spacing of their leaves.
    """

    label: str
    start: int
    end: int
    children: tuple["Tree", ...] = ()

    @property
    def intent(self) -> str | None:
        """The intent of a root node: its label without `IN:`, or None for `ROOT`."""
        return None if self.label == NO_INTENT_LABEL else _strip_prefix(INTENT_PREFIX, self.label)

    @property
    def slot_type(self) -> str:
        """The slot type of a child of the root: its label without `SL:`."""
        return _strip_prefix(SLOT_PREFIX, self.label)

    def nodes(self) -> Iterator["Tree"]:
        """Iterate over this node and its descendants in pre-order.

        Yields
        ------
        Tree
        """
        yield self
        for child in self.children:
            yield from child.nodes()


def parse_tree(notation: str, text: str) -> Tree:
    """Parse bracket notation such as `[IN:FIND find [SL:GENRE scary ] movies ]`.

    Parameters
    ----------
    notation : str
        Bracket notation. A backslash escapes a bracket, a backslash or a space in a label.
    text : str
        Text that the concatenated leaves must equal, ignoring whitespace.

    Returns
    -------
    Tree
        The root, with offsets into `text`.

    Raises
    ------
    DataError
        If `notation` is malformed or its leaves differ from `text`.
    """
    tree, leaves = _parse_notation(notation)
    characters = list(_VISIBLE.finditer(text))
    if "".join(character[0] for character in characters) != leaves:
        raise DataError(
            f"the leaves read {reprlib.repr(extract_leaf_text(notation))},"
            f" but the text is {reprlib.repr(text)}"
        )
    return _map_offsets(tree, [character.start() for character in characters]) if leaves else tree


def extract_leaf_text(notation: str) -> str:
    """Return the leaves of `notation`, joined by single spaces."""
    return " ".join(
        " ".join(_unescape_text(lexeme[2]) for lexeme in _LEXEME.findall(notation)).split()
    )


def has_empty_bracket(notation: str) -> bool:
    """Return whether a non-root bracket pair has no text, which a `Tree` cannot represent."""
    lexemes = [lexeme for lexeme in _LEXEME.findall(notation) if _VISIBLE.search("".join(lexeme))]
    return any(label and closing for (label, _, _), (_, closing, _) in pairwise(lexemes[1:]))


def format_tree(tree: Tree, text: str) -> str:
    """Format a tree in bracket notation, as the inverse of `parse_tree`.

    Parameters
    ----------
    tree : Tree
    text : str
        Text that the offsets of `tree` refer to.

    Returns
    -------
    str
        The notation, with leaves split as in TOP: `5 pm`, `Nora 's`, `don't`.
    """
    parts, offset = ["[" + _escape_text(_SPECIAL_IN_LABEL, tree.label)], tree.start
    for child in tree.children:
        parts += [*_split_leaves(text[offset : child.start]), format_tree(child, text)]
        offset = child.end
    return " ".join([*parts, *_split_leaves(text[offset : tree.end]), "]"])


def trim_span(text: str, start: int, end: int) -> tuple[int, int]:
    """Return the span without leading and trailing whitespace, or (0, 0) if it is blank."""
    visible = [character.start() for character in _VISIBLE.finditer(text, start, end)]
    return (visible[0], visible[-1] + 1) if visible else (0, 0)


def _parse_notation(notation: str) -> tuple[Tree, str]:
    """Return a tree whose offsets count only visible characters, and those characters."""
    stack: list[tuple[str, int, list[Tree]]] = []
    root, leaves, offset = None, [], 0
    for lexeme in _LEXEME.finditer(notation):
        label, closing, leaf_text = lexeme.groups()
        if leaf_text is not None and not (visible := _VISIBLE.findall(_unescape_text(leaf_text))):
            continue
        if not stack and (root or label is None):
            cause = "unmatched ']'" if closing else "the tree must have a single root node"
            raise DataError(rf"{cause}; escape literal brackets as \[ and \]")
        if label is not None:
            if not label:
                raise DataError(r"a '[' has no label; escape literal brackets as \[ and \]")
            if len(stack) == MAX_TREE_DEPTH:
                raise DataError(f"brackets are nested more than {MAX_TREE_DEPTH} deep")
            stack.append((_unescape_text(label), offset, []))
        elif closing:
            label, start, children = stack.pop()
            node = Tree(label, start, offset, tuple(children))
            if not stack:
                root = node
            elif start < offset:  # TOPv2 has a few empty bracket pairs
                stack[-1][2].append(node)
        else:
            leaves += visible
            offset += len(visible)
    if root is None:
        raise DataError(f"[{stack[-1][0]} is never closed" if stack else "there is no bracket")
    return root, "".join(leaves)


def _map_offsets(tree: Tree, offsets: list[int]) -> Tree:
    children = tuple(_map_offsets(child, offsets) for child in tree.children)
    return Tree(tree.label, offsets[tree.start], offsets[tree.end - 1] + 1, children)


def _split_leaves(text: str) -> list[str]:
    return [_escape_text(_SPECIAL_IN_LEAF, leaf) for leaf in _LEAF.findall(text)]


def _escape_text(pattern: regex.Pattern[str], text: str) -> str:
    return text if text.isalnum() else pattern.sub(lambda match: "\\" + match[0], text)


def _unescape_text(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text


def _strip_prefix(prefix: str, label: str) -> str:
    return label.removeprefix(prefix) or label
