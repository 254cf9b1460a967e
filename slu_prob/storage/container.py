"""A safetensors file that starts with a preamble: its format version, size and checksum.

The preamble is ``format 0002 size <15 digits> crc32 <8 hex digits>``, and has a fixed offset and
width in every format, so it is readable even if the rest of the header is not. Its CRC is seeded
with the format version and covers every other byte. Loading copies no array.
"""

import json
import os
import re
import zlib
from pathlib import Path

import numpy as np
import safetensors.numpy

from slu_prob.storage.errors import ModelFileError

FORMAT_VERSION = 2

type Arrays = dict[str, np.ndarray]

_METADATA_KEY = "slu-prob"  # the only key, because safetensors does not order several
_TEMPLATE = "format {:04d} size {:015d} crc32 {:08x}"
_FIELDS = re.compile(rb"format (\d{4}) size (\d{15}) crc32 ([0-9a-f]{8})")
_PREFIX = f'{{"__metadata__":{{"{_METADATA_KEY}":"'.encode()
_START = 8  # after the length of the header
_END = _START + len(_PREFIX) + len(_TEMPLATE.format(0, 0, 0))
_DTYPES = {"BOOL": "?"} | {
    f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "iuf" for size in (1, 2, 4, 8)
}


def pack_container(arrays: Arrays, version: int = FORMAT_VERSION) -> bytearray:
    """Return the bytes of a file of format ``version`` that contains ``arrays``."""
    content = bytearray(safetensors.numpy.save(arrays, {_METADATA_KEY: _TEMPLATE.format(0, 0, 0)}))
    content[_START:_END] = _build_preamble(memoryview(content), version)
    return content


def read_container(path: Path) -> tuple[int, Arrays]:
    """Verify a file according to its declared format version, and return that and the arrays."""
    if not _has_preamble(path):
        detail = "" if path.stat().st_size >= _END else ", or only the first few bytes of one"
        raise ModelFileError(f"not a slu-prob model file{detail}")
    content = np.fromfile(path, np.uint8)
    version = _verify_preamble(content.data)
    try:
        return version, _build_views(content)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ModelFileError(f"the file is damaged: its arrays cannot be read: {error}") from error


def is_model_file(path: Path) -> bool:
    """Return whether ``path`` has a model file preamble of any format, even if it is corrupt."""
    return path.is_file() and os.access(path, os.R_OK) and _has_preamble(path)


def _build_views(content: np.ndarray) -> Arrays:
    """Return array views of ``content``. safetensors would copy them, doubling time and memory."""
    end = _START + int.from_bytes(content[:_START].tobytes(), "little")
    header, data = json.loads(content[_START:end].tobytes()), content[end:]
    return {
        name: data[slice(*spec["data_offsets"])].view(_DTYPES[spec["dtype"]]).reshape(spec["shape"])
        for name, spec in header.items()
        if name != "__metadata__"
    }


def _has_preamble(path: Path) -> bool:
    with path.open("rb") as file:
        preamble = file.read(_END)[_START:]
    # Either half suffices, since the other may be damaged.
    return preamble.startswith(_PREFIX) or bool(_FIELDS.fullmatch(preamble, len(_PREFIX)))


def _compute_checksum(content: memoryview, version: int) -> int:
    """Return the CRC-32, seeded with ``version`` to tell a corrupt version from a newer format."""
    return zlib.crc32(content[_END:], zlib.crc32(content[:_START], version))


def _build_preamble(content: memoryview, version: int) -> bytes:
    fields = _TEMPLATE.format(version, len(content), _compute_checksum(content, version))
    return _PREFIX + fields.encode()


def _verify_preamble(content: memoryview) -> int:
    """Return the format version of ``content``, or raise if it is corrupt or unsupported."""
    if len(content) < _END:
        raise ModelFileError(f"the file is truncated: it has only {len(content)} bytes")
    preamble = bytes(content[_START:_END])
    if (fields := _FIELDS.fullmatch(preamble, len(_PREFIX))) is None:
        raise ModelFileError("the file is damaged: its header has changed")
    version, size, checksum = int(fields[1]), int(fields[2]), int(fields[3], 16)
    supported_versions = range(1, FORMAT_VERSION + 1)
    if version in supported_versions and preamble == _build_preamble(content, version):
        return version
    if any(checksum == _compute_checksum(content, seed) for seed in supported_versions):
        raise ModelFileError("the file is damaged: its header has changed")
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"the file has format {version}, and this slu-prob reads formats 1 to"
            f" {FORMAT_VERSION}; upgrade slu-prob"
        )
    if len(content) < size:
        raise ModelFileError(f"the file is truncated: it has {len(content):,} of {size:,} bytes")
    raise ModelFileError("the file is damaged: its checksum does not match")
