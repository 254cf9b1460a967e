"""The writer of Rasa 3.1 YAML, with examples grouped by intent."""

import json
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import yaml

from slu_prob.data.formats.rasa.markup import OTHER_ENTITIES_KEY, build_annotations, format_markup
from slu_prob.data.formats.rasa.reader import EXAMPLE_METADATA, INTENT_METADATA
from slu_prob.data.lexicon import ANY_ENTITY, Lexicon, is_utterance
from slu_prob.data.records import Record, with_flat_labels
from slu_prob.data.writers.counts import WriteStats, serialize_record


class _LiteralBlock(str):
    """A string to serialise in YAML's literal block style, `|`."""


class _Dumper(yaml.SafeDumper):
    """A pure-Python dumper, because the C dumper escapes emoji, which disables the `|` style."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if isinstance(text, _LiteralBlock) else None if text.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), style)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(_LiteralBlock, _Dumper.represent_text)


def serialize_rasa(records: Iterable[Record], stats: WriteStats) -> Iterator[str]:
    flat_records = list(map(with_flat_labels, records))
    lexicon = Lexicon.of(flat_records)
    stats.has_lexicon = bool(lexicon)
    items = [
        *_iter_intent_items(filter(is_utterance, flat_records), stats),
        *_iter_lexicon_items(lexicon, stats),
    ]
    yield 'version: "3.1"\n'
    yield yaml.dump(
        {"nlu": items}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize
    )


def _iter_intent_items(records: Iterable[Record], stats: WriteStats) -> Iterator[dict[str, Any]]:
    examples_by_header: dict[str, list[dict[str, Any]]] = {}
    for record in records:
        fields = serialize_record(record)
        if record.intent is None:
            stats.count_loss("records without an intent, which are left out", record.text)
        elif (text := format_markup(record.text, record.slots or ())) is None:
            stats.count_loss(
                "records whose brackets would read as markup, which are left out", record.text
            )
        else:
            _count_record(record, stats)
            header = {"intent": record.intent, **_get_metadata(fields, INTENT_METADATA)}
            example = {"text": text, **_get_metadata(fields, EXAMPLE_METADATA)}
            examples_by_header.setdefault(json.dumps(header), []).append(example)
    for key, examples in examples_by_header.items():
        yield {**json.loads(key), "examples": _format_examples(examples)}


def _count_record(record: Record, stats: WriteStats) -> None:
    stats.count_record(record, extra_keys=(EXAMPLE_METADATA, INTENT_METADATA))
    for slot in record.slots or ():
        first, *others = build_annotations(slot)
        for key, value in slot.extra.items():
            if first.get(key) != value and not (key == OTHER_ENTITIES_KEY and others):
                stats.count_loss(f"a slot's {key!r}", record.text)
        if (slot_text := record.text[slot.start : slot.end]) != slot_text.strip():
            stats.count_loss("blank space at a slot's edge", record.text)


def _iter_lexicon_items(lexicon: Lexicon, stats: WriteStats) -> Iterator[dict[str, Any]]:
    sections = [("lookup", lexicon.lookups), ("regex", lexicon.regexes)]
    for entity, synonyms in lexicon.synonyms.items():
        sections.append(
            ("synonym", {value: aliases or [value] for value, aliases in synonyms.items()})
        )
        if entity != ANY_ENTITY:
            stats.count_loss("the entity of a synonym, which now serves all", entity, len(synonyms))
    for kind, table in sections:
        for name, entries in table.items():
            yield {kind: name, "examples": _format_examples([{"text": entry} for entry in entries])}


def _get_metadata(fields: dict[str, Any], key: str) -> dict[str, Any]:
    return {"metadata": fields[key]} if key in fields else {}


def _format_examples(examples: list[dict[str, Any]]) -> _LiteralBlock | list[dict[str, Any]]:
    """Return a literal block, or `examples` if a block would lose metadata or whitespace."""
    texts = [example["text"] for example in examples if len(example) == 1]
    are_plain = all(text and text == text.strip() and text.isprintable() for text in texts)
    if len(texts) < len(examples) or not are_plain:
        return examples
    return _LiteralBlock("".join(f"- {text}\n" for text in texts))
