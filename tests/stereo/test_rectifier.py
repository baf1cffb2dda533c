import json

import cv2
import numpy as np
import pytest
import yaml

import cvmatch
from cvmatch import Camera, StereoMRF, StereoRectifier
from cvmatch.io.stereo_calibration import read_stereo_calibration

SIZE, K = (240, 180), np.array([[200.0, 0, 119], [0, 200, 90], [0, 0, 1]])
D = np.array([-0.2, 0.03, 0, 0])
R, T = cv2.Rodrigues(np.array([0.02, -0.03, 0.01]))[0], np.array([-0.12, 0.002, 0.004])
POSE, BODY = np.r_[np.c_[R, T], [[0, 0, 0, 1]]], np.array([[0, -1, 0, 3], [1, 0, 0, 4], [0, 0, 1, 5], [0, 0, 0, 1.0]])
SIDE_BY_SIDE = np.r_[np.c_[np.eye(3), [-0.12, 0, 0]], [[0, 0, 0, 1]]]
R1, R2, P1, P2 = cv2.stereoRectify(K, D, K, D, SIZE, R, T[:, None])[:4]


def matrix(values):
    return {"rows": len(values), "cols": np.size(values) // len(values), "data": np.ravel(values).tolist()}


def line(values):
    return " ".join(map(str, np.ravel(values)))


def ros(turn, projection):
    parts = {
        "camera_matrix": K,
        "distortion_coefficients": D,
        "rectification_matrix": turn,
        "projection_matrix": projection,
    }
    return {key: matrix(values) for key, values in parts.items()}


LENS = {"intrinsics": [200, 200, 119, 90], "distortion_coeffs": D.tolist()}
NAMED = {"fx": 200, "fy": 200, "cx": 119, "cy": 90}
INTRINSICS = {"M1": matrix(K), "D1": matrix(D), "M2": matrix(K), "D2": matrix(D)}
EXTRINSICS = {key: matrix(values) for key, values in {"R": R, "T": T, "R1": R1, "R2": R2, "P1": P1, "P2": P2}.items()}
KITTI = "".join(f"P{n}: {line(K @ np.c_[np.eye(3), [x, 0, 0]])}\n" for n, x in enumerate([0, -0.5, 0.06, -0.06]))
FILES = {
    "opencv": ([EXTRINSICS | INTRINSICS], (), POSE),
    "opencv's sample": ([INTRINSICS, EXTRINSICS], (), POSE),
    "by hand": (
        [
            {
                "K_right": K.tolist(),
                "D_right": [],
                "K_left": K.tolist(),
                "D_left": [],
                "R": cv2.Rodrigues(R)[0].tolist(),
                "T": T.tolist(),
            }
        ],
        (),
        POSE,
    ),
    "ros": ([ros(R1, P1), ros(R2, P2)], (), POSE),
    "kalibr": ([{"cam0": LENS, "cam1": LENS | {"T_cn_cnm1": POSE.tolist()}}], (), POSE),
    "euroc": ([LENS | {"T_BS": matrix(BODY)}, LENS | {"T_BS": matrix(BODY @ np.linalg.inv(POSE))}], (), POSE),
    "orb-slam2": ([{f"Camera.{key}": value for key, value in (NAMED | {"bf": 24}).items()}], (), SIDE_BY_SIDE),
    "orb-slam3": (
        [
            {f"Camera{n}.{key}": NAMED[key] for n in (1, 2) for key in NAMED}
            | {"Stereo.T_c1_c2": matrix(np.linalg.inv(POSE))}
        ],
        (),
        POSE,
    ),
    "kitti": ([KITTI], ("P2", "P3"), SIDE_BY_SIDE),
    "middlebury": (
        [
            "cam0=[200 0 119; 0 200 90; 0 0 1]\r\ncam1=[200 0 129; 0 200 90; 0 0 1]\r\n"
            "doffs= 10\r\n baseline= 120\r\nwidth=240\r\nheight=180\r\n"
        ],
        (),
        SIDE_BY_SIDE,
    ),
}


def written(folder, contents):
    paths = [folder / f"étalon{number}" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_text(content if isinstance(content, str) else yaml.dump(content, sort_keys=False), newline="")
    return paths


@pytest.mark.parametrize("tool", FILES)
def test_reads_what_calibration_tools_write(tmp_path, tool):
    contents, names, pose = FILES[tool]
    rig = read_stereo_calibration(written(tmp_path, contents), names)
    np.testing.assert_allclose(rig.pose, pose, atol=1e-9)
    assert np.array_equal(rig.left.matrix, K)


@pytest.mark.parametrize(
    ("content", "names", "message"),
    [
        (INTRINSICS, (), "where the right camera stands"),
        (KITTI, (), "name the left and the right camera, since it holds P0, P1, P2, P3"),
        (KITTI, ("P2", "P4"), "no camera named 'P4'"),
        (KITTI, ("P3", "P2"), "to the left of its first"),
        (KITTI, "P2", "names must be"),
        (INTRINSICS | {"R": matrix(R), "T": [0, 1, 0]}, (), "side by side"),
        (INTRINSICS | {"R": matrix(2 * R), "T": [-1, 0, 0]}, (), "rotation matrix"),
        (INTRINSICS | {"R": matrix(R), "T": [-1, 0]}, (), "T must have 3 numbers"),
        (json.dumps({"R": R.tolist()}), (), "no camera matrices"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_calibrations_are_named(tmp_path, content, names, message):
    with pytest.raises(cvmatch.error, match=message):
        StereoRectifier.read(*written(tmp_path, [content]), imageSize=SIZE, names=names)


def seen(camera, pose, texture):
    """A wall at z = 2 + 0.3 x in the left camera's axes."""
    rays = camera.unprojectPoints(np.indices(SIZE).T.reshape(-1, 2)) @ pose[:3, :3]
    centre, normal = -pose[:3, 3] @ pose[:3, :3], np.array([-0.3, 0, 1])
    points = centre + rays * ((2 - centre @ normal) / (rays @ normal))[:, None]
    places = np.float32(points[:, :2] * 60 + 200).reshape(*SIZE[::-1], 2)
    return cv2.remap(texture, places, None, cv2.INTER_CUBIC)


@pytest.mark.contract
@pytest.mark.parametrize(("model", "shrunk"), [("pinhole", 1), ("fisheye", 1), ("pinhole", 2)])
def test_raw_views_of_a_wall_give_its_depth(model, shrunk):
    camera, texture = Camera(K, D, SIZE, model), np.random.default_rng(0).integers(0, 256, (400, 400), np.uint8)
    rectifier = StereoRectifier(camera, camera, R, T)
    views = rectifier.rectify(seen(camera, np.eye(4), texture), seen(camera, POSE, texture))
    views = [cv2.resize(view, None, fx=1 / shrunk, fy=1 / shrunk, interpolation=cv2.INTER_AREA) for view in views]
    result = StereoMRF(0, 24, "fast").solve(*views)
    x, _, z = (rectifier.reproject(result.left, 0, shrunk)[~result.leftOccluded] @ rectifier.rotation).T
    assert result.correction.largestOffset < 0.5 and result.leftOccluded.mean() < 0.1
    assert np.quantile(np.abs(z - 2 - 0.3 * x), 0.9) < 0.03 * shrunk


def test_rectified_views_keep_their_pixels_and_their_offset(tmp_path):
    rectifier, view = StereoRectifier.read(*written(tmp_path, FILES["middlebury"][0])), np.eye(180, 240)
    assert np.array_equal(rectifier.rectify(view, view)[1], view) and rectifier.baseline == pytest.approx(0.12)
    disparity = np.full((180, 240), 2 * 16, np.int16)
    disparity[0, 0] = -16
    points = rectifier.reproject(disparity)
    assert np.isnan(points[0, 0]).all() and points[40, 139] == pytest.approx([0.2, -0.5, 2])
    with pytest.raises(cvmatch.error, match="is for 240 x 180"):
        rectifier.rectify(view[1:], view[1:])
    with pytest.raises(cvmatch.error, match="disparities are 120 x 90"):
        rectifier.reproject(disparity[::2, ::2])


def test_a_cloud_holds_the_finite_points_with_their_colours(tmp_path):
    points, colours = np.array([[[1, 2, 3], [np.nan, 0, 0]]]), np.uint8([[[10, 20, 30], [0, 0, 0]]])
    cvmatch.io.writePointCloud(tmp_path / "a.ply", points, colours)
    header, body = (tmp_path / "a.ply").read_bytes().split(b"end_header\n")
    assert b"element vertex 1\n" in header and header.count(b"property") == 6
    assert body == np.array([1, 2, 3], "<f4").tobytes() + bytes([30, 20, 10])
    with pytest.raises(cvmatch.error, match="colours must be"):
        cvmatch.io.writePointCloud(tmp_path / "a.ply", points, colours[:, :1])
