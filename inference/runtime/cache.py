"""The directory of JAX's persistent compilation cache: its location, permissions and size.

Whoever can write to the cache can run code in every process that reads it, so it is used only if
no other user can. JAX's cache key includes the processor's features and the library versions.
"""

import logging
import os
import stat
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

import jax

EXPORT_SUFFIX = ".export"
MAX_BYTES = 10**9
MAX_ENTRIES = 10_000  # every process checks each entry's owner, at about 3 µs an entry

_ENTRY_SUFFIXES = ("-cache", EXPORT_SUFFIX)  # JAX's executables, and our exported programs
_BLOCK_BYTES = 4096
_logger = logging.getLogger(__name__)

type CacheEntries = dict[str, os.stat_result]


def enable_compilation_cache() -> None:
    """Use the directory that JAX is configured with, or else one in the user's cache directory."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        _configure_default_directory()
    # Start-up consists of many short compilations, which JAX's default would not store.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    get_cache_directory()


def get_cache_directory() -> Path | None:
    """Return the configured cache directory, or None unless it is local, enabled and private.

    A directory that another user could write to disables JAX's cache, with a warning.
    """
    settings = jax.config.values
    location = settings["jax_compilation_cache_dir"]
    if not (location and settings["jax_enable_compilation_cache"]) or "://" in location:
        return None
    try:
        _secure_directory(Path(location))
    except OSError as error:
        _logger.warning("the compilation cache %s is not used: %s", location, error)
        jax.config.update("jax_enable_compilation_cache", False)
        return None
    return Path(location)


def evict_entries(entries: CacheEntries, max_bytes: int, max_entries: int) -> None:
    """Delete the least recently used files of ``entries`` until the rest fit both limits."""
    last_use = {path: max(status.st_atime, status.st_mtime) for path, status in entries.items()}
    total_bytes = 0
    for rank, path in enumerate(sorted(entries, key=last_use.__getitem__, reverse=True)):
        total_bytes += entries[path].st_size
        if total_bytes > max_bytes or rank >= max_entries:
            Path(path).unlink(missing_ok=True)


def _configure_default_directory() -> None:
    """Configure the default cache. It is implicit, so its size is bounded and errors are silent."""
    import platformdirs  # the GPU check configures a directory, and must run without this package

    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    with suppress(OSError, RuntimeError):  # the home directory is read-only or undefined
        directory = platformdirs.user_cache_path("slu-prob") / "compiled"
        _create_directory(directory)
        if stat.S_IMODE(directory.stat().st_mode) & 0o077:
            directory.chmod(0o700)
        jax.config.update("jax_compilation_cache_dir", str(directory))
        # JAX's own size limit would lock the directory for each read, and list it for each write.
        evict_entries(_secure_directory(directory), MAX_BYTES, MAX_ENTRIES)


@cache
def _secure_directory(directory: Path) -> CacheEntries:
    """Delete the entries of ``directory`` that cannot be trusted, and return the others.

    Raises `PermissionError` if another user could write to ``directory`` or replace it.
    """
    _create_directory(directory)
    user_id = unsafe_bits = 0  # on Windows, where the user's profile has access control lists
    if os.name == "posix":
        _check_ownership(directory.resolve())
        # Under umask 002 JAX's files are group-writable, which matters if the group has access.
        is_open_to_group = directory.stat().st_mode & stat.S_IXGRP
        user_id, unsafe_bits = os.geteuid(), stat.S_IWOTH | (is_open_to_group and stat.S_IWGRP)
    entries, n_untrusted = {}, 0
    for entry in os.scandir(directory):
        if entry.name.endswith(_ENTRY_SUFFIXES):
            with suppress(FileNotFoundError):  # evicted by another process
                status = entry.stat(follow_symlinks=False)
                is_untrusted = status.st_uid != user_id or bool(status.st_mode & unsafe_bits)
                n_untrusted += is_untrusted
                # A full disk truncates an entry to whole blocks, and JAX would never overwrite it.
                if is_untrusted or status.st_size % _BLOCK_BYTES == 0:
                    Path(entry).unlink()
                else:
                    entries[entry.path] = status
    if n_untrusted:
        _logger.warning(
            "deleted %d entries of the compilation cache %s that other users could write to;"
            " to keep them, run chmod 700 on it and use a umask that includes 002",
            n_untrusted,
            directory,
        )
    return entries


def _create_directory(directory: Path) -> None:
    """Create ``directory`` and its missing parents with mode 700, whatever the umask."""
    for path in [*reversed(directory.parents), directory]:
        if not path.is_dir():
            path.mkdir(mode=0o700, exist_ok=True)


def _check_ownership(directory: Path) -> None:
    status = directory.stat()
    if status.st_uid != os.geteuid():
        raise PermissionError("it belongs to another user")
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError("other users can write to it; run chmod 700 on it")
    for parent in directory.parents:
        mode = parent.stat().st_mode
        if mode & stat.S_IWOTH and not mode & stat.S_ISVTX:
            raise PermissionError(f"every user can replace the contents of {parent}")
