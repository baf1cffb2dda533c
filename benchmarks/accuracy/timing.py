"""Timing jobs side by side."""

import sys
import time
import timeit
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from statistics import median
from typing import Any

import cv2

import cvmatch


def race(jobs: Mapping[str, Callable[[], object]], rounds: int = 4, repeats: int = 5) -> dict[str, float]:
    """Each job's milliseconds: the best of several rounds' medians. The jobs take turns, since machines drift."""
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(rounds):
        for name, job in jobs.items():
            time.sleep(0.1)  # the last library's workers stop spinning
            job()
            best[name] = min(best[name], 1e3 * median(timeit.repeat(job, number=1, repeat=repeats)))
    return best


def timed(seconds: list[float], job: Callable[..., Any], *arguments: Any) -> Any:
    """The job's result. Its time is appended to `seconds`."""
    start = time.perf_counter()
    result = job(*arguments)
    seconds.append(time.perf_counter() - start)
    return result


@contextmanager
def one_thread() -> Iterator[None]:
    switches = [(library.getNumThreads, library.setNumThreads) for library in (cv2, cvmatch)]
    if torch := sys.modules.get("torch"):
        switches.append((torch.get_num_threads, torch.set_num_threads))
    with ExitStack() as stack:
        for get, put in switches:
            stack.callback(put, get())
            put(1)
        yield
