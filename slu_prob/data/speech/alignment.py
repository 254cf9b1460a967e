"""Projection of a transcript's labels onto ASR hypotheses by word alignment."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from rapidfuzz.distance import Indel, Levenshtein

from slu_prob.data.records import Record, Slot, sort_slots
from slu_prob.data.tokens import Token, tokenize, words
from slu_prob.data.trees import Tree, format_tree, parse_tree, trim_span


def carry_labels(record: Record, texts: Iterable[str]) -> list[Record]:
    """Project a record's labels onto other texts by word alignment.

    Parameters
    ----------
    record : Record
        Labelled transcript.
    texts : iterable of str
        Hypotheses to label.

    Returns
    -------
    list of Record
        One copy of `record` per text, with that text, no ASR output and `transcribed=False`.
        Other fields, including `partial`, are unchanged.

    Notes
    -----
    Equal tokens are paired first, by longest common subsequence, so unspaced scripts align by
    character. A substituted word keeps its slot, as do both parts of a split word. A word inserted
    inside a slot joins it, and one inserted beside a slot does not. A slot with no aligned word is
    dropped. Tree nodes are projected in the same way.
    """
    base_record = record.drop_hypotheses()
    reference = tokenize(record.text)
    slots = sort_slots(record.slots)
    tree = None if record.tree is None else parse_tree(record.tree, record.text)
    aligned_records = []
    for text in texts:
        changes: dict[str, Any] = {"text": text, "transcribed": False}
        if (slots or tree) and text != record.text:
            alignment = _Alignment(reference, text)
            if slots:
                changes["slots"] = tuple(alignment.align_slots(slots))
            if tree:
                changes["tree"] = format_tree(
                    alignment.align_tree(tree, *trim_span(text, 0, len(text))), text
                )
        aligned_records.append(base_record.model_copy(update=changes))
    return aligned_records


class _Alignment:
    """Aligned pairs of a reference token and a hypothesis token, in order."""

    def __init__(self, reference: Sequence[Token], text: str) -> None:
        hypothesis = tokenize(text)
        pairs = _align_words(
            [token.text for token in reference], [token.text for token in hypothesis]
        )
        self._pairs = [(reference[i], hypothesis[j]) for i, j in pairs]
        self._text = text

    def align_slots(self, slots: Iterable[Slot]) -> Iterator[Slot]:
        min_start = 0
        for slot in slots:
            if span := self._align_span(slot.start, slot.end, min_start, len(self._text)):
                yield replace(slot, start=span[0], end=span[1])
                min_start = span[1]

    def align_tree(self, tree: Tree, start: int, end: int) -> Tree:
        children, min_start = [], start
        for child in tree.children:
            if span := self._align_span(child.start, child.end, min_start, end):
                children.append(self.align_tree(child, *span))
                min_start = span[1]
        return Tree(tree.label, start, end, tuple(children))

    def _align_span(self, start: int, end: int, low: int, high: int) -> tuple[int, int] | None:
        """Map the reference span `start:end` to a hypothesis span within `low:high`, or None."""
        begin = bisect_right(self._pairs, start, key=lambda pair: pair[0].end)
        stop = bisect_left(self._pairs, end, key=lambda pair: pair[0].start)
        if begin >= stop:
            return None
        (first_ref, first_hyp), (last_ref, last_hyp) = self._pairs[begin], self._pairs[stop - 1]
        # Keep a word-internal boundary, as before a Korean particle, if the token is unchanged.
        left_trim = max(0, start - first_ref.start) if _is_same_token(first_ref, first_hyp) else 0
        right_trim = max(0, last_ref.end - end) if _is_same_token(last_ref, last_hyp) else 0
        start, end = max(low, first_hyp.start + left_trim), min(high, last_hyp.end - right_trim)
        return trim_span(self._text, start, end) if words(self._text[start:end]) else None


def _is_same_token(reference: Token, hypothesis: Token) -> bool:
    return (
        reference.text == hypothesis.text
        and reference.end - reference.start == hypothesis.end - hypothesis.start
    )


def _align_words(reference: list[str], hypothesis: list[str]) -> Iterator[tuple[int, int]]:
    """Yield aligned index pairs, matching equal words first.

    Plain edit distance may prefer two substitutions, which would shift a label.
    """
    i = j = 0
    for block in Indel.editops(reference, hypothesis).as_matching_blocks():
        for left, right in _align_substitutions(reference[i : block.a], hypothesis[j : block.b]):
            yield i + left, j + right
        i, j = block.a + block.size, block.b + block.size
        yield from zip(range(block.a, i), range(block.b, j), strict=True)


def _align_substitutions(reference: list[str], hypothesis: list[str]) -> list[tuple[int, int]]:
    """Align a mismatched region by position, or by characters if the word counts differ."""
    if not reference or not hypothesis:
        return []
    if len(reference) == len(hypothesis):
        return [(i, i) for i in range(len(reference))]
    reference_ends, hypothesis_ends = (
        list(accumulate(map(len, reference))),
        list(accumulate(map(len, hypothesis))),
    )
    similarity: Counter[tuple[int, int]] = Counter()
    for edit in Levenshtein.opcodes("".join(reference), "".join(hypothesis)):
        # Insertions and deletions have one empty range.
        char_ranges = range(edit.src_start, edit.src_end), range(edit.dest_start, edit.dest_end)
        for left, right in zip(*char_ranges, strict=False):
            pair = bisect_right(reference_ends, left), bisect_right(hypothesis_ends, right)
            similarity[pair] += 3 if edit.tag == "equal" else 1
    sources: dict[int, int] = {}
    for (i, j), score in similarity.most_common():
        # One word may align with several ("gastro pub") if most characters of each one match.
        if j not in sources and (i not in sources.values() or score > 2 * len(hypothesis[j])):
            sources[j] = i
    return [(i, j) for j, i in sorted(sources.items())]
