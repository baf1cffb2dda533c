"""Image files and drawing."""

import cv2
import numpy as np
import pytest

import cvmatch
from cvmatch.io import drawLabel, drawPaths, readImage, toCanvas, writeImage
from cvmatch.io.images import decode_image

pytestmark = pytest.mark.contract
MAP = np.float32([[10, 32.25, np.inf], [0.5, 7, 200]])


@pytest.mark.parametrize(("scale", "order"), [("-1.0", "<"), ("-0.003922", "<"), ("2.55e+02", ">")])
def test_only_the_sign_of_a_pfms_scale_counts(tmp_path, scale, order):
    content = f"Pf\n3 2\n{scale}\n".encode() + MAP[::-1].astype(f"{order}f4").tobytes()
    (tmp_path / "a.pfm").write_bytes(content)
    assert np.array_equal(decode_image(tmp_path / "a.pfm"), MAP)
    (tmp_path / "a.pfm").write_bytes(content[:-1])
    with pytest.raises(cvmatch.error, match="cut short"):
        decode_image(tmp_path / "a.pfm")


@pytest.mark.parametrize("image", [MAP, np.dstack([MAP, 2 * MAP, 3 * MAP])])
def test_our_pfm_means_the_same_to_opencv_and_to_middlebury(tmp_path, image):
    writeImage(tmp_path / "a.pfm", image)
    assert np.array_equal(decode_image(tmp_path / "a.pfm"), image)
    assert np.array_equal(cv2.imread(str(tmp_path / "a.pfm"), cv2.IMREAD_UNCHANGED), image)


def test_a_jpeg_must_have_its_end_but_may_have_a_trailer(data, tmp_path):
    content = (data / "building.jpg").read_bytes()
    (tmp_path / "a.jpg").write_bytes(content + b"\xff\xda a motion photo's video")
    assert np.array_equal(readImage(tmp_path / "a.jpg"), readImage(data / "building.jpg"))
    (tmp_path / "a.jpg").write_bytes(content[:2] + b"\xff\xe5\x00\x04\xff\xd9" + content[2:-2000])
    with pytest.raises(cvmatch.error, match="cut short"):
        readImage(tmp_path / "a.jpg")


@pytest.mark.parametrize("name", ["a.png", "a.pfm", "a.tiff"])
def test_a_full_disk_keeps_the_old_image(grey, tmp_path, file_limit, name):
    (tmp_path / name).write_text("mine")
    with file_limit(5000), pytest.raises(cvmatch.error, match="cannot write"):
        writeImage(tmp_path / name, grey("box.png"))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_paths_and_labels_are_drawn_in_place():
    canvas = toCanvas(np.full((480, 640), 100, np.uint8))
    drawPaths(canvas, [[(100, 100), (300, 100), (100, 300)], [(0, 400), (np.nan, 400)]], (1, 2, 250), closed=True)
    drawLabel(canvas, "lost")
    assert canvas[200, 100].tolist() == [1, 2, 250]
    assert (canvas[0, 0] == 25).all()
    assert (canvas[320:] == 100).all()
    with pytest.raises(cvmatch.error, match="toCanvas"):
        drawLabel(canvas[:, ::-1], "lost")
    with pytest.raises(cvmatch.error, match="N x 2"):
        drawPaths(canvas, np.zeros((4, 2)))
