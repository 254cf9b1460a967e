"""Detection of forks after JAX initialization, to raise an error instead of deadlocking.

A forked child inherits XLA's thread pools without their threads, so a computation or a compilation
would block forever. This module is imported with the package, so it must not import JAX.
"""

import os
import sys

_was_jax_running = False  # at the most recent fork
_is_forked_child = False


class ForkError(RuntimeError):
    """An attempt to use JAX in a process that was forked after JAX had started."""


def check_not_forked() -> None:
    """Raise `ForkError` if this process cannot use JAX."""
    if _is_forked_child:
        raise ForkError(
            "this process was forked after JAX had started, and JAX would deadlock in it. Start"
            ' workers with multiprocessing.get_context("spawn") or "forkserver", or fork before'
            " the first fit or parse"
        )


def _is_jax_running() -> bool:
    """Return whether a JAX backend is initialized.

    JAX has no query for this, but it rejects a new device count once a backend exists.
    """
    if (jax := sys.modules.get("jax")) is None:
        return False
    device_count = jax.config.values["jax_num_cpu_devices"]
    try:
        jax.config.update("jax_num_cpu_devices", abs(device_count) + 1)
    except RuntimeError:
        return True
    jax.config.update("jax_num_cpu_devices", device_count)
    return False


def _record_jax_state() -> None:
    global _was_jax_running
    _was_jax_running = _is_jax_running()


def _handle_fork_in_child() -> None:
    global _is_forked_child
    if _was_jax_running and not _is_forked_child:
        _is_forked_child = True
        # JAX reports a scalar when it starts to trace or compile. That covers the operations that
        # do not pass through `check_not_forked`.
        sys.modules["jax"].monitoring.register_scalar_listener(lambda *_, **__: check_not_forked())


if os.name == "posix":
    os.register_at_fork(before=_record_jax_state, after_in_child=_handle_fork_in_child)
