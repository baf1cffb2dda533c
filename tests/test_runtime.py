"""Threads, forks, process pools, torch, Ctrl-C and other processors."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest

import cvmatch
from cvmatch.kernels.processor import has_feature

ROOT = Path(__file__).parents[1]
PIPELINES = {
    "oneway": lambda: (cvmatch.OneWayDescriptor.create(300), cvmatch.OneWayDescriptorMatcher.create()),
    "cnn": lambda: (cvmatch.CNN.create(600), cvmatch.BFMatcher.create()),
    "deepcd": lambda: (cvmatch.DeepCD.create(600), cvmatch.BFMatcher.create(cv2.NORM_HAMMING)),
    "deepcd-real": lambda: (cvmatch.DeepCD.create(600, "real"), cvmatch.DeepCDMatcher.create()),
    "sparse": lambda: (cvmatch.SparseCode.create(300), cvmatch.SparseCodeMatcher.create()),
}
# Large enough to use the thread pool.
MATCH_ROWS = """
import cv2, numpy as np, cvmatch
rows = np.random.default_rng(0).integers(0, 256, (2000, 32), np.uint8)
assert [m.trainIdx for m in cvmatch.BFMatcher(cv2.NORM_HAMMING).match(rows[::-1], rows)] == list(range(2000))[::-1]
"""
USE_TORCH = "import torch; assert (torch.ones(256, 256) @ torch.ones(256, 256)).mean() == 256\n"


def find(features, matcher, image):
    return matcher.knnSearch(features.detectAndCompute(image, None)[1])


def run_python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(params=PIPELINES)
def job(request, grey, threads):
    """The arguments of `find`, already used once on two threads, and its result."""
    threads(2)
    features, matcher = PIPELINES[request.param]()
    matcher.add([features.detectAndCompute(grey("box.png"), None)[1]])
    arguments = features, matcher, grey("box_in_scene.png")
    expected = find(*arguments)
    assert len(expected[0]) >= 300
    return arguments, expected


def test_one_object_serves_four_threads(job):
    arguments, expected = job
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: find(*arguments), range(12)))
    np.testing.assert_equal(results, [expected] * 12)


def test_searches_see_whole_images_while_another_thread_adds():
    images, matcher = np.random.default_rng(0).random((60, 50, 16), np.float32), cvmatch.BFMatcher()
    matcher.add(images[0])

    def count_rows(_):
        (found,) = matcher.radiusMatch(images[0, :1], 100)
        assert {(m.imgIdx, m.trainIdx) for m in found} == set(np.ndindex(len(found) // 50, 50))

    with ThreadPoolExecutor(4) as pool:
        searches = [(pool.submit(count_rows, None), matcher.add(rows))[0] for rows in images[1:]]
    for search in searches:
        search.result()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_uses_its_parents_objects(job):
    arguments, expected = job
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_equal(find(*arguments), expected), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_objects_pickle_into_a_process_pool(job):
    (features, matcher, image), expected = job
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        rows = pool.submit(features.computeFrames, image, features.detectFrames(image)).result()
        np.testing.assert_equal(pool.submit(matcher.knnSearch, rows).result(), expected)


@pytest.mark.parametrize("torch_first", [True, False])
def test_torch_can_be_imported_before_or_after(data, torch_first):
    pytest.importorskip("torch")
    ours = MATCH_ROWS + "assert len(cvmatch.CNN(100).detectAndCompute(cv2.imread('box.png'), None)[1]) == 100\n"
    run_python("-c", USE_TORCH + ours + USE_TORCH if torch_first else ours + USE_TORCH + ours, cwd=data)


@pytest.mark.skipif(sys.platform == "win32", reason="uses a POSIX timer")
@pytest.mark.parametrize("again", [0, 0.002])
def test_a_script_ends_cleanly_after_ctrl_c(data, again):
    program = f"""
import atexit, signal, threading
atexit.register(lambda: (features.detect(image), print(threading.active_count())))
import cv2, cvmatch
cvmatch.setNumThreads(4)
image, features, presses = cv2.imread("graf1.png"), cvmatch.CNN(1000, "accurate"), iter(range(2))
features.detectAndCompute(image, None)
signal.signal(signal.SIGALRM, lambda *_: next(presses, None) is None or signal.default_int_handler(*_))
try:
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05, {again})
        while True:
            features.detectAndCompute(image, None)
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
except KeyboardInterrupt:
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
"""
    assert run_python("-c", program, cwd=data).stdout == "1\n"


def test_features_that_numba_masks_are_not_used():
    floats = "rows = rows.astype('f4'); assert cvmatch.BFMatcher().match(rows[7:8], rows)[0].trainIdx == 7\n"
    narrow = "assert cvmatch.kernels.simd.LANES == 4\n"
    run_python("-c", MATCH_ROWS + floats + narrow, env=os.environ | {"NUMBA_ENABLE_AVX": "0"})


@pytest.mark.parametrize(
    ("processor", "features"),
    [("generic", ""), ("haswell", "+ssse3,+sse4.1,+sse4.2,+avx,+avx2,+fma")],
    ids=["generic", "avx2"],
)
def test_search_is_right_on_other_processors(processor, features):
    if features and not has_feature("avx2"):
        pytest.skip("needs AVX2")
    environment = os.environ | {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features}
    run_python("-m", "pytest", "-q", "tests/matching/test_exact.py", "-k", "not Tiled", cwd=ROOT, env=environment)


def test_a_kernel_returns_arrays_without_running_python_code_that_ctrl_c_could_land_in():
    program = """
import sys, numpy as np
from cvmatch.kernels.jit import kernel
pair, calls = kernel(lambda count: (np.zeros(count), count)), []
pair(1)
sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
pair(1)
sys.setprofile(None)
print(calls)
"""
    assert run_python("-c", program).stdout == "['<lambda>']\n"  # the kernel itself
