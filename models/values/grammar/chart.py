"""A bottom-up chart parser with semantic actions."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

type Action = Callable[..., Hashable]

_START_SYMBOL = "VALUE"


class Item(NamedTuple):
    """A terminal that covers the tokens ``start`` to ``end``."""

    symbol: str
    start: int
    end: int
    value: Any = None
    cost: float = 0


class Rule(NamedTuple):
    """A production ``symbol -> pattern``.

    ``pattern`` is a sequence of symbols, in which ``a|b`` is a choice and ``a?`` is optional.
    Upper-case symbols have values. ``action`` receives the context and those values, with None for
    an omitted one, and returns the constituent's value. It rejects the match by returning None or
    by raising ValueError or ArithmeticError. The default action returns the only value.
    """

    symbol: str
    pattern: str
    action: Action = lambda _, value: value
    cost: float = 0


@dataclass
class _Node:
    """A node in the trie of reversed patterns. Each rule has the positions of omitted values."""

    children: dict[str, "_Node"] = field(default_factory=dict)
    rules: list[tuple[Rule, tuple[int, ...]]] = field(default_factory=list)


class Grammar:
    """A set of rules, indexed for matching from right to left."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._root = _Node()
        for rule in rules:
            for symbols, omitted in _expand_pattern(rule.pattern):
                node = self._root
                for symbol in reversed(symbols):
                    node = node.children.setdefault(symbol, _Node())
                node.rules.append((rule, omitted))

    def parse(self, terminals: Iterable[Item], length: int, context: object) -> dict[Any, float]:
        """Return each ``VALUE`` that covers all ``length`` tokens, with its lowest cost."""
        # The cost of each (start, value), by end and symbol.
        chart: list[dict[str, dict[tuple[int, Any], float]]] = [{} for _ in range(length + 1)]
        # Items that end earlier are popped first, so a rule's left context is always complete.
        agenda: list[tuple[str, int, int, Any, float]] = sorted(terminals, key=lambda i: -i[2])

        def match_rules(
            node: _Node, start: int, end: int, values: tuple[Any, ...], cost: float
        ) -> None:
            for (symbol, _, action, rule_cost), omitted in node.rules:
                if symbol == _START_SYMBOL and end - start < length:
                    continue
                arguments = values
                for index in omitted:
                    arguments = (*arguments[:index], None, *arguments[index:])
                try:
                    value = action(context, *arguments)
                except (ValueError, ArithmeticError):
                    continue
                if value is not None:
                    agenda.append((symbol, start, end, value, cost + rule_cost))
            for symbol, costs in chart[start].items() if node.children else ():
                if child := node.children.get(symbol):
                    for (left, value), left_cost in costs.items():
                        extended = (value, *values) if symbol.isupper() else values
                        match_rules(child, left, end, extended, cost + left_cost)

        while agenda:
            symbol, start, end, value, cost = agenda.pop()
            costs = chart[end].setdefault(symbol, {})
            if cost < costs.get((start, value), math.inf):
                costs[start, value] = cost
                if node := self._root.children.get(symbol):
                    match_rules(node, start, end, (value,) if symbol.isupper() else (), cost)
        return {value: cost for (_, value), cost in chart[length].get(_START_SYMBOL, {}).items()}


def _expand_pattern(pattern: str) -> Iterator[tuple[list[str], tuple[int, ...]]]:
    """Yield each symbol sequence of ``pattern``, and the positions of the values that it omits."""
    terms = pattern.split()
    choices = [term.rstrip("?").split("|") + [""] * term.endswith("?") for term in terms]
    for symbols in product(*choices):
        valued = [symbol for term, symbol in zip(terms, symbols, strict=True) if term.isupper()]
        yield list(filter(None, symbols)), tuple(i for i, name in enumerate(valued) if not name)
