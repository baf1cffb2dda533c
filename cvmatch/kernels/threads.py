"""One pool of threads for every kernel.

Numba's own `parallel=True` aborts under user threads with one backend and after a fork with another, so kernels
release the GIL and run here. The caller always works too, which makes nested and concurrent calls safe.
"""

import atexit
import math
import os
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Generic, TypeVar

from cvmatch.core.cgroups import core_quota
from cvmatch.core.checks import as_int

Item = TypeVar("Item")
Result = TypeVar("Result")
MAX_THREADS = 1024
_CHUNKS_PER_THREAD = 2  # lets the others take over from a thread that wakes late


class _Job(Generic[Item, Result]):
    def __init__(self, task: Callable[[Item], Result], items: Sequence[Item]) -> None:
        self.task = task
        self.waiting = list(enumerate(items))[::-1]
        self.outcomes: SimpleQueue[tuple[int, Result] | BaseException] = SimpleQueue()
        self.helpers: list[threading.Lock] = []  # each is held for as long as its thread works here

    def work(self) -> None:
        while True:
            try:
                position, item = self.waiting.pop()
            except IndexError:
                return
            try:
                self.outcomes.put((position, self.task(item)))
            except BaseException as failure:
                self.waiting.clear()
                self.outcomes.put(failure)

    def help(self) -> None:
        with (busy := threading.Lock()):
            self.helpers.append(busy)
            self.work()

    def abandon(self) -> None:
        """Wait for the tasks in hand, so that none writes to its arrays after the call has ended."""
        self.waiting.clear()
        for busy in self.helpers:
            with busy:
                pass


class _Pool:
    def __init__(self) -> None:
        self.jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self.workers: list[threading.Thread] = []
        self.closed = False
        self.growing = threading.Lock()

    def offer(self, job: _Job, helpers: int) -> None:
        with self.growing:
            while len(self.workers) < helpers and not self.closed:
                self.workers.append(threading.Thread(target=self._serve, name="cvmatch", daemon=True))
                try:
                    self.workers[-1].start()
                except RuntimeError:  # the system allows no more threads, or Python is ending
                    self.workers.pop()
                    break
            for _ in range(min(helpers, len(self.workers))):
                self.jobs.put(job)

    def close(self) -> None:
        """Python kills a thread that comes back from C++ while it is ending, and that aborts the process."""
        with self.growing:
            workers, self.workers, self.closed = self.workers, [], True
        for _ in workers:
            self.jobs.put(None)
        for worker in filter(threading.Thread.is_alive, workers):
            worker.join()

    def _serve(self) -> None:
        while (job := self.jobs.get()) is not None:
            job.help()
            del job  # and with it the caller's arrays


def _available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(math.ceil(min(cores, core_quota())), 1)


def _forget_threads() -> None:
    global _pool
    _pool = _Pool()


_pool = _Pool()
_thread_count = _available_cores()
atexit.register(lambda: _pool.close())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def setNumThreads(nthreads: int) -> None:
    """Limit the threads of one call. As in OpenCV, 0 or 1 turns threading off and a negative number resets it."""
    global _thread_count
    nthreads = as_int(nthreads, "nthreads", -MAX_THREADS, MAX_THREADS)
    _thread_count = _available_cores() if nthreads < 0 else max(nthreads, 1)


def getNumThreads() -> int:
    """How many threads one call may use."""
    return _thread_count


def parallel_map(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[task(item) for item in items]`, on all threads. Tasks must not wait for each other."""
    helpers = min(_thread_count, len(items)) - 1
    if helpers <= 0:
        return [task(item) for item in items]
    job = _Job(task, items)
    results = {}
    try:
        _pool.offer(job, helpers)
        job.work()
        for _ in items:
            outcome = job.outcomes.get()
            if isinstance(outcome, BaseException):
                raise outcome
            results[outcome[0]] = outcome[1]
    except BaseException:
        job.abandon()
        raise
    if not job.outcomes.empty() and isinstance(outcome := job.outcomes.get(), BaseException):
        raise outcome  # Ctrl-C, just as the last result was handed in
    return [results[position] for position in range(len(items))]


def parallel_ranges(task: Callable[[int, int], Result], count: int, grain: int = 1) -> list[Result]:
    """`task(start, stop)` over ranges that cover `count` items, in order. Starts are multiples of `grain`.

    Waking a thread costs some 50 microseconds, so a grain should be at least that much work.
    """
    chunks = 1 if _thread_count == 1 else _CHUNKS_PER_THREAD * _thread_count
    size = grain * max(1, -(-count // (grain * chunks)))
    return parallel_map(lambda start: task(start, min(start + size, count)), range(0, count, size))
