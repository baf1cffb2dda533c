import struct

import cv2
import numpy as np
import pytest

import cvmatch
from cvmatch.core.files import load_arrays, replacing, save_arrays
from cvmatch.core.storage import read_storage
from cvmatch.io.images import list_images, read_image, write_image


def test_images_round_trip_under_any_name(tmp_path, grey):
    write_image(tmp_path / "写真 é" / "boîte.PNG", grey("box.png"))
    (tmp_path / "写真 é" / "._boîte.PNG").write_bytes(b"a resource fork")
    (path,) = list_images(tmp_path)
    np.testing.assert_array_equal(read_image(path), grey("box.png"))


def test_exif_rotation_is_applied(tmp_path, grey):
    jpeg = cv2.imencode(".jpg", grey("box.png"))[1].tobytes()
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x0112, 3, 1, 6, 0)
    (tmp_path / "upright.jpg").write_bytes(jpeg)
    (tmp_path / "turned.jpg").write_bytes(jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + jpeg[2:])
    np.testing.assert_array_equal(
        read_image(tmp_path / "turned.jpg"), np.rot90(read_image(tmp_path / "upright.jpg"), -1)
    )


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_an_image_that_is_cut_short_is_refused(tmp_path, grey, suffix, share):
    content = cv2.imencode(suffix, grey("box.png"))[1].tobytes()
    (tmp_path / f"cut{suffix}").write_bytes(content[: int(share * len(content))])
    with pytest.raises(cvmatch.error, match="cut short"):
        read_image(tmp_path / f"cut{suffix}")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "model.npz").write_text("good")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "good"


def test_replacing_keeps_a_private_file_private_and_leaves_folders_alone(tmp_path):
    (path := tmp_path / "mine.png").touch(0o600)
    before = path.stat().st_mode
    write_image(path, np.zeros((2, 2), np.uint8))
    assert path.stat().st_mode == before and path.stat().st_size
    with pytest.raises(cvmatch.error, match="folder"), replacing(tmp_path):
        pass


def test_archives_know_their_kind_and_version_and_hold_no_pickles(tmp_path):
    save_arrays(path := tmp_path / "a.npz", "thing", 2, {"x": np.arange(3)})
    assert load_arrays(path, "thing", 3)["x"].tolist() == [0, 1, 2]
    with pytest.raises(cvmatch.error, match="upgrade"):
        load_arrays(path, "thing", 1)
    with pytest.raises(cvmatch.error, match="not a cvmatch other"):
        load_arrays(path, "other", 2)
    np.savez(path, format="cvmatch thing", version=2, x=np.array([{}], object))
    with pytest.raises(cvmatch.error, match="damaged"):
        load_arrays(path, "thing", 2)


@pytest.mark.contract
@pytest.mark.parametrize("header", ["%YAML:1.0\n---\n", "%YAML 1.2\n---\n", "\ufeff%YAML:1.0\n", "", "# mine\n"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_yaml_reads_with_any_header_and_line_ending(tmp_path, header, newline):
    (path := tmp_path / "réglages.yml").write_text(f"{header}size: 7", encoding="utf-8", newline=newline)
    storage = read_storage(path)
    assert storage.getNode("size").real() == 7
