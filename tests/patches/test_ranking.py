"""The scan, the jets and the detector's network against SciPy and NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.interpolate import NdBSpline
from scipy.spatial import KDTree

import cvmatch
from cvmatch.geometry.scale_space import SIGMAS
from cvmatch.kernels import simd
from cvmatch.kernels.jit import kernel
from cvmatch.kernels.simd import LANES
from cvmatch.patches import jets, ranking, scan, shapes
from cvmatch.patches.keypoints import RESPONSE, SIZE
from cvmatch.patches.peaks import find_peaks, measure_band
from cvmatch.patches.pyramid import build_scale_space


def unblocked(blocks, count):
    return blocks.swapaxes(1, 2).reshape(-1, blocks.shape[1])[:count]


def responses(pyramid, plane):
    start, width, height, stride, _ = pyramid.planes[1 + plane]
    levels = pyramid.pixels[start : start + height * stride].reshape(height, stride)[:, :width] / 257
    xx, yy = (ndimage.correlate1d(levels, [1, -2, 1], axis) for axis in (1, 0))
    determinant = xx * yy - ndimage.correlate(levels, np.outer([-1, 0, 1], [-1, 0, 1]) / 4) ** 2
    return np.maximum(determinant, -0.1 * determinant) * 16 * (SIGMAS[plane] ** 2 - 0.1) ** 2


@pytest.mark.parametrize("block", [1, 2, 3])
def test_the_scan_finds_the_peaks_of_the_harshest_images(block):
    """Black and white blocks have the largest differences, which must fit the scan's 16 bits."""
    image = (255 * np.random.default_rng(block).integers(0, 2, (70, 90), np.uint8)).repeat(block, 0).repeat(block, 1)
    pyramid = build_scale_space(image)
    favoured = np.stack([responses(pyramid, plane) * scan._FAVOURS[plane] for plane in range(4)])
    is_peak = (favoured == ndimage.maximum_filter(favoured, 3)) & (favoured > 25 * scan._FAVOURS[:, None, None])
    expected = {tuple(place) for place in np.add(np.argwhere(is_peak[1:3, 3:-3, 3:-3]), (1, 3, 3))}
    rows = unblocked(*scan.scan(*pyramid, 5.0, 0, 1, 0, len(image)))
    found = set(map(tuple, rows[:, [scan.PLANE, scan.ROW, scan.COLUMN]].astype(int)))
    assert len(expected) > 100 and len(found ^ expected) <= 0.01 * len(expected)


@kernel
def jet_at(pixels, x, y):
    across, down, out = np.empty(24 * LANES, np.float32), np.empty(24 * LANES, np.float32), np.empty(9, np.float32)
    side, stride = simd.splat(np.float32(12), LANES), simd.splat(np.int32(12), LANES)
    corner = jets.weigh(simd.splat(np.float32(x), LANES), side, across)
    corner += jets.weigh(simd.splat(np.float32(y), LANES), side, down) * stride
    values = jets.derivatives(pixels, corner, stride, stride, across, down)
    for k in range(9):
        out[k] = simd.greatest(values[k])
    return out


@given(st.floats(-5, 20), st.floats(-5, 20))
def test_jets_are_the_derivatives_of_the_quintic_spline(x, y):
    pixels, knots = np.random.default_rng(0).integers(0, 65536, (12, 12), np.uint16), np.arange(-3.0, 15)
    spline = NdBSpline((knots, knots), pixels.T.astype(float), 5)
    expected = [spline(np.clip([x, y], 2, 9), nu=(order - k, k)) for order in (1, 2, 3) for k in range(order + 1)]
    np.testing.assert_allclose(jet_at(pixels.ravel(), x, y), expected, atol=0.5)


def test_the_kernel_runs_the_network(grey):
    pyramid, network = build_scale_space(grey("box.png")), ranking.shipped_network()
    measured, count = measure_band(pyramid, 1.5, (0, pyramid.octaves, 0, pyramid.shape[0]))
    table, contrasts = ranking.rank(measured, count, network, pyramid.shape)
    rows = unblocked(measured, count)
    values = rows[:, shapes.ANCHORS :]
    for layer in network:
        values = values @ layer[:-1] + layer[-1]
        values = values if layer is network.last else np.maximum(values, 0)
    merit, growth, drift, along, across = values[:, :5].clip(np.negative(ranking.LIMITS), ranking.LIMITS).T
    point, slope, step = (rows[:, x] + 1j * rows[:, x + 1] for x in (shapes.X, shapes.SLOPE_X, shapes.DRIFT_X))
    point += drift * step + (along + 1j * across) * slope
    inside = np.c_[point.real, point.imag].clip(0, np.subtract(pyramid.shape[::-1], 1))
    np.testing.assert_allclose(table[:, :SIZE], inside, atol=1e-3)
    np.testing.assert_allclose(table[:, SIZE], rows[:, shapes.SIZE] * np.exp(growth), rtol=1e-3)
    shortfall = np.minimum(ranking.EXACT_SIZE / table[:, SIZE], 1) ** 0.25
    np.testing.assert_allclose(table[:, RESPONSE], contrasts * np.exp(ranking.TRUST * merit) * shortfall, rtol=2e-3)


@pytest.mark.contract
def test_a_negative_has_the_same_keypoints(grey):
    image = grey("box.png")
    plain, negative = (cvmatch.Detector(300).detectArrays(one).table for one in (image, 255 - image))
    assert np.mean(KDTree(negative[:, :3]).query(plain[:, :3])[0] < 0.05) > 0.97


def test_a_chessboard_s_corners_are_found():
    rows, columns = np.indices((200, 200))
    board = ndimage.gaussian_filter(60.0 + 150 * ((rows // 25 + columns // 25) % 2), 1.5).round().astype(np.uint8)
    corners = np.stack(np.meshgrid(*[np.arange(50, 175, 25) - 0.5] * 2), 2).reshape(-1, 2)
    peaks = find_peaks(build_scale_space(board))
    gaps, nearest = KDTree(peaks[:, :SIZE]).query(corners)
    assert (gaps < 0.03 * peaks[nearest, SIZE]).all()


def test_a_disc_that_fills_much_of_the_image_is_a_strong_keypoint():
    rows, columns = np.indices((300, 400))
    peaks = find_peaks(build_scale_space(np.uint8(40 + 200 * (np.hypot(columns - 200, rows - 150) < 55))))
    assert np.allclose(peaks[peaks[:, RESPONSE].argmax(), :3], (200, 150, 85), atol=(3, 3, 15))


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 5))
def test_any_small_image_gives_sound_keypoints(height, width, block):
    dots = 255 * np.random.default_rng(height).integers(0, 2, (70, 70), np.uint8)
    peaks = find_peaks(build_scale_space(dots.repeat(block, 0).repeat(block, 1)[:height, :width]), 0)
    assert np.isfinite(peaks).all() and (peaks[:, [SIZE, RESPONSE]] > 0).all()
    assert ((peaks[:, :SIZE] >= 0) & (peaks[:, :SIZE] <= (width - 1, height - 1))).all()
