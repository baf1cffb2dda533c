import json
import shutil
from pathlib import Path

import cv2
import pytest
from click.testing import CliRunner

import cvmatch
from cvmatch.cli.main import main


@pytest.fixture
def search(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fotós").mkdir()
    for name in "box.png", "left01.jpg", "building.jpg":
        shutil.copy(data / name, "fotós")
    return lambda *words: CliRunner().invoke(main, ["search", "fotós", str(data / "box_in_scene.png"), *words])


def test_it_names_and_draws_the_answers_and_skips_what_it_cannot_read(search):
    Path("fotós/torn.png").write_bytes(b"\x89PNG")
    done = search("--json", "-o", "sheet.png")
    best, *others = json.loads(done.stdout)
    assert (Path(best["file"]).name, best["verified"]) == ("box.png", True) and not any(o["verified"] for o in others)
    assert "torn.png" in done.stderr and cv2.imread("sheet.png").shape[1] >= 960


def test_an_index_is_reused_and_follows_the_folder(search):
    assert "describing" in search("--index", "index.npz").stderr
    again = search("--index", "index.npz")
    assert "describing" not in again.stderr and again.stdout.startswith("verified")
    shutil.copy("fotós/left01.jpg", "fotós/box.png")
    assert "No image in fotós was verified" in search("--index", "index.npz").stdout
    assert cvmatch.ImageDatabase.load("index.npz").getIds() == (1, 2, 3)


def test_no_file_of_the_users_is_replaced(search):
    (database := cvmatch.ImageDatabase()).add((), None)
    database.save("map.npz")
    for option, name in ("--index", "map.npz"), ("--index", "fotós/box.png"), ("-o", "fotós/box.png"):
        before = Path(name).read_bytes()
        assert search(option, name).exit_code == 1 and Path(name).read_bytes() == before
