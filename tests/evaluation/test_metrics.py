import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

import cvmatch
from cvmatch.evaluation import metrics, overlap, tables
from cvmatch.geometry import homographies

seeds = st.integers(0, 2**32 - 1)


def random_frames(rng, count, spread):
    frames = rng.normal(0, 0.25, (count, 2, 3)) + np.eye(2, 3)
    frames[:, :, 2] = rng.uniform(0, spread, (count, 2))
    return frames


@given(seeds, st.sampled_from([3, 10, 10_000]))
def test_scores_agree_with_scikit_learn_under_ties(seed, levels):
    rng = np.random.default_rng(seed)
    same = np.append([True, False], rng.random(80) < 0.5)
    distances = rng.integers(levels, size=len(same)) + levels // 3 * ~same
    false_rate, true_rate, _ = reference.roc_curve(same, -distances, drop_intermediate=False)
    np.testing.assert_allclose(metrics.roc_curve(distances, same), (false_rate, true_rate))
    assert metrics.error_at_recall(distances, same) == false_rate[true_rate >= 0.95].min()
    expected = reference.average_precision_score(same, -distances)
    assert metrics.average_precision(distances, same, 2 * same.sum()) == pytest.approx(expected / 2)


def test_degenerate_rankings():
    assert metrics.error_at_recall(np.zeros(10), np.arange(10) < 5) == 1
    assert metrics.average_precision(np.empty(0), np.empty(0, bool), 0) == 0
    with pytest.raises(cvmatch.error, match="both matching and non-matching"):
        metrics.roc_curve(np.arange(3), np.ones(3, bool))


@given(seeds)
def test_overlap_agrees_with_counting_points(seed):
    frames = random_frames(np.random.default_rng(seed), 2, 1.5)
    points = np.stack(np.meshgrid(*[np.linspace(-2.5, 4, 500)] * 2)).reshape(2, -1)
    a, b = (np.hypot(*np.linalg.inv(frame[:, :2]) @ (points - frame[:, 2:])) <= 1 for frame in frames)
    assert overlap.ellipse_overlap(frames[:1], frames[1:])[0] == pytest.approx((a & b).sum() / (a | b).sum(), abs=0.005)


@given(seeds)
def test_pruning_loses_no_overlapping_pair(seed):
    rng = np.random.default_rng(seed)
    first, second = random_frames(rng, 40, 3), random_frames(rng, 50, 3)
    everyone = np.indices((40, 50)).reshape(2, -1).T
    overlaps = overlap.ellipse_overlap(first[everyone[:, 0]], second[everyone[:, 1]])
    found = np.isin(np.arange(2000), overlap.overlapping_pairs(first, second, 0.6) @ (50, 1))
    assert found[overlaps > 0.605].all() and not found[overlaps <= 0.6].any()


def test_frames_go_through_an_affine_map_exactly():
    frames, matrix = random_frames(np.random.default_rng(0), 5, 100), np.array([[2, 0.5, 3], [-1, 1, 9], [0, 0, 1]])
    expected = matrix[:2, :2] @ frames + matrix[:2, 2:] * (0, 0, 1)
    np.testing.assert_allclose(
        overlap.map_frames(frames, lambda points: homographies.project(points, matrix)), expected
    )


def test_corner_error():
    shifted = np.array([[1, 0, 3], [0, 1, 4], [0, 0, 1.0]])
    assert homographies.corner_error(shifted, np.eye(3), (10, 20)) == 5
    assert homographies.corner_error(None, np.eye(3), (10, 20)) == np.inf
    assert homographies.corner_error(np.zeros((3, 3)), np.eye(3), (10, 20)) == np.inf


def test_tables_keep_text_as_text_and_gaps_as_gaps(tmp_path):
    rows = [{"name": "=1+1", "score": np.float32(-1.5)}, {"name": 'é,"', "score": np.inf, "count": np.int64(3)}]
    assert tables.format_table(rows, 1) == 'name  score  count\n=1+1   -1.5      -\né,"       -      3'
    tables.write_csv(tmp_path / "t.csv", rows)
    lines = list(csv.reader((tmp_path / "t.csv").read_text("utf-8").splitlines()))
    assert lines == [["name", "score", "count"], ["'=1+1", "-1.5", ""], ['é,"', "", "3"]]
    tables.write_json(tmp_path / "t.json", rows)
    assert json.loads((tmp_path / "t.json").read_text())[1] == {"name": 'é,"', "score": None, "count": 3}
