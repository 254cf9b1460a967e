"""Per-chain checkpoint files, from which an interrupted fit resumes with identical draws.

In a multi-host run only the first host accesses the files, so no shared file system is needed.
"""

import io
import logging
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np

from slu_prob.data import SluProbError, atomic_path
from slu_prob.data.files import StrPath, remove_temporary_files
from slu_prob.inference.mcmc.driver import SweepChunk
from slu_prob.inference.runtime import devices
from slu_prob.models.bayesian.chains import ChainLog
from slu_prob.models.bayesian.target import Arrays, SamplingTarget, compute_digest

SUFFIX = ".slu-checkpoint"
DEFAULT_INTERVAL = 30.0

_logger = logging.getLogger(__name__)


@dataclass
class CheckpointSession:
    """Checkpoint directory and interval.

    ``n_resumed`` counts the sweeps restored from files, and ``paths`` holds each chain's file.
    """

    directory: Path
    interval: float
    n_resumed: int = 0
    start_time: float = field(default_factory=time.monotonic)
    paths: set[Path] = field(default_factory=set)


_current_session: ContextVar[CheckpointSession | None] = ContextVar("checkpoints", default=None)


@contextmanager
def checkpoints(folder: StrPath, every: float = DEFAULT_INTERVAL) -> Iterator[CheckpointSession]:
    """Checkpoint every chain that runs inside the context, and resume from existing checkpoints.

    Parameters
    ----------
    folder : str or path-like
        Checkpoint directory.
    every : float
        Interval between the checkpoints of a chain, in seconds.

    Yields
    ------
    CheckpointSession

    Notes
    -----
    A chain is also saved when it stops, if the context has been open for ``every`` seconds; a
    shorter run writes nothing. Files are written atomically and contain only arrays. A chain
    resumes only if the data, parameters, seed, and slu-prob and JAX versions match.

    If the context exits without an error, the checkpoints of its chains are removed, and then the
    directory if that leaves it empty.
    """
    if not every >= 0:
        raise ValueError(f"every must be a non-negative number of seconds, not {every!r}")
    token = _current_session.set(session := CheckpointSession(Path(folder).absolute(), every))
    try:
        yield session
    finally:
        _current_session.reset(token)
    with suppress(OSError):  # the directory contains other files, or is not writable
        if (paths := list(filter(Path.exists, session.paths))) and devices.is_first_host():
            for path in paths:
                path.unlink()
            session.directory.rmdir()


def open_logs[State, Draw](
    target: SamplingTarget[State, Draw], n_chains: int, identity: object
) -> list[ChainLog[State, Draw]]:
    """Return one log per chain. Inside `checkpoints`, each log is backed by a file.

    ``identity`` must include everything that determines the draws, except the sampler's data.
    """
    if (session := _current_session.get()) is None:
        return [ChainLog(target.extract_draw) for _ in range(n_chains)]
    versions = version("slu-prob"), jax.__version__
    name = compute_digest(identity, versions, jax.tree.leaves(target.sampler.data))
    return [_CheckpointedLog(target, session, f"{name}-{chain}") for chain in range(n_chains)]


class _CheckpointedLog[State, Draw](ChainLog[State, Draw]):
    """Chain log that is backed by a checkpoint file.

    Arrays are keyed ``part/name``, where ``part`` is "last", "info" or a stored state's index.
    """

    def __init__(
        self, target: SamplingTarget[State, Draw], session: CheckpointSession, name: str
    ) -> None:
        super().__init__(target.extract_draw)
        self._target, self._session = target, session
        self._path = session.directory / f"{name}{SUFFIX}"
        session.paths.add(self._path)
        self._stored: list[Arrays] = []
        self._saved_at, self._is_saved = time.monotonic(), True
        if devices.is_first_host():
            # Temporary files from a killed write would prevent removal of the directory.
            with suppress(OSError):
                remove_temporary_files(self._path)
        if (content := _read_from_first_host(self._path)) is not None:
            self._restore_checkpoint(content)

    def add_chunk(self, chunk: SweepChunk[State]) -> None:
        super().add_chunk(chunk)
        self._is_saved = False
        if chunk.is_stored:
            self._stored.append(self._target.pack_state(chunk.state))
        self._save_if_due(self._saved_at)

    def close(self) -> None:
        self._save_if_due(self._session.start_time)

    def _save_if_due(self, since: float) -> None:
        is_due = not self._is_saved and time.monotonic() - since >= self._session.interval
        if not (is_due and self.resume_point and devices.is_first_host()):
            return
        parts = {"last": self._target.pack_state(self.resume_point[1]), "info": self.info}
        parts |= {str(index): arrays for index, arrays in enumerate(self._stored)}
        arrays = {
            f"{part}/{name}": x
            for part, part_arrays in parts.items()
            for name, x in part_arrays.items()
        }
        try:
            self._session.directory.mkdir(parents=True, exist_ok=True)
            with atomic_path(self._path) as temporary, temporary.open("wb") as file:
                np.savez(file, allow_pickle=False, n_sweeps=self.n_sweeps, **arrays)
        except (OSError, SluProbError) as error:
            _logger.warning("sampling continues without a checkpoint: %s", error)
        self._saved_at, self._is_saved = time.monotonic(), True

    def _restore_checkpoint(self, content: bytes) -> None:
        """Restore the log from ``content``. A file that lacks a required array is damaged."""
        parts: dict[str, Arrays] = {}
        try:
            arrays = dict(np.load(io.BytesIO(content), allow_pickle=False))
            n_sweeps = int(arrays.pop("n_sweeps"))
            for key, array in arrays.items():
                part, _, name = key.partition("/")
                parts.setdefault(part, {})[name] = array
            state = self._target.unpack_state(parts.pop("last"))
        except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):
            _logger.warning("%s is damaged; restarting its chain", self._path)
            return
        self.resume_point = n_sweeps, state
        self.infos = [parts.pop("info")] if "info" in parts else []
        self._stored = list(parts.values())
        self.draws = [
            self.extract_draw(self._target.unpack_state(arrays)) for arrays in self._stored
        ]
        self._session.n_resumed += n_sweeps


def _read_from_first_host(path: Path) -> bytes | None:
    """Broadcast the first host's copy of ``path``.

    Return None if the file does not exist. An unreadable file gives empty bytes, so it is treated
    as damaged.
    """
    content, exists = b"", devices.is_first_host() and path.exists()
    if exists:
        with suppress(OSError):
            content = path.read_bytes()
    exists, size = devices.broadcast_from_first_host((exists, len(content)))
    if not size:
        return b"" if exists else None
    return bytes(
        devices.broadcast_from_first_host(np.frombuffer(content.ljust(size), np.uint8)).astype(
            np.uint8
        )
    )
