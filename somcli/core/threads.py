"""One pool of threads. Kernels, NumPy and Arrow release the GIL, so threads are enough."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import chain, islice
from typing import Any, Generic, TypeVar

from somcli.core.arrays import spans
from somcli.core.machine import usable_cpus
from somcli.errors import InputError, in_shell, option

Job = TypeVar("Job")
Result = TypeVar("Result")

_HANDING_OVER = 4e-5  # seconds for each job, during which no other thread can run Python
_LONGEST_JOB = 0.3  # seconds; Ctrl-C has to wait for a kernel

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    return _limit.get() or usable_cpus()


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    if count is not None and count < 1:
        raise InputError(f"{option('threads')} is 1 or more. Leave it out to use every CPU.")
    token = _limit.set(count or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def one_blas_thread() -> AbstractContextManager[Any]:
    """It keeps small matrix products the same on any number of cores."""
    return _libraries().limit(limits=1, user_api="blas")


@cache  # finding them takes longer than a small map's epoch
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cache
def _pool(threads: int, process: int, is_shell: bool) -> ThreadPoolExecutor:
    """Keyed by process, as a fork inherits a pool but not its threads."""

    def start() -> None:
        _limit.set(1)  # work inside a worker stays there: waiting on its own pool could deadlock
        in_shell.set(is_shell)

    return ThreadPoolExecutor(threads, "somcli", initializer=start)


def in_order(work: Callable[[Job], Result], jobs: Iterable[Job | None]) -> Iterator[Result]:
    """Like `map`, on the pool, and only a few jobs ahead of the consumer.

    None is no job. It says that the next may be long in coming, so all results are handed over.
    """
    threads, rest = thread_count(), iter(jobs)
    first = list(islice(rest, 2))
    if threads == 1 or len(first) < 2:
        yield from (work(job) for job in chain(first, rest) if job is not None)
        return
    pool = _pool(threads, os.getpid(), in_shell.get())
    pending: deque[Future[Result]] = deque()
    try:
        for job in chain(first, rest, [None]):
            if job is not None:
                pending.append(pool.submit(work, job))
            while len(pending) > (0 if job is None else 2 * threads):
                yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def run_all(work: Callable[[Job], object], jobs: Iterable[Job]) -> None:
    deque(in_order(work, jobs), maxlen=0)


def parts(count: int, seconds_each: float) -> list[slice]:
    """`count` items in equal parts, for as many threads as will finish them soonest."""
    seconds = count * seconds_each
    worth = min(math.sqrt(seconds / _HANDING_OVER), thread_count())
    return spans(count, -(-count // int(max(worth, seconds / _LONGEST_JOB, 1))) or 1)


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
