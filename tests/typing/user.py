"""A user's program, for mypy with only the package installed. Each ignore comment must be needed."""

from typing import Any

import cv2
from numpy.typing import NDArray
from typing_extensions import assert_type

import cvmatch

KeyPoints = tuple[cv2.KeyPoint, ...]
Matches = tuple[cv2.DMatch, ...]
Matrix = NDArray[Any]

image = cv2.imread("box.png")
features = assert_type(cvmatch.DeepCD.create(1000, mode="compact", scaleFactor=1.2, nlevels=8), cvmatch.DeepCD)
assert_type(cvmatch.CNN_create(1000, "accurate", upright=True, detector=cv2.ORB.create()), cvmatch.CNN)
assert_type(cvmatch.DeepCD.create(1000, 1.2, 8), cvmatch.DeepCD)
assert_type(cvmatch.CNN.load("features.npz"), cvmatch.CNN)
assert_type(features.detect(image), KeyPoints)
assert_type(features.detect([image, image]), tuple[KeyPoints, ...])
keypoints, descriptors = assert_type(features.detectAndCompute(image, None), tuple[KeyPoints, Matrix])
assert_type(features.compute(cvmatch.Pyramid(image), keypoints), tuple[KeyPoints, Matrix])
assert_type(cvmatch.Detector.create(500).detectArrays(image).points, Matrix)

matcher = assert_type(cvmatch.BFMatcher.create(cv2.NORM_HAMMING), cvmatch.BFMatcher)
assert_type(matcher.match(descriptors, descriptors), Matches)
assert_type(matcher.knnMatch(descriptors, descriptors, k=2), tuple[Matches, ...])
assert_type(matcher.knnMatch(descriptors, 2), tuple[Matches, ...])
assert_type(matcher.radiusMatch(descriptors, maxDistance=60), tuple[Matches, ...])
assert_type(matcher.matchArrays(descriptors, descriptors, ratio=0.9), tuple[Matrix, Matrix])
assert_type(cvmatch.OneWayDescriptorMatcher.create().matchWithPose(image, keypoints), tuple[cvmatch.PoseMatch, ...])
assert_type(cvmatch.PlanarTracker.create().update(image), tuple[bool, tuple[int, int, int, int]])
assert_type(cvmatch.findTarget("box.png", image).found, bool)

matcher.knnMatch(descriptors, descriptors, kk=2)  # type: ignore[call-overload]
matcher.knnMatch(descriptors, descriptors)  # type: ignore[call-overload]
features.detect("box.png")  # type: ignore[arg-type]
cvmatch.DeepCD.create(mode="binry")  # type: ignore[arg-type]
cvmatch.DeepCD_create(1000, "binry")  # type: ignore[arg-type]
cvmatch.CNN.create(nLevels=8)  # type: ignore[call-arg]
cvmatch.StereoMRF.create(method="graphcuts")  # type: ignore[arg-type]
