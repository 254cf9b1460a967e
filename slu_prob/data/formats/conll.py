"""CoNLL files: one token per line, its tag first or last, and a blank line between utterances."""

import logging
import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile, groupby, islice, tee, zip_longest
from pathlib import Path

import regex

from slu_prob.data.errors import DataError
from slu_prob.data.files import Line, StrPath, read_lines
from slu_prob.data.formats.tags import check_tag, decode_tags, is_tag
from slu_prob.data.locations import get_location, set_location
from slu_prob.data.records import Record

_INTENT_COMMENT = re.compile(r"#\s*intent\s*[=:](.*)", re.IGNORECASE)
_KEYED_COMMENT = re.compile(r"#\s*[\w-]+\s*[=:]\s")
_HASHTAG_ROW = re.compile(r"#(?!intent\b)[\w-]+:\s+\S+\s*", re.IGNORECASE)
_INDEX = re.compile(r"\d+([-.]\d+)?")
_LOOKAHEAD_BLOCKS = 5
_INTENTS_SUFFIX = ".intent"
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")

_logger = logging.getLogger(__name__)


def read_conll(path: StrPath, encoding: str, separator: str | None = None) -> Iterator[Record]:
    """Read utterances, joining their tokens with `separator`, which is inferred if None.

    As in CAIS, an optional sibling file `FILE.intent` has one intent per line. A comment
    `# intent = NAME` is rejected if a blank line separates it from its tokens. With more than two
    columns, a warning reports which are read. In unspaced text, a space may itself be a token.
    """
    records, intents_path = (
        _read_utterances(path, encoding, separator),
        Path(f"{path}{_INTENTS_SUFFIX}"),
    )
    if not intents_path.exists(follow_symlinks=False):  # a broken symlink is an error
        yield from records
        return
    intents = (line for line in read_lines(intents_path, encoding) if line.text.strip())
    for count, (record, line) in enumerate(zip_longest(records, intents)):
        if line is None:
            raise DataError(
                f"{intents_path}: it ends after {count} intents, but {path} has more utterances"
            )
        if record is None:
            raise line.make_error(f"more intents than utterances: {path} has {count} utterances")
        if record.intent not in (None, line.text.strip()):
            raise line.make_error(f"{path} gives this utterance another intent, {record.intent!r}")
        yield set_location(record.replace(intent=line.text), get_location(record))


def _read_utterances(path: StrPath, encoding: str, separator: str | None) -> Iterator[Record]:
    tag_first, has_warned = None, False
    groups = groupby(read_lines(path, encoding), key=lambda line: not line.text.strip())
    blocks, lookahead = tee(list(group) for is_blank, group in groups if not is_blank)
    token_column = int(_has_index_column(lookahead))
    del lookahead  # otherwise `tee` retains every block
    for block in blocks:
        lines = list(dropwhile(is_comment, block))
        intent = _parse_intent(block[: len(block) - len(lines)])
        if not lines:
            if intent is not None:
                raise block[-1].make_error(
                    "no tokens follow this intent; delete the blank line below"
                )
            continue
        rows = [_split_columns(line) for line in lines]
        if tag_first is None:
            tag_first = _has_tag_first(rows)
        if tag_first:
            rows = [[*row[1:], row[0]] for row in rows]
        _check_rows(lines, rows)
        tokens = [row[token_column if len(row) > 2 else 0] for row in rows]
        if len(rows[0]) > 2 and not has_warned:
            has_warned, used_cells = True, (tokens[0], rows[0][-1])
            message = "%s: of %d columns, only the token, %r, and its tag, %r, are read"
            _logger.warning(message, lines[0].location, len(rows[0]), *used_cells)
        joiner = choose_token_separator(tokens) if separator is None else separator
        slots = decode_tags(tokens, [row[-1] for row in rows], joiner)
        try:
            record = Record(text=joiner.join(tokens), intent=intent, slots=slots)
        except DataError as error:
            raise lines[0].make_error(error) from None
        yield set_location(record, lines[0].location)


def choose_token_separator(tokens: list[str]) -> str:
    """Return "" for Chinese or Japanese that is tagged by character, and otherwise a space."""
    by_character = all(len(token) == 1 for token in tokens) and _UNSPACED.search("".join(tokens))
    return "" if by_character else " "


def is_comment(line: Line) -> bool:
    if line.text.startswith("#"):  # unless it is a token, such as "#1"
        is_keyed = _KEYED_COMMENT.match(line.text) and not _HASHTAG_ROW.fullmatch(line.text)
        return bool(is_keyed) or not is_tag(line.text.split()[-1])
    return line.text.startswith("-DOCSTART-")


def _parse_intent(comments: list[Line]) -> str | None:
    matches = (_INTENT_COMMENT.match(line.text) for line in comments)
    return next((match[1] for match in matches if match), None)


def _split_columns(line: Line) -> list[str]:
    """Split `line` on tabs if it has any, so that a token may contain spaces, or else on spaces."""
    text = line.text.strip()
    columns = [cell.strip() for cell in text.split("\t")] if "\t" in text else text.split()
    if len(columns) > 1:
        return columns
    if line.text[:2].isspace() and is_tag(text):  # character-level files also tag spaces
        return [" ", text]
    raise line.make_error(f"expected a token and its tag, found only {text!r}")


def _has_tag_first(rows: list[list[str]]) -> bool | None:
    """Return whether the first column has more tags than the last, or None for a tie.

    Tags are counted because a token such as "O" is also a valid tag.
    """
    margin = sum(is_tag(row[0]) - is_tag(row[-1]) for row in rows)
    return margin > 0 if margin else None


def _check_rows(lines: list[Line], rows: list[list[str]]) -> None:
    for line, row in zip(lines, rows, strict=True):
        if len(row) != len(rows[0]):
            raise line.make_error(
                f"{len(row)} columns, but line {lines[0].number} has {len(rows[0])}"
            )
        try:
            check_tag(row[-1])
        except DataError as error:
            raise line.make_error(error) from None


def _has_index_column(blocks: Iterable[list[Line]]) -> bool:
    """Return whether a token or sentence number precedes each token of the first `blocks`."""
    utterances = filter(None, (list(dropwhile(is_comment, block)) for block in blocks))
    rows = (line.text.split() for lines in islice(utterances, _LOOKAHEAD_BLOCKS) for line in lines)
    return all(len(row) > 2 and _INDEX.fullmatch(row[is_tag(row[0])]) for row in rows)
