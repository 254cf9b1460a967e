"""Rewrite the samples of format 2, which are conversions of those of format 1.

    PYTHONPATH=tests python -m compatibility.regenerate

Every conversion is pinned by its checksum, and the small ones are also committed.
Once format 2 is released, its directory must never be written again.
"""

import json
import shutil
import tempfile
from pathlib import Path

from compatibility.files import (
    CHECKSUMS_PATH,
    FORMAT_1_PATHS,
    FORMAT_2_DIRECTORY,
    compute_checksum,
    convert_sample,
)

MAX_SAMPLE_BYTES = 50_000


def main():
    FORMAT_2_DIRECTORY.mkdir(exist_ok=True)
    checksums = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in sorted(FORMAT_1_PATHS):
            path = convert_sample(name, Path(temporary_directory))
            checksums[name] = compute_checksum(path)
            if path.stat().st_size <= MAX_SAMPLE_BYTES:
                shutil.copy(path, FORMAT_2_DIRECTORY)
    CHECKSUMS_PATH.write_text(json.dumps(checksums, indent=2) + "\n")


if __name__ == "__main__":
    main()
