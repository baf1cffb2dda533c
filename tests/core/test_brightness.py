"""Any type and range works as well as its 8-bit stretch."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import cvmatch
from cvmatch.core.images import as_bytes, as_grey, as_images, split_alpha

pytestmark = pytest.mark.filterwarnings("error")


def spoilt(image, value, where=np.s_[7, 7]):
    image[where] = value
    return image


FORMS = {
    "hot pixel": lambda image: spoilt(np.uint16(image) + 100, 65535),
    "dead row": lambda image: spoilt(np.uint16(image) + 9000, 0, 50),
    "glint": lambda image: spoilt(np.float32(image / 300), 4e4, np.s_[:12, :12]),
    "no data": lambda image: spoilt(np.float32(image * 0.37), -3e38, np.s_[:, -12:]),
    "centikelvin": lambda image: np.uint16(image) + 29300,
    "kelvin": lambda image: np.float32(293 + image / 51),
    "celsius": lambda image: np.float32(image / 10 - 40),
    "signed": lambda image: np.int16(image) * 7 - 1000,
    "int8": lambda image: (np.int16(image) - 128).astype(np.int8),
    "tiny": lambda image: image * 1e-200,
    "huge": lambda image: np.int64(image) + 10**14,
    "12 bits": lambda image: np.uint16(image) * 16 + 5,
    "colour": lambda image: np.dstack([np.float32(image) + 1000] * 3),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_keypoints_are_found_and_matched(form, grey):
    features, image = cvmatch.DeepCD(200), grey("box.png")
    (first, a), (second, b) = (features.detectAndCompute(one) for one in (image, FORMS[form](image)))
    pairs, _ = cvmatch.BFMatcher(cv2.NORM_HAMMING).matchArrays(a, b)
    assert sum(np.allclose(first[i].pt, second[j].pt, atol=0.5) for i, j in pairs) >= 170


def test_a_hot_pixel_in_an_eight_bit_picture_changes_that_pixel_alone(grey):
    image = grey("box.png")
    np.testing.assert_array_equal(as_grey(spoilt(image / 255, 1.6)), spoilt(image, 255))


def test_the_scale_changes_smoothly_through_a_video(grey):
    scene, random, gains = np.float32(grey("box.png")) * 3 + 7000, np.random.default_rng(0), []
    for step in range(60):
        frame = scene + random.normal(0, 2, scene.shape)
        frame[:20, :20] = 7400 + 20 * step  # something heats up
        frame[150, step] = 60000 * (step % 2)  # and a pixel blinks
        gains.append(as_grey(np.uint16(frame))[30:140].std())
    assert np.abs(np.diff(np.log(gains))).max() < 0.04 and min(gains) > 0.4 * max(gains)


def test_a_few_bright_marks_keep_their_contrast():
    for noise in 0, 3:
        image = np.random.default_rng(0).normal(500, noise, (480, 640)).astype(np.float32)
        for x in 100, 300, 500:
            cv2.circle(image, (x, 200), 4, (40_000,), -1)
        assert sorted(round(k.pt[0], -1) for k in cvmatch.Detector(3).detect(image)) == [100, 300, 500]


@pytest.mark.parametrize("missing", [np.nan, np.inf, -9999, -3e38, 1e30])
def test_masked_pixels_may_hold_anything(missing, grey):
    raster, features = np.float32(grey("box.png")) * 0.013 + 5, cvmatch.CNN(100)
    mask = spoilt(np.ones(raster.shape, bool), False, np.s_[:, :150])
    clean, expected = features.detectAndCompute(raster, mask)
    raster[~mask] = missing
    keypoints, rows = features.detectAndCompute(raster, mask)
    assert np.array_equal(features.compute(cvmatch.Pyramid(raster, mask), keypoints)[1], rows)
    for described, least in (rows, 70), (features.compute(raster, keypoints)[1], 50):
        pairs, _ = cvmatch.BFMatcher().matchArrays(expected, described)
        assert sum(np.allclose(clean[i].pt, keypoints[j].pt, atol=1) for i, j in pairs) >= least


def test_nan_outside_the_mask_is_refused():
    image = spoilt(np.zeros((9, 9)), np.nan)
    for mask in None, np.ones((9, 9)):
        with pytest.raises(cvmatch.error, match=r"NaN.*mask"):
            cvmatch.Detector().detect(image, mask)


def test_a_pair_shares_one_scale(grey):
    first = np.uint16(grey("box.png")) + 3000
    ours, theirs = as_images({"first": first, "second": spoilt(first.copy(), 3400, np.s_[:50])})
    np.testing.assert_array_equal(ours[50:], theirs[50:])


@pytest.mark.parametrize(("ink", "ground"), [(0, 255), (255, 0)])
def test_a_plain_logo_is_seen_by_its_alpha(ink, ground):
    alpha = cv2.putText(np.zeros((60, 160), np.uint8), "Kq7", (9, 50), cv2.FONT_HERSHEY_SIMPLEX, 2, 255, 5, cv2.LINE_AA)
    logo = np.dstack([np.full_like(alpha, ink)] * 3 + [alpha])
    picture, opaque = split_alpha(logo)
    assert np.array_equal(opaque, alpha >= 128) and np.array_equal(as_grey(logo), picture[..., 0])
    np.testing.assert_array_equal(picture[..., 0], abs(ground - np.int16(alpha)))


@given(
    arrays.arrays(
        arrays.integer_dtypes() | arrays.unsigned_integer_dtypes() | arrays.floating_dtypes() | arrays.boolean_dtypes(),
        st.tuples(st.integers(1, 9), st.integers(1, 9), st.sampled_from([1, 3, 4])),
    )
)
def test_any_values_give_levels_in_their_order(image):
    levels = as_grey(image, holes=True)
    assert levels.shape == image.shape[:2] and as_bytes(levels).dtype == np.uint8
    if image.shape[2] == 1:
        finite = np.isfinite(image[..., 0])
        assert (np.diff(np.int32(levels[finite][np.argsort(image[finite, 0])])) >= 0).all()
