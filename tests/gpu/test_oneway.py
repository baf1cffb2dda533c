"""The one-way matcher learns and searches in whole numbers, so a device gives exactly the CPU's results."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_equal

import cvmatch
from cvmatch.oneway.archive import shipped_basis
from cvmatch.oneway.basis import whole_rows

pytestmark = pytest.mark.usefixtures("kernels")
Matcher = cvmatch.OneWayDescriptorMatcher


@pytest.fixture(scope="module")
def rows(grey):
    """Query and train rows, with twins, a flat row and one that is not finite in each."""
    found = [cvmatch.OneWayDescriptor(200).detectAndCompute(grey(name), None)[1] for name in ("graf3.png", "graf1.png")]
    for some in found:
        some[0, :-1], some[5, 3], some[6, 3], some[-9:] = 0, np.nan, np.inf, some[10:19]
    return found


def test_the_largest_sum_is_exact_in_float32():
    for matrix in shipped_basis().whole_maps:
        assert abs(matrix).max() <= 2048
        assert (abs(whole_rows(np.sign(matrix.T))) * abs(matrix.T)).sum(1, np.float64).max() <= 2**23


def test_every_distance_agrees(device, rows, small_tiles):
    assert_equal(Matcher(device=device).knnSearch(*rows, 200), Matcher().knnSearch(*rows, 200))


@pytest.mark.parametrize("poses", [1, 64])
@pytest.mark.parametrize("masked", [False, True])
def test_mutual_matches_agree(device, rows, poses, masked):
    mask, results = np.random.default_rng(0).random((200, 200)) < 0.5 if masked else None, []
    for matcher in (Matcher(poseCount=poses), Matcher(poseCount=poses, device=device)):
        matcher.add(rows[1][:150])
        matcher.add(rows[1][150:])
        results.append([matcher.matchArrays(rows[0], ratio=ratio, mask=mask) for ratio in (None, 0.9)])
    assert len(results[0][1][0]) > 20
    assert_equal(*results)


def test_torch_settings_change_nothing(device, rows, torch_setting):
    assert_equal(Matcher(device=device).matchArrays(*rows, None), Matcher().matchArrays(*rows, None))


def test_poses_agree_and_survive_storage(device, grey, tmp_path):
    features, box, scene = cvmatch.OneWayDescriptor(300), grey("box.png"), grey("box_in_scene.png")
    cpu, ours, keypoints = Matcher(), Matcher(device=device), features.detect(scene)
    cpu.addImages([box], [features.detect(box)])
    ours.addImages(torch.tensor(box, device=device), features.detect(box))
    expected = cpu.matchWithPose(scene, keypoints)
    assert len(expected) > 40
    ours.save(tmp_path / "box.npz")
    for matcher in (ours, Matcher(tmp_path / "box.npz", device=device), pickle.loads(pickle.dumps(ours))):
        assert matcher._store.index.device == device
        assert_equal(matcher.matchWithPose(scene, keypoints), expected)


def test_tensors_are_checked_stored_and_saved(device, rows, tmp_path):
    (query, train), matcher = (torch.tensor(some, device=device) for some in rows), Matcher(device=device)
    matcher.add(train)
    matcher.save(tmp_path / "rows.npz")
    indices = matcher.knnSearch(query)[0]
    assert indices.device == device
    assert_equal(indices.cpu().numpy(), Matcher(tmp_path / "rows.npz").knnSearch(rows[0])[0])
    with pytest.raises(cvmatch.error, match="does not come from"):
        matcher.add(train + 1)
