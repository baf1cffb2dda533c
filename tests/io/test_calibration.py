import json

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import cvmatch
from cvmatch import Camera

pytestmark = pytest.mark.contract
K, D, SIZE = [[500.0, 0, 319.5], [0, 510.0, 239.5], [0, 0, 1]], [-0.1, 0.02, 1e-05, 0.003], (640, 480)
FLAT = [number for row in K for number in row]
PINHOLE, FISHEYE, RECTIFIED = Camera(K, D, SIZE), Camera(K, D, SIZE, "fisheye"), Camera(K, None, SIZE)
PROJECTION = "5.0e+02 0 3.195e+02 -386.1 0 510 239.5 0 0 0 1 0"

ROS = f"""image_width: 640
image_height: 480
camera_name: narrow_stereo/left
camera_matrix:
  rows: 3
  cols: 3
  data: {FLAT}
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 4
  data: {D}
projection_matrix:
  rows: 3
  cols: 4
  data: [400, 0, 300, 0, 0, 400, 200, 0, 0, 0, 1, 0]
"""
ECHO = f"""header:
  stamp: {{sec: 1, nanosec: 2}}
height: 480
width: 640
distortion_model: "plumb_bob"
d: {D}
k: {FLAT}
p: [400, 0, 300, 0, 0, 400, 200, 0, 0, 0, 1, 0]
roi: {{height: 0, width: 0}}
---
header: [cut
"""
KALIBR = f"""cam0:
  T_cam_imu:
  - [1, 0, 0, 0]
  camera_model: pinhole
  distortion_coeffs: {D}
  distortion_model: radtan
  intrinsics: [500.0, 510.0, 319.5, 239.5]
  resolution: [640, 480]
cam1:
  camera_model: pinhole
  distortion_coeffs: {D}
  distortion_model: equidistant
  intrinsics: [500.0, 510.0, 319.5, 239.5]
  resolution: [640, 480]
"""
EUROC = f"""%YAML:1.0
sensor_type: camera
T_BS:
  cols: 4
  rows: 4
  data: [1, 0, 0, 0,
         0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1]
resolution: [640, 480]
camera_model: pinhole
intrinsics: [500.0, 510.0, 319.5, 239.5] #fu, fv, cu, cv
distortion_model: radial-tangential
distortion_coefficients: {D}
"""
ORB_SLAM2 = """%YAML:1.0

Camera.fx: 500.0
Camera.fy: 510.0
Camera.cx: 319.5
Camera.cy: 239.5
Camera.k1: -0.1
Camera.k2: 0.02\t
Camera.p1: 1e-05
Camera.p2: 0.003
Camera.width: 640
Camera.height: 480
LEFT.D: !!opencv-matrix
   rows: 1
   cols: 5
   dt: d
   data:[1, 2, 3, 4, 5]
Viewer.PointSize:2
"""
ORB_SLAM3 = (
    ORB_SLAM2.replace("Camera.", "Camera1.").replace("1.width", ".width").replace("1.height", ".height")
    + 'File.version: "1.0"\nCamera.type: "PinHole"\n'
)
KITTI_RAW = f"""calib_time: 09-Jan-2012 13:57:47
S_00: 1.392e+03 5.12e+02
K_00: 984 0 690 0 980 233 0 0 1
D_00: -0.37 0.2 0.002 0.001 -0.07
S_rect_00: 6.4e+02 4.8e+02
P_rect_00: {PROJECTION}
"""
NAMED = {"fx": 500, "fy": 510, "cx": 319.5, "cy": 239.5}
TERMS = dict(zip(("k1", "k2", "p1", "p2"), D, strict=True))
FILES = {
    "ros": (ROS, PINHOLE),
    "ros fisheye": (ROS.replace("plumb_bob", "equidistant").replace("0.003]", "0.003, 0]"), FISHEYE),
    "ros echo": (ECHO, PINHOLE),
    "kalibr": (KALIBR, PINHOLE),
    "euroc": (EUROC, PINHOLE),
    "orb-slam2": (ORB_SLAM2, PINHOLE),
    "orb-slam3": (ORB_SLAM3, PINHOLE),
    "orb-slam3 fisheye": (
        ORB_SLAM3.replace("PinHole", "KannalaBrandt8").replace("p1", "k3").replace("p2", "k4"),
        FISHEYE,
    ),
    "kitti odometry": (f"P0: {PROJECTION}\nP1: {PROJECTION}\nTr: {PROJECTION}\n", Camera(K)),
    "kitti tracking": (f"P0: {PROJECTION}\nR_rect 1 0 0 0 1 0 0 0 1\n", Camera(K)),
    "kitti raw": (KITTI_RAW, RECTIFIED),
    "matrix": ("500 0 319.5\n0 510 239.5\n0 0 1\n", Camera(K)),
    "dumped": (yaml.dump({"camera_matrix": K, "dist_coeff": [D], "image_size": SIZE}), PINHOLE),
    "shape": (json.dumps({"mtx": K, "dist": [D], "size": [9, 6], "img_shape": [480, 640, 3]}, indent="\t"), PINHOLE),
    "named": (json.dumps({"camera": NAMED | TERMS | {"model": "C920", "w": 640, "h": 480}}), PINHOLE),
    "parts": (yaml.dump({"intrinsics": NAMED, "distortion": TERMS, "resolution": "640x480"}), PINHOLE),
    "columns": (json.dumps({"intrinsic_matrix": np.ravel(K, "F").tolist(), "width": 640, "height": 480}), RECTIFIED),
}


@pytest.fixture
def read(tmp_path):
    def read(text, *name):
        (tmp_path / "cámara").write_bytes(text if isinstance(text, bytes) else text.encode())
        return Camera.read(tmp_path / "cámara", *name)

    return read


@pytest.mark.parametrize("tool", FILES)
def test_files_are_read_as_tools_and_windows_write_them(read, tool):
    text, camera = FILES[tool]
    assert read(text) == read(text.replace("\n", "\r\n").encode("utf-8-sig")) == camera


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_opencvs_own_files(tmp_path, suffix):
    storage = cv2.FileStorage(str(tmp_path / f"rig{suffix}"), cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", 640)
    storage.write("image_height", 480)
    storage.writeComment("flags: +fix_skew")
    storage.write("fisheye_model", 1)
    for key, value in {"M1": K, "D1": [D], "M2": K, "D2": np.zeros(4)}.items():
        storage.write(key, np.array(value))
    storage.release()
    assert Camera.read(tmp_path / f"rig{suffix}") == FISHEYE
    assert Camera.read(tmp_path / f"rig{suffix}", "M2") == Camera(K, None, SIZE, "fisheye")


def test_numpys_files_are_read_without_pickle(tmp_path):
    np.savez(tmp_path / "a.npz", mtx=K, dist=[D], DIM=SIZE, corners=np.array([[1], [2, 3]], object))
    assert Camera.read(tmp_path / "a.npz") == PINHOLE
    assert Camera.read(tmp_path / "a.npz", model="fisheye") == FISHEYE
    np.save(tmp_path / "a.npy", K)
    assert Camera.read(tmp_path / "a.npy") == Camera(K)
    np.savez(tmp_path / "a.npz", mtx=K, dist=np.array(D, object))
    with pytest.raises(cvmatch.error, match="only numbers"):
        Camera.read(tmp_path / "a.npz")


def test_a_rigs_cameras_are_chosen_by_name(read):
    assert read(KALIBR, "cam1") == FISHEYE
    assert read(KITTI_RAW, "K_00").size == (1392, 512)
    with pytest.raises(cvmatch.error, match="holds cam0, cam1"):
        read(KALIBR, "cam2")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (KALIBR.replace("pinhole", "omni"), "model, omni, is not"),
        (KALIBR.replace("radtan", "fov"), "model, fov, is not"),
        (ORB_SLAM3.replace("PinHole", "DoubleSphere"), "DoubleSphere"),
        ("model_type: MEI\nprojection_parameters: {gamma1: 1300}", "MEI"),
        (ROS.replace("distortion_coefficients", "bend"), "no distortion_coefficients"),
        (ROS[: ROS.index("distortion_model")], "no distortion_coefficients"),
        (json.dumps({"K": K, "bend": D}), "no distortion_coefficients"),
        (EUROC.replace("intrinsics", "lens"), "no camera_matrix"),
        (ROS.replace("0, 0, 1]", "0, 1]"), "3 x 3"),
        (ROS.replace("0, 0, 1]", "0, zero, 1]"), "only numbers"),
        (ROS.replace("640", "wide"), "image_width"),
        (ROS.replace("500.0", "0"), "fx and fy above 0"),
        (ROS.replace("  cols: 3", "\tcols: 3"), "line 6"),
        ("[" * 100_000, "cut short"),
        ("&a {b: *a}", "cámara"),
        ("", "no camera_matrix"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_calibration_names_its_fault(read, text, reason):
    with pytest.raises(cvmatch.error, match=reason):
        read(text)


@given(st.sampled_from([text for text, _ in FILES.values()]), st.floats(0, 1), st.integers(0, 40), st.text(max_size=3))
def test_a_mangled_file_gives_a_camera_or_our_error(read, text, place, length, insertion):
    start = int(place * len(text))
    try:
        assert np.isfinite(read(text[:start] + insertion + text[start + length :]).matrix).all()
    except cvmatch.error as refusal:
        assert "cámara" in str(refusal)
