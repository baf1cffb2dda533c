import cv2
import numpy as np
import pytest

import cvmatch
from cvmatch.core.images import as_bytes, as_grey, as_mask

COLOUR = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
GREY = cv2.cvtColor(COLOUR, cv2.COLOR_BGR2GRAY)
FORMS = {
    "channel": GREY[..., None],
    "alpha": cv2.cvtColor(COLOUR, cv2.COLOR_BGR2BGRA),
    "fortran": np.asfortranarray(COLOUR),
    "reversed": COLOUR[::-1].copy()[::-1],
    "umat": cv2.UMat(COLOUR),
    "16-bit": COLOUR * np.uint16(257),
    "16-bit shifted": COLOUR * np.uint16(256),
    "16-bit unscaled": COLOUR.astype(np.uint16),
    "16-bit alpha": cv2.cvtColor(COLOUR * np.uint16(257), cv2.COLOR_BGR2BGRA),
    "big-endian": (COLOUR * np.uint16(257)).astype(">u2"),
    "float 0-1": COLOUR / 255,
    "float 0-255": COLOUR.astype(np.float32),
    "int64": COLOUR.astype(np.int64),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_picture_gives_the_same_grey(form):
    grey = as_grey(FORMS[form])
    assert grey.dtype == np.uint8 and grey.flags.c_contiguous
    np.testing.assert_array_equal(grey, GREY)


def test_a_twelve_bit_sensor_keeps_its_depth_and_fills_eight_bits():
    deep = as_grey(np.arange(4096, dtype=np.uint16).reshape(64, 64))
    assert len(np.unique(deep)) == 4096
    assert as_bytes(deep).max() == 255


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "None"),
        ("box.png", "numeric array"),
        (np.zeros(5), "shape"),
        (np.zeros((5, 5, 2)), "shape"),
        (np.full((5, 5), np.nan), "NaN"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), "limit"),
    ],
)
def test_bad_images_name_the_cause(image, cause):
    with pytest.raises(cvmatch.error, match=cause):
        as_grey(image)


def test_masks_of_any_type_must_have_the_size_of_the_image():
    for mask in (GREY > 99, (GREY > 99) * 0.5, np.dstack([GREY > 99] * 3).astype(np.uint8)):
        np.testing.assert_array_equal(as_mask(mask, GREY.shape), GREY > 99)
    with pytest.raises(cvmatch.error, match="same size"):
        as_mask(GREY.T, GREY.shape)
