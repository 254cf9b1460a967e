"""Corpus files, read from the directory `SLU_PROB_DATA` or downloaded, with checksums verified."""

import csv
import hashlib
import os
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from slu_prob.data.errors import DataError
from slu_prob.data.files import choose_opener

_GITHUB_RAW = "https://raw.githubusercontent.com"


class CorpusFile(NamedTuple):
    """The GitHub location and SHA-256 checksum of the local `file`."""

    file: str
    repo: str
    commit: str
    path: str
    sha256: str


def read_bundled_table(name: str) -> list[list[str]]:
    """Return the data rows of the TSV file `name` that is bundled with this package."""
    lines = (files(__package__) / name).read_text(encoding="utf-8").splitlines()
    return list(csv.reader(lines[1:], delimiter="\t"))


def read_csv_rows(
    path: Path, encoding: str = "utf-8", delimiter: str = ","
) -> Iterator[dict[str, str]]:
    """Yield the rows of a CSV file, which may be gzipped, as dicts keyed by heading."""
    with choose_opener(path)(path, "rt", encoding=encoding, newline="") as file:
        yield from csv.DictReader(file, delimiter=delimiter)


def list_sources() -> list[CorpusFile]:
    return [CorpusFile(*row) for row in read_bundled_table("sources.tsv")]


def get_data_directory() -> Path:
    return _get_local_directory() or user_cache_path("slu-prob") / "corpora"


def fetch_path(name: str) -> Path:
    """Fetch and verify the listed file or directory `name`, and return its local path."""
    directory = get_data_directory()
    ensure_file = _verify_file if _get_local_directory() else _download_file
    for source in list_sources():
        if f"{source.file}/".startswith(f"{name}/"):
            ensure_file(source, directory / source.file)
    return directory / name


def _get_local_directory() -> Path | None:
    directory = os.environ.get("SLU_PROB_DATA")
    return Path(directory).expanduser() if directory else None


def _verify_file(source: CorpusFile, path: Path) -> None:
    hint = "unset SLU_PROB_DATA to download it"
    try:
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}; {hint}") from error
    if digest != source.sha256:
        raise DataError(f"{path}: its sha256 is not that of the published file; {hint}")


def _download_file(source: CorpusFile, path: Path) -> None:
    import pooch  # slow to import, and seldom needed

    base = (os.environ.get("SLU_PROB_MIRROR") or _GITHUB_RAW).rstrip("/")
    url = f"{base}/{source.repo}/{source.commit}/{source.path}"
    try:
        pooch.retrieve(url, f"sha256:{source.sha256}", fname=path.name, path=path.parent)
    except (OSError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise DataError(f"{path}: download failed: {url}: {cause}") from error
