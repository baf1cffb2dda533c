import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvmatch
from cvmatch.kernels.products import RightFactor
from cvmatch.kernels.threads import parallel_map, parallel_ranges


@given(count=st.integers(0, 500), grain=st.integers(1, 70), workers=st.integers(0, 5))
def test_ranges_cover_everything_once_in_order(threads, count, grain, workers):
    threads(workers)
    ranges = parallel_ranges(range, count, grain)
    assert [item for some in ranges for item in some] == list(range(count))
    assert all(some.start % grain == 0 for some in ranges)


def test_tasks_really_run_side_by_side(threads):
    threads(3)
    meeting = threading.Barrier(3, timeout=30)
    assert sorted(parallel_map(lambda _: meeting.wait(), range(3))) == [0, 1, 2]


def test_nested_calls_finish_and_failures_reach_the_caller(threads):
    threads(2)
    assert parallel_map(lambda n: sum(parallel_map(abs, range(n))), range(6)) == [0, 0, 1, 3, 6, 10]
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda n: 1 / n, [3, 2, 0, 1])
    with pytest.raises(cvmatch.error, match="nthreads"):
        threads("many")


@given(rows=st.integers(0, 20), depth=st.integers(1, 50), width=st.integers(1, 80))
def test_products_match_numpy_whatever_the_batch(rows, depth, width):
    rng = np.random.default_rng(rows)
    left, right = rng.normal(size=(rows, depth)), rng.normal(size=(depth, width))
    factor = RightFactor(right)
    np.testing.assert_allclose(factor.times(left), left @ right, atol=1e-4)
    np.testing.assert_array_equal(factor.times(left[1:]), factor.times(left)[1:])


def test_no_task_outlives_an_interrupted_call(threads):
    threads(2)
    started, finished = threading.Event(), []

    def task(_):
        if threading.current_thread() is threading.main_thread():
            started.wait(30)
            raise KeyboardInterrupt
        started.set()
        time.sleep(0.2)
        finished.append(True)

    with pytest.raises(KeyboardInterrupt):
        parallel_map(task, range(9))
    assert finished


def test_the_caller_works_alone_where_no_thread_can_start(threads, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    threads(64)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert parallel_map(abs, range(64)) == list(range(64))
