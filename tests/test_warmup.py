"""Each part is warmed in a new process, where no other test has loaded its kernels, and then used in every way."""

import pickle
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import cvmatch
from cvmatch.kernels.cache import KernelCache

DATA = Path(__file__).parents[1] / "data"
BOX, SCENE = (cv2.imread(str(DATA / name), cv2.IMREAD_GRAYSCALE) for name in ("box.png", "box_in_scene.png"))


def forms(image):
    deep = image.astype(np.uint16) * 15 + np.arange(image.shape[1], dtype=np.uint16) % 7
    return image, np.dstack([image, image, image // 2]), deep, np.float32(deep), np.pad(image, 40), image // 12


def describe(create, **options):
    for image in forms(BOX):
        create(100, **options).detectAndCompute(image, image if image.ndim == 2 else None)
    for more in ({"spread": True}, {"upright": True}, {"detector": cv2.GFTTDetector.create()}):
        features = create(100, **options, **more)
        features.compute(BOX, features.detect(BOX))
    return [create(400, **options).detectAndCompute(image, None) for image in (BOX, SCENE)]


def search(matcher, described, convert=np.asarray):
    (first, query), (second, train) = ((keypoints, convert(rows)) for keypoints, rows in described)
    for mask in (None, np.tri(len(query), len(train), dtype=bool), np.eye(len(query), len(train), dtype=np.uint8)):
        matcher.match(query, train, mask)
        matcher.knnMatch(query, train, 3, mask)
        matcher.radiusMatch(query, train, 0.1, mask)
        for mutual in (True, False):
            matcher.matchArrays(query, train, mutual=mutual, mask=mask)
        for more in ({}, {"fundamental": [[0, 0, 0], [0, 0, -1], [0, 1, 0]]}):
            matcher.matchArrays(query, train, mask=mask, queryPoints=first, trainPoints=second, radius=30, **more)
    for rows in (train, train[:3]):
        matcher.add([rows])
        matcher.knnSearch(query[:1])


def use_features():
    floats, bits = describe(cvmatch.CNN), describe(cvmatch.DeepCD)
    for norm in (cv2.NORM_L1, cv2.NORM_L2, cv2.NORM_HAMMING, cv2.NORM_HAMMING2):
        search(cvmatch.BFMatcher(norm), bits)
    search(cvmatch.BFMatcher(), floats, np.float64)


def use_fused():
    for mode in ("binary", "real"):
        described = describe(cvmatch.DeepCD, mode=mode)
        for shortlist in (None, 8):
            search(cvmatch.DeepCDMatcher(shortlist=shortlist), described)


def use_sparse():
    search(cvmatch.SparseCodeMatcher(), describe(cvmatch.SparseCode))


def use_oneway():
    described = describe(cvmatch.OneWayDescriptor)
    search(cvmatch.OneWayDescriptorMatcher(), described)
    for box, scene in zip(forms(BOX), forms(SCENE), strict=True):
        matcher, base = cvmatch.OneWayDescriptorMatcher(), cvmatch.OneWayDescriptorBase()
        matcher.addImages(box, described[0][0])
        matcher.matchWithPose(scene, described[1][0])
        matcher.matchImage(scene, described[1][0])
    base.createDescriptorsFromImage(BOX, described[0][0])
    base.findDescriptor(SCENE, described[1][0])


def use_finding():
    for box, scene in zip(forms(BOX), forms(SCENE), strict=True):
        cvmatch.drawTarget(box, scene, cvmatch.findTarget(box, scene))
    cvmatch.findTarget(BOX[50:90, 50:90], SCENE, sceneMask=SCENE > 9)
    cvmatch.findTarget(BOX[::-1], cv2.resize(SCENE, None, fx=3, fy=3), targetMask=BOX > 9)


def use_tracking():
    for box, scene in zip(forms(BOX), forms(SCENE), strict=True):
        tracker = cvmatch.PlanarTracker()
        tracker.setTarget(box)
        for frame in (scene, np.roll(scene, 25, axis=1), scene[::-1], cv2.resize(scene, None, fx=3, fy=3)):
            tracker.update(frame)
        tracker.getPose(cvmatch.Camera.guess(*scene.shape[1::-1]))
        tracker.getPose(cvmatch.Camera([[500, 0, 250], [0, 500, 190], [0, 0, 1]], [-0.1, 0, 0, 0]))
        tracker.init(scene, (100, 160, 150, 130))
        tracker.update(scene)


def use_points():
    for box, scene in zip(forms(BOX), forms(SCENE), strict=True):
        tracker, moved = cvmatch.PointTracker(), np.roll(scene, 25, axis=1)
        for frame in (scene, moved, scene[::-1], scene * 0, box, scene):
            tracker.update(frame, frame if frame.ndim == 2 else None, predicted=tracker.getTracks().points + 2)
        tracks = tracker.update(moved)
        tracker.computeDisparities(scene, 0, 40)
        cvmatch.calcOpticalFlowPyrLK(moved, scene, tracks.points[:, None], None, winSize=(9, 15), flags=8)
        keypoints = tracker.describe()[0]
        cvmatch.refineMatches(moved, keypoints, scene, tracks.points - [25, 0], np.indices((9, 9)).reshape(2, -1).T)


def use_retrieval():
    for create in cvmatch.CNN, cvmatch.DeepCD:
        database, (box, scene) = cvmatch.ImageDatabase(), describe(create)
        for _ in range(100):
            database.add(*box)
        database.remove(0)
        pickle.loads(pickle.dumps(database)).query(*scene, exclude=[1])


def use_stereo():
    for view in forms(BOX[60:100, 60:160]):
        for method in ("graphcut", "fast", "trws", "bp"):
            for occlusions in (True, False):
                matcher = cvmatch.StereoMRF(0, 8, method, occlusions, iterations=1, speckleWindowSize=9)
                matcher.solve(view, np.roll(view, -3, axis=1))


USES = {name.removeprefix("use_"): use for name, use in dict(globals()).items() if name.startswith("use_")}


@pytest.mark.parametrize("part", USES)
def test_nothing_is_left_to_compile_after_warmup(part):
    program = f"from tests.test_warmup import print_late_kernels; print_late_kernels({part!r})"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=DATA.parent, text=True) == ""


def print_late_kernels(part):
    def load(cache, signature, context, original=KernelCache.load_overload):
        print(cache._function.__module__, cache._function.__name__, signature)
        return original(cache, signature, context)

    cvmatch.warmup(part)
    KernelCache.load_overload = load
    USES[part]()


def test_parts_are_chosen_by_name():
    with pytest.raises(cvmatch.error, match="'stereo'"):
        cvmatch.warmup("depth")
