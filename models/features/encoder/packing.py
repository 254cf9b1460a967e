"""Sequence packing, which minimises padding and the number of compiled shapes.

Texts are packed into rows of 64 tokens, 512 tokens per batch, and each attends only to itself. A
longer text widens the rows to a power of two, and a single short utterance gets one row of 16, 32
or 64 tokens. The default model therefore compiles at most six shapes.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from slu_prob.inference.runtime.shapes import round_to_bucket

_TOKENS_PER_BATCH = 512  # large enough for fast matrix products, small enough to stay in cache
_ROW_WIDTH = 64  # unless a text is longer; attention cost is quadratic in the width
_MIN_ROW_WIDTH = 16


def pack_texts(token_lists: Sequence[Sequence[int]]) -> Iterator[tuple[list[int], np.ndarray]]:
    """Yield each batch's text indices, and the fields of `PackedTexts` stacked in one array.

    Each row is filled greedily with the longest remaining text that fits.
    """
    pending = sorted(range(len(token_lists)), key=lambda index: len(token_lists[index]))
    lengths = [len(token_lists[index]) for index in pending]
    n_tokens = sum(lengths)
    while pending:
        packed = np.zeros((3, *_choose_batch_shape(n_tokens, lengths[-1])), np.int32)
        packed[2] = -1
        text_indices: list[int] = []
        for tokens, positions, segment_ids in packed.swapaxes(0, 1):
            start = 0
            while n_fitting := bisect_right(lengths, len(tokens) - start):
                index, length = pending.pop(n_fitting - 1), lengths.pop(n_fitting - 1)
                segment = slice(start, start + length)
                tokens[segment], positions[segment] = token_lists[index], np.arange(length)
                segment_ids[segment] = len(text_indices)
                text_indices.append(index)
                start += length
            n_tokens -= start
        yield text_indices, packed


def _choose_batch_shape(n_tokens: int, max_length: int) -> tuple[int, int]:
    if n_tokens <= _ROW_WIDTH:  # avoid the cost of a full batch for one utterance
        return 1, round_to_bucket(n_tokens, _MIN_ROW_WIDTH)
    width = round_to_bucket(max_length, _ROW_WIDTH)
    return max(_TOKENS_PER_BATCH // width, 1), width
