import pickle

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvmatch
from cvmatch import Camera

pytestmark = pytest.mark.contract
K = np.array([[458.0, 0, 367], [0, 457, 248], [0, 0, 1]])
LENSES = [
    Camera(K),
    Camera(K, [-0.283, 0.074, 0.0002, 0.00002], (752, 480)),
    Camera(K, [0.5, 0.05, 0.001, -0.002, 0.01, 0.8, -0.05, 0.02, 0.001, 0, -0.001, 0, 0.01, -0.02]),
    Camera(K, None, model="fisheye"),
    Camera(K, [0.0035, 0.0007, -0.002, 0.0002], (752, 480), "fisheye"),
]


@given(st.sampled_from(LENSES), st.integers(0, 99))
def test_points_land_where_opencv_puts_them(camera, seed):
    rng = np.random.default_rng(seed)
    points, rvec, tvec = rng.uniform(-1, 1, (20, 1, 3)), rng.normal(size=3), np.array([0.1, -0.2, 4])
    project = cv2.fisheye.projectPoints if camera.model == "fisheye" else cv2.projectPoints
    expected = project(points, rvec, tvec, camera.matrix, camera.distortion)[0].reshape(-1, 2)
    assert camera.projectPoints(points, rvec, tvec) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("camera", LENSES)
def test_undistorting_is_exact_into_the_corners(camera):
    pixels = np.r_[np.mgrid[0:752:20j, 0:480:20j].reshape(2, -1).T, [K[:2, 2]]]
    rays = camera.unprojectPoints(pixels)
    assert np.linalg.norm(rays, axis=1) == pytest.approx(1)
    assert camera.projectPoints(3 * rays) == pytest.approx(pixels, abs=1e-6)
    assert camera.undistortPoints(pixels) == pytest.approx(Camera(K).projectPoints(rays))
    assert camera.distortPoints(camera.undistortPoints(pixels)) == pytest.approx(pixels, abs=1e-6)


def test_a_fisheye_sees_past_its_side():
    camera, behind = LENSES[3], [np.sin(1.8), 0, np.cos(1.8)]
    pixel = camera.projectPoints(behind)
    assert pixel[0] == pytest.approx([367 + 458 * 1.8, 248])
    assert camera.unprojectPoints(pixel)[0] == pytest.approx(behind)
    assert np.isnan(camera.undistortPoints(pixel)).all()


def test_what_a_lens_cannot_see_is_nan():
    barrel = Camera(K, [-0.3, 0, 0, 0])  # OpenCV folds the point at 60 degrees back into the picture
    assert np.isnan(barrel.projectPoints([[1.73, 0, 1], [0, 0, -1], [0, 0, 0], [np.inf, 0, 1]])).all()
    assert np.isnan(barrel.unprojectPoints([[1000, 248], [np.nan, 0]])).all()
    assert np.isnan(LENSES[3].projectPoints([[0, 0, 0], [0, 0, -1]])).all()


def test_points_come_in_any_usual_form():
    camera, pixels = LENSES[1], np.float32([[10, 20], [700, 400]])
    for given_as in (pixels[:, None], pixels.astype(int).tolist(), cv2.KeyPoint.convert(pixels)):
        assert np.array_equal(camera.undistortPoints(given_as), camera.undistortPoints(pixels))
    assert camera.undistortPoints(()).shape == camera.projectPoints([]).shape == (0, 2)
    with pytest.raises(cvmatch.error, match="N x 2"):
        camera.undistortPoints(np.zeros((2, 3)))


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
@pytest.mark.parametrize("camera", LENSES[2:])
def test_a_camera_is_stored_whole(tmp_path, camera, suffix):
    camera.write(tmp_path / f"camera{suffix}")
    assert Camera.read(tmp_path / f"camera{suffix}") == camera == pickle.loads(pickle.dumps(camera))


def test_a_calibration_scales_with_the_frame_but_keeps_its_shape(data):
    camera = Camera.read(data / "left_intrinsics.yml")
    assert camera.resized(1280, 960).matrix[0] == pytest.approx([1071.83, 0, 685.07], abs=0.01)
    assert LENSES[4].resized(376, 240).model == "fisheye"
    with pytest.raises(cvmatch.error, match="640 x 480"):
        camera.resized(1280, 720)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((K.T,), "fx"),
        ((K, [1, 2, 3]), "distCoeffs"),
        ((K, [1, 2, 3, 4, 5], None, "fisheye"), "4 numbers"),
        ((K, None, 640), "size"),
        ((K, None, (640, 0)), "height"),
        ((K, None, None, "omni"), "model"),
    ],
)
def test_bad_arguments_are_named(arguments, reason):
    with pytest.raises(cvmatch.error, match=reason):
        Camera(*arguments)
