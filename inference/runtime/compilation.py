"""Wrappers of `jax.jit`, one of which stores `jax.export` artifacts to skip tracing.

JAX's persistent cache saves compilation, but must trace and lower a function to find its entry,
and for a Gibbs kernel that takes longer than a short fit. An artifact is portable StableHLO, keyed
by the function's name and signature. Only JAX's own cache holds machine code.
"""

import dataclasses
import hashlib
import json
import pkgutil
import secrets
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, wraps
from importlib.metadata import version
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from jax.sharding import NamedSharding, Sharding, make_single_device_sharding

from slu_prob.forking import check_not_forked
from slu_prob.inference.runtime import devices
from slu_prob.inference.runtime.cache import EXPORT_SUFFIX, get_cache_directory

# Read on import: the files may change under a running process, but its code does not.
_SOURCE_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
).hexdigest()

# LLVM's level 1 compiles the kernels in a fifth less time than the default, and they run as fast.
_PLATFORM_OPTIONS = {"cpu": {"xla_backend_optimization_level": 1}}


class _Artifact(NamedTuple):
    """A program with flat arguments and results, and the results' tree as JSON."""

    program: bytes
    result_tree: bytes


class _ForeignCodeError(Exception):
    """A static argument whose behaviour the source of this package does not determine."""


def guarded_jit[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Apply `jax.jit`. Calls in a forked process, which would deadlock, raise `ForkError`."""
    jitted = jax.jit(function, **options)

    @wraps(function)
    def call_guarded(*arguments: Any, **keywords: Any) -> Any:
        check_not_forked()
        return jitted(*arguments, **keywords)

    return cast(Function, call_guarded)


def exported_jit[Function: Callable[..., Any]](
    n_static: int = 0, compiler_options: dict[str, Any] | None = None
) -> Callable[[Function], Function]:
    """Decorate a function of this package that is slow to trace.

    A call is traced as by `jax.jit` if it is inside another trace, spans several devices, targets
    another platform than the default, or has a static argument that is defined elsewhere.
    Otherwise its results are committed to their device.

    Parameters
    ----------
    n_static : int
        The number of leading static arguments. All arguments are positional.
    compiler_options : dict, optional
        Options for XLA. They do not apply inside another trace.

    Returns
    -------
    callable
        The decorator.
    """
    jit = partial(jax.jit, static_argnums=range(n_static))

    def decorate_function(function: Function) -> Function:
        nested_jit = jit(function)

        @wraps(function)
        def call_artifact(*arguments: Any) -> Any:
            return _call_artifact(function, arguments[:n_static], arguments[n_static:])

        @cache
        def get_jitted_function(sharding: Sharding) -> Callable[..., Any]:
            platform = _get_platform(sharding)
            options = _PLATFORM_OPTIONS.get(platform, {}) | (compiler_options or {})
            if len(sharding.device_set) > 1 or platform != jax.default_backend():
                return jit(function, compiler_options=options)
            # An artifact's results are committed to their device. Without `in_shardings`, a loop
            # that passes them back would compile twice: for uncommitted and committed arguments.
            return jit(call_artifact, in_shardings=sharding, compiler_options=options)

        @wraps(function)
        def dispatch_call(*arguments: Any) -> Any:
            check_not_forked()
            leaves = jax.tree.leaves(arguments[n_static:])
            arrays = [leaf for leaf in leaves if type(leaf) is not np.ndarray]
            if any(isinstance(array, jax.core.Tracer) for array in arrays):
                return nested_jit(*arguments)  # an artifact cannot be batched or differentiated
            return get_jitted_function(_get_replicated_sharding(arrays))(*arguments)

        return cast(Function, dispatch_call)

    return decorate_function


def _get_platform(sharding: Any) -> str:
    [platform] = {device.platform for device in sharding.device_set}
    return str(platform)


def _get_replicated_sharding(arrays: list[Any]) -> Sharding:
    """Return the replicated sharding over the devices on which `jax.jit` would run the call."""
    shardings: list[Sharding] = [
        array.sharding for array in arrays if getattr(array, "committed", False)
    ]
    for sharding in shardings:
        if isinstance(sharding, NamedSharding):
            return NamedSharding(sharding.mesh, devices.REPLICATED)
    return shardings[0] if shardings else make_single_device_sharding(devices.get_default_device())


def _call_artifact(function: Any, static: tuple[Any, ...], dynamic: tuple[Any, ...]) -> Any:
    """Call the stored artifact, exporting it if needed. `jax.jit` runs this once per signature."""
    path = _locate_artifact(function, static, dynamic)
    if path is None:
        return function(*static, *dynamic)
    try:
        artifact = _read_artifact(path)
    except Exception:  # missing or corrupt; zipfile has no common error for a corrupt header
        artifact = _export_function(function, static, dynamic)
        with suppress(OSError):
            _write_artifact(path, artifact)
    # Every process calls the deserialised program, so all get one key in JAX's cache.
    results = jax.export.deserialize(bytearray(artifact.program)).call(*jax.tree.leaves(dynamic))
    return _decode_tree(json.loads(artifact.result_tree), results)


def _locate_artifact(
    function: Any, static: tuple[Any, ...], dynamic: tuple[Any, ...]
) -> Path | None:
    """Return a path keyed by all inputs of tracing, or None if the call cannot be cached."""
    if (directory := get_cache_directory()) is None:
        return None
    try:
        code = _describe_static((function, *static))
    except _ForeignCodeError:
        return None
    leaves, structure = jax.tree.flatten(dynamic)
    types = [(repr(aval), repr(aval.sharding)) for aval in map(jax.typeof, leaves)]
    key = repr((_describe_environment(), jax.config.values, code, structure, types))
    digest = hashlib.sha256(key.encode()).hexdigest()
    return directory / f"{function.__name__}-{digest}{EXPORT_SUFFIX}"


@cache
def _describe_environment() -> list[str]:
    versions = map(version, ("jax", "jaxlib", "numpy", "optax"))
    return [_SOURCE_DIGEST, jax.export.default_export_platform(), *versions]


def _describe_static(value: Any) -> Any:
    """Return nested lists of strings that identify a static argument in any process."""
    match value:
        case None | int() | float() | str() | np.generic() | np.dtype() | jax.tree_util.PyTreeDef():
            return repr(value)
        case tuple() if type(value) is tuple:
            return [_describe_static(item) for item in value]
        case tuple():
            return [_get_package_name(type(value)), _describe_static(tuple(value))]
        case FunctionType():
            return _get_package_name(value)
    name = _get_package_name(type(value))
    fields = tuple(getattr(value, field.name) for field in dataclasses.fields(value))
    return [name, _describe_static(fields)]


def _get_package_name(definition: Any) -> str:
    """Return the qualified name of a module-level function or class of this package."""
    name = f"{definition.__module__}:{definition.__qualname__}"
    if not name.startswith("slu_prob.inference.") or "<" in name:  # <locals> or <lambda>
        raise _ForeignCodeError
    return name


def _export_function(function: Any, static: tuple[Any, ...], dynamic: tuple[Any, ...]) -> _Artifact:
    leaves, structure = jax.tree.flatten(dynamic)
    result_structures: list[Any] = []

    def call_flat(*leaves: Any) -> list[Any]:
        results = function(*static, *jax.tree.unflatten(structure, leaves))
        result_structures.append(jax.tree.structure(results))
        return jax.tree.leaves(results)

    program = jax.export.export(jax.jit(call_flat))(*leaves).serialize()
    [result_structure] = result_structures
    indices = result_structure.unflatten(range(result_structure.num_leaves))
    return _Artifact(bytes(program), json.dumps(_encode_tree(indices)).encode())


def _encode_tree(tree: Any) -> Any:
    """Encode a tree of leaf indices as JSON. JAX would need each named tuple to be registered."""
    match tree:
        case dict():
            return {key: _encode_tree(child) for key, child in tree.items()}
        case tuple() | list():
            return [f"{type(tree).__module__}:{type(tree).__qualname__}", *map(_encode_tree, tree)]
    return tree


def _decode_tree(node: Any, leaves: list[Any]) -> Any:
    match node:
        case dict():
            return {key: _decode_tree(child, leaves) for key, child in node.items()}
        case [type_name, *children]:
            container = pkgutil.resolve_name(type_name)
            construct = getattr(container, "_make", container)
            return construct(_decode_tree(child, leaves) for child in children)
    return None if node is None else leaves[node]


def _read_artifact(path: Path) -> _Artifact:
    with zipfile.ZipFile(path) as archive:  # which verifies each member's checksum
        return _Artifact._make(map(archive.read, _Artifact._fields))


def _write_artifact(path: Path, artifact: _Artifact) -> None:
    """Write atomically, since other processes may be reading."""
    temporary = path.with_stem(secrets.token_hex(16))
    temporary.touch(mode=0o600)
    try:
        with zipfile.ZipFile(temporary, "w") as archive:
            for name, content in artifact._asdict().items():
                archive.writestr(name, content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
