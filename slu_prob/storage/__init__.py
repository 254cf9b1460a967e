"""Model files: versioned JSON and arrays in one safetensors file. Opening one runs no code."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from slu_prob.data import atomic_path
from slu_prob.data.files import StrPath
from slu_prob.models.base import Model
from slu_prob.storage.container import is_model_file, pack_container, read_container
from slu_prob.storage.errors import ModelFileError
from slu_prob.storage.migrations import migrate_nodes
from slu_prob.storage.nodes import deserialize_nodes, serialize_nodes
from slu_prob.storage.registry import Registry

__all__ = ["ModelFileError", "Registry", "check_replaceable", "read_model", "write_model"]

# Exceptions raised by a description with a valid checksum but an invalid structure.
_STRUCTURE_ERRORS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


def write_model(model: Model, path: StrPath, registry: Registry) -> None:
    """Encode a model and write it atomically.

    Parameters
    ----------
    model : Model
        Estimator to save, fitted or not.
    path : str or path-like
        Output file.
    registry : Registry
        Codecs of ``model`` and of every model within it.

    Notes
    -----
    The file is written in a hidden sibling directory, flushed, and renamed to ``path``. If the
    process is killed, the next save to ``path`` removes the leftover directory.
    """
    content = pack_container(serialize_nodes(registry.encode_model(model)))
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def read_model(path: StrPath, registry: Registry) -> Model:
    """Verify, migrate and decode a model file.

    Parameters
    ----------
    path : str or path-like
        Model file.
    registry : Registry
        Codecs of the types that the file may contain.

    Returns
    -------
    Model
        The stored estimator.

    Raises
    ------
    ModelFileError
        If the file cannot be read or decoded. The message names ``path``.
    """
    try:
        if not stat.S_ISREG(Path(path).stat().st_mode):
            raise FileNotFoundError
        version, arrays = read_container(Path(path))
        return registry.construct_model(migrate_nodes(deserialize_nodes(arrays), version))
    except ModelFileError as error:
        raise ModelFileError(f"{path}: {error}") from error
    except FileNotFoundError:
        raise ModelFileError(f"{path}: no such model file") from None
    except OSError as error:
        raise ModelFileError(f"{path}: {error.strerror or error}") from error
    except _STRUCTURE_ERRORS as error:
        message = f"{path}: the file is damaged: its description cannot be read"
        raise ModelFileError(message) from error


def check_replaceable(path: StrPath) -> None:
    """Raise `ModelFileError` if ``path`` is not writable, or is a non-empty file but not a model.

    Parameters
    ----------
    path : str or path-like
        Output file to check before training starts.
    """
    target = Path(path)
    if not target.parent.is_dir():
        raise ModelFileError(f"{path}: cannot write: no such directory: {target.parent}")
    if not os.access(target.resolve().parent, os.W_OK):
        raise ModelFileError(f"{path}: cannot write: its directory is read-only")
    with suppress(FileNotFoundError):  # `Path.exists` would also hide an invalid name
        if target.stat().st_size and not is_model_file(target):
            raise ModelFileError(f"{path}: exists and is not a model; choose another path")
