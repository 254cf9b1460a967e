"""Concurrency utilities for the estimators.

`map_jobs` and `run_in_background` run independent fits and respect `joblib.parallel_config`. The
other functions always use threads, for the batches of one prediction or the chains of one fit.

Without a joblib configuration, booster folds, the tree parser's log-linear fits and out-of-fold
semi-CRFs use threads, and other loops are sequential. The intent classifier and ASR slot
calibration run in a background thread, concurrently with the tagger. joblib's multiprocessing
backend is not supported. Warnings from worker processes are logged in the calling process.
"""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from itertools import chain, islice
from logging.handlers import QueueHandler
from queue import SimpleQueue
from threading import Event, get_ident
from typing import Any

import jax

from slu_prob.inference.runtime import devices
from slu_prob.models.progress import Advance, reporting, start_task

type ResultWithLogs[Result] = tuple[Result, list[logging.LogRecord]]


def map_jobs[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    advance: Advance = lambda steps: None,
    *,
    threads: bool = False,
) -> list[Result]:
    """Apply ``function`` to each item with joblib, and return the results in order.

    ``function`` may run in another process, so it must have no side effects. Jobs do not report
    progress; ``advance`` is called once per finished job. Unless joblib is configured, jobs run
    sequentially or, with ``threads`` (for work that releases the GIL), in one thread per core.
    """
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    _, n_jobs = get_active_backend()
    # A job's thread can use only one device.
    threads = threads and n_jobs is None and len(devices.get_available_devices()) == 1
    parallel = Parallel(
        -1 if threads else n_jobs,
        prefer="threads" if threads else None,
        return_as="generator",
        batch_size=1,
        max_nbytes=None,  # otherwise results would hold read-only memory maps of temporary files
    )
    job, results = _Job(function, is_silent=True), []
    try:
        for result, messages in parallel(map(delayed(job), items)):
            for message in messages:
                logging.getLogger(message.name).handle(message)
            results.append(result)
            advance(1)
    finally:
        job.stop_threads()
    return results


@contextmanager
def run_in_background[Result](function: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Run ``function`` in a background thread, and yield a callable that waits for its result.

    If joblib is configured or several devices are available, ``function`` instead runs when that
    callable is called.
    """
    from joblib.parallel import LokyBackend, get_active_backend

    backend, n_jobs = get_active_backend()
    if n_jobs or not isinstance(backend, LokyBackend) or len(devices.get_available_devices()) > 1:
        yield function
        return
    job = _Job[None, Result](lambda _: function(), is_silent=False)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(job, None)
        try:
            yield lambda: future.result()[0]
        finally:
            job.stop_threads()


@contextmanager
def open_thread_pool(n_threads: int | None = None) -> Iterator[Callable[..., Iterator[Any]]]:
    """Yield a `map` function that runs on ``n_threads`` threads, by default one per core.

    The threads use the caller's devices. Exiting the context cancels pending calls and waits for
    running ones.
    """
    pool = ThreadPoolExecutor(n_threads or os.cpu_count())
    try:
        yield lambda function, items: pool.map(devices.bind_device_context(function), items)
    finally:
        pool.shutdown(cancel_futures=True)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int | None = None
) -> Iterator[Result]:
    """Map ``function`` in an `open_thread_pool`, for single-core work that releases the GIL."""
    iterator = iter(items)
    first = list(islice(iterator, 2))
    if len(first) < 2:  # a single item starts no thread
        yield from map(function, first)
        return
    with open_thread_pool(n_threads) as map_items:
        yield from map_items(function, chain(first, iterator))


def map_pipelined[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Map ``function`` in two threads, so that Python preprocessing overlaps XLA computation."""
    return map_in_threads(function, items, 2)


class _Job[Item, Result]:
    """Callable that runs with its creator's context variables and default device, in any thread.

    It is pickled as a call to `_run_in_worker`.
    """

    def __init__(self, function: Callable[[Item], Result], is_silent: bool) -> None:
        self._work, self._is_silent = function, is_silent
        self._context, self._device = copy_context(), jax.config.jax_default_device
        self._is_stopped, self._done_events = False, list[Event]()

    def __call__(self, item: Item) -> ResultWithLogs[Result]:
        self._done_events.append(done_event := Event())
        try:
            return self._context.copy().run(self._run, item), []
        finally:
            done_event.set()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (_run_in_worker, self._work)

    def stop_threads(self) -> None:
        """Cancel running calls at their next progress report, and wait until they exit."""
        self._is_stopped = True
        for done_event in self._done_events:
            done_event.wait()

    def _run(self, item: Item) -> Result:
        self._raise_if_stopped()
        with jax.default_device(self._device), reporting(self._start_task):
            return self._work(item)

    def _start_task(self, label: str, total: int) -> Advance:
        report = None if self._is_silent else self._context.copy().run(start_task, label, total)

        def advance_task(steps: int) -> None:
            self._raise_if_stopped()
            if report:
                report(steps)

        return advance_task

    def _raise_if_stopped(self) -> None:
        if self._is_stopped:
            raise CancelledError


def _run_in_worker[Item, Result](
    function: Callable[[Item], Result], item: Item
) -> ResultWithLogs[Result]:
    """Run a job in a worker process, with nested loops sequential; return its log records too."""
    from joblib import parallel_config

    messages, thread = SimpleQueue[logging.LogRecord](), get_ident()
    logger, handler = logging.getLogger("slu_prob"), QueueHandler(messages)
    handler.addFilter(lambda message: message.thread == thread)  # a worker may run several jobs
    logger.addHandler(handler)
    try:
        with parallel_config("sequential"):
            return function(item), [messages.get() for _ in range(messages.qsize())]
    finally:
        logger.removeHandler(handler)
