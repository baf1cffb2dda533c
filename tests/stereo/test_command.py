import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from cvmatch import StereoMRF
from cvmatch.cli.main import main
from cvmatch.io.images import write_image
from cvmatch.stereo.output import write_disparity


@pytest.fixture
def stereo(tmp_path, monkeypatch, box_pair):
    monkeypatch.chdir(tmp_path)
    for name, view in zip(("gauché.png", "right.png"), box_pair(), strict=False):
        write_image(name, view)
    return lambda options: CliRunner().invoke(main, ["stereo", "gauché.png", "right.png", *options.split()])


def test_with_no_options_it_finds_the_range_and_draws_occlusions_black(stereo):
    outcome = stereo("")
    assert outcome.exit_code == 0 and re.search("Disparities 0 to 1[1-3],", outcome.stdout) and "%|" in outcome.stderr
    picture = cv2.imread("disparity_colour.png")
    (far_blue, _, far_red), (near_blue, _, near_red) = picture[4, 50], picture[24, 55]
    assert far_blue > far_red and near_red > near_blue and not picture[24, 36].any()


@pytest.mark.parametrize(("name", "scale", "missing"), [("out.pfm", 1, np.inf), ("out.png", 256, 0)])
def test_writes_the_numbers(stereo, box_pair, name, scale, missing):
    outcome = stereo(f"-n 12 --min-disparity 1 --method trws -d {name}")
    assert outcome.exit_code == 0 and "lower bound" in outcome.stdout
    expected = StereoMRF(1, 12, "trws").compute(*box_pair()[:2]) / 16
    assert np.array_equal(cv2.imread(name, cv2.IMREAD_UNCHANGED), np.where(expected < 1, missing, expected * scale))


def test_a_png_tells_zero_from_occluded(tmp_path):
    write_disparity(tmp_path / "d.png", np.array([[-16, 0, 8]], np.int16), 0)
    assert cv2.imread(str(tmp_path / "d.png"), cv2.IMREAD_UNCHANGED).tolist() == [[0, 1, 128]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-n 0", "numDisparities"),
        ("-n 16 --min-disparity -2 -d out.png", "use .pfm"),
        ("-d out.jpg", ".pfm or .png"),
        ("-o out.txt", ".png or .jpg"),
        ("-o right.png", "named twice"),
        ("-o out.png -d out.png", "named twice"),
        ("--shrink 100", "100 times smaller"),
        ("--min-disparity 50", "--num-disparities"),
        ("--min-disparity 40 -n 20", "misses 100%"),
        ("--depth out.pfm", "need --calibration"),
        ("--calibration rig.yml --cloud out.obj", ".ply"),
        ("--calibration rig.yml", "rig.yml"),
    ],
)
def test_bad_options_write_nothing(stereo, options, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    outcome = stereo(options)
    assert outcome.exit_code == 1 and message in outcome.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_default_picture_replaces_nothing(stereo, tmp_path):
    (tmp_path / "disparity_colour.png").write_text("mine")
    assert "Wrote disparity_colour_2.png" in stereo("-n 12").stdout
    assert (tmp_path / "disparity_colour.png").read_text() == "mine"


def test_swapped_views_fail_with_the_reason_and_write_nothing(stereo):
    for options in ([], ["-n", "16"]):
        outcome = CliRunner().invoke(main, ["stereo", "right.png", "gauché.png", *options])
        assert outcome.exit_code == 1 and "swapped" in outcome.stderr and len(list(Path().iterdir())) == 2


def test_a_calibration_gives_metric_depth_and_a_cloud(stereo):
    Path("calib.txt").write_text("cam0=[90 0 48; 0 90 24; 0 0 1]\ncam1=[90 0 48; 0 90 24; 0 0 1]\nbaseline=100\n")
    for name, scale, missing in ("depth.png", 1000, 0), ("depth.pfm", 1, np.inf):
        outcome = stereo(f"--method fast --calibration calib.txt --depth {name} --cloud cloud.ply")
        assert outcome.exit_code == 0, outcome.output
        depth = cv2.imread(name, cv2.IMREAD_UNCHANGED)
        assert [depth[24, 55], depth[4, 50], depth[4, 0]] == pytest.approx([scale, 3 * scale, missing], rel=0.03)
    assert f"element vertex {np.isfinite(depth).sum()}\n".encode() in Path("cloud.ply").read_bytes()
