import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cvmatch import Detector
from cvmatch.evaluation.overlap import map_frames, overlapping_pairs
from cvmatch.geometry.homographies import project
from cvmatch.patches.regions import fit_ellipses


@given(st.integers(8, 40), st.integers(8, 40), st.floats(0, 3.2))
def test_a_filled_ellipse_is_recovered(long, short, angle):
    axes = cv2.Rodrigues(np.array([0, 0, angle]))[0][:2, :2] * (long, short)
    points = np.indices((101, 101)).reshape(2, -1).T
    region = points[np.hypot(*np.linalg.inv(axes) @ (points - 50).T) <= 1].astype(np.int32)
    (frame,) = fit_ellipses([region])
    np.testing.assert_allclose(frame[:, 2], 50)
    np.testing.assert_allclose(np.linalg.svd(np.linalg.inv(axes) @ frame[:, :2])[1], 1, atol=0.035)


def test_a_line_still_has_an_area():
    assert np.linalg.det(fit_ellipses([np.array([[x, 5] for x in range(20)])])[0, :, :2]) > 1


def test_frames_follow_a_change_of_viewpoint_in_shape_and_angle(grey):
    image, warp = grey("graf1.png"), np.array([[0.45, -0.6, 420], [0.4, 0.85, 0], [0, 0, 1]])
    detect = Detector(0, detector=cv2.MSER.create()).detectFrames
    expected = map_frames(detect(image), lambda points: project(points, warp))
    found = detect(cv2.warpPerspective(image, warp, (800, 860)))
    ours, theirs = overlapping_pairs(expected * (4, 4, 1), found * (4, 4, 1), 0.8).T
    (a, b), (c, d) = (np.linalg.inv(expected[ours, :, :2]) @ found[theirs, :, :2]).transpose(1, 2, 0)
    turns = np.abs(np.degrees(np.arctan2(c - b, a + d)))
    assert len(set(ours)) > 300 and np.median(turns) < 12  # the warp itself turns by 38 degrees


def test_a_soft_blob_gives_few_frames_of_distinct_sizes():
    y, x = np.mgrid[-100:100, -100:100]
    image = np.uint8(250 * np.exp(-(x * x + 2 * y * y) / 1500) + np.random.default_rng(0).uniform(0, 3, x.shape))
    areas = np.linalg.det(Detector(0, detector=cv2.MSER.create()).detectFrames(image)[:, :, :2])
    assert 1 < len(areas) < len(cv2.MSER.create().detectRegions(image)[0]) / 2
    assert (areas[1:] < 0.82 * areas[:-1]).all()


def test_the_mask_comes_before_the_budget(grey):
    image = grey("graf1.png")
    mask = np.zeros_like(image)
    mask[:, :300] = 1
    detect = Detector(50, detector=cv2.MSER.create()).detectFrames
    frames = detect(image, mask)
    assert frames.shape == (50, 2, 3) and frames.dtype == np.float32 and frames[:, 0, 2].max() < 300
    assert detect(np.zeros_like(image)).shape == detect(image[:2, :2]).shape == (0, 2, 3)
