"""Tree output of the router: a parser's tree, or a flat tree in the training data's notation."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from slu_prob.data import Record, Slot, Tree, flat_tree, format_tree, parse_tree
from slu_prob.data.trees import trim_span
from slu_prob.models.annotation.conversion import Pins
from slu_prob.models.taggers import Span, Tagging

type Analysis = tuple[tuple[Slot, ...], Tree | None]


class TreeNotation(NamedTuple):
    """The training trees' labels for each intent and each slot type, most frequent first."""

    roots: dict[str, list[str]]
    children: dict[str, list[str]]

    @classmethod
    def from_records(cls, records: Iterable[Record]) -> Self:
        roots: dict[str, Counter[str]] = defaultdict(Counter)
        children: dict[str, Counter[str]] = defaultdict(Counter)
        for record in records:
            if record.tree is not None:
                tree = parse_tree(record.tree, record.text)
                roots[record.intent or ""][tree.label] += 1
                labels = {(child.start, child.end): child.label for child in tree.children}
                for slot in record.slots or ():
                    if label := labels.get(trim_span(record.text, slot.start, slot.end)):
                        children[slot.type][label] += 1
        return cls(_sort_by_frequency(roots), _sort_by_frequency(children))

    def render_tree(
        self, text: str, intent: str | None, slots: Sequence[Slot | Span], parsed: Tree | None
    ) -> str:
        """Format ``parsed``, or else the flat tree of ``slots``, with ``intent`` at the root."""
        flat = flat_tree(text, intent, [Slot(slot.type, slot.start, slot.end) for slot in slots])
        children = tuple(
            child._replace(label=self.children.get(child.slot_type, [child.label])[0])
            for child in flat.children
        )
        tree = parsed or flat._replace(children=children)
        # A pin can make the parser choose another root label, but the root must match `intent`.
        roots = self.roots.get(intent or "", [flat.label])
        return format_tree(tree if tree.label in roots else tree._replace(label=roots[0]), text)


def tag_records(
    tagger: Any, records: list[Record], min_probability: float, pins: Pins | None, topic: str | None
) -> list[tuple[Tagging, Tree | None]]:
    """Return each record's tagging and, if ``tagger`` is a parser, the tree of its best spans."""
    kwargs = _build_tagger_kwargs(records, pins, topic)
    if not tagger.supports_trees:
        return [(tagging, None) for tagging in tagger.tag(records, min_probability, **kwargs)]
    results = tagger.tag_with_trees(records, min_probability, **kwargs)
    return [(tagging, trees[0].tree) for tagging, trees in results]


def decode_k_best(
    tagger: Any, records: list[Record], k: int, pins: Pins | None, topic: str | None
) -> list[list[tuple[Analysis, float]]]:
    """Return each record's ``k`` best analyses (slots and optional tree) with probabilities."""
    kwargs = _build_tagger_kwargs(records, pins, topic)
    if not tagger.supports_trees:
        frames = tagger.k_best(records, k, **kwargs)
        return [[((slots, None), p) for slots, p in row] for row in frames]
    trees = tagger.k_best_trees(records, k, **kwargs)
    return [[((parse.slots, parse.tree), parse.probability) for parse in row] for row in trees]


def _build_tagger_kwargs(
    records: list[Record], pins: Pins | None, topic: str | None
) -> dict[str, Any]:
    """Pass ``topics`` only if a topic is set, since only `TopicTagger` accepts it."""
    return {"pins": pins} | ({} if topic is None else {"topics": [topic] * len(records)})


def _sort_by_frequency(counts: dict[str, Counter[str]]) -> dict[str, list[str]]:
    return {name: [label for label, _ in counter.most_common()] for name, counter in counts.items()}
