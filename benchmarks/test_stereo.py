"""StereoMRF beside cv2.StereoSGBM, on the Aloe pair."""

import subprocess
import sys
import tracemalloc
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import pytest

from cvmatch import StereoMRF
from cvmatch.evaluation.stereo_protocol import grade, padded_sgbm
from cvmatch.evaluation.stereo_scenes import StereoScene, visibility
from cvmatch.io.images import read_image
from cvmatch.stereo.output import in_pixels
from cvmatch.stereo.views import shrink

DATA = Path(__file__).parents[1] / "data"
TIMES_SGBM = {"fast": 0.5, "graphcut": 10, "trws": 190, "bp": 190}
every_size = pytest.mark.parametrize("factor", [6, 3], ids=["213x185x40", "427x370x80"])

KITTI_SIZED = """
import sys, cv2, cvmatch

def bytes_of(name):
    return 1024 * int(open("/proc/self/status").read().split(name)[1].split()[0])

views = [cv2.resize(cv2.imread(name), (1242, 375), interpolation=cv2.INTER_AREA) for name in sys.argv[2:]]
matcher = cvmatch.StereoMRF.create(40, 128, sys.argv[1])
matcher.compute(views[0][:64, :400], views[1][:64, :400])  # loads the kernels
before = bytes_of("VmRSS:")
matcher.compute(*views)
print(bytes_of("VmHWM:") - before)
"""


@cache
def aloe(factor):
    return tuple(shrink(read_image(DATA / f"aloe{side}.jpg"), factor) for side in "LR")


def job(method, factor):
    left, right = aloe(factor)
    if method.startswith("sgbm"):
        mode = cv2.STEREO_SGBM_MODE_HH if method == "sgbm" else cv2.STEREO_SGBM_MODE_SGBM_3WAY
        return partial(padded_sgbm, left, right, 240 // factor, mode)
    matcher = StereoMRF.create(0, 240 // factor, method)
    matcher.compute(left[:48], right[:48])  # compiles
    return partial(matcher.compute, left, right)


@every_size
@pytest.mark.parametrize("method", ["sgbm", "sgbm 3-way", *TIMES_SGBM])
def test_compute(benchmark, method, factor):
    benchmark.group = f"stereo, Aloe at 1/{factor}"
    benchmark.pedantic(job(method, factor), rounds=1 if method in ("trws", "bp") else 5)


@pytest.mark.parametrize("method", TIMES_SGBM)
def test_compute_meets_its_target(seconds, method):
    assert seconds(job(method, 3)) <= TIMES_SGBM[method] * seconds(job("sgbm", 3))


@pytest.mark.parametrize("method", ["fast", "graphcut"])
def test_beats_sgbm_at_full_size(seconds, method):
    stored = read_image(DATA / "aloeGT.png")
    truth = np.where(stored > 0, stored, np.nan)
    scene = StereoScene("aloe", *aloe(1), truth, visibility(truth), 240)
    jobs = job(method, 1), job("sgbm", 1)
    (ours, peer), (taken, peer_taken) = (grade(scene, in_pixels(run(), 0)) for run in jobs), map(seconds, jobs)
    print(f"{method}: {ours}, {taken:.2f} s\nsgbm: {peer}, {peer_taken:.2f} s")
    assert ours["bad"] < peer["bad"] and taken <= TIMES_SGBM[method] * peer_taken


@pytest.mark.parametrize("method", ["trws", "bp"])
def test_an_iteration_is_linear_in_the_range(method):
    job(method, 3)  # compiles
    costs = []
    for levels in (64, 128):
        tracemalloc.start()
        ends = StereoMRF.create(0, levels, method, iterations=6).solve(*aloe(3)).seconds
        costs.append((np.diff(ends).min(), tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
    (seconds, memory), (doubled_seconds, doubled_memory) = costs
    print(f"{method}: time x {doubled_seconds / seconds:.2f}, memory x {doubled_memory / memory:.2f}")
    assert doubled_seconds <= 2.3 * seconds
    assert doubled_memory <= 2.3 * memory


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc; getrusage would count the parent's peak")
@pytest.mark.parametrize(("method", "limit"), [("fast", 150e6), ("graphcut", 300e6)])
def test_a_kitti_sized_pair_fits(method, limit):
    views = [DATA / "aloeL.jpg", DATA / "aloeR.jpg"]
    job(method, 6)  # compiling would set the peak
    added = int(subprocess.check_output([sys.executable, "-c", KITTI_SIZED, method, *views]))
    print(f"{method} adds {added / 1e6:.0f} MB to the process")
    assert added <= limit
