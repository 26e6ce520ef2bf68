"""Cutting a stream into batches, and working on several batches at once."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

# Set in a forked worker only.
_inherited_work: Callable


def batches(items: Iterable[Item], size: Callable[[Item], int], limit: int) -> Iterator[list[Item]]:
    """Consecutive items, cut whenever their sizes add up to `limit`."""
    batch, total = [], 0
    for item in items:
        batch.append(item)
        total += size(item)
        if total >= limit:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(
    work: Callable[[Item], Result], items: Iterable[Item], jobs: int | None, fork: bool = False
) -> Iterator[Result]:
    """`map` on `jobs` workers (None: one per core), reading only as far ahead as keeps them busy.

    Threads suit any `work`, but wait for each other between NumPy's calls. Forked processes do not; they are
    for Linux, and for work that uses no GPU and no threads of its own.
    """
    items = iter(items)
    first = list(islice(items, jobs or available_cores()))
    with threadpool_limits(1):
        if len(first) <= 1:
            yield from map(work, chain(first, items))
            return
        pool: Executor
        if fork and sys.platform == "linux":
            pool = ProcessPoolExecutor(len(first), multiprocessing.get_context("fork"), _start_worker, (work,))
            work = _do_inherited_work
        else:
            pool = ThreadPoolExecutor(len(first))
        running: deque[Future[Result]] = deque()
        try:
            for item in chain(first, items):
                running.append(pool.submit(work, item))
                if len(running) > len(first) + 1:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def _start_worker(work: Callable) -> None:
    """The work comes with the fork, so its models are shared and never pickled."""
    global _inherited_work
    _inherited_work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _do_inherited_work(item: Any) -> Any:
    return _inherited_work(item)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
