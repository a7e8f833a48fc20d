"""One pool of threads. Kernels, NumPy and Arrow release the GIL, so threads are enough."""

import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import Context, ContextVar, copy_context
from functools import cache, partial
from itertools import accumulate, chain, islice
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from somcli.core.arrays import Array, spans, stacked
from somcli.core.machine import usable_cpus
from somcli.errors import InputError, option

Job = TypeVar("Job")
Result = TypeVar("Result")

SECONDS_A_VALUE = 5e-10  # for a simple pass over an array
_CACHED = 2**17  # values
_HANDING_OVER = 4e-5  # seconds for each job, during which no other thread can run Python
_LONGEST_JOB = 0.3  # seconds; Ctrl-C has to wait for a kernel


class _Team(NamedTuple):
    pool: ThreadPoolExecutor
    threads: int
    jobs: Sized  # that share those threads


_limit: ContextVar[int | None] = ContextVar("threads", default=None)
_team: ContextVar[_Team | None] = ContextVar("team", default=None)  # inside a job


def thread_count() -> int:
    """Inside a job it is 1, unless the jobs are too few to keep every thread evenly busy."""
    if team := _team.get():
        return min(math.ceil(2 * team.threads / max(len(team.jobs), 1)), team.threads)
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
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, as a fork inherits a pool but not its threads."""
    return ThreadPoolExecutor(threads, "somcli")


def _team_for(jobs: Sized) -> tuple[ThreadPoolExecutor, Context]:
    """The pool, and the context that each job runs in a copy of."""
    outer, threads, context = _team.get(), thread_count(), copy_context()
    team = (
        _Team(outer.pool, 1, jobs) if outer else _Team(_pool(threads, os.getpid()), threads, jobs)
    )
    context.run(_team.set, team)
    return team.pool, context


def in_order(work: Callable[[Job], Result], jobs: Iterable[Job | None]) -> Iterator[Result]:
    """Like `map`, on the pool, and only a few jobs ahead of the consumer.

    None is no job. It says that the next may be long in coming, so all results are handed over.
    """
    threads, rest = thread_count(), iter(jobs)
    first = list(islice(rest, 2))
    if threads == 1 or len(first) < 2 or _team.get():  # a job must not wait for its own pool
        yield from (work(job) for job in chain(first, rest) if job is not None)
        return
    pending: deque[Future[Result]] = deque()
    pool, context = _team_for(pending)
    try:
        for job in chain(first, rest, [None]):
            if job is not None:
                pending.append(pool.submit(context.copy().run, work, job))
            while len(pending) > (0 if job is None else 2 * threads):
                result = pending[0].result()
                pending.popleft()
                yield result
    finally:
        for future in pending:
            future.cancel()


def run_all(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """This thread and the pool's take the jobs in turn. Of several errors, the first job's counts.

    It waits only for threads that have begun, so a job may call it too.
    """
    if len(jobs) < 2 or (threads := min(thread_count(), len(jobs))) < 2:
        return [work(job) for job in jobs]
    waiting = deque((at, partial(work, job)) for at, job in enumerate(jobs))
    results: dict[int, Any] = {}
    errors: dict[int, Exception] = {}

    def take_jobs() -> None:
        with suppress(IndexError):  # none is left
            while not errors:
                at, job = waiting.popleft()
                try:
                    results[at] = job()
                except Exception as error:
                    errors[at] = error

    pool, context = _team_for(range(len(jobs)))
    helpers = [pool.submit(context.copy().run, take_jobs) for _ in range(threads - 1)]
    try:
        context.run(take_jobs)
    finally:
        waiting.clear()  # after Ctrl-C
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    if errors:
        raise errors[min(errors)]
    # A cancelled helper stays in the pool's queue, so what it refers to must be left empty.
    return [results.pop(at) for at in range(len(jobs))]


def parts(count: int, seconds_each: float, largest: int = sys.maxsize) -> list[slice]:
    """`count` items in equal parts, for as many threads as will finish them soonest."""
    seconds = count * seconds_each
    threads = int(math.sqrt(seconds / _HANDING_OVER))
    threads = min(threads, thread_count()) if threads > 1 else 1
    rounds = math.ceil(max(seconds / _LONGEST_JOB, count / largest, 1) / threads)
    return spans(count, math.ceil(count / (threads * rounds)) or 1)


def in_parts(
    rows_at: Callable[[slice], Array], shape: tuple[int, ...], passes: float, dtype: Any = float
) -> Array:
    """An array whose rows take about so many simple passes. Each part's stay in the cache."""
    whole, width = np.empty(shape, dtype), math.prod(shape[1:])

    def fill(rows: slice) -> None:
        whole[rows] = rows_at(rows)

    run_all(fill, parts(len(whole), passes * width * SECONDS_A_VALUE, _CACHED // (width + 1) + 1))
    return whole


def stacked_in_parts(blocks: Sequence[Any]) -> Any:
    """As `stacked`. Most of its time goes on getting fresh pages, which threads can share."""
    if len(blocks) == 1 or not isinstance(blocks[0], np.ndarray):
        return stacked(blocks)
    starts = list(accumulate(map(len, blocks), initial=0))
    dtype = np.result_type(*{block.dtype for block in blocks})
    whole = np.empty((starts[-1], *blocks[0].shape[1:]), dtype)
    run_all(
        lambda some: np.concatenate(
            blocks[some], out=whole[starts[some.start] : starts[some.stop]]
        ),
        parts(len(blocks), 4 * blocks[0].size * SECONDS_A_VALUE),
    )
    return whole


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
