"""ORB's and SIFT's arguments and keypoints."""

import cv2
import numpy as np
import pytest

import cvmatch

pytestmark = pytest.mark.contract
KINDS = [cvmatch.Detector, cvmatch.CNN, cvmatch.DeepCD, cvmatch.SparseCode, cvmatch.OneWayDescriptor]
ORB = {"ScaleFactor": 1.25, "NLevels": 6, "EdgeThreshold": 19, "FirstLevel": 1, "WTA_K": 3, "ScoreType": 1}
ORB |= {"PatchSize": 21, "FastThreshold": 12}
SIFT = {"NOctaveLayers": 4, "ContrastThreshold": 0.03, "EdgeThreshold": 7.5, "Sigma": 2.0}


@pytest.fixture(scope="module")
def building(grey):
    return grey("building.jpg")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("values", [ORB, SIFT], ids=["ORB", "SIFT"])
def test_positions_keywords_and_setters_agree(kind, values, grey):
    keywords = {name if name == "WTA_K" else name[0].lower() + name[1:]: value for name, value in values.items()}
    keywords = {name.replace("nLevels", "nlevels"): value for name, value in keywords.items()}
    made, named, changed = kind.create(50, *values.values()), kind.create(50, **keywords), kind.create(50)
    for name, value in values.items():
        getattr(changed, f"set{name}")(value)
    for features in made, named, changed:
        assert {name: getattr(features, f"get{name}")() for name in values} == values
        np.testing.assert_array_equal(features.detectFrames(grey("box.png")), made.detectFrames(grey("box.png")))


@pytest.mark.parametrize(("ratio", "levels", "steps"), [(1.2, 8, 2), (1.44, 4, 1), (2, 3, 1)])
def test_octaves_follow_the_pyramid(ratio, levels, steps, building):
    features = cvmatch.DeepCD(1000, scaleFactor=ratio, nlevels=levels)
    far = cv2.resize(building, None, fx=ratio**-steps, fy=ratio**-steps, interpolation=cv2.INTER_AREA)
    (first, a), (second, b) = (features.detectAndCompute(image) for image in (far, building))
    assert {keypoint.octave for keypoint in second} == set(range(levels))
    pairs, _ = cvmatch.BFMatcher(cv2.NORM_HAMMING).matchArrays(a, b)
    assert len(pairs) > 200 and np.mean([abs(second[j].octave - first[i].octave - steps) <= 1 for i, j in pairs]) > 0.8


@pytest.mark.parametrize(
    ("name", "values"),
    [("fastThreshold", [0, 20, 60, 120]), ("contrastThreshold", [0, 0.04, 0.1, 0.3]), ("sigma", [1.6, 3, 5, 9])],
)
def test_a_higher_threshold_keeps_fewer(name, values, building):
    counts = [len(cvmatch.Detector(0, **{name: value}).detect(building)) for value in values]
    assert counts == sorted(set(counts), reverse=True)


def test_the_edge_threshold_is_a_border_for_orb_and_a_curvature_for_sift(building):
    for features in cvmatch.DeepCD(0, edgeThreshold=50), cvmatch.CNN(0, edgeThreshold=50, fastThreshold=0):
        points = features.detectArrays(building).points
        assert points.min() >= 50 and (points <= np.subtract(building.shape[::-1], 51)).all()
    y, x = np.mgrid[:120, :240]
    blobs = np.exp(-((x - 60) ** 2 + (y - 60) ** 2) / 32) + np.exp(-((x - 180) ** 2) / 200 - (y - 60) ** 2 / 18)
    for ratio, expected in (30, [60, 180]), (2, [60]):
        keypoints = cvmatch.CNN(0, edgeThreshold=ratio, contrastThreshold=0.2).detect(np.uint8(30 + 200 * blobs))
        assert sorted(round(keypoint.pt[0]) for keypoint in keypoints) == expected


@pytest.mark.parametrize(
    "call",
    [
        lambda: cvmatch.DeepCD(scaleFactor=0.12),
        lambda: cvmatch.CNN(scaleFactor=1),
        lambda: cvmatch.CNN().setScaleFactor(0.5),
        lambda: cvmatch.OneWayDescriptorMatcher(scaleFactor=0.5),
    ],
)
def test_what_multiplied_sizes_points_to_size_factor(call):
    with pytest.raises(cvmatch.error, match="sizeFactor"):
        call()


@pytest.mark.parametrize("size", [float, int, round])
@pytest.mark.parametrize(
    "orb", [{}, {"patchSize": 15}, {"patchSize": 48, "scaleFactor": 2**0.5}, {"nlevels": 1, "patchSize": 21}], ids=str
)
def test_orb_keypoints_are_recognised_at_any_setting(orb, size, building):
    detector = cv2.ORB.create(200, **orb)
    keypoints = detector.detect(building)
    expected = cvmatch.OneWayDescriptor(detector=detector).compute(building, keypoints)[1]
    for keypoint in keypoints:
        keypoint.size = size(keypoint.size)
    assert (cvmatch.OneWayDescriptor().compute(building, keypoints)[1] * expected).sum(axis=1).min() > 0.95


def test_other_keypoints_are_not_taken_for_orbs(building):
    ours = cvmatch.Detector(300).detect(building)
    grid = [cv2.KeyPoint(x, 200, 16 << level, 0, 0, level) for x in (100, 200, 300) for level in (0, 1)]
    for keypoints in ours, ours[:1], ours[:2], cv2.SIFT.create(50).detect(building), grid:
        told, as_they_are = (cvmatch.OneWayDescriptor(sizeFactor=f).compute(building, keypoints)[1] for f in (None, 1))
        np.testing.assert_array_equal(told, as_they_are)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_upright_features_ignore_angles_and_say_so(kind, building):
    oriented, upright = kind(40), kind(40, upright=True)
    keypoints, rows = upright.detectAndCompute(building)
    assert {keypoint.angle for keypoint in keypoints} == {0} and upright.getModelId() != oriented.getModelId()
    turned = [cv2.KeyPoint(*keypoint.pt, keypoint.size, 77) for keypoint in keypoints]
    np.testing.assert_array_equal(upright.compute(building, turned)[1], rows)
