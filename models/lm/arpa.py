"""Reader and writer of the ARPA text format, which stores one back-off model as base-10 logs.

Fields are separated by ASCII spaces or tabs. Other whitespace, such as U+3000, is part of a word.
A name that ends in ``.gz`` selects gzip compression.
"""

import math
import re
import zlib
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise, repeat, starmap
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from slu_prob.data import DataError, Ragged, atomic_path
from slu_prob.data.files import StrPath, choose_opener
from slu_prob.inference.structured.ngram import ROOT
from slu_prob.models.lm.counts import NgramIndex
from slu_prob.models.lm.stream import MARKERS, START, UNKNOWN, as_fragments, index_words
from slu_prob.models.lm.table import BackoffTable, ModelEntries, score_stream

_LN10 = math.log(10)
_LOG_ZERO = -99.0  # ARPA's conventional value for log 0
_BLOCK_SIZE = 1 << 15  # lines per parsed block

# Only ASCII whitespace separates fields.
_FIELD = re.compile(r"[^ \t\n\r\f\v\0]+")
_DECLARATION = re.compile(rb"ngram\s+(\d{1,3})\s*=\s*(\d{1,18})")
_HEADING = re.compile(rb"\\([1-9]\d{0,2})-grams:")
_MARKER_ALIASES = {"<UNK>": UNKNOWN}  # as in KenLM
# A word that equals a marker after its leading backslashes is escaped with one more backslash.
_MARKER_PATTERN = re.compile(rf"\\*(?:{'|'.join([*MARKERS, *_MARKER_ALIASES])})")


def write_arpa(path: StrPath, vocabulary: Mapping[str, int], table: BackoffTable) -> None:
    """Write a single-model table. The unigrams list the whole vocabulary, seen or not."""
    spellings = np.array(
        [*MARKERS, *map(_escape_word, sorted(vocabulary, key=vocabulary.__getitem__))], object
    )
    stored = np.flatnonzero(table.n_entries)
    backoffs = np.zeros(len(table.words))
    backoffs[stored[: len(table.backoffs)]] = table.backoffs / _LN10
    levels = np.split(stored, np.searchsorted(stored, table.level_offsets))[1:-1]
    levels[0] = np.arange(*table.level_offsets[:2])

    with (
        atomic_path(path) as temporary,
        choose_opener(path)(temporary, "wt", encoding="utf-8", newline="") as file,
    ):
        file.write("\\data\\\n")
        file.writelines(f"ngram {n}={len(nodes)}\n" for n, nodes in enumerate(levels, 1))
        for length, nodes in enumerate(levels, 1):
            file.write(f"\n\\{length}-grams:\n")
            ngrams = table.get_ngram_words(nodes, length)
            columns = [
                map("{:.8g}".format, _compute_log10_probabilities(table, ngrams).tolist()),
                map(" ".join, zip(*spellings[ngrams.T], strict=True)),
            ]
            if length < table.order:
                columns.append(map("{:.8g}".format, backoffs[nodes].tolist()))
            file.writelines("\t".join(row) + "\n" for row in zip(*columns, strict=True))
        file.write("\n\\end\\\n")


def _compute_log10_probabilities(table: BackoffTable, ngrams: np.ndarray) -> np.ndarray:
    """Return the log10 probability of each n-gram's last word given the preceding words."""
    offsets = np.arange(len(ngrams) + 1, dtype=np.int32) * ngrams.shape[1]
    stream = as_fragments(Ragged(ngrams.ravel(), offsets))
    scores = np.empty(len(stream.values))
    for start, window in score_stream([table], stream, n_models=1):
        scores[start : start + window.size] = window[0]
    last = np.minimum(scores[stream.offsets[1:] - 1] / _LN10, 0)  # rounding can exceed 0
    return np.where(ngrams[:, -1] == START, _LOG_ZERO, last)


def _escape_word(word: str) -> str:
    if not _FIELD.fullmatch(word):
        raise DataError(
            f"ARPA files cannot store the token {word!r}: it is empty or contains whitespace"
        )
    return "\\" + word if _MARKER_PATTERN.fullmatch(word) else word


def _unescape_word(spelling: str) -> str:
    return spelling[1:] if _MARKER_PATTERN.fullmatch(spelling) else spelling


def read_arpa(path: StrPath) -> tuple[dict[str, int], BackoffTable]:
    """Return the vocabulary and the back-off table of an ARPA file, which may be pruned."""
    file = _ArpaFile.from_path(path)
    word_ids = {marker.encode(): word_id for word_id, marker in enumerate(MARKERS)}
    word_ids |= {alias.encode(): word_id for alias, word_id in _MARKER_ALIASES.items()}
    n_reserved = len(word_ids)
    # A marker that the file omits has probability 0. Later blocks overwrite these defaults.
    markers = np.arange(len(MARKERS), dtype=np.int32)
    blocks = [
        _NgramBlock(markers[:, None], np.full(len(markers), _LOG_ZERO), np.zeros(len(markers)))
    ]
    declared, sections, end = file.scan_sections()
    actual = Counter[int]()
    for length, lines in sections:
        for start in range(0, len(lines), _BLOCK_SIZE):
            blocks.append(file.parse_block(lines[start : start + _BLOCK_SIZE], length, word_ids))
            actual[length] += len(blocks[-1].ngrams)
    if actual != declared or not actual[1]:
        raise file.make_error(end, f"expected n-gram counts {dict(declared)}, found {dict(actual)}")
    try:
        spellings = [spelling.decode() for spelling in list(word_ids)[n_reserved:]]
    except UnicodeDecodeError as error:
        raise DataError(f"{path}: the word {error.object!r} is not UTF-8 text") from None
    return index_words(map(_unescape_word, spellings)), _build_table(
        blocks, len(MARKERS) + len(spellings), max(+actual)
    )


class _NgramBlock(NamedTuple):
    ngrams: Int[np.ndarray, "n length"]
    probabilities: Float[np.ndarray, " n"]
    backoffs: Float[np.ndarray, " n"]


class _ArpaFile(NamedTuple):
    """Lines of an ARPA file, as bytes so that only ASCII whitespace and line endings split them."""

    name: str
    lines: list[bytes]

    @classmethod
    def from_path(cls, path: StrPath) -> "_ArpaFile":
        try:
            with choose_opener(path)(path, "rb") as file:
                return cls(str(path), file.read().removeprefix(BOM_UTF8).splitlines())
        except (EOFError, zlib.error) as error:
            raise DataError(f"{path}: the compressed file is damaged: {error}") from error
        except OSError as error:
            raise DataError(f"{path}: {error.strerror or error}") from error

    def make_error(self, line: int, cause: str) -> DataError:
        return DataError(f"{self.name}:{line + 1}: {cause}")

    def scan_sections(self) -> tuple[Counter[int], list[tuple[int, range]], int]:
        """Return the declared counts, each section's order and line range, and the end line."""
        stripped = enumerate(map(bytes.strip, self.lines))
        directives = [(line_index, line) for line_index, line in stripped if line.startswith(b"\\")]
        names = [line for _, line in directives]
        if b"\\data\\" not in names:
            raise DataError(f"{self.name}: not an ARPA file: it has no \\data\\ line")
        first = names.index(b"\\data\\")
        if b"\\end\\" not in names[first:]:
            raise DataError(f"{self.name}: the file is truncated: it has no \\end\\ line")
        directives = directives[first : names.index(b"\\end\\", first) + 1]

        declared = Counter[int]()
        for line_index in range(directives[0][0] + 1, directives[1][0]):
            if declaration := _DECLARATION.fullmatch(self.lines[line_index].strip()):
                declared[int(declaration[1])] = int(declaration[2])
            elif self.lines[line_index].strip():
                raise self.make_error(line_index, "expected 'ngram N=COUNT' or '\\1-grams:'")
        sections = []
        for (line_index, line), (stop, _) in pairwise(directives[1:]):
            if not (heading := _HEADING.fullmatch(line)):
                raise self.make_error(line_index, "expected a heading such as '\\1-grams:'")
            sections.append((int(heading[1]), range(line_index + 1, stop)))
        return declared, sections, directives[-1][0]

    def parse_block(self, lines: range, length: int, word_ids: dict[bytes, int]) -> _NgramBlock:
        """Parse a range of lines in one section. Unigram lines add their words to ``word_ids``."""
        text = self.lines[lines.start : lines.stop]
        widths = np.fromiter(map(len, map(bytes.split, text)), int, len(text))
        fields = np.fromiter(b" ".join(text).split(), object)
        nonblank = np.flatnonzero(widths)
        offsets, widths = (np.cumsum(widths) - widths)[nonblank], widths[nonblank]
        has_backoff = widths == length + 2
        probabilities, backoffs = _parse_floats(fields[offsets]), np.zeros(len(nonblank))
        backoffs[has_backoff] = _parse_floats(fields[offsets[has_backoff] + length + 1])
        is_valid = (
            (has_backoff | (widths == length + 1)) & (probabilities <= 0) & (backoffs < np.inf)
        )
        if not is_valid.all():
            expected = f"a log probability, {length} word(s) and an optional back-off"
            raise self.make_error(lines[nonblank[is_valid.argmin()]], f"expected {expected}")

        spellings = fields[offsets[:, None] + np.arange(1, length + 1)].ravel().tolist()
        for spelling in spellings if length == 1 else ():
            word_ids.setdefault(spelling, len(word_ids) - len(_MARKER_ALIASES))
        words = np.fromiter(map(word_ids.get, spellings, repeat(-1)), np.int32, len(spellings))
        if (words < 0).any():
            word = spellings[words.argmin()].decode(errors="replace")
            line = lines[nonblank[words.argmin() // length]]
            raise self.make_error(line, f"the word {word!r} is not among the 1-grams")
        log_values = np.maximum([probabilities, backoffs], _LOG_ZERO)
        return _NgramBlock(words.reshape(-1, length), *log_values)


def _parse_floats(fields: np.ndarray) -> Float[np.ndarray, " n"]:
    """Parse ``fields`` as floats, with NaN for each field that is not a number."""
    try:
        return fields.astype(float)
    except ValueError:
        halves = np.array_split(fields, 2)
        return (
            np.concatenate(list(map(_parse_floats, halves)))
            if fields[1:].size
            else np.array([np.nan])
        )


def _build_table(blocks: list[_NgramBlock], n_words: int, order: int) -> BackoffTable:
    """Build the table. A pruned prefix or suffix of an n-gram gets a node with a log ratio of 0."""
    blocks = [block for block in blocks if len(block.ngrams)]
    lengths = np.concatenate([np.full(len(ngrams), ngrams.shape[1]) for ngrams, _, _ in blocks])
    words = np.concatenate([block.ngrams.ravel() for block in blocks])
    index = NgramIndex(Ragged(words, np.append(0, lengths.cumsum())), n_words, order)
    trie, nodes = index.trie, index.get_text_nodes()
    probabilities = np.full(len(trie.words), np.nan)
    log_ratios, backoffs = np.zeros((2, len(trie.words)))
    probabilities[nodes] = np.concatenate([block.probabilities for block in blocks])
    backoffs[nodes] = np.concatenate([block.backoffs for block in blocks])
    probabilities[ROOT] = 0
    for level in starmap(slice, pairwise(trie.level_offsets)):
        backed_off = backoffs[trie.prefixes[level]] + probabilities[trie.suffixes[level]]
        log_ratios[level] = np.nan_to_num(probabilities[level] - backed_off)
        probabilities[level] = backed_off + log_ratios[level]
    return BackoffTable.from_entries(
        trie, [ModelEntries(np.arange(len(log_ratios)), _LN10 * log_ratios, _LN10 * backoffs)]
    )
