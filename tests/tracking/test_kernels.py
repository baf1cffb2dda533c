"""Kernels and geometry against plain references."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvmatch.geometry.homographies import is_plausible, project, stretches, zoom
from cvmatch.geometry.polygons import area, clip, outline, rectangle
from cvmatch.tracking.planar import cells
from cvmatch.tracking.planar.spots import match_spots

EVERYWHERE = rectangle(-9, -9, 999, 999)


@pytest.fixture(scope="module")
def picture(grey):
    return cv2.pyrDown(cv2.pyrDown(grey("graf1.png")))


def test_a_cell_scores_its_correlation(picture):
    drawing, frame = picture[20:30, 40:50].copy(), picture[60:90, 80:110].copy()
    pixels, facts = cells.cut_cells(drawing, cells.NO_MASK, EVERYWHERE, zoom(1, -5, -5), 99, 99)
    assert facts[:, cells.CONTRAST] == pytest.approx([drawing[1:9, 1:9].std()], rel=1e-4)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(frame, (0, 7)), (8, 8))
    gains, scores = (1 / (8 * windows.std(axis=(2, 3)))).astype(np.float32), np.zeros((16, 16), np.float32)
    cells.score_shifts(pixels, facts, frame.astype(np.float32), gains, scores)
    expected = cv2.matchTemplate(frame[1:24, 1:24], drawing[1:9, 1:9], cv2.TM_CCOEFF_NORMED)
    assert np.allclose(scores, np.maximum(expected, 0) ** 2, atol=2e-3)


def test_cells_stay_inside_the_polygon_and_the_frame(picture):
    triangle = np.array([[10.0, 10], [190, 10], [10, 150]])
    for warp, shown in (zoom(1), area(triangle)), (zoom(1, 100, 0), area(triangle) / 4):
        _, facts = cells.cut_cells(picture, cells.NO_MASK, triangle, warp, 500, 500)
        assert 0.8 * shown < 64 * facts[:, cells.COVER].sum() < shown


@given(st.lists(st.floats(-1.5, 1.5), min_size=8, max_size=8), st.floats(0.4, 1), st.integers(0, 60))
def test_a_fit_recovers_a_homography_under_any_exposure(picture, offsets, gain, lift):
    corners = outline(picture.shape, -10)
    moved = corners + np.reshape(offsets, (4, 2))
    truth = cv2.getPerspectiveTransform(np.float32(corners), np.float32(moved))
    frame = (cv2.warpPerspective(picture, truth, picture.shape[::-1]) * gain + lift).astype(np.uint16)
    warp = np.eye(3)
    pixels, facts = cells.cut_cells(picture, cells.NO_MASK, corners, warp, *frame.shape[::-1])
    error = cells.fit_warp(pixels, facts, frame, warp, corners, 0.04)
    assert np.abs(project(corners, warp) - moved).max() < 0.15
    assert 0 < error < 0.2
    assert np.median(facts[:, cells.SCORE]) > 0.9


def test_stripes_leave_a_fit_uncertain():
    stripes = np.tile((128 + 100 * np.sin(np.arange(80) / 2)).astype(np.uint8), (80, 1))
    pixels, facts = cells.cut_cells(stripes, cells.NO_MASK, outline(stripes.shape), np.eye(3), 80, 80)
    assert cells.fit_warp(pixels, facts, stripes.astype(np.uint16), np.eye(3), outline(stripes.shape), 0.04) > 50


@given(st.floats(-150, 250), st.floats(-150, 250), st.floats(5, 300), st.floats(5, 300), st.floats(0, 180))
def test_clipping_keeps_the_area_inside(x, y, width, height, angle):
    polygon = cv2.boxPoints(((x, y), (width, height), angle)).astype(float)
    points = np.mgrid[0.25:100:0.5, 0.25:80:0.5].reshape(2, -1).T
    sides, offsets = np.roll(polygon, -1, axis=0) - polygon, points[:, None] - polygon
    inside = (sides[:, 0] * offsets[..., 1] - sides[:, 1] * offsets[..., 0] > 0).all(axis=1)
    assert area(clip(polygon, (81, 101))) == pytest.approx(inside.sum() / 4, abs=70)


@given(st.lists(st.floats(-0.4, 0.4), min_size=8, max_size=8))
def test_stretches_are_the_singular_values_of_the_jacobian(changes):
    homography, point = np.eye(3) + np.append(changes, 0).reshape(3, 3), np.array([0.3, 0.2])
    jacobian = (project(point + 1e-6 * np.eye(2), homography) - project(point[None], homography)) / 1e-6
    assert np.abs(stretches(homography, point))[::-1] == pytest.approx(np.linalg.svd(jacobian)[1], abs=1e-4)


def test_impossible_views_are_not_plausible():
    square = rectangle(0, 0, 100, 100)
    assert is_plausible(np.eye(3), square)
    assert is_plausible(-np.eye(3), square)
    behind = np.array([[1, 0, 0], [0, 1, 0], [-0.015, 0, 1]])
    for homography in np.diag([-1.0, 1, 1]), np.diag([1, 0.05, 1]), behind, np.zeros((3, 3)), np.full((3, 3), np.nan):
        assert not is_plausible(homography, square)


@given(st.floats(0, 6.3), st.floats(0.5, 2), st.floats(1, 2))
def test_spots_are_picked_out_of_clutter(angle, scale, tilt):
    spots = np.array([[0, 0, 8], [100, 0, 8], [0, 70, 8], [110, 80, 8], [40, 30, 25.0]])
    warp = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * [tilt**0.5, tilt**-0.5]
    placed = np.c_[spots[:, :2] @ warp.T + 300, spots[:, 2] * scale]
    clutter = np.random.default_rng(0).uniform([0, 0, 3], [640, 480, 40], (80, 3))
    own, seen = match_spots(spots, np.vstack([clutter, placed[::-1]]))[0]
    assert np.allclose(own, spots[:, :2])
    assert np.allclose(seen, placed[:, :2])
