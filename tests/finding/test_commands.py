import json
import re
import runpy
import shutil
import sys

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from cvmatch.cli.main import main
from cvmatch.io.images import read_image, write_image

BOX_OUTLINE = [[118, 161], [284, 175], [267, 298], [89, 272]]


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("method", ["auto", "oneway", "sift", "cnn", "deepcd", "deepcd-real"])
def test_match_finds_the_box_and_draws_it(data, tmp_path, method):
    result = run(
        "match", data / "box.png", data / "box_in_scene.png", "--json", "-o", tmp_path / "é.png", "--method", method
    )
    np.testing.assert_allclose(json.loads(result.stdout)["outline"], BOX_OUTLINE, atol=4)
    assert (read_image(tmp_path / "é.png") == (0, 215, 255)).all(axis=2).sum() > 500


def test_match_gives_the_same_result_for_a_deep_file_with_alpha(data, grey, tmp_path):
    write_image(tmp_path / "boîte.png", cv2.cvtColor(grey("box.png") * np.uint16(257), cv2.COLOR_GRAY2BGRA))
    records = [
        json.loads(run("match", target, data / "box_in_scene.png", "--json").stdout)
        for target in (data / "box.png", tmp_path / "boîte.png")
    ]
    assert records[0]["matches"] == records[1]["matches"] != []


@pytest.mark.parametrize("method", ["auto", "oneway", "orb"])
def test_match_says_when_the_target_is_absent(data, tmp_path, method):
    write_image(tmp_path / "dot.png", np.zeros((1, 1), np.uint8))
    for scene in (data / "building.jpg", tmp_path / "dot.png"):
        result = run("match", data / "box.png", scene, "-o", tmp_path / "out.jpg", "--method", method)
        assert result.exit_code == 0 and "target not found" in result.stdout


def test_match_refuses_bad_files_in_one_line(data, tmp_path):
    box = shutil.copy(data / "box.png", tmp_path)
    for arguments, cause in [
        ((box, "absent.png"), "absent.png"),
        ((box, data / "H1to3p.xml"), "not an image"),
        ((box, box, "-o", box), "named twice"),
        ((box, box, "-o", tmp_path / "picture.txt"), "image type"),
        ((box, box, "--method", "surf"), "oneway"),
    ]:
        result = run("match", *arguments)
        assert result.exit_code == 1 and cause in result.stderr.splitlines()[-1]
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [(data / "box.png").read_bytes()]


def test_a_trained_basis_serves_match(data, tmp_path):
    assert "no images" in run("train", "oneway", tmp_path).stderr
    shutil.copy(data / "building.jpg", tmp_path)
    assert run("train", "oneway", tmp_path, "-o", tmp_path / "mine.npz", "--poses", 8).exit_code == 0
    result = run(
        "match", data / "box.png", data / "box_in_scene.png", "--json", f"--method=oneway:{tmp_path / 'mine.npz'}"
    )
    np.testing.assert_allclose(json.loads(result.stdout)["outline"], BOX_OUTLINE, atol=4)


@pytest.mark.parametrize(
    ("sample", "counts", "least"),
    [
        ("box_in_scene", r"(\d+) matches agree", 25),
        ("graf", r"(\d+) of \d+ within", 150),
        ("chessboard", r"(\d+) of \d+ poses", 25),
    ],
)
def test_samples(data, tmp_path, monkeypatch, capsys, sample, counts, least):
    monkeypatch.setattr(sys, "argv", [sample, "-o", str(tmp_path / "picture.png")])
    runpy.run_path(str(data.parent / "samples" / f"{sample}.py"), run_name="__main__")
    assert min(map(int, re.findall(counts, capsys.readouterr().out))) >= least
    assert read_image(tmp_path / "picture.png").shape[1] >= 1000
