"""The export, judged by what COLMAP reconstructs from it."""

import struct

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import cvmatch
from cvmatch.cli.main import main

pycolmap = pytest.importorskip("pycolmap")
CAMERA = cvmatch.Camera([[400.0, 0, 239.5], [0, 400, 179.5], [0, 0, 1]])
WALLS = {  # columns: a step of one pixel right, one down, and the top left corner
    "building.jpg": [[0.03, 0, -13], [0, 0.03, -9], [0, 0, 14]],
    "graf1.png": [[0.005, 0, -4], [0, 0.006, -2], [0.003, 0, 7]],
    "leuvenA.jpg": [[0.005, 0, 0.5], [0, 0.006, -1.5], [-0.003, 0, 10]],
}
CENTRES = np.array([[0.5 * n - 1.5, 0.2 * (n % 2), 0.1 * n] for n in range(7)])


@pytest.fixture(scope="module")
def photos(grey, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fotós")
    for number, centre in enumerate(CENTRES):
        turn, view = cv2.Rodrigues(np.array([0, -0.08 * centre[0], 0]))[0], np.zeros((360, 480), np.uint8)
        for name, wall in WALLS.items():
            homography = CAMERA.matrix @ turn.T @ (wall - np.outer(centre, [0, 0, 1]))
            smooth = cv2.GaussianBlur(grey(name), (0, 0), 1.2)
            cv2.warpPerspective(smooth, homography, (480, 360), view, borderMode=cv2.BORDER_TRANSPARENT)
        cvmatch.io.writeImage(folder / f"{number}.png", view)
    return folder


def contents(path):
    with pycolmap.Database.open(path) as database:
        keypoints = [database.read_keypoints(image.image_id).tolist() for image in database.read_all_images()]
        return keypoints, database.num_inlier_matches()


def test_colmap_finds_the_true_cameras(photos, tmp_path):
    CAMERA.write(tmp_path / "camera.yml")
    words = [
        "export",
        "colmap",
        photos,
        tmp_path / "made.db",
        "--calibration",
        tmp_path / "camera.yml",
        "--features=800",
    ]
    assert "7 images, and 21 of 21 pairs" in CliRunner().invoke(main, list(map(str, words))).output
    options = {"num_threads": 1, "ba_refine_focal_length": False, "random_seed": 0}
    (model,) = pycolmap.incremental_mapping(tmp_path / "made.db", photos, tmp_path, options).values()
    assert model.num_reg_images() == 7 and model.compute_mean_reprojection_error() < 0.25
    assert model.cameras[1].params.tolist() == [400, 400, 240, 180]
    found = np.array([image.projection_center() for image in sorted(model.images.values(), key=lambda one: one.name)])
    ours, true = (np.linalg.norm(centres - centres[:, None], axis=2) for centres in (found, CENTRES))
    np.testing.assert_allclose(ours / ours.max(), true / true.max(), atol=0.01)


def test_a_dask_cluster_writes_the_same_and_a_large_collection_gets_few_pairs(photos, tmp_path):
    distributed, features = pytest.importorskip("distributed"), cvmatch.DeepCD(300)
    alone = cvmatch.exportColmap(photos, tmp_path / "alone.db", features, neighbours=2)
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        shared = cvmatch.exportColmap(
            photos, tmp_path / "dask.db", features, neighbours=2, executor=client.get_executor()
        )
    assert alone == shared and 6 <= alone.verified == alone.pairs <= 14
    assert contents(tmp_path / "alone.db") == contents(tmp_path / "dask.db")


@pytest.mark.parametrize("width", [200, 3000])
def test_keypoints_count_from_the_corner_of_the_image_as_it_is_stored(width, tmp_path):
    y, x = np.mgrid[:150, :width]
    jpeg = cv2.imencode(".jpg", np.uint8(40 + 180 * np.exp(-((x - 120) ** 2 + (y - 60) ** 2) / 50)))[1].tobytes()
    turned = b"Exif\0\0II*\0" + struct.pack("<IHHHII", 8, 1, 0x112, 3, 1, 6) + bytes(4)
    (tmp_path / "blob.jpg").write_bytes(jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(turned) + 2) + turned + jpeg[2:])
    cvmatch.exportColmap(tmp_path, tmp_path / "made.db", cvmatch.CNN(1))
    assert contents(tmp_path / "made.db")[0][0][0][:2] == pytest.approx([120.5, 60.5], abs=0.25)


def test_a_failure_leaves_no_database_and_harms_none(photos, tmp_path):
    (tmp_path / "mine.db").write_text("mine")
    (tmp_path / "torn.png").write_bytes(b"\x89PNG")
    with pytest.raises(cvmatch.error, match=r"mine\.db exists"):
        cvmatch.exportColmap(photos, tmp_path / "mine.db")
    with pytest.raises(cvmatch.error, match=r"torn\.png"):
        cvmatch.exportColmap(tmp_path, tmp_path / "new.db")
    assert (tmp_path / "mine.db").read_text() == "mine" and len(list(tmp_path.iterdir())) == 2
