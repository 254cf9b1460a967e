"""Progress reporting for long fits, through a listener held in a context variable."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

type Advance = Callable[[int], None]
type Listener = Callable[[str, int], Advance]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def reporting(listener: Listener | None) -> Iterator[None]:
    """Send progress to ``listener`` within a ``with`` block.

    Parameters
    ----------
    listener : callable or None
        Called as ``listener(label, total)`` when a task starts. It returns a callback that
        receives the number of newly completed steps. None disables reporting.
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def start_task(label: str, total: int) -> Advance:
    """Start a task of ``total`` steps, and return a callback that advances it by a step count."""
    listener = _listener.get()
    return listener(label, total) if listener else lambda steps: None
