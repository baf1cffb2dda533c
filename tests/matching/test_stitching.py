import runpy
from functools import partial

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import cvmatch

pytestmark = pytest.mark.contract


def test_features_are_those_that_opencv_computes(grey):
    image, finder = grey("box.png"), cv2.ORB.create()
    mask = np.tri(*image.shape, dtype=np.uint8) * 255
    ours, theirs = (
        cvmatch.computeImageFeatures(finder, image, mask),
        cv2.detail.computeImageFeatures2(finder, image, mask),
    )
    assert ours.img_size == theirs.img_size
    assert [point.pt for point in ours.getKeypoints()] == [point.pt for point in theirs.getKeypoints()]
    np.testing.assert_array_equal(ours.descriptors.get(), theirs.descriptors.get())


@pytest.mark.parametrize("create", [cv2.ORB.create, cvmatch.OneWayDescriptor.create, cvmatch.CNN.create])
def test_opencv_registers_two_crops_and_passes_over_a_blank_image(grey, create):
    scene = grey("building.jpg")
    features = cvmatch.computeImageFeatures(
        create(), [scene[:, :600], scene[20:, 150:750], np.zeros((64, 64), np.uint8)]
    )
    assert [(each.img_idx, len(each.getKeypoints()) > 0) for each in features] == [(0, True), (1, True), (2, False)]
    pairs = cv2.detail.BestOf2NearestMatcher(False, 0.3).apply2(features)
    # cv2.detail measures from each image's centre.
    np.testing.assert_allclose(pairs[1].H[:2, 2], [-150, -10], atol=1)
    assert pairs[2].num_inliers == 0


def test_mistakes_are_named(grey):
    with pytest.raises(cvmatch.error, match="detectAndCompute"):
        cvmatch.computeImageFeatures("orb", grey("box.png"))
    with pytest.raises(cvmatch.error, match="each of the 2 images"):
        cvmatch.computeImageFeatures(cv2.ORB.create(), [grey("box.png")] * 2, [None])


def test_the_sample_makes_a_panorama_or_says_why_not(data, tmp_path):
    main, output = runpy.run_path(str(data.parent / "samples/stitching.py"))["main"], tmp_path / "panorama.png"
    refused = CliRunner().invoke(main, [str(data / "box.png"), str(data / "left01.jpg"), "-o", str(output)])
    assert refused.exit_code == 1 and "overlap" in refused.output and not output.exists()
    assert "stitched 2 of 2" in CliRunner().invoke(main, ["-o", str(output)]).output

    # Two views, 400 px wide at a focal length of 600 px, from a camera that turns by 0.3 radians.
    views = [str(tmp_path / name) for name in ("a.png", "b.png")]
    assert all(map(cv2.imwrite, views, turning_camera(data, (-0.15, 0.15))))
    assert CliRunner().invoke(main, [*views, "-o", str(output)]).exit_code == 0
    assert cv2.imread(str(output)).shape[1] == pytest.approx(600 * (2 * np.arctan(200 / 600) + 0.3), abs=10)


def turning_camera(data, angles):
    scene = cv2.imread(str(data / "building.jpg"))
    source, target = ([[600, 0, x], [0, 600, y], [0, 0, 1]] for x, y in ((434, 300), (200, 150)))
    turns = (cv2.Rodrigues(np.array([0.0, angle, 0]))[0] for angle in angles)
    return [cv2.warpPerspective(scene, target @ turn @ np.linalg.inv(source), (400, 300)) for turn in turns]


@pytest.mark.parametrize("kind", [cvmatch.DeepCD, cvmatch.CNN])
def test_the_matcher_joins_what_overlaps_and_answers_alike_every_time(kind, data, grey):
    views = [*turning_camera(data, (-0.25, -0.24, 0.2)), grey("box.png"), np.zeros((50, 50), np.uint8)]
    features = cvmatch.computeImageFeatures(kind(), views)
    pairs, again = (cvmatch.StitchingMatcher().apply2(features) for _ in range(2))
    assert np.ravel(cv2.detail.leaveBiggestComponent(features, pairs, 1.0)).tolist() == [0, 1, 2]
    assert [pair.confidence for pair in pairs] == [pair.confidence for pair in again]
    np.testing.assert_allclose(pairs[2].H @ pairs[10].H, np.eye(3), atol=1e-6)
    assert [m.queryIdx for m in pairs[2].matches] == [m.trainIdx for m in pairs[10].matches]
    assert cvmatch.StitchingMatcher().apply(features[0], features[2]).num_inliers == pairs[2].num_inliers
    assert cvmatch.StitchingMatcher().apply2(features[:2], np.eye(2, dtype=np.uint8))[1].confidence == 0


@pytest.mark.parametrize("affine", [False, True])
def test_the_stitching_package_runs_on_our_features_and_matcher(affine, data):
    stitching = pytest.importorskip("stitching")
    scan = cv2.imread(str(data / "building.jpg"))[:300]
    views = [scan[:, :400], scan[:, 250:650]] if affine else turning_camera(data, (-0.25, 0, 0.25))
    stitcher = (stitching.AffineStitcher if affine else stitching.Stitcher)(crop=False)
    stitcher.detector.detect_features = partial(cvmatch.computeImageFeatures, cvmatch.DeepCD.create())
    stitcher.matcher.matcher = cvmatch.StitchingMatcher.create(affine=affine)
    width = 650 if affine else 600 * (2 * np.arctan(200 / 600) + 0.5)
    assert stitcher.stitch(views).shape[1] == pytest.approx(width, abs=12)
