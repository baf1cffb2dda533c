import json

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import cvmatch
from cvmatch import evaluation
from cvmatch.cli.main import main
from cvmatch.core import errors
from cvmatch.descriptors.baselines import Pixels
from cvmatch.evaluation.describing import describe_patches


def scene_of(first, second, homography):
    change = evaluation.Change("test", 1, lambda _: evaluation.Warped.planar(second, homography))
    return [evaluation.Scene("scene", lambda: first, [change])]


class Scripted:
    """Four keypoints, whose rows are given for each image by its first pixel."""

    def __init__(self, *rows):
        self.rows = rows

    def detectAndCompute(self, image, mask):
        return [cv2.KeyPoint(20 * n + 10, 10, 2, 0) for n in range(4)], np.float32(self.rows[image[0, 0]])[:, None]

    compute = None

    def defaultNorm(self):
        return cv2.NORM_L2


def test_scores_of_a_case_worked_by_hand():
    # By distance the matches are right, wrong, right, and right but too close to the next for the ratio test.
    features = Scripted([1, 202, 203, 294], [0, 300, 200, 289])
    blank = np.zeros((20, 80), np.uint8)
    (row,) = evaluation.evaluate_images(scene_of(blank, blank + 1, np.eye(3)), features).rows
    assert row["mAP"] == pytest.approx(100 * (1 + 2 / 3 + 3 / 4) / 4)
    assert (row["correct"], row["precision"], row["homography"]) == (2, pytest.approx(200 / 3), 0)


def test_any_feature_object_scores_high_on_the_truth_and_nothing_on_a_lie(write_sequence, photo):
    methods = [cv2.ORB.create(300), (cv2.SIFT.create(300), cv2.BFMatcher()), "rootsift", Pixels(300), Pixels(100)]
    report = evaluation.evaluate_images(evaluation.read_sequences(write_sequence()), methods, nfeatures=300)
    assert [row["method"] for row in report.summary()] == ["ORB", "SIFT", "rootsift", "Pixels", "Pixels 2"]
    for row in report.summary():
        assert row["mAP"] > 55 and row["precision"] > 85 and row["homography"] > 75 and row["pair_ms"] > 0, row
    shift = np.array([[1, 0, 40], [0, 1, 0], [0, 0, 1.0]])
    for row in evaluation.evaluate_images(scene_of(photo, photo, shift), methods).rows:
        assert row["mAP"] < 2 and row["correct"] == 0 and row["corner_error"] == pytest.approx(40, abs=0.1)


def test_shared_regions_reach_opencv_and_cvmatch_descriptors(write_sequence):
    scenes = evaluation.read_sequences(write_sequence())
    rows = evaluation.evaluate_images(
        scenes, ["orb", "sift", "pixels"], detector=cv2.MSER.create(), nfeatures=200
    ).summary()
    assert len({row["keypoints"] for row in rows}) == 1 and min(row["mAP"] for row in rows) > 50


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("detector", [None, cv2.MSER.create()])
def test_blank_images_score_zero(photo, detector, tmp_path):
    blank = np.zeros_like(photo)
    scenes = scene_of(photo, blank, np.eye(3)) + scene_of(blank, photo, np.eye(3))
    report = evaluation.evaluate_images(scenes, ["orb", "rootsift", "pixels"], detector=detector)
    assert {(row["mAP"], row["precision"], row["homography"]) for row in report.rows} == {(0, 0, 0)}
    with pytest.raises(cvmatch.error, match="too few keypoints"):
        evaluation.cut_patch_pairs(scenes)


def test_a_window_is_fitted_to_its_patch(brown):
    patches = np.ascontiguousarray(brown[1][:, :16, :16])
    centred = (patches - patches.mean(axis=(1, 2), keepdims=True)).reshape(300, -1)
    expected = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 0.8)
    np.testing.assert_allclose(describe_patches(Pixels(), patches), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["ORB", "SIFT", "KAZE", "AKAZE", "BRISK"])
def test_opencvs_descriptors_tell_patches_apart(brown, name):
    kind = getattr(cv2, name, None) or getattr(cv2.xfeatures2d, name)
    assert evaluation.evaluate_patches(evaluation.read_brown_pairs(brown[0]), kind.create()).rows[0]["roc_area"] > 95


def test_patch_scores_are_those_of_the_plain_distance(write_sequence):
    data = evaluation.cut_patch_pairs(evaluation.read_sequences(write_sequence()), per_view=100)
    assert data.same.sum() == 200 and 180 < (~data.same).sum() <= 200
    report = evaluation.evaluate_patches(data, {"ours": "pixels", "cv2": (Pixels(), cv2.BFMatcher()), "sift": "sift"})
    rows = describe_patches(Pixels(), data.patches)
    distances = np.linalg.norm(rows[data.pairs[:, 0]] - rows[data.pairs[:, 1]], axis=1)
    area = 100 * (distances[data.same, None] < distances[~data.same]).mean()
    assert [row["roc_area"] for row in report.rows[:2]] == pytest.approx([area, area])
    assert area > 95 and report.rows[2]["roc_area"] > 95


@pytest.mark.parametrize("name", [name for name in evaluation.METHODS if name != "cnn-imagenet"])
def test_every_named_method_matches(name, photo):
    shift = np.array([[1, 0, -8], [0, 1, 0], [0, 0, 1.0]])
    (row,) = evaluation.evaluate_images(scene_of(photo, photo[:, 8:], shift), name, nfeatures=60).rows
    assert row["correct"] > 30 and row["precision"] > 85


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "surf"}, "method must be one of"),
        ({"methods": "sift:file"}, "no model file"),
        ({"methods": []}, "empty"),
        ({"methods": cv2.SIFT}, "feature object"),
        ({"methods": cv2.FastFeatureDetector.create()}, "FastFeatureDetector does not both detect"),
        ({"methods": "orb", "magnification": 2}, "needs a detector"),
    ],
)
def test_bad_arguments(photo, options, message):
    with pytest.raises(cvmatch.error, match=message):
        evaluation.evaluate_images(scene_of(photo, photo, np.eye(3)), **options)


def run(*arguments):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)])


def test_the_commands_print_and_write(write_sequence, brown, tmp_path):
    folder, out = write_sequence("$a^$"), tmp_path / "out"
    for arguments, pictures, count in (
        (["sequences", folder.parent], ["strength.png", "time.png"], 4),
        (["photos", folder, "--photos", 1, "--family", "nonlinear", "--detector", "cvmatch"], ["time.png"], 8),
        (["patches", folder, "--per-view", 20, "--no-plots"], [], 2),
        (["patches", brown[0]], ["roc.png"], 2),
    ):
        result = run(*arguments, "-m", "orb,pixels", "-o", out)
        assert result.exit_code == 0, result.output
        assert [line.split()[0] for line in result.stdout.splitlines()[:3]] == ["method", "orb", "pixels"]
        assert len(json.loads((out / "results.json").read_text())["rows"]) == count
        assert len((out / "results.csv").read_text().splitlines()) == count + 1
        assert all(cv2.imread(str(out / name)).std() > 5 for name in pictures)


def test_the_commands_fail_in_one_line_and_write_nothing(write_sequence, tmp_path, monkeypatch):
    folder, out = write_sequence(), tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(errors, "find_spec", lambda name: None)
        assert "[evaluate] extra" in run("sequences", folder, "-m", "orb", "-o", out).output
    (folder / "H1to2p").unlink()
    for command in ("sequences", "patches"):
        result = run(command, folder, "-m", "orb", "-o", out)
        assert (result.exit_code, result.output) == (1, f"Error: {folder / 'H1to2p'} is missing\n")
    assert not list(out.glob("*"))


def test_a_second_run_keeps_the_first_and_does_not_read_its_plots(grey, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("box.png", grey("box.png"))
    for folder in ("results", "results_2"):
        assert run("photos", ".", "-m", "orb", "--family", "blur").exit_code == 0
        assert {row["scene"] for row in json.loads((tmp_path / folder / "results.json").read_text())["rows"]} == {
            "box.png"
        }
        assert (tmp_path / folder / "time.png").exists()
