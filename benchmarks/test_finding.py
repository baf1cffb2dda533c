"""findTarget beside OpenCV's tutorial: SIFT, a ratio test and MAGSAC."""

import cv2
import numpy as np
import pytest

import cvmatch

CASES = "box", "graffiti", "absent", "crop of 12 megapixels"


def with_sift(target, scene):
    sift = cv2.SIFT.create(8000)
    (first, own), (second, seen) = (sift.detectAndCompute(image, None) for image in (target, scene))
    good = [a for a, b in cv2.BFMatcher().knnMatch(own, seen, 2) if a.distance < 0.8 * b.distance]
    if len(good) < 12:
        return None
    points = [first[m.queryIdx].pt for m in good], [second[m.trainIdx].pt for m in good]
    return cv2.findHomography(*np.float32(points), cv2.USAC_MAGSAC, 3.0, maxIters=10000)[0]


@pytest.fixture(scope="module")
def pairs(grey):
    cvmatch.warmup("finding")
    large = cv2.resize(grey("building.jpg"), (4000, 3000))
    large[2000:2640, 700:1500] = grey("graf1.png")
    images = [
        (grey("box.png"), grey("box_in_scene.png")),
        (grey("graf1.png"), grey("graf3.png")),
        (grey("box.png"), cv2.resize(grey("leuvenA.jpg"), (640, 480), interpolation=cv2.INTER_AREA)),
        (large[2100:2400, 900:1200].copy(), large),
    ]
    return dict(zip(CASES, images, strict=True))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("find", [cvmatch.findTarget, with_sift], ids=["cvmatch findTarget", "cv2 SIFT"])
def test_one_pair(benchmark, pairs, case, find):
    benchmark.group = f"finding: {case}"
    benchmark(find, *pairs[case])


@pytest.mark.parametrize(("case", "ratio"), list(zip(CASES, (0.35, 0.35, 3, 0.1), strict=True)))
def test_the_time_against_sift(pairs, seconds, case, ratio):
    assert cvmatch.findTarget(*pairs[case]).found == (case != "absent")
    assert seconds(lambda: cvmatch.findTarget(*pairs[case])) <= ratio * seconds(lambda: with_sift(*pairs[case]))
