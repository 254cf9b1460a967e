"""The CoNLL writer: one token and its BIO tag per line, separated by a tab."""

from collections.abc import Callable, Iterable, Iterator

from slu_prob.data.files import Line
from slu_prob.data.formats.conll import choose_token_separator, is_comment
from slu_prob.data.lexicon import Lexicon, is_utterance
from slu_prob.data.records import Record, sort_slots, with_flat_labels
from slu_prob.data.writers.counts import WriteStats


def serialize_conll(records: Iterable[Record], stats: WriteStats) -> Iterator[str]:
    for record in map(with_flat_labels, records):
        _count_lexicon_losses(Lexicon.of([record]), stats)
        if not is_utterance(record):
            continue
        rows = list(_iter_tagged_tokens(record))
        if reason := _find_skip_reason(record, rows):
            stats.count_loss(f"records {reason}, which are left out", record.text)
            continue
        stats.count_record(record)
        tokens = [token for token, _ in rows]
        if choose_token_separator(tokens).join(tokens) != record.text:
            stats.count_loss("spacing that the tokens do not show", record.text)
        for key in (key for slot in record.slots or () for key in slot.extra):
            stats.count_loss(f"a slot's {key!r}", record.text)
        comment = "" if record.intent is None else f"# intent = {record.intent}\n"
        yield comment + "".join(f"{token}\t{tag}\n" for token, tag in rows) + "\n"


def _count_lexicon_losses(lexicon: Lexicon, stats: WriteStats) -> None:
    sections = [("lookup entries", lexicon.lookups), ("regexes", lexicon.regexes)]
    for description, table in [
        *sections,
        *(("synonyms", synonyms) for synonyms in lexicon.synonyms.values()),
    ]:
        for name, entries in table.items():
            stats.count_loss(description, name, len(entries))


def _iter_tagged_tokens(record: Record) -> Iterator[tuple[str, str]]:
    """Yield (token, tag) pairs, splitting at whitespace and slot boundaries.

    Unspaced Chinese and Japanese text is split into characters.
    """
    is_unspaced = len(record.text.split()) == 1 and not choose_token_separator(list(record.text))
    split: Callable[[str], list[str]] = _split_characters if is_unspaced else str.split
    offset = 0
    for slot in sort_slots(record.slots):
        yield from ((token, "O") for token in split(record.text[offset : slot.start]))
        for index, token in enumerate(split(record.text[slot.start : slot.end])):
            yield token, f"{'I' if index else 'B'}-{slot.type}"
        offset = slot.end
    yield from ((token, "O") for token in split(record.text[offset:]))


def _split_characters(text: str) -> list[str]:
    return list(text.strip())


def _find_skip_reason(record: Record, rows: list[tuple[str, str]]) -> str | None:
    """Return the reason why `rows` would not round-trip, or None."""
    if not rows:
        return "without words"
    if "\0" in record.text or any(token.startswith("\ufeff") for token, _ in rows):
        return "with a null character or a byte-order mark"
    if is_comment(Line("", 1, "\t".join(rows[0]))):
        return "that start like a comment"
    if record.intent and not record.intent.isprintable():
        return "whose intent is unprintable"
    return None
