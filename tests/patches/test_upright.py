"""The upright detector's networks and its peaks, against plain references."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from scipy.spatial import KDTree

import cvmatch
from cvmatch.nets.image_network import LEAST, STEPS
from cvmatch.patches import lasting, score_map
from cvmatch.patches.keypoints import LEVEL, RESPONSE, SIZE, point_table
from cvmatch.patches.levels import network_levels


def plain_outputs(network, framed):
    maps = framed[..., None].astype(np.int32)
    for layer, (weight, bias, scale, _) in zip(network.layers, network.weights, strict=True):
        squares = sliding_window_view(maps, weight.shape[2:], (0, 1))[:: layer.stride, :: layer.stride]
        sums = np.float32(np.tensordot(squares, weight.astype(np.int32), ((2, 3, 4), (1, 2, 3))) + bias)
        maps = (sums * scale).clip(0, 65535 if layer is network.layers[-1] else 127).astype(np.int32)
    return maps


def plain_scores(levels):
    maps = plain_outputs(score_map.shipped_score_network(), score_map.framed(levels))
    rows, columns, _ = maps.shape
    return maps.reshape(rows, columns, 4, 4).swapaxes(1, 2).reshape(4 * rows, 4 * columns)


def detect(image, count=0, **options):
    return cvmatch.Detector(count, upright=True, **options).detectArrays(image).table


@given(st.integers(1, 50), st.integers(1, 50))
def test_the_kernels_run_the_network(height, width):
    levels = np.random.default_rng(height).integers(0, 128, (height, width), np.uint8)
    scores = score_map.pixel_scores(score_map.shipped_score_network(), score_map.framed(levels))
    np.testing.assert_array_equal(scores[: -score_map.SPARE], plain_scores(levels).ravel())


def test_keypoints_are_the_peaks_of_the_scores_across_bands(grey):
    image = grey("graf1.png")[:601, :403]
    scores = plain_scores(network_levels(image))[:601, :403]
    is_peak = (scores == ndimage.maximum_filter(scores, 5))[3:-3, 3:-3]
    peaks, heights = np.argwhere(is_peak)[:, ::-1] + 3, scores[3:-3, 3:-3][is_peak]
    table = detect(image)
    found = table[table[:, LEVEL] == 0, :SIZE]
    assert KDTree(peaks).query(found, p=np.inf)[0].max() <= 1
    assert np.mean(KDTree(found).query(peaks[np.argsort(-heights)[:500]], p=np.inf)[0] <= 1) > 0.9  # less edges
    assert not KDTree(found).query_pairs(0.9)


@given(st.integers(1, 110), st.integers(1, 110), st.integers(1, 5))
def test_any_small_image_gives_sound_keypoints(height, width, block):
    dots = 255 * np.random.default_rng(height).integers(0, 2, (110, 110), np.uint8)
    table = detect(dots.repeat(block, 0).repeat(block, 1)[:height, :width])
    assert np.isfinite(table).all() and ((table[:, :SIZE] >= 0) & (table[:, :SIZE] < (width, height))).all()


@pytest.mark.contract
def test_depth_and_exposure_do_not_matter(grey):
    image = grey("building.jpg")
    plain = detect(image, 500)[:, :SIZE]
    for other in image.astype(np.uint16) * 200 + np.uint16(99), image // 2 + 60:
        assert np.mean(KDTree(detect(other, 500)[:, :SIZE]).query(plain)[0] < 0.5) > 0.85


@pytest.mark.parametrize("zoom", [1, 0.7, 0.45])
def test_features_match_closely_under_zoom(grey, zoom):
    image, features = grey("leuvenA.jpg"), cvmatch.CNN(upright=True)
    moved = cv2.resize(image[3:, 5:], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    (first, query), (second, train) = (features.detectAndCompute(one) for one in (image, moved))
    pairs, _ = cvmatch.BFMatcher().matchArrays(query, train, 0.9)
    expected = (cv2.KeyPoint.convert(first)[pairs[:, 0]] - (5, 3) + 0.5) * zoom - 0.5
    errors = np.linalg.norm(cv2.KeyPoint.convert(second)[pairs[:, 1]] - expected, axis=1)
    assert np.count_nonzero(errors < 2) > 600 * zoom**2 and np.median(errors) < 0.7


def test_a_chessboard_is_covered(grey):
    image = grey("left01.jpg")
    corners = cv2.findChessboardCorners(image, (9, 6))[1].reshape(-1, 2)
    gaps = KDTree(detect(image, 1000)[:, :SIZE]).query(corners)[0].reshape(6, 9)
    assert (np.minimum(gaps[:, 1:], gaps[:, :-1]) < 5).all()  # the network takes one corner of each dark square


def test_a_straight_edge_has_no_keypoints():
    rows, columns = np.indices((200, 300))
    image = 60 + 120 * np.clip(rows - 80 - 0.1 * columns, 0, 1) + np.random.default_rng(0).normal(0, 1, rows.shape)
    assert len(detect(image.astype(np.uint8))) <= 2


@given(st.integers(1, 300), st.integers(1, 30))
def test_the_lasting_map_is_its_network_across_bands(height, width):
    levels = np.random.default_rng(height).integers(0, 128, (height, width), np.uint8)
    expected = plain_outputs(network := lasting.shipped_lasting_network(), lasting.framed(levels))[..., 0]
    assert expected.shape == (-(-height // lasting.CELL), -(-width // lasting.CELL))
    np.testing.assert_array_equal(lasting.lasting_map(network, levels), expected / STEPS + LEAST)


def test_a_lasting_cell_favours_the_keypoints_in_it():
    cells = np.zeros((9, 12), np.float32)
    cells[4, 7] = 1
    peaks = point_table(np.float32([(x, y) for y in range(145) for x in range(193)]), 3)
    peaks[:, RESPONSE] = 1
    lasting.favour_lasting(peaks, cells)
    np.testing.assert_allclose(np.average(peaks[:, :SIZE], 0, peaks[:, RESPONSE] - 1), (119.5, 71.5), atol=0.05)


def test_accurate_prefers_a_building_to_a_plant(grey, tmp_path):
    image = np.hstack([grey("building.jpg")[:480, 200:600], grey("aloeL.jpg")[300:780, 500:900]])
    accurate = cvmatch.CNN(500, "accurate", upright=True)
    plain, ours = detect(image, 500), accurate.detectArrays(image).table
    assert np.mean(ours[:, 0] < 400) > np.mean(plain[:, 0] < 400) + 0.1
    for name, features in {"alone": accurate, "within": cvmatch.DeepCD(500, detector=accurate)}.items():
        features.save(tmp_path / f"{name}.npz")
        again = type(features).load(tmp_path / f"{name}.npz")
        np.testing.assert_array_equal(again.detectArrays(image).points, ours[:, :SIZE])
