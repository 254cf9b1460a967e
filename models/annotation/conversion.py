"""Conversion of input texts to token arrays, and of token spans to character offsets."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice, pairwise, repeat
from numbers import Integral
from typing import NamedTuple

import numpy as np

from slu_prob.data import DataError, Record, RecordLike, Slot, words
from slu_prob.data.formats.memory import convert_item, iter_items
from slu_prob.data.tokens import TokenBatch, tokenize_batch
from slu_prob.models.annotation.literals import NumberLiteral, merge_literal_tokens
from slu_prob.models.annotation.spans import Frame, Span, SpanLike, Tagging, TokenFrames, TokenSpans
from slu_prob.models.annotation.utterances import NO_INTENT, NO_SLOT, Utterances

BATCH_SIZE = 4096

type Pins = Iterable[Sequence[SpanLike]]


class Schema(NamedTuple):
    """A tagger's label sets.

    ``allowed`` masks slot types by intent; its last row applies to utterances without an intent.
    """

    slot_types: list[str]
    intents: list[str]
    allowed: np.ndarray

    def encode_intents(self, names: Iterable[str | None]) -> np.ndarray:
        index: dict[str | None, int] = {name: i for i, name in enumerate(self.intents)}
        return np.fromiter(map(index.get, names, repeat(NO_INTENT)), int)


class TextBatch:
    """A tokenized batch of texts and records.

    ``utterances`` holds the items with at least one token, and ``rows`` their batch indices.
    ``literals`` holds, by batch index, the number literals that no output span may split.
    Each of ``merged_literals`` is tokenized as a single token.
    """

    def __init__(
        self,
        items: Sequence[str | Record],
        pins: Sequence[Sequence[SpanLike]],
        schema: Schema,
        merged_literals: dict[int, list[NumberLiteral]] | None = None,
    ) -> None:
        self._types, self.size = schema.slot_types, len(items)
        self.items, self.pins = items, pins
        self.literals: dict[int, list[NumberLiteral]] = {}
        self.texts = texts = [item if isinstance(item, str) else item.text for item in items]
        edges = [[edge for pin in row for edge in (pin.start, pin.end)] for row in pins]
        tokens = tokenize_batch(texts, edges)
        if merged_literals:
            tokens = merge_literal_tokens(tokens, merged_literals)
        self.tokens = tokens
        [self.rows] = tokens.lengths.nonzero()
        nonempty = [items[row] for row in self.rows.tolist()]
        intents = schema.encode_intents(
            [None if isinstance(i, str) else i.intent for i in nonempty]
        )
        self.utterances = Utterances(
            tokens.words,
            tokens.ids,
            tokens.lengths[self.rows],
            intents,
            [() if isinstance(item, str) else item.state for item in nonempty],
            schema.allowed[intents],
            _encode_pins(pins, tokens, schema.slot_types),
        )

    def is_literal_split(self, row: int, start: int, end: int) -> bool:
        """Return whether a span of text ``row`` starts or ends inside one of ``literals``."""
        return any(literal.is_split_by(start, end) for literal in self.literals.get(row, ()))

    def to_spans(self, token_spans: TokenSpans, mask: np.ndarray) -> list[list[Span]]:
        """Return the spans that ``mask`` selects, grouped by text and sorted by position."""
        [indices] = mask.nonzero()
        if self.literals:
            indices = indices[~self._find_splitting_spans(token_spans)[indices]]
        indices = indices[
            np.lexsort(
                (token_spans.type[indices], token_spans.last[indices], token_spans.first[indices])
            )
        ]
        return _split_by_group(
            self._build_spans(token_spans, indices),
            self._get_text_rows(token_spans.first[indices]),
            self.size,
        )

    def to_taggings(self, token_spans: TokenSpans, min_probability: float) -> list[Tagging]:
        indices = np.lexsort((token_spans.type, token_spans.last, token_spans.first))
        if self.literals:
            indices = indices[~self._find_splitting_spans(token_spans)[indices]]
        spans, text_rows = (
            self._build_spans(token_spans, indices),
            self._get_text_rows(token_spans.first[indices]),
        )
        best, likely = (
            _split_by_group(list(compress(spans, mask.tolist())), text_rows[mask], self.size)
            for mask in (
                token_spans.is_best[indices],
                token_spans.probability[indices] >= min_probability,
            )
        )
        return list(map(Tagging, best, likely))

    def to_frames(self, token_frames: TokenFrames) -> list[list[Frame]]:
        """Return each text's frames by rank. A text without tokens has an empty frame per rank."""
        n_ranks = token_frames.log_probability.shape[1]
        frame = self._get_text_rows(token_frames.first) * n_ranks + token_frames.rank
        indices = np.lexsort((token_frames.first, frame))
        slots = _split_by_group(
            list(map(Slot, *self._get_slot_columns(token_frames, indices))),
            frame[indices],
            self.size * n_ranks,
        )
        log_probs = np.zeros((self.size, n_ranks))
        log_probs[self.rows] = np.minimum(token_frames.log_probability, 0)
        if self.literals:
            log_probs.put(frame[self._find_splitting_spans(token_frames)], -np.inf)
        return [
            [
                Frame(tuple(slots[row * n_ranks + rank]), p)
                for rank, p in enumerate(probabilities)
                if exists[rank]
            ]
            for row, (probabilities, exists) in enumerate(
                zip(np.exp(log_probs).tolist(), log_probs > -np.inf, strict=True)
            )
        ]

    def _find_splitting_spans(self, columns: TokenSpans | TokenFrames) -> np.ndarray:
        """Return the mask of the spans that start or end inside one of ``literals``."""
        rows = self._get_text_rows(columns.first)
        starts, ends = self.tokens.starts[columns.first], self.tokens.ends[columns.last]
        mask = np.isin(rows, list(self.literals))
        mask[mask] = list(
            map(self.is_literal_split, *(column[mask].tolist() for column in (rows, starts, ends)))
        )
        return mask

    def _build_spans(self, token_spans: TokenSpans, indices: np.ndarray) -> list[Span]:
        fields = zip(
            *self._get_slot_columns(token_spans, indices),
            token_spans.probability[indices].tolist(),
            strict=True,
        )
        return list(map(tuple.__new__, repeat(Span), fields))  # 3x faster than Span(*row)

    def _get_text_rows(self, tokens: np.ndarray) -> np.ndarray:
        return np.asarray(self.rows[self.utterances.row[tokens]])

    def _get_slot_columns(
        self, columns: TokenSpans | TokenFrames, indices: np.ndarray
    ) -> tuple[list[str], list[int], list[int]]:
        return (
            list(map(self._types.__getitem__, columns.type[indices].tolist())),
            self.tokens.starts[columns.first[indices]].tolist(),
            self.tokens.ends[columns.last[indices]].tolist(),
        )


def iter_batches(
    records: Iterable[RecordLike], pins: Pins | None, schema: Schema
) -> Iterator[TextBatch]:
    """Validate records and their pins, and yield them tokenized in batches of `BATCH_SIZE`."""
    items, pin_rows, n_done = (
        _iter_texts_and_records(records),
        iter(() if pins is None else pins),
        0,
    )
    while chunk := list(islice(items, BATCH_SIZE)):
        chunk_pins = list(islice(pin_rows, len(chunk)))
        if pins is not None:
            if len(chunk_pins) < len(chunk):
                raise DataError(
                    "`pins` has fewer lists than there are records; pass one per record"
                )
            for position, (item, row) in enumerate(zip(chunk, chunk_pins, strict=True), n_done):
                text = item if isinstance(item, str) else item.text
                if message := _find_pin_error(row, text, schema.slot_types):
                    raise DataError(f"item {position}: {message}")
        n_done += len(chunk)
        yield TextBatch(chunk, chunk_pins, schema)
    if list(islice(pin_rows, 1)):
        raise DataError("`pins` has more lists than there are records; pass one per record")


def _iter_texts_and_records(items: Iterable[RecordLike]) -> Iterator[str | Record]:
    """Yield items as `iter_records` does, but pass ASCII strings through: they are always valid."""
    for position, item in enumerate(iter_items(items)):
        yield item if isinstance(item, str) and item.isascii() else convert_item(position, item)


def _find_pin_error(pins: Sequence[SpanLike], text: str, slot_types: list[str]) -> str | None:
    """Return an error message if a text's pins are invalid, otherwise None."""
    if not isinstance(pins, Sequence) or not all(
        hasattr(pin, name) for pin in pins for name in ("type", "start", "end")
    ):
        return f"expected a list of Pin(type, start, end), not {pins!r}"
    for pin in pins:
        if pin.type is not None and pin.type not in slot_types:
            return f"{pin} has a type unknown to this tagger; expected one of {slot_types}"
        is_integer = isinstance(pin.start, Integral) and isinstance(pin.end, Integral)
        if not (is_integer and 0 <= pin.start < pin.end <= len(text)):
            return f"{pin} must have integer offsets with 0 <= start < end <= {len(text)}"
        if not words(text[pin.start : pin.end]):
            return f"{pin} covers only whitespace"
    for first, second in pairwise(sorted(pins, key=lambda pin: pin.start)):
        if second.start < first.end:
            return f"{first} overlaps {second}"
    return None


def _encode_pins(
    pins: Sequence[Sequence[SpanLike]], tokens: TokenBatch, slot_types: list[str]
) -> np.ndarray:
    """Return the pins as sorted rows of (first token, exclusive stop token, type index)."""
    if not any(pins):
        return np.zeros((0, 3), int)
    type_index = {None: NO_SLOT} | {name: i for i, name in enumerate(slot_types)}
    flat = [
        (i, pin.start, pin.end, type_index[pin.type]) for i, row in enumerate(pins) for pin in row
    ]
    text, start, end, slot_type = np.array(flat).T
    stride = max(end.max(), tokens.ends.max()) + 1
    offsets = np.repeat(np.arange(len(tokens.lengths)), tokens.lengths) * stride + tokens.starts
    first, stop = np.searchsorted(offsets, [text * stride + start, text * stride + end])
    return np.asarray(np.c_[first, stop, slot_type][first < stop][np.argsort(first[first < stop])])


def _split_by_group[Item](items: list[Item], group: np.ndarray, n_groups: int) -> list[list[Item]]:
    """Split ``items``, which are sorted by ``group``, into one list per group."""
    edges = group.searchsorted(np.arange(n_groups + 1)).tolist()
    return [items[start:stop] for start, stop in pairwise(edges)]
