"""Faults of real rigs: measured and absorbed if they can be, and named if they cannot."""

import cv2
import numpy as np
import pytest

import cvmatch
from cvmatch import StereoMRF
from cvmatch.evaluation.stereo_protocol import grade
from cvmatch.evaluation.stereo_scenes import StereoScene, visibility
from cvmatch.io.images import read_image
from cvmatch.stereo.output import in_pixels
from cvmatch.stereo.rig import measure_rig
from cvmatch.stereo.views import shrink

FAST = StereoMRF(0, 56, "fast")


@pytest.fixture(scope="module")
def scene(data):
    left, right = (shrink(read_image(data / f"aloe{side}.jpg"), 4) for side in "LR")
    stored = read_image(data / "aloeGT.png")[2::4, 2::4][: left.shape[0], : left.shape[1]]
    truth = np.where(stored > 0, stored / 4, np.nan)
    return StereoScene("aloe", left, right, truth, visibility(truth), 56)


def moved(view, lower=0.0, clockwise=0.0, zoom=1.0, flags=cv2.INTER_CUBIC):
    height, width = view.shape[:2]
    warp = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), -clockwise, zoom)
    warp[1, 2] += lower
    return cv2.warpAffine(view, warp, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def exposed(view, gain=1.0, gamma=1.0, noise=0.0, rim=0.0):
    y, x = (np.linspace(-1, 1, side) ** 2 for side in view.shape[:2])
    light = 255 * np.array(gain) * (view / 255) ** gamma * (1 - rim * (y[:, None] + x) / 2)[..., None]
    return np.uint8((light + np.random.default_rng(0).normal(0, noise, view.shape)).clip(0, 255).round())


def bad(scene, disparity):
    return grade(scene, in_pixels(disparity, 0))["bad"]


@pytest.mark.contract
@pytest.mark.parametrize(("lower", "clockwise"), [(0, 0), (0.4, 0), (1.5, -0.1), (-2.5, 0.5), (0, -1.2)])
def test_an_offset_and_a_roll_are_measured_and_absorbed(scene, lower, clockwise):
    result = FAST.solve(scene.left, moved(scene.right, lower, clockwise))
    assert result.fault is None and result.reason == ""
    assert result.correction.offset == pytest.approx(lower, abs=0.08)
    assert result.correction.roll == pytest.approx(clockwise, abs=0.04)
    assert bad(scene, result.left) < bad(scene, FAST.compute(scene.left, scene.right)) + 1.5


def test_large_views_are_measured_in_their_own_pixels(scene):
    left, right = (cv2.resize(view, None, fx=9, fy=9) for view in (scene.left, scene.right))
    assert measure_rig([left, np.roll(right, 11, axis=0)]).correction.offset == pytest.approx(11, abs=0.4)


def test_trusted_views_are_not_corrected(scene):
    result = StereoMRF(0, 56, "fast", checkRig=False).solve(scene.left, moved(scene.right, 3))
    assert result.correction == cvmatch.RigCorrection() and bad(scene, result.left) > 30


def test_maps_stay_in_the_callers_grids_and_rows_that_one_camera_missed_are_empty(scene):
    plain, lowered = (FAST.solve(scene.left, moved(scene.right, rows)) for rows in (0, 7))
    assert np.mean(np.abs(lowered.left - plain.left)[:-10] <= 8) > 0.95
    assert np.mean(np.abs(lowered.right[7:] - plain.right[:-7]) <= 8) > 0.93
    assert np.mean(lowered.labels[1, 7:] == plain.labels[1, :-7]) > 0.93
    assert np.array_equal(lowered.rightOccluded, lowered.right < 0) and lowered.leftOccluded[-3:].all()


@pytest.mark.parametrize(("gain", "gamma"), [(0.6, 1.15), (0.25, 1), (1, 0.6), ((0.9, 0.6, 0.4), 1)])
def test_exposure_and_gamma_are_measured_and_absorbed(scene, gain, gamma):
    result = FAST.solve(scene.left, exposed(scene.right, gain, gamma, 1))
    middle = np.median(scene.left) / 255
    assert result.correction.exposure == pytest.approx(np.mean(gain) * middle ** (gamma - 1), rel=0.06)
    assert result.correction.gamma == pytest.approx(gamma, abs=0.15)
    assert bad(scene, result.left) < bad(scene, FAST.compute(scene.left, scene.right)) + 1


def test_noise_is_measured_and_vignetting_absorbed(scene):
    plain = FAST.solve(scene.left, scene.right)
    noisy = FAST.solve(exposed(scene.left, rim=0.5), exposed(scene.right, noise=4, rim=0.3))
    assert noisy.correction.noise > 1.5 * plain.correction.noise
    assert bad(scene, noisy.left) < bad(scene, plain.left) + 1


@pytest.mark.parametrize("method", ["fast", "graphcut"])
@pytest.mark.parametrize(
    ("spoil", "faults", "words"),
    [
        (lambda left, right: (right, left), ["swapped"], "swapped"),
        (lambda left, right: (left, right[::-1]), ["unrelated"], "no part"),
        (lambda left, right: (left, np.zeros_like(right)), ["unrelated"], "no part"),
        (lambda left, right: (left * 0, right * 0), ["unrelated"], "no detail"),
        (lambda left, right: (left, moved(right, 40)), ["unrelated", "unrectified"], "rows"),
        (lambda left, right: (left, moved(right, 0, 25)), ["unrelated", "unrectified"], "rows"),
        (
            lambda left, right: (
                left,
                np.hstack([moved(part, 5 * (n % 3 - 1)) for n, part in enumerate(np.hsplit(right, 8))]),
            ),
            ["unrectified"],
            "far from rectified",
        ),
    ],
)
def test_a_hopeless_pair_gets_no_disparities_and_a_reason(scene, method, spoil, faults, words):
    matcher, views = StereoMRF(0, 56, method), spoil(scene.left, scene.right)
    result = matcher.solve(*views)
    assert result.fault in faults and words in result.reason
    assert (matcher.compute(*views) == -16).all() and (result.right == -16).all() and result.leftOccluded.all()
    assert result.energy == np.inf and result.lowerBound is None


@pytest.mark.parametrize(("clockwise", "zoom"), [(3, 1), (5, 1), (8, 1), (0, 1.03), (0, 1.1)])
def test_a_badly_rectified_pair_is_mended_or_refused_but_not_believed(scene, clockwise, zoom):
    found = FAST.compute(scene.left, moved(scene.right, 0, clockwise, zoom)) / 16
    zoomed = (zoom - 1) * (np.arange(found.shape[1]) - scene.truth - found.shape[1] / 2)  # no match can reveal it
    assert np.mean((found >= 0) & (np.abs(found - scene.truth + zoomed) > 2)) < 0.1


def test_negative_disparities_are_fine_in_a_range_that_has_them(scene):
    result = StereoMRF(-56, 57, "fast").solve(scene.right, scene.left)
    assert result.fault is None and np.nanmedian(np.abs(result.right / 16 + scene.truth)) < 0.5


@pytest.mark.parametrize(("first", "count"), [(0, 19), (22, 34), (0, 6)])
def test_what_lies_outside_the_range_gets_no_disparity(scene, first, count):
    result = StereoMRF(first, count, "fast").solve(scene.left, scene.right)
    assert result.fault == "range" and f"range {first} to {first + count - 1} misses" in result.reason
    off = np.abs(scene.truth - (first + count / 2)) - count / 2
    assert result.leftOccluded[off > 3].mean() > 0.9
    assert count < 10 or result.leftOccluded[scene.visible & (off < -1)].mean() < 0.15


def test_the_range_is_estimated_through_a_rigs_faults(scene):
    first, count = cvmatch.estimateDisparityRange(scene.left, exposed(moved(scene.right, 3, 0.3), 0.5, 1.2, 1))
    assert first == 0 and np.nanpercentile(scene.truth, 99.5) < count < 64


def test_repeated_patterns_do_not_make_the_range_negative(scene):
    left, right = scene.left.copy(), scene.right.copy()
    stripes = np.tile(np.random.default_rng(0).integers(0, 256, (40, 24, 1), np.uint8), (1, 15, 3))
    left[:40], right[:40] = stripes[:, :320], stripes[:, 10:330]
    assert cvmatch.estimateDisparityRange(left, right)[0] == 0
