import json

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import cvmatch
from cvmatch.cli.main import main
from cvmatch.evaluation.stereo_protocol import fill_gaps, grade, near_edges
from cvmatch.evaluation.stereo_scenes import StereoScene, read_stereo_scenes, visibility
from cvmatch.io.images import write_image


def write_scene(folder, pair, names="left.png right.png truth.png", scale=4, **texts):
    truth = pair[2] * scale
    stored = truth.astype(np.float32 if names.endswith(".pfm") else np.uint8 if truth.max() < 256 else np.uint16)
    for name, image in zip(names.split(), [*pair[:2], stored], strict=True):
        write_image(folder / name, image[..., 0] if name.endswith(".pgm") and image.ndim == 3 else image)
    for name, text in texts.items():
        (folder / name.replace("_", ".")).write_text(text, encoding="utf-8")


@pytest.mark.parametrize(
    ("names", "width", "scale"),
    [
        ("scene1.row3.col3.ppm scene1.row3.col4.ppm truedisp.row3.col3.pgm", 384, 16),
        ("im2.ppm im6.ppm disp2.pgm", 434, 8),
        ("im0.pgm im1.pgm disp0.pgm", 284, 8),
        ("im2.png im6.png disp2.png", 450, 4),
        ("im2.ppm im6.ppm disp2.pgm", 900, 2),
        ("imL.png imR.png groundtruth.png", 384, 16),
        ("view1.png view5.png disp1.png", 427, 3),
        ("view1.png view5.png disp1.png", 695, 2),
        ("Illum1/Exp1/view1.png Illum1/Exp1/view5.png disp1.png", 1282, 1),
        ("im0.png im1.png disp0.pfm", 100, 1),
        ("im0.png im1.png disp0GT.pfm", 100, 1),
    ],
)
def test_reads_middlebury_layouts(tmp_path, box_pair, names, width, scale):
    pair = box_pair(width=width, height=10)
    write_scene(tmp_path / "set" / "scène", pair, names, scale)
    (scene,) = read_stereo_scenes(tmp_path, 2000)
    assert scene.name == "set/scène" and scene.levels == 11
    assert np.array_equal(scene.truth, pair[2]) and np.array_equal(scene.right[..., 0], pair[1][..., 0])


def test_takes_the_mask_and_range_that_a_folder_states_and_shrinks_them(tmp_path, box_pair):
    left, right, truth = box_pair()
    truth[:2] = np.inf
    write_scene(tmp_path, (left, right, truth), "im0.png im1.png disp0GT.pfm", 1, calib_txt="doffs=1\r\nndisp=31\r\n")
    write_image(tmp_path / "mask0nocc.png", np.where(truth == 9, 128, 255).astype(np.uint8))
    (scene,) = read_stereo_scenes(tmp_path, 50)
    assert scene.left.shape == (24, 48, 3) and scene.levels == 16
    assert np.array_equal(scene.visible, truth[::2, ::2] == 3)
    assert np.isnan(scene.truth[0]).all() and scene.truth[12, 25] == 4.5


def test_reads_sixteen_bit_truth_as_stored(tmp_path, box_pair):
    write_scene(tmp_path, box_pair(), scale=256, info_json='\ufeff{"scale": 256, "levels": 20}')
    (scene,) = read_stereo_scenes(tmp_path)
    assert np.array_equal(scene.truth, box_pair()[2]) and scene.levels == 20


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({}, "scale of truth.png is unknown"),
        ({"info_json": "{"}, "not JSON"),
        ({"info_json": '{"scale": 4, "level": 3}'}, "info.json must be"),
        ({"info_json": '{"scale": 0}'}, "scale must be"),
        ({"truth_png": ""}, "truth.png is not an image"),
    ],
)
def test_bad_scenes_are_named(tmp_path, box_pair, texts, message):
    write_scene(tmp_path / "box", box_pair(), **texts)
    with pytest.raises(cvmatch.error, match=f"box: .*{message}"):
        read_stereo_scenes(tmp_path)


def test_visibility_hides_the_border_and_what_is_behind_an_object():
    truth = np.array([[1, 1, 1, 1, 1, 1, 4, 4, 1, np.nan]])
    assert visibility(truth).tolist() == [[0, 1, 1, 0, 0, 1, 1, 1, 1, 0]]


def test_gaps_take_the_farther_side():
    assert fill_gaps(np.array([[np.inf, 5, np.inf, 2, 7, np.inf]])).tolist() == [[5, 5, 2, 2, 7, 7]]


def test_grading():
    truth = np.tile(np.repeat([2.0, 8.0], 20), (3, 1))
    assert np.flatnonzero(near_edges(truth)[1]).tolist() == list(range(15, 25))
    visible = np.broadcast_to(np.arange(40) >= 8, truth.shape)
    found = truth + 1
    found[:, :4], found[:, 20:22], found[:, 38:] = np.inf, 2, 5
    assert grade(StereoScene("step", None, None, truth, visible, 10), found) == pytest.approx(
        {"bad": 100 * 4 / 32, "bad_near_edges": 100 * 2 / 10, "occlusion_f": 100 * 8 / 12}
    )


def test_the_command_compares_every_solver_on_both_models(tmp_path, box_pair):
    write_scene(tmp_path / "data" / "box", box_pair(), info_json='{"scale": 4}')
    arguments = ["evaluate", "stereo", str(tmp_path / "data"), "-o", str(tmp_path / "out"), "--iterations", "30"]
    outcome = CliRunner().invoke(main, arguments)
    assert outcome.exit_code == 0, outcome.output
    *rows, sgbm = json.loads((tmp_path / "out" / "results.json").read_text())["rows"]
    assert len({(row["model"], row["solver"]) for row in rows}) == 6 and sgbm["solver"] == "sgbm"
    assert all(row["bad"] < 3 and -0.001 < row["above_bound"] < 50 for row in rows)
    assert cv2.imread(str(tmp_path / "out" / "energy-box.png")).std() > 10


def test_the_command_says_what_a_folder_lacks(tmp_path):
    outcome = CliRunner().invoke(main, ["evaluate", "stereo", str(tmp_path)])
    assert outcome.exit_code == 1 and "no stereo pair with ground truth" in outcome.output
