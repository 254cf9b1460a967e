"""Documents as arrays, and the blocks in which a sweep visits them.

Tokens are stored in short rows, and a document's rows are contiguous, so each document has at most
one row of padding whatever the others' lengths. Within a document, tokens are sorted by word.

A block has up to 1,024 rows of four tokens on a CPU, and 1/32 to 1/16 of the corpus, up to 65,536
rows, on an accelerator.

For a small corpus, compilation takes longer than sampling. So up to about 32,000 tokens, sizes are
rounded up to powers of two, from `MIN_CAPACITY`, and many corpora share one compilation. Random
numbers and blocks depend on `CorpusSizes` and never on the capacity, so padding changes no draw.
"""

from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Int
from scipy.sparse import csr_array

from slu_prob.inference.runtime.profile import get_device_profile
from slu_prob.inference.runtime.shapes import pad_array, round_to_bucket, round_to_fine_bucket

ROW_WIDTH = 4  # tokens in a row: their probabilities multiply in float32 without underflow
BLOCK_ROWS = 1024  # enough work to amortise the overhead of a loop iteration
MIN_BLOCKS = 32  # a block's proposals ignore the block, so it must be a small part of the corpus
SMALL_ROWS = 8192


class BlockShape(NamedTuple):
    n_documents: int
    n_rows: int


class CorpusSizes(NamedTuple):
    """A corpus's sizes, slightly rounded up. For a large corpus they are also the array sizes."""

    n_documents: int
    n_rows: int
    n_labels: int
    n_words: int
    max_length: int  # above every document's length
    max_frequency: int  # above every word's count


MIN_CAPACITY, MIN_BLOCK_SHAPE = CorpusSizes(1024, 2048, 16, 1024, 64, 512), BlockShape(16, 32)


class LengthBucket(NamedTuple):
    """Documents of similar length."""

    members: Int[Array, " member"]
    n_members: int  # rounded up like `CorpusSizes`
    block: BlockShape  # the maximum shape of a block


class PackedCorpus(NamedTuple):
    """A padded corpus. Padding documents allow no label, and padding tokens have 0 repeats."""

    words: Int[Array, "row column"]
    repeats: Int[Array, "row column"]  # the count of the token's word in its document
    occurrence: Int[Array, "row column"]  # the token's index among those repeats
    document: Int[Array, " row"]
    first_row: Int[Array, " doc"]
    n_rows: Int[Array, " doc"]
    allowed: Bool[Array, "doc label"]
    n_words: Int[Array, ""]
    sizes: CorpusSizes
    buckets: tuple[LengthBucket, ...]

    @property
    def is_small(self) -> bool:
        return len(self.words) <= SMALL_ROWS


class CorpusLayout(NamedTuple):
    """The sizes that a kernel is compiled for."""

    blocks: tuple[BlockShape, ...]  # one per length bucket
    n_words: int
    max_length: int
    max_frequency: int


class DocumentBlock(NamedTuple):
    """A block of documents and their token rows. Unused entries index the corpus's padding."""

    documents: Int[Array, " member"]
    is_valid: Bool[Array, " member"]
    rows: Int[Array, " row"]
    owner: Int[Array, " row"]  # an index into ``documents``


def pack_corpus(
    documents: csr_array,
    allowed: np.ndarray,
    block_size: int | None = None,
    capacity: CorpusSizes | None = None,
) -> tuple[PackedCorpus, CorpusLayout]:
    """Pack documents into padded device arrays.

    Parameters
    ----------
    documents : csr_array of shape (n_documents, n_words)
        The word counts.
    allowed : ndarray of shape (n_documents, n_labels)
        The mask of the labels that each document may take.
    block_size : int, optional
        The number of documents per block. With None, it depends on the corpus and the device.
    capacity : CorpusSizes, optional
        Fixed array sizes, for many runs on corpora that are known to fit.

    Returns
    -------
    corpus : PackedCorpus
        The arrays.
    layout : CorpusLayout
        The static sizes to compile for.
    """
    counts, n_words = documents.data.astype(np.int32), documents.shape[1]
    words, lengths = np.repeat(documents.indices, counts), documents.sum(axis=1).astype(int)
    n_rows = -(-lengths // ROW_WIDTH)
    first_row = np.cumsum(n_rows) - n_rows
    sizes = CorpusSizes(
        n_documents=round_to_fine_bucket(len(lengths) + 1),
        n_rows=round_to_fine_bucket(int(n_rows.sum()) + 1),
        n_labels=allowed.shape[1],
        n_words=round_to_fine_bucket(n_words),
        max_length=round_to_bucket(lengths.max() + 1),
        max_frequency=round_to_bucket(np.bincount(words, minlength=1).max() + 1),
    )
    has_padding = capacity is None and sizes.n_rows <= SMALL_ROWS
    capacity = (
        CorpusSizes(*map(round_to_bucket, sizes, MIN_CAPACITY))
        if has_padding
        else capacity or sizes
    )
    padding_document = capacity.n_documents - 1
    max_rows = BLOCK_ROWS * get_device_profile().tree_block_scale

    def build_bucket(members: np.ndarray) -> LengthBucket:
        n_members = round_to_fine_bucket(len(members), 1)
        padded = _pad_to_device(
            members, capacity.n_documents if has_padding else n_members, padding_document
        )
        block = _choose_block_shape(n_rows[members], len(lengths), block_size, max_rows)
        return LengthBucket(padded, n_members, block)

    bucket_ids = np.ceil(np.log2(np.maximum(n_rows / BLOCK_ROWS, 1)) / 3)
    buckets = tuple(
        build_bucket(np.flatnonzero(bucket_ids == value)) for value in np.unique(bucket_ids)
    )
    blocks = tuple(
        BlockShape(*map(round_to_bucket, length_bucket.block, MIN_BLOCK_SHAPE))
        if has_padding
        else length_bucket.block
        for length_bucket in buckets
    )
    positions = np.repeat(first_row * ROW_WIDTH, lengths) + _enumerate_within_runs(lengths)

    def to_rows(values: np.ndarray) -> Array:
        rows = np.zeros(capacity.n_rows * ROW_WIDTH, np.int32)
        rows[positions] = values
        return _to_device(rows.reshape(-1, ROW_WIDTH))

    corpus = PackedCorpus(
        words=to_rows(words),
        repeats=to_rows(np.repeat(counts, counts)),
        occurrence=to_rows(_enumerate_within_runs(counts)),
        document=_pad_to_device(
            np.repeat(np.arange(len(lengths)), n_rows), capacity.n_rows, padding_document
        ),
        first_row=_pad_to_device(first_row, capacity.n_documents),
        n_rows=_pad_to_device(n_rows, capacity.n_documents),
        allowed=_pad_to_device(pad_array(allowed, capacity.n_labels, axis=1), capacity.n_documents),
        n_words=_to_device(n_words),
        sizes=jax.tree.map(_to_device, sizes),
        buckets=jax.tree.map(_to_device, buckets),
    )
    layout = CorpusLayout(blocks, capacity.n_words, capacity.max_length, capacity.max_frequency)
    return corpus, layout


def shuffle_members(key: Array, length_bucket: LengthBucket) -> Int[Array, " member"]:
    """Return the bucket's members in random order, with the spare capacity at the end."""
    is_padding = jnp.arange(len(length_bucket.members)) >= length_bucket.n_members

    def sort_randomly(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        key, sort_key = jax.random.split(carry[0])
        ranks = jax.random.bits(sort_key, is_padding.shape, np.uint32)
        return key, lax.sort_key_val(jnp.where(is_padding, ~np.uint32(0), ranks), carry[1])[1]

    # Repeat the sort until ties are rare.
    n_sorts = jnp.ceil(3 * jnp.log2(length_bucket.n_members) / 32).astype(int)
    return cast(Array, lax.fori_loop(0, n_sorts, sort_randomly, (key, length_bucket.members))[1])


def select_block(
    corpus: PackedCorpus, candidates: Int[Array, " member"], max_shape: BlockShape, n_rows: int
) -> tuple[DocumentBlock, Int[Array, ""]]:
    """Return the longest prefix of ``candidates`` that fits ``max_shape``, and its length.

    The block is padded to ``n_rows`` rows.
    """
    is_included = jnp.cumsum(corpus.n_rows[candidates]) <= max_shape.n_rows
    is_included &= jnp.arange(len(candidates)) < max_shape.n_documents
    documents = jnp.where(is_included, candidates, len(corpus.n_rows) - 1)
    row_counts = corpus.n_rows[documents]
    ends = jnp.cumsum(row_counts)
    owner = jnp.repeat(jnp.arange(len(documents)), row_counts, total_repeat_length=n_rows)
    position = jnp.arange(n_rows)
    rows = (corpus.first_row[documents] - ends + row_counts)[owner] + position
    rows = jnp.where(position < ends[-1], rows, len(corpus.words) - 1)
    return DocumentBlock(
        documents, corpus.allowed[documents].any(axis=1), rows, owner
    ), is_included.sum()


def _choose_block_shape(
    n_rows: np.ndarray, n_documents: int, block_size: int | None, max_rows: int
) -> BlockShape:
    if block_size is not None:
        return BlockShape(block_size, round_to_bucket(np.sort(n_rows)[-block_size:].sum(), 1))
    mean_rows = max(n_rows.mean(), 1)
    target_rows = min(max_rows, mean_rows * n_documents / MIN_BLOCKS)
    block_rows = round_to_bucket(max(target_rows, n_rows.max()), 1)
    return BlockShape(
        round_to_fine_bucket(min(block_rows / mean_rows, n_documents / MIN_BLOCKS * 2), 1),
        block_rows,
    )


def _enumerate_within_runs(lengths: np.ndarray) -> np.ndarray:
    """Return 0, 1, 2, ... within each of the consecutive runs of the given ``lengths``."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def _pad_to_device(values: np.ndarray, size: int, fill: int = 0) -> Array:
    return _to_device(pad_array(values, size, fill))


def _to_device(values: np.ndarray | int) -> Array:
    array = np.asarray(values)
    return cast(Array, jax.device_put(array if array.dtype == bool else array.astype(np.int32)))
