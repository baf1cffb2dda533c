import re
import shutil

import cv2
import numpy as np
import pytest

import cvmatch
from cvmatch import evaluation
from cvmatch.evaluation.overlap import inside
from cvmatch.evaluation.synthetic import FAMILIES


def views(folder):
    (scene,) = evaluation.read_sequences(folder)
    return [(warped.image.tobytes(), warped.homography.tolist()) for warped in (c.apply(None) for c in scene.changes)]


def refused(path):
    return pytest.raises(cvmatch.error, match=re.escape(str(path)))


def test_both_layouts_read_alike_in_any_case(write_sequence):
    oxford = write_sequence()
    others = write_sequence("i_dome", "{}.ppm", "H_1_{}"), write_sequence("Straße", "IMG{}.PGM", "h1to{}P.TXT")
    assert views(oxford) == views(others[0]) == views(others[1])
    (oxford.parent / "notes").mkdir()
    kinds = {scene.name: scene.changes[0].transformation for scene in evaluation.read_sequences(oxford.parent)}
    assert kinds == {"graf": "viewpoint", "i_dome": "lighting", "Straße": "Straße"}


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text + "\n  \n",
        lambda text: "\ufeff  " + text.replace("\n", " \n\n").rstrip(),
    ],
)
def test_untidy_homographies_read_as_clean_ones(write_sequence, resave):
    folder = write_sequence()
    clean = views(folder)
    (folder / "H1to3p").write_bytes(resave((folder / "H1to3p").read_text()).encode())
    assert views(folder) == clean


@pytest.mark.parametrize(
    "text",
    ["", "# 1", "1 0 0\n0 1 0", "1 0 0\n0 1\n0 0 1", "1,0 0 0\n0 1 0\n0 0 1", "nan 0 0\n0 1 0\n0 0 1", "0 0 0\n" * 3],
)
@pytest.mark.filterwarnings("error")
def test_a_malformed_homography_is_named(write_sequence, text):
    path = write_sequence() / "H1to3p"
    path.write_text(text)
    with refused(path):
        evaluation.read_sequences(path.parents[1])


@pytest.mark.parametrize("layout", [("img{}.pgm", "H1to{}p"), ("{}.ppm", "H_1_{}")])
@pytest.mark.parametrize(("kind", "number"), [(0, 1), (0, 3), (1, 2)])
def test_a_missing_file_is_named(write_sequence, layout, kind, number):
    path = write_sequence("scene", *layout) / layout[kind].format(number)
    path.unlink()
    with refused(f"{path} is missing"):
        evaluation.read_sequences(path.parents[1])


def test_broken_doubled_and_absent_images_are_named(write_sequence, tmp_path):
    path = write_sequence() / "img2.pgm"
    path.write_bytes(b"P5")
    with refused(path):
        views(path.parent)
    shutil.copy(path, path.with_suffix(".png"))
    with refused(path.with_suffix(".png")):
        views(path.parent)
    with refused(f"{tmp_path} holds no sequences"):
        views(tmp_path)


def test_ubc_patches_and_pairs(brown):
    folder, patches = brown
    (folder / "patches0001.bmp").rename(folder / "PATCHES0001.BMP")
    (folder / "info.txt").write_bytes((folder / "info.txt").read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    read, points = evaluation.read_brown(folder)
    assert np.array_equal(read, patches) and np.array_equal(points, np.arange(300) // 2)
    listed, data = np.loadtxt(folder / "m50_100_100_0.txt", int), evaluation.read_brown_pairs(folder)
    assert np.array_equal(data.patches[data.pairs], patches[listed[:, [0, 3]]])
    assert data.same.tolist() == [True, False] * 50
    (folder / "m50_100_100_0.txt").unlink()
    drawn = evaluation.read_brown_pairs(folder)
    assert drawn.same.sum() == 150 and np.array_equal(drawn.same, drawn.pairs[:, 0] // 2 == drawn.pairs[:, 1] // 2)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("info.txt", None),
        ("info.txt", b"0 0\nx 0\n"),
        ("patches0001.bmp", None),
        ("patches0001.bmp", cv2.imencode(".bmp", np.zeros((64, 64), np.uint8))[1].tobytes()),
        ("m50_100_100_0.txt", b"0 0 0\n"),
        ("m50_100_100_0.txt", b"0 0 0 300 150 0\n"),
        ("m50_100_100_0.txt", b"0 0 0 1 7 0\n"),
        ("m50_100_100_0.txt", b"0 0 0 1 0 0\n"),
    ],
    ids=range(8),
)
def test_a_bad_ubc_file_is_named(brown, name, content):
    path = brown[0] / name
    path.unlink() if content is None else path.write_bytes(content)
    with refused(path):
        evaluation.read_brown_pairs(brown[0])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_synthetic_view_follows_its_mapping(family, tmp_path):
    points = np.stack(np.meshgrid([90, 120, 150], [70, 100, 130]), axis=2).reshape(-1, 2)
    y, x = np.mgrid[:200, :240]
    dots = sum(255 * np.exp(-((x - px) ** 2 + (y - py) ** 2) / 12) for px, py in points)
    cv2.imwrite(str(tmp_path / "dots.png"), dots.astype(np.uint8))
    (scene,) = evaluation.warp_photos(tmp_path, [family])
    assert [change.strength for change in scene.changes] == [1, 2, 3, 4]
    for change in scene.changes:
        warped = change.apply(scene.reference())
        assert np.array_equal(warped.image, change.apply(scene.reference()).image)
        expected, bright = warped.mapping(points.astype(float)), np.argwhere(warped.image > 20)[:, ::-1]
        assert inside(expected, warped.image.shape).all()
        nearest = np.linalg.norm(bright[:, None] - expected, axis=2).argmin(axis=1)
        weights = warped.image[warped.image > 20].astype(float) ** 2
        centres = [np.average(bright[nearest == n], axis=0, weights=weights[nearest == n]) for n in range(9)]
        assert np.linalg.norm(centres - expected, axis=1).mean() < 0.25
