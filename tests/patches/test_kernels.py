"""The pyramid, sampler and detector against SciPy and against pictures with known answers."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import KDTree

from cvmatch import Detector
from cvmatch.geometry.scale_space import LEVELS, PLANES, blur_taps, patch_grid
from cvmatch.patches.keypoints import RESPONSE
from cvmatch.patches.peaks import find_peaks
from cvmatch.patches.pyramid import build_scale_space
from cvmatch.patches.sampler import sample_patches


def plane(pyramid, row):
    start, width, height, stride, _ = pyramid.planes[row]
    return pyramid.pixels[start : start + height * stride].reshape(height, stride)[:, :width] / 257


def noise(height, width):
    return np.random.default_rng(height).integers(0, 256, (height, width), np.uint8)


@given(st.tuples(st.integers(1, 90), st.integers(1, 90)) | st.just((701, 523)))
def test_pyramid_matches_plain_convolution(shape):
    expected = noise(*shape).astype(float)
    pyramid, planes = build_scale_space(noise(*shape)), []
    for row in range(pyramid.octaves * PLANES):
        if row and row % PLANES == 0:
            expected = planes[row - PLANES + LEVELS][::2, ::2]
        else:
            taps = blur_taps(row % PLANES)
            for axis in (0, 1):
                expected = ndimage.correlate1d(expected, np.r_[taps[:0:-1], taps], axis, mode="nearest")
        planes.append(expected)
        np.testing.assert_allclose(plane(pyramid, 1 + row), expected, atol=0.03)


def test_a_pyramid_in_use_is_not_recycled():
    kept = build_scale_space(noise(50, 60)).pixels[:60]
    build_scale_space(np.zeros((50, 60), np.uint8))
    np.testing.assert_array_equal(kept // 257, noise(50, 60)[0])


@given(st.integers(1, 60), st.integers(1, 60), st.integers(0, 1000))
def test_fine_patches_are_bilinear_with_repeated_borders(height, width, seed):
    rng, image = np.random.default_rng(seed), noise(height, width)
    frame = np.column_stack([rng.uniform(-0.5, 0.5, (2, 2)), rng.uniform(-10, 70, 2)])
    x, y = frame[:, :2] @ patch_grid(8, 4) + frame[:, 2:]
    expected = ndimage.map_coordinates(image.astype(float), [y, x], order=1, mode="nearest")
    np.testing.assert_allclose(sample_patches(build_scale_space(image), frame[None], 8, 4).ravel(), expected, atol=0.01)


@pytest.mark.parametrize("axes", [(3, 3), (7, 7), (20, 20), (9, 1)])
def test_coarse_patches_are_centred_and_do_not_alias(axes):
    y, x = np.mgrid[:700, :700]
    image = (x / 5 + 50 + 50 * (-1.0) ** (x + y)).round().astype(np.uint8)
    patch = sample_patches(build_scale_space(image), np.array([[[axes[0], 0, 350], [0, axes[1], 350]]]), 16, 8)
    np.testing.assert_allclose(patch.ravel(), (350 + axes[0] * patch_grid(16, 8)[0]) / 5 + 50, atol=0.6)


@given(st.lists(st.floats(width=32), min_size=6, max_size=6))
def test_any_frame_gives_a_finite_patch(values):
    assert np.isfinite(sample_patches(build_scale_space(noise(9, 33)), np.reshape(values, (1, 2, 3)), 8, 6, True)).all()


@given(st.floats(1.8, 14), st.floats(90, 110), st.floats(90, 110), st.sampled_from([-100, 100, 12]))
def test_a_blob_is_found_at_its_centre_and_size(sigma, x, y, contrast):
    rows, columns = np.mgrid[:200, :200]
    image = 128 + contrast * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * sigma**2))
    peaks = find_peaks(build_scale_space((257 * image).astype(np.uint16)))
    best = peaks[peaks[:, RESPONSE].argmax()]
    assert np.hypot(best[0] - x, best[1] - y) < 0.09 * sigma
    assert 2 * sigma < best[2] < 2.8 * sigma


def test_a_quarter_turn_clockwise_adds_ninety_degrees(grey):
    image = grey("graf1.png")[:257, :257]
    before, after = Detector(200).detect(image), Detector(200).detect(np.rot90(image, -1))
    gaps, twins = KDTree([k.pt for k in after]).query([(256 - k.pt[1], k.pt[0]) for k in before])
    turns = np.array([(after[twin].angle - k.angle) % 360 for k, twin in zip(before, twins, strict=True)])
    assert np.mean((gaps < 0.05) & (abs(turns - 90) < 1)) > 0.95


def test_chessboards_and_dim_frames_have_keypoints(grey):
    board = grey("left01.jpg")
    outline = cv2.convexHull(cv2.findChessboardCorners(board, (9, 6))[1])
    assert sum(cv2.pointPolygonTest(outline, k.pt, False) > 0 for k in Detector(500).detect(board)) >= 40
    bright, dim = (cv2.KeyPoint.convert(Detector(300).detect(grey("graf1.png") // n)) for n in (1, 12))
    assert len(dim) == 300 and np.mean(KDTree(bright).query(dim)[0] < 1) > 0.8


def test_results_do_not_depend_on_the_thread_count(grey, threads):
    found = []
    for count in (1, 2, 5):
        threads(count)
        found.append(Detector(0).detectFrames(grey("graf1.png")))
    assert all(np.array_equal(found[0], other) for other in found)
