"""The detector's targets for accuracy and speed."""

import cv2
import pytest

import cvmatch
from benchmarks.accuracy.keypoints import grade, photo


def detection(method):
    detector, image = {"cvmatch": cvmatch.Detector, "cv2 ORB": cv2.ORB}[method].create(1000), photo("leuvenA.jpg")
    detector.detect(image)
    return lambda: detector.detect(image)


def test_keypoints_land_within_a_third_of_a_pixel():
    assert grade(cvmatch.DeepCD.create(1000))["RMS px"] <= 0.35


@pytest.mark.parametrize("method", ["cvmatch", "cv2 ORB"])
def test_detection(benchmark, method):
    benchmark.group = "1000 keypoints of 640 x 480"
    benchmark(detection(method))


def test_quicker_than_orb(seconds):
    assert seconds(detection("cvmatch")) <= seconds(detection("cv2 ORB"))
