"""`refineMatches`, and the neighbours that it shares with the point tracker."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvmatch
from cvmatch.alignment.neighbours import COLUMNS, NEIGHBOURS, SOURCE, new_field, propose
from cvmatch.geometry.homographies import project
from cvmatch.kernels.jit import kernel

WARPS = {
    "near": [[0.99, 0.03, 4.3], [-0.02, 1.01, -2.6], [0, 0, 1]],
    "turned and far": [[0.3, -0.5, 300], [0.5, 0.3, 30], [0, 0, 1]],
    "steep": [[0.6, 0.15, 60], [-0.1, 1.05, 30], [3e-4, 0, 1]],
}


def views(grey, name):
    """Both are shrunk from a larger picture, so that neither is the sharper."""
    large, warp = cv2.resize(grey("graf1.png"), (1600, 1280), interpolation=cv2.INTER_CUBIC), np.array(WARPS[name])
    enlarge = np.array([[4, 0, 1.5], [0, 4, 1.5], [0, 0, 1]])
    warped = cv2.warpPerspective(large, enlarge @ warp @ np.linalg.inv(enlarge), (1600, 1280))
    first, second = (cv2.resize(image, (400, 320), interpolation=cv2.INTER_AREA) for image in (large, warped))
    return first, cv2.convertScaleAbs(second, alpha=0.6, beta=30), warp


def matched(features, first, second):
    (keypoints1, rows1), (keypoints2, rows2) = (features.detectAndCompute(image, None) for image in (first, second))
    return first, keypoints1, second, keypoints2, cvmatch.BFMatcher(features.defaultNorm()).matchArrays(rows1, rows2)[0]


@pytest.mark.parametrize("name", WARPS)
@pytest.mark.parametrize(
    "create", [cvmatch.DeepCD.create, cv2.ORB.create, cv2.SIFT.create], ids=["DeepCD", "ORB", "SIFT"]
)
def test_matches_come_within_a_fifth_of_a_pixel(grey, create, name):
    first, second, warp = views(grey, name)
    _, keypoints1, _, keypoints2, pairs = arguments = matched(create(600), first, second)
    points1, points2, aligned = cvmatch.refineMatches(*arguments)
    before = cv2.KeyPoint.convert(keypoints2)[pairs[:, 1]]
    right = np.linalg.norm(project(points1, warp) - before, axis=1) < 3
    errors = np.linalg.norm(project(points1, warp) - points2, axis=1)
    assert right.sum() > 10
    assert aligned[right].mean() > 0.85
    assert np.sqrt(np.mean(errors[aligned & right] ** 2)) < 0.2
    assert np.sum(errors[aligned] > 2) <= 1 + 0.02 * aligned.sum()
    np.testing.assert_array_equal(points1, cv2.KeyPoint.convert(keypoints1)[pairs[:, 0]])
    np.testing.assert_array_equal(points2[~aligned], before[~aligned])


@pytest.mark.contract
@pytest.mark.parametrize("name", WARPS)
def test_bare_positions_align_and_wrong_matches_do_not(grey, name):
    first, second, warp = views(grey, name)
    points = cv2.goodFeaturesToTrack(first, 200, 0.01, 8)
    truth = project(points[:, 0], warp)
    inside = np.flatnonzero(((truth > 8) & (truth < [392, 312])).all(axis=1))
    rough = truth + np.random.default_rng(0).uniform(-1, 1, truth.shape)
    _, found, aligned = cvmatch.refineMatches(first, points, second, rough, np.c_[inside, inside])
    assert aligned.mean() > 0.85
    assert np.median(np.linalg.norm(found - truth[inside], axis=1)[aligned]) < 0.1
    assert cvmatch.refineMatches(first, points, second, rough, np.c_[inside, np.roll(inside, 1)]).aligned.mean() < 0.05


def test_every_form_of_the_arguments_gives_the_same(grey, threads):
    first, keypoints1, second, keypoints2, pairs = arguments = matched(cvmatch.DeepCD(300), *views(grey, "steep")[:2])
    expected = cvmatch.refineMatches(*arguments)
    threads(1)
    matches = [cv2.DMatch(query, train, 0) for query, train in pairs.tolist()]
    detection = cvmatch.DeepCD(300).detectArrays(first)
    other = cvmatch.refineMatches(cvmatch.Pyramid(first), detection, second / 255, list(keypoints2), matches)
    np.testing.assert_array_equal(other.aligned, expected.aligned)
    np.testing.assert_allclose(other.points2, expected.points2, atol=1e-3)
    assert [array.shape for array in cvmatch.refineMatches(first, (), None, None, [])] == [(0, 2), (0, 2), (0,)]
    for bad, cause in ([[0, 300]], "keypoints2 has 300"), ([[-1, 0]], "keypoints1"), ([[0.5, 1]], "integers"):
        with pytest.raises(cvmatch.error, match=cause):
            cvmatch.refineMatches(first, keypoints1, second, keypoints2, bad)


def test_keypoints_off_the_image_or_on_nothing_do_not_align(grey):
    image = grey("box.png")
    wild = [cv2.KeyPoint(-50, 9, 4, 0), cv2.KeyPoint(3e38, 9, 4, 0), cv2.KeyPoint(90, 90, 3e38, 0)]
    assert not cvmatch.refineMatches(image, wild, image, wild, np.indices((3, 3)).reshape(2, -1).T).aligned.any()
    assert not cvmatch.refineMatches(image, [[90, 90]], 0 * image, [[90, 90]], [[0, 0]]).aligned.any()


@kernel
def proposals_of(field, x, y, own):
    proposals, linear = np.empty((NEIGHBOURS, COLUMNS)), np.empty((2, 2))
    return proposals[: propose(field, x, y, own, proposals, linear)]


@given(st.integers(1, 300), st.integers(0, 99))
def test_the_nearest_points_propose_what_an_affine_motion_gives(count, seed):
    random = np.random.default_rng(seed)
    points, motion, field = np.float32(random.random((count, 2)) * 500), random.normal(size=(2, 3)), new_field(count)
    field.sources[:, :count], field.motions[:] = points.T, motion
    field.motions[:, :, 2] += points @ motion[:, :2].T
    proposals = proposals_of(field, float(points[0, 0]), float(points[0, 1]), 0)
    nearest = np.argsort(np.linalg.norm(points - points[0], axis=1))[1 : NEIGHBOURS + 1]
    assert len(proposals) == len(nearest)
    assert len(set(nearest) - set(proposals[:, SOURCE])) <= 1
    np.testing.assert_allclose(proposals[:, :2] - field.motions[0, :, 2], 0, atol=1e-3)
