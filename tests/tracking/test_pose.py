import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvmatch
from cvmatch.geometry.camera import Camera
from cvmatch.tracking.planar.pose import solve_pose
from tests.tracking.scenes import CAMERA, rotation_of

SIZE = np.array([0.2, 0.15])
CORNERS = np.array([[0, 0, 0], [0.2, 0, 0], [0.2, 0.15, 0], [0, 0.15, 0]])
PINHOLE = Camera(CAMERA, None)


def degrees_between(rvec, rotation):
    return np.degrees(np.linalg.norm(cv2.Rodrigues(cv2.Rodrigues(rvec)[0] @ rotation.T)[0]))


def seen(rotation, position):
    return cv2.projectPoints(CORNERS, cv2.Rodrigues(rotation)[0], np.array(position, float), CAMERA, None)[0][:, 0]


@given(st.floats(0, 70), st.floats(0, 360), st.sampled_from([0, 33, 90, 180]), st.booleans())
def test_exact_corners_give_the_exact_pose(tilt, axis, roll, anticlockwise):
    rotation = rotation_of(tilt, axis, roll) * ([1, -1, -1] if anticlockwise else 1)
    rvec, tvec = solve_pose(seen(rotation, [0.02, -0.03, 1]), CORNERS[:, :2], PINHOLE, 0, None)
    assert degrees_between(rvec, rotation) < 0.05
    assert tvec.ravel() == pytest.approx([0.02, -0.03, 1], abs=1e-3)


def test_a_distant_target_does_not_flip():
    rng, rotation, rvec = np.random.default_rng(0), rotation_of(30, 40), None
    kept, afresh = [], []
    for distance in [*np.linspace(1, 6, 10), *[6] * 100]:
        quad = seen(rotation, [0, 0, distance]) + rng.normal(0, 0.2, (4, 2))
        rvec, _ = solve_pose(quad, CORNERS[:, :2], PINHOLE, 0.3, rvec)
        kept.append(degrees_between(rvec, rotation))
        afresh.append(degrees_between(solve_pose(quad, CORNERS[:, :2], PINHOLE, 0.3, None)[0], rotation))
    assert max(kept) < 10 < 50 < max(afresh)


def test_the_pose_swings_through_the_front_and_does_not_bounce(scene, tracker):
    for tilt in [*range(0, 30, 6), *range(30, -31, -6)]:
        tracker.update(scene.view(tilt, 20, x=15)[0])
        rvec, tvec = tracker.getPose(CAMERA, None, (300, 240))
        assert degrees_between(rvec, rotation_of(tilt, 20)) < 0.5
        assert (cv2.Rodrigues(rvec)[0] @ [150, 120, 0] + tvec.ravel()) == pytest.approx([15, 0, 700], abs=2)
    assert rvec.shape == tvec.shape == (3, 1)
    assert np.array_equal(tracker.getPose(CAMERA, None, (300, 240)), (rvec, tvec))


def test_a_real_lens_gives_the_pose_of_its_calibration(data, grey):
    camera = Camera.read(data / "left_intrinsics.yml")
    storage = cv2.FileStorage(str(data / "left_intrinsics.yml"), cv2.FILE_STORAGE_READ)
    rvec, tvec = storage.getNode("extrinsic_parameters").mat()[0].reshape(2, 3)
    board = np.array([[0, 0, 0], [0.2, 0, 0], [0.2, 0.125, 0], [0, 0.125, 0]])
    tracker = cvmatch.PlanarTracker()
    tracker.init(grey("left01.jpg"), cv2.projectPoints(board, rvec, tvec, camera.matrix, camera.distortion)[0])
    found = tracker.getPose(camera, size=(0.2, 0.125))
    assert degrees_between(found[0], cv2.Rodrigues(rvec)[0]) < 1
    assert found[1].ravel() == pytest.approx(tvec, abs=0.004)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((None,), "cameraMatrix"),
        ((CAMERA.T,), "fx"),
        ((CAMERA, [0, 0, 0]), "distCoeffs"),
        ((CAMERA, None, (0, 1)), "size"),
        ((CAMERA, None, 5), "size"),
    ],
)
def test_bad_arguments_are_named(tracker, arguments, reason):
    with pytest.raises(cvmatch.error, match=reason):
        tracker.getPose(*arguments)


@pytest.mark.parametrize("aside", [0, 40, 95])
def test_a_fisheye_gives_the_exact_pose_even_past_its_side(aside):
    camera = Camera([[190, 0, 320], [0, 190, 240], [0, 0, 1]], [0.02, -0.004, 0.001, 0], model="fisheye")
    turn = cv2.Rodrigues(np.radians([0, aside, 0]))[0]
    rotation, position = turn @ rotation_of(35, 20), turn @ [0, 0, 0.4]
    quad = camera.projectPoints(CORNERS @ rotation.T + position)
    rvec, tvec = solve_pose(quad, CORNERS[:, :2], camera, 0, cv2.Rodrigues(rotation)[0])
    assert degrees_between(rvec, rotation) < 0.05
    assert tvec.ravel() == pytest.approx(position, abs=1e-4)


def test_a_camera_is_scaled_to_the_frame(scene, tracker):
    tracker.update(scene.view(20, 20)[0])
    half = Camera(CAMERA, None, (640, 480)).resized(320, 240)
    assert np.allclose(tracker.getPose(half), tracker.getPose(CAMERA))


def normal_error(rvec, rotation):
    return np.degrees(np.arccos(min(cv2.Rodrigues(rvec)[0][:, 2] @ rotation[:, 2], 1)))


@pytest.mark.parametrize("size", [None, (0.2, 0.12)])
@pytest.mark.parametrize(
    ("start", "movement"),
    [
        ((35, 45, 0, 300, 0), (0, 0, 0, 0, 120)),
        ((40, 90, 0, 300, 0), (-18, 0, 0, 0, 0)),
        ((0, 0, 0, 300, 0), (20, 30, 5, 0, 30)),
    ],
)
def test_a_box_dragged_on_a_tilted_target_gets_its_pose_once_it_moves(scene, start, movement, size, tmp_path):
    tracker = cvmatch.PlanarTracker()
    tracker.init(scene.view(*start)[0], (230, 170, 180, 140))
    for view in start + np.linspace(0, movement, 11)[1:]:
        tracker.update(frame := scene.view(*view)[0])
    assert normal_error(tracker.getPose(CAMERA, None, size)[0], rotation_of(*view[:3])) < 1.5
    tracker.save(tmp_path / "target.npz")
    loaded = cvmatch.PlanarTracker.load(tmp_path / "target.npz")
    loaded.update(frame)
    assert normal_error(loaded.getPose(CAMERA, None, size)[0], rotation_of(*view[:3])) < 1.5


@pytest.mark.parametrize("size", [None, (300, 240)])
def test_the_corners_of_a_tilted_target_give_its_pose_at_once(scene, size):
    tracker = cvmatch.PlanarTracker()
    tracker.init(*scene.view(40, 30, 10))
    assert degrees_between(tracker.getPose(CAMERA, None, size)[0], rotation_of(40, 30, 10)) < 0.05


def test_the_outline_and_the_cube_are_drawn_only_while_it_is_held(scene, tracker):
    tracker.draw(canvas := np.zeros((480, 640, 3), np.uint8))
    green, amber = (np.argwhere((canvas == colour).all(axis=2)) for colour in ((60, 255, 60), (0, 215, 255)))
    assert np.ptp(green, axis=0) == pytest.approx([240, 300], abs=3)
    assert np.ptp(amber, axis=0) == pytest.approx([152, 152], abs=5)
    tracker.update(scene.empty())
    tracker.draw(canvas := np.zeros((480, 640, 3), np.uint8))
    assert not canvas.any()
