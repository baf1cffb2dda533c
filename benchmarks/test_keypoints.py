"""Where keypoints land under known warps, and what finding them costs. Run it as a script for the manual's table."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import cvmatch

PHOTOS = "graf1.png", "building.jpg", "leuvenA.jpg", "aloeL.jpg"
SIZE, WARPS = (640, 480), 6
RIGHT = 3.0  # pixels


def photo(name):
    return cv2.resize(cv2.imread(str(Path(__file__).parents[1] / "data" / name), 0), SIZE, interpolation=cv2.INTER_AREA)


def random_warp(random):
    """Any turn, a zoom of up to 1.25 either way, and corners that move by up to 30 px."""
    corners = np.float32([[0, 0], [SIZE[0], 0], SIZE, [0, SIZE[1]]])
    turn = cv2.getRotationMatrix2D(np.divide(SIZE, 2), random.uniform(0, 360), 1.25 ** random.uniform(-1, 1))
    moved = cv2.transform(corners[None], turn)[0] + random.uniform(-30, 30, (4, 2))
    return cv2.getPerspectiveTransform(corners, np.float32(moved))


def errors(features):
    """The pixels by which each right mutual match misses the truth, between photographs and noisy warps of them."""
    random, matcher, found = np.random.default_rng(0), cv2.BFMatcher(features.defaultNorm(), True), []
    for image in map(photo, PHOTOS):
        keypoints, descriptors = features.detectAndCompute(image, None)
        for warp in (random_warp(random) for _ in range(WARPS)):
            view = cv2.warpPerspective(image, warp, SIZE, flags=cv2.INTER_CUBIC) + random.normal(0, 2, image.shape)
            seen, others = features.detectAndCompute(view.clip(0, 255).round().astype(np.uint8), None)
            pairs = np.array([(match.queryIdx, match.trainIdx) for match in matcher.match(descriptors, others)])
            expected = cv2.perspectiveTransform(cv2.KeyPoint.convert(keypoints)[None], warp)[0]
            found.append(np.linalg.norm(expected[pairs[:, 0]] - cv2.KeyPoint.convert(seen)[pairs[:, 1]], axis=1))
    misses = np.concatenate(found)
    return misses[misses < RIGHT]


def rms(values):
    return float(np.sqrt(np.mean(values**2)))


def detection(method):
    detector, image = {"cvmatch": cvmatch.Detector, "cv2 ORB": cv2.ORB}[method].create(1000), photo("leuvenA.jpg")
    detector.detect(image)
    return lambda: detector.detect(image)


def test_keypoints_land_within_a_third_of_a_pixel():
    assert rms(errors(cvmatch.DeepCD.create(1000))) <= 0.35


@pytest.mark.parametrize("method", ["cvmatch", "cv2 ORB"])
def test_detection(benchmark, method):
    benchmark.group = "1000 keypoints of 640 x 480"
    benchmark(detection(method))


def test_quicker_than_orb(seconds):
    assert seconds(detection("cvmatch")) <= seconds(detection("cv2 ORB"))


if __name__ == "__main__":
    print("| | Right matches | Median error, px | RMS error, px |\n|---|--:|--:|--:|")
    sift = cv2.SIFT.create(1000, enable_precise_upscale=True)
    for name, features in {"ORB": cv2.ORB.create(1000), "SIFT": sift, "`DeepCD`": cvmatch.DeepCD.create(1000)}.items():
        misses = errors(features)
        print(f"| {name} | {len(misses) / len(PHOTOS) / WARPS:.0f} | {np.median(misses):.2f} | {rms(misses):.2f} |")
