"""Every call, on one thread and two, and held to AVX2

Each row gives a call's milliseconds, and then how many times as long its peer takes in the same run. The peer, in
brackets, is OpenCV's or FAISS's quickest way to do the job, and often a less accurate one. Small inputs are 320 x 240
with 300 keypoints, and large ones 1280 x 720 with 2000, all mosaics of the sample images. The AVX2 columns are for one
thread, with every library held to those instructions. Commands are timed once the process has started.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit
from typing import Any

import cv2
import faiss
import numpy as np

import cvmatch
from benchmarks.accuracy.tables import Table, Wanted
from benchmarks.test_overview import picture
from benchmarks.test_points import Klt
from cvmatch.cli.main import main
from cvmatch.kernels.processor import has_feature

Job = Callable[[], object]
Case = tuple[str, Job, Job | None]  # the row's name, our job and the peer's
SIZES = {"Small": ((320, 240), 300), "Large": ((1280, 720), 2000)}
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+ssse3,+sse4.1,+sse4.2,+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+f16c",
    "OPENCV_CPU_DISABLE": "AVX512F,AVX512-SKX,AVX512-ICL,AVX512-COMMON,AVX512-CLX,AVX512-CNL",
    "OPENCV_IPP": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
}
COMMANDS = (
    "match frames/0.png frames/3.png -o {}.png",
    "track frames --roi 60,40,160,140 --no-window --csv {}.csv",
    "points frames --no-window --csv {}.csv",
    "search frames frames/3.png",
    "stereo frames/0.png right.png -o {}.png",
    "export colmap frames {}.db",
)
_ENOUGH = 0.12  # seconds of timing for each job


class Scene:
    """Six views of a mosaic that turns a little, and a right view of the first."""

    def __init__(self, size: tuple[int, int], budget: int) -> None:
        self.size, self.budget, self.image = size, budget, picture(size)
        turns = [cv2.getRotationMatrix2D((size[0] / 3, size[1] / 2), 0.5 * n, 1 + 0.004 * n) for n in range(6)]
        self.frames = [cv2.warpAffine(self.image, turn, size, borderMode=cv2.BORDER_REFLECT) for turn in turns]
        self.other, self.right = self.frames[3], np.roll(self.image, -size[0] // 40, axis=1)
        self.orb, self.sift = cv2.ORB.create(budget), cv2.SIFT.create(budget)

    def both(self, features: Any) -> list[tuple[Any, np.ndarray]]:
        return [features.detectAndCompute(image, None) for image in (self.image, self.other)]

    def playing(self, update: Callable[[np.ndarray], object]) -> Job:
        frames = cycle([*self.frames, *self.frames[-2:0:-1]])
        return lambda: update(next(frames))

    def finder(self, features: Any, target: np.ndarray) -> Job:
        """The usual way to find a picture whose features are known."""
        (keypoints, rows), matcher = features.detectAndCompute(target, None), cv2.BFMatcher(features.defaultNorm())

        def find() -> object:
            seen, others = features.detectAndCompute(self.other, None)
            good = [m for m, n in matcher.knnMatch(rows, others, 2) if m.distance < 0.8 * n.distance]
            points = np.float32([(keypoints[m.queryIdx].pt, seen[m.trainIdx].pt) for m in good])
            return cv2.findHomography(points[:, 0], points[:, 1], cv2.USAC_MAGSAC)

        return find


def features(scene: Scene) -> Iterator[Case]:
    image, orb, sift, budget = scene.image, scene.orb, scene.sift, scene.budget
    for name, ours, peer in (
        ("DeepCD (ORB)", cvmatch.DeepCD(budget), orb),
        ("CNN (ORB)", cvmatch.CNN(budget), orb),
        ("CNN upright (ORB)", cvmatch.CNN(budget, upright=True), orb),
        ("CNN accurate (SIFT)", cvmatch.CNN(budget, "accurate"), sift),
        ("CNN accurate upright (SIFT)", cvmatch.CNN(budget, "accurate", upright=True), sift),
        ("OneWayDescriptor (SIFT)", cvmatch.OneWayDescriptor(budget), sift),
        ("SparseCode (SIFT)", cvmatch.SparseCode(budget), sift),
    ):
        yield name, partial(ours.detectAndCompute, image, None), partial(peer.detectAndCompute, image, None)
    ours = cvmatch.DeepCD(budget)
    yield "Detector.detect (ORB)", partial(ours.detect, image), partial(orb.detect, image)
    yield "DeepCD.compute (ORB)", *(partial(one.compute, image, one.detect(image)) for one in (ours, orb))


def matchers(scene: Scene) -> Iterator[Case]:
    (first, bits), (second, other_bits) = scene.both(cvmatch.DeepCD(scene.budget))
    for kind, norm, search, pair in (
        ("256 bits", cv2.NORM_HAMMING, faiss.knn_hamming, [rows for _, rows in scene.both(scene.orb)]),
        ("128 floats", cv2.NORM_L2, faiss.knn, [rows for _, rows in scene.both(cvmatch.CNN(scene.budget))]),
    ):
        ours, peer, few = cvmatch.BFMatcher(norm), cv2.BFMatcher(norm), [rows[:10] for rows in pair]
        yield f"knnSearch, {kind} (FAISS)", partial(ours.knnSearch, *pair, 2), partial(search, *pair, 2)
        yield f"knnMatch, {kind} (cv2)", partial(ours.knnMatch, *pair, 2), partial(peer.knnMatch, *pair, 2)
        if scene.budget < 1000:
            yield f"knnSearch, 10 x 10 of {kind} (cv2)", partial(ours.knnSearch, *few), partial(peer.knnMatch, *few, 2)
            yield f"knnMatch, 10 x 10 of {kind} (cv2)", *(partial(one.knnMatch, *few, 2) for one in (ours, peer))
    ours, mutual = cvmatch.BFMatcher(cv2.NORM_HAMMING), cv2.BFMatcher(cv2.NORM_HAMMING, True)
    peer_job, guide = partial(mutual.match, bits, other_bits), {"queryPoints": first, "trainPoints": second}
    yield "matchArrays (cv2, cross-checked)", partial(ours.matchArrays, bits, other_bits), peer_job
    yield "matchArrays, guided (the same)", partial(ours.matchArrays, bits, other_bits, radius=20, **guide), peer_job
    yield "DeepCDMatcher (the same)", partial(cvmatch.DeepCDMatcher().matchArrays, bits, other_bits), peer_job
    plain = cv2.BFMatcher(cv2.NORM_HAMMING)
    yield "radiusMatch (cv2)", *(partial(one.radiusMatch, bits, other_bits, 100) for one in (ours, plain))
    codes = [rows for _, rows in scene.both(cvmatch.SparseCode(scene.budget))]
    yield "SparseCodeMatcher", partial(cvmatch.SparseCodeMatcher().matchArrays, *codes), None
    found = cvmatch.computeImageFeatures(cvmatch.CNN(scene.budget), [scene.image, scene.other])
    stitchers = cvmatch.StitchingMatcher(), cv2.detail.BestOf2NearestMatcher()
    yield "StitchingMatcher (cv2.detail)", *(partial(one.apply2, found) for one in stitchers)
    pairs, corners = ours.matchArrays(bits, other_bits)[0], cv2.KeyPoint.convert(first)
    views = scene.image, scene.other
    flow = partial(cv2.calcOpticalFlowPyrLK, *views, corners[pairs[:, 0]], None)
    yield "refineMatches (cv2's flow)", partial(cvmatch.refineMatches, views[0], first, views[1], second, pairs), flow
    flows = cvmatch.calcOpticalFlowPyrLK, cv2.calcOpticalFlowPyrLK
    yield "calcOpticalFlowPyrLK (cv2)", *(partial(one, *views, corners, None) for one in flows)


def followers(scene: Scene) -> Iterator[Case]:
    (width, height), image = scene.size, scene.image
    target = image[height // 6 : -height // 6, width // 6 : -width // 6].copy()
    by_sift, by_orb = scene.finder(scene.sift, target), scene.finder(scene.orb, target)
    describe = partial(scene.sift.detectAndCompute, target, None)
    yield "findTarget (SIFT)", partial(cvmatch.findTarget, target, scene.other), lambda: (describe(), by_sift())
    detector, one_way = cvmatch.Detector(scene.budget), cvmatch.OneWayDescriptorMatcher()
    one_way.addImages(target, detector.detect(target))
    yield "matchWithPose (SIFT)", lambda: one_way.matchWithPose(scene.other, detector.detect(scene.other)), by_sift
    planar = cvmatch.PlanarTracker()
    yield "PlanarTracker.setTarget (SIFT)", partial(planar.setTarget, target), describe
    planar.setTarget(target)
    yield "PlanarTracker.update (ORB)", scene.playing(planar.update), by_orb
    points, klt = cvmatch.PointTracker(scene.budget // 2), Klt(scene.budget // 2)
    yield "PointTracker.update (KLT)", scene.playing(points.update), scene.playing(klt.update)
    yield "PointTracker.describe", points.describe, None
    points.update(image)
    across = partial(cv2.calcOpticalFlowPyrLK, image, scene.right, points.getTracks().points, None)
    yield "computeDisparities (cv2's flow)", partial(points.computeDisparities, scene.right), across
    stored, query = scene.both(cvmatch.DeepCD(scene.budget))
    database, random = cvmatch.ImageDatabase(), np.random.default_rng(0)
    others = [stored[1][:, random.permutation(64)] for _ in range(200)]
    for rows in stored[1], *others:
        database.add(stored[0], rows)
    yield "ImageDatabase.query, of 200", partial(database.query, *query, 1), None
    strangers = cycle(others)
    yield "ImageDatabase.add", lambda: database.add(stored[0], next(strangers) ^ random.integers(256, dtype="u1")), None


def geometry(scene: Scene) -> Iterator[Case]:
    (width, height), pair, reach = scene.size, (scene.image, scene.right), 16 * (scene.size[0] // 160)
    sgbm = cv2.StereoSGBM.create(0, reach, 5, 200, 800, mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY)
    for method in "fast", "graphcut":
        ours = cvmatch.StereoMRF(0, reach, method)
        yield f"StereoMRF, {method} (SGBM 3-way)", partial(ours.compute, *pair), partial(sgbm.compute, *pair)
    yield "estimateDisparityRange", partial(cvmatch.estimateDisparityRange, *pair), None
    matrix, lens = np.array([[width, 0, width / 2], [0, width, height / 2], [0, 0, 1]]), np.array([-0.2, 0.05, 0, 0])
    camera, still = cvmatch.Camera(matrix, lens, scene.size), np.zeros(3)
    pixels = np.random.default_rng(0).uniform(0, scene.size, (scene.budget, 2))
    rays = camera.unprojectPoints(pixels)
    undistort = partial(cv2.undistortPoints, pixels[:, None], matrix, lens, None, None, matrix)
    yield "Camera.undistortPoints (cv2)", partial(camera.undistortPoints, pixels), undistort
    project = partial(cv2.projectPoints, rays, still, still, matrix, lens)
    yield "Camera.projectPoints (cv2)", partial(camera.projectPoints, rays), project
    maps = cv2.initUndistortRectifyMap(matrix, lens, None, matrix, scene.size, cv2.CV_16SC2)
    rectify = partial(cvmatch.StereoRectifier(camera, camera, np.eye(3), [-0.1, 0, 0]).rectify, *pair)
    yield "StereoRectifier.rectify (cv2.remap)", rectify, lambda: [cv2.remap(v, *maps, cv2.INTER_CUBIC) for v in pair]


def files(scene: Scene) -> Iterator[Case]:
    """It writes into the working folder."""
    for name, image in {"right": scene.right, **{f"frames/{n}": one for n, one in enumerate(scene.frames)}}.items():
        cvmatch.io.writeImage(f"{name}.png", image)
    yield "io.readImage (cv2.imread)", partial(cvmatch.io.readImage, "right.png"), partial(cv2.imread, "right.png", -1)
    names = count()

    def run(command: str) -> None:
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            main(command.format(next(names)).split(), standalone_mode=False)

    for command in COMMANDS:
        yield f"cvmatch {command.split(' frames')[0]}", partial(run, command), None


def milliseconds(job: Job) -> float:
    """The median, once it has run."""
    job()
    times = [timeit(job, number=1)]
    while sum(times) < _ENOUGH and len(times) < 200:
        times.append(timeit(job, number=1))
    return 1e3 * float(np.median(times))


def time_all(threads: int) -> Table:
    cv2.setNumThreads(threads), cvmatch.setNumThreads(threads), faiss.omp_set_num_threads(threads)
    table: Table = {}
    home = Path.cwd()
    for title, size in SIZES.items():
        with TemporaryDirectory() as folder:
            os.chdir(folder)
            scene = Scene(*size)
            for part in features, matchers, followers, geometry, files:
                for name, ours, peer in part(scene):
                    table[f"{title}: {name}"] = row = {"ms": milliseconds(ours)}
                    if peer:
                        row["peer"] = milliseconds(peer) / row["ms"]
            os.chdir(home)
    return table


def measure(data: Path, wanted: Wanted) -> Table:
    setups = {"1 thread": (1, {}), "2 threads": (2, {})} | ({"AVX2": (1, AVX2)} if has_feature("avx512f") else {})
    table: Table = {}
    for setup, (threads, limits) in setups.items():
        command = [sys.executable, "-m", __name__, str(threads)]
        printed = subprocess.check_output(command, cwd=Path(__file__).parents[1], env=os.environ | limits)
        for name, row in json.loads(printed).items():
            table.setdefault(name, {}).update({f"{setup}, {column}": value for column, value in row.items()})
    return {name: row for name, row in table.items() if wanted(name)}


if __name__ == "__main__":
    print(json.dumps(time_all(int(sys.argv[1]))))
