"""One pool of threads. Kernels, NumPy and Arrow release the GIL, so threads are enough."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import chain, islice
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    if limit := _limit.get():
        return limit
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    token = _limit.set(count or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, as a fork inherits a pool but not its threads."""
    # Work inside a worker stays there: waiting on its own pool could deadlock.
    return ThreadPoolExecutor(threads, "somcli", initializer=_limit.set, initargs=(1,))


def in_order(work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """Like `map`, on the pool, and only a few jobs ahead of the consumer."""
    threads, rest = thread_count(), iter(jobs)
    first = list(islice(rest, 2))
    if threads == 1 or len(first) < 2:
        yield from map(work, chain(first, rest))
        return
    pool = _pool(threads, os.getpid())
    pending: deque[Future[Result]] = deque()
    try:
        for job in chain(first, rest):
            pending.append(pool.submit(work, job))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def run_all(work: Callable[[Job], object], jobs: Iterable[Job]) -> None:
    deque(in_order(work, jobs), maxlen=0)


class PerThread(Generic[Result]):
    """A value for each thread that asks for one, such as a running total."""

    def __init__(self, make: Callable[[], Result]) -> None:
        self._make = make
        self._made: dict[int, Result] = {}

    def mine(self) -> Result:
        thread = threading.get_ident()
        if thread not in self._made:
            self._made[thread] = self._make()
        return self._made[thread]

    def all(self) -> list[Result]:
        return list(self._made.values()) or [self.mine()]


def spans(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
