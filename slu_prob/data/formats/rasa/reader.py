"""The reader of the `nlu` sections of a Rasa YAML file."""

import logging
import re
from collections.abc import Iterable, Iterator
from typing import Any

from slu_prob.data.errors import DataError
from slu_prob.data.files import Line
from slu_prob.data.formats.rasa.markup import parse_markup
from slu_prob.data.formats.yaml_nodes import YAMLNode, warn_unused_keys
from slu_prob.data.lexicon import ANY_ENTITY, Lexicon, check_regex
from slu_prob.data.locations import set_location
from slu_prob.data.records import Record

EXAMPLE_METADATA, INTENT_METADATA = "metadata", "intent_metadata"

_KINDS = ("intent", "synonym", "lookup", "regex")
# Unparsed markup: an annotation with a missing bracket, no text, or a space before its entity.
_MALFORMED_MARKUP = re.compile(
    r'\]\([\w.-]++[:)]|\{\s*+"entity"|\[[^\[\]()]++(?<! )\([\w.-]++\)(?![^\[]*\])'
)
_VERSION = re.compile(r"[23](\.\d+)*")

_logger = logging.getLogger(__name__)


def parse_rasa_yaml(documents: Iterable[YAMLNode]) -> list[Record]:
    """Return the intent examples, with the synonyms, lookups and regexes attached as a lexicon.

    Warnings report skipped sections, unknown keys, items without examples, lines of a block
    without a dash, and annotations with a missing bracket.
    """
    lexicon = Lexicon()
    items = (item for root in documents for item in _get_nlu_items(root))
    return lexicon.carried_by([record for item in items for record in _read_item(item, lexicon)])


def _get_nlu_items(root: YAMLNode) -> list[YAMLNode]:
    sections = root.as_mapping("a Rasa file, with its 'nlu' section,")
    version, nlu = sections.pop("version", None), sections.pop("nlu", None)
    if sections:
        _logger.warning(f"{root.file}: skipped non-NLU sections: {', '.join(map(repr, sections))}")
    if nlu is None:
        return []
    if version is not None and not _VERSION.fullmatch(number := version.as_text("'version'")):
        raise version.line.make_error(
            f"version {number!r} is unknown; versions 2 and 3 can be read"
        )
    return nlu.as_list("'nlu'")


def _read_item(item: YAMLNode, lexicon: Lexicon) -> list[Record]:
    """Return the records of an intent item, or add any other item to `lexicon`."""
    fields = item.as_mapping("an item of 'nlu'")
    kinds = [kind for kind in _KINDS if kind in fields]
    if len(kinds) != 1:
        raise item.line.make_error(
            f"an item needs one of the keys {', '.join(_KINDS)}, and only one"
        )
    [kind] = kinds
    if not (name := fields.pop(kind).as_text(repr(kind)).strip()):
        raise item.line.make_error(f"the {kind} has no name")
    if "examples" not in fields and fields.keys() - {"metadata"}:  # probably a misspelling
        raise item.line.make_error(f"{kind} {name!r} has no key 'examples'")
    is_intent = kind == "intent"
    node = fields.pop("examples", None)
    examples = list(_iter_examples(node, keep_metadata=is_intent)) if node else []
    intent_metadata = _pop_metadata(fields, INTENT_METADATA) if is_intent else {}
    warn_unused_keys(fields)
    if not examples:
        _log_warning(item.line, f"{kind} {name!r} has no examples")
    elif is_intent:
        return [
            _parse_example(line, name, intent_metadata | metadata) for line, metadata in examples
        ]
    elif kind == "regex":
        lexicon.regexes.setdefault(name, []).extend(_validate_regex(line) for line, _ in examples)
    else:
        table = lexicon.lookups if kind == "lookup" else lexicon.synonyms.setdefault(ANY_ENTITY, {})
        table.setdefault(name, []).extend(line.text for line, _ in examples)
    return []


def _iter_examples(
    examples: YAMLNode, keep_metadata: bool
) -> Iterator[tuple[Line, dict[str, Any]]]:
    if examples.is_text:
        yield from ((line, {}) for line in _iter_block_lines(examples))
        return
    for example in examples.as_list("'examples'"):
        fields = {"text": example} if example.is_text else example.as_mapping("an example")
        if (node := fields.pop("text", None)) is None:
            raise example.line.make_error(
                "an example needs 'text'; is the | after 'examples:' missing?"
            )
        text = node.as_text("an example")
        line = node.line._replace(text=text.strip() if node.style in ("|", ">") else text)
        yield line, _pop_metadata(fields, EXAMPLE_METADATA) if keep_metadata else {}
        warn_unused_keys(fields)


def _iter_block_lines(block: YAMLNode) -> Iterator[Line]:
    if block.style == ">":
        raise block.line.make_error("'>' would join the examples into one; write 'examples: |'")
    is_literal = block.style == "|"
    for offset, text in enumerate(map(str.strip, block.as_text("'examples'").split("\n"))):
        line = Line(block.file, block.line.number + (offset + 1) * is_literal, text[1:].strip())
        if text.startswith("#") or text == "-":
            _log_warning(line, f"skipped a line with no example: {text!r}")
        elif text.startswith("-"):
            yield line
        elif text:
            _log_warning(line, f"skipped {text!r}, as Rasa does: an example starts with '- '")


def _parse_example(line: Line, intent: str, extra: dict[str, Any]) -> Record:
    try:
        text, slots = parse_markup(line.text)
        if match := _MALFORMED_MARKUP.search(text):
            _log_warning(line, f"{match[0]!r} is read as text; an entity is written as [NY](city)")
        return set_location(Record(text=text, intent=intent, slots=slots, **extra), line.location)
    except DataError as error:
        raise line.make_error(error) from None


def _validate_regex(line: Line) -> str:
    try:
        return check_regex(line.text)
    except DataError as error:
        raise line.make_error(error) from None


def _pop_metadata(fields: dict[str, YAMLNode], key: str) -> dict[str, Any]:
    return {key: fields.pop("metadata").to_json_value()} if "metadata" in fields else {}


def _log_warning(line: Line, message: str) -> None:
    _logger.warning(f"{line.location}: {message}")
