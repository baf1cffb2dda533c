"""StereoMRF beside cv2.StereoSGBM, on the Aloe pair."""

import subprocess
import sys
import tracemalloc
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

from cvmatch import StereoMRF
from cvmatch.evaluation.stereo_protocol import grade, padded_sgbm
from cvmatch.evaluation.stereo_scenes import StereoScene, visibility
from cvmatch.io.images import read_image
from cvmatch.stereo.output import in_pixels
from cvmatch.stereo.views import shrink

DATA = Path(__file__).parents[1] / "data"
TIMES_SGBM = {"graphcut": 60, "trws": 190, "bp": 190}
every_size = pytest.mark.parametrize("factor", [6, 3], ids=["213x185x40", "427x370x80"])

KITTI_SIZED = """
import sys, cv2, cvmatch
views = [cv2.resize(cv2.imread(name), (1242, 375), interpolation=cv2.INTER_AREA) for name in sys.argv[1:]]
cvmatch.StereoMRF.create(40, 128).compute(*views)
print(1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
"""


@cache
def aloe(factor):
    return tuple(shrink(read_image(DATA / f"aloe{side}.jpg"), factor) for side in "LR")


def job(method, factor):
    left, right = aloe(factor)
    if method == "sgbm":
        return partial(padded_sgbm, left, right, 240 // factor)
    matcher = StereoMRF.create(0, 240 // factor, method)
    matcher.compute(left[:8], right[:8])  # compiles
    return partial(matcher.compute, left, right)


@every_size
@pytest.mark.parametrize("method", ["sgbm", *TIMES_SGBM])
def test_compute(benchmark, method, factor):
    benchmark.group = f"stereo, Aloe at 1/{factor}"
    benchmark.pedantic(job(method, factor), rounds=5 if method == "sgbm" else 1)


@pytest.mark.parametrize("method", TIMES_SGBM)
def test_compute_meets_its_target(seconds, method):
    assert seconds(job(method, 3)) <= TIMES_SGBM[method] * seconds(job("sgbm", 3))


def test_graph_cuts_beat_sgbm_at_full_size(seconds):
    job("graphcut", 6)  # compiles
    stored, levels = read_image(DATA / "aloeGT.png"), 224
    truth = np.where(stored > 0, stored, np.nan)
    scene = StereoScene("aloe", *aloe(1), truth, visibility(truth), levels)
    sgbm, result = partial(padded_sgbm, *aloe(1), levels), StereoMRF.create(0, levels).solve(*aloe(1))
    ours, peer = (grade(scene, in_pixels(found, 0)) for found in (result.left, sgbm()))
    taken, peer_taken = result.seconds[-1], seconds(sgbm)
    print(f"graphcut: {ours}, {taken:.1f} s\nsgbm: {peer}, {peer_taken:.2f} s")
    assert ours["bad"] < peer["bad"] and taken <= TIMES_SGBM["graphcut"] * peer_taken


@pytest.mark.parametrize("method", TIMES_SGBM)
def test_an_iteration_is_linear_in_the_range(method):
    job(method, 3)  # compiles
    costs = []
    for levels in (64, 128):
        solve = partial(
            StereoMRF.create(0, levels, method, iterations=2 if method == "graphcut" else 6).solve, *aloe(3)
        )
        tracemalloc.start()
        ends = solve().seconds
        costs.append((np.diff(ends).min(), tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
    (seconds, memory), (doubled_seconds, doubled_memory) = costs
    print(f"{method}: time x {doubled_seconds / seconds:.2f}, memory x {doubled_memory / memory:.2f}")
    assert doubled_seconds <= 2.3 * seconds
    assert doubled_memory <= 2.3 * memory


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc; getrusage would count the parent's peak")
def test_graph_cuts_fit_a_kitti_sized_pair_in_a_gigabyte():
    views = [DATA / "aloeL.jpg", DATA / "aloeR.jpg"]
    peak = int(subprocess.check_output([sys.executable, "-c", KITTI_SIZED, *views]))
    print(f"peak memory of the process: {peak / 1e6:.0f} MB")
    assert peak <= 1e9
