import pickle
import re

import cv2
import numpy as np
import pytest
import torch
import yaml

import cvmatch
from cvmatch import evaluation
from cvmatch.core.files import MODELS, load_arrays, save_arrays
from cvmatch.descriptors.sparse.model import KIND, VERSION, SparseShape
from cvmatch.descriptors.sparse.network import SparseNetwork
from cvmatch.descriptors.sparse.runtime import find_sparse_model
from cvmatch.geometry.homographies import project


@pytest.fixture(scope="module")
def homography(data):
    storage = cv2.FileStorage(str(data / "H1to3p.xml"), cv2.FILE_STORAGE_READ)
    return storage.getFirstTopLevelNode().mat()


@pytest.fixture(scope="module")
def graf(grey):
    return [cvmatch.SparseCode.create(400).detectAndCompute(grey(name), None) for name in ("graf1.png", "graf3.png")]


def torch_table(network, query, train):
    with torch.no_grad():
        first, second = network(torch.from_numpy(query))[:, None], network(torch.from_numpy(train))
        return network.distances(*torch.broadcast_tensors(first, second)).numpy()


def test_codes_are_sparse_and_over_complete(graf):
    rows = graf[0][1]
    assert rows.dtype == np.float32 and rows.shape == (400, 1000) and rows.min() == 0
    assert 20 < np.count_nonzero(rows, axis=1).mean() < 100


def test_the_network_beats_l2_and_sift(graf, grey, homography):
    def correct(matcher):
        pairs, _ = matcher.matchArrays(graf[0][1], graf[1][1])
        sources, targets = (cv2.KeyPoint.convert(found[0])[used] for found, used in zip(graf, pairs.T, strict=True))
        return np.count_nonzero(np.linalg.norm(project(sources, homography) - targets, axis=1) < 3)

    assert correct(cvmatch.SparseCodeMatcher.create()) > max(80, 1.3 * correct(cvmatch.BFMatcher.create()))
    change = evaluation.Change("viewpoint", 2, lambda _: evaluation.Warped.planar(grey("graf3.png"), homography))
    pairs = evaluation.cut_patch_pairs([evaluation.Scene("graf", lambda: grey("graf1.png"), [change])], 500)
    ours, plain, sift = (
        row["roc_area"] for row in evaluation.evaluate_patches(pairs, ["sparse", "sparse-l2", "sift"]).rows
    )
    assert 100 - ours <= (100 - sift) / 2 and ours > plain


@pytest.mark.parametrize("architecture", [None, "shallow", "deep"])
def test_distances_are_the_torch_networks(graf, architecture, tmp_path):
    path = None
    if architecture:
        torch.manual_seed(0)
        path, shape = tmp_path / "model.npz", SparseShape(projection=21, hidden=37, architecture=architecture)
        path.write_bytes(SparseNetwork(shape).export().content)
    query, train = graf[0][1][:30], graf[1][1][:50]
    table = torch_table(SparseNetwork.load(find_sparse_model(path)), query, train)
    matcher = cvmatch.SparseCodeMatcher.create(model=path)
    indices, distances = matcher.knnSearch(query, train, 50)
    np.testing.assert_allclose(distances, np.take_along_axis(table, indices, 1), rtol=1e-4)
    assert (np.diff(distances) >= 0).all()
    assert matcher.match(query[:1], train[:1])[0].distance == matcher.match(train[:1], query[:1])[0].distance
    assert {match.distance for match in matcher.match(query, query)} == {0}


def test_a_shortlist_keeps_the_matches_that_pass_a_ratio_test(graf):
    query, train = graf[0][1][:150], graf[1][1]
    pairs, _ = cvmatch.SparseCodeMatcher(shortlist=400).matchArrays(query, train, mutual=False)
    nearest = cvmatch.SparseCodeMatcher().knnSearch(query, train)[0][:, 0]
    assert len(pairs) > 30 and (nearest[pairs[:, 0]] == pairs[:, 1]).mean() > 0.95


def test_masks_stored_sets_and_radii(graf):
    query, train, matcher = graf[0][1][:40], graf[1][1], cvmatch.SparseCodeMatcher()
    mask = np.zeros((40, 400), np.uint8)
    mask[1:, 7] = 1
    assert [(m.queryIdx, m.trainIdx) for m in matcher.match(query, train, mask)] == [(n, 7) for n in range(1, 40)]
    matcher.add([train, query])
    for twin in (matcher, matcher.clone(), pickle.loads(pickle.dumps(matcher))):
        assert [(m.imgIdx, m.trainIdx) for m in twin.match(query)] == [(1, n) for n in range(40)]
    assert all(row and row[-1].distance <= 0.5 for row in matcher.radiusMatch(query, 0.5))


def test_results_do_not_depend_on_threads_or_pickling(graf, grey, threads):
    expected = cvmatch.SparseCodeMatcher().knnSearch(graf[0][1], graf[1][1])
    for count in (1, 5):
        threads(count)
        rows = pickle.loads(pickle.dumps(cvmatch.SparseCode(400))).detectAndCompute(grey("graf1.png"), None)[1]
        assert np.array_equal(rows, graf[0][1])
        assert np.array_equal(cvmatch.SparseCodeMatcher().knnSearch(rows, graf[1][1]), expected)


@pytest.mark.filterwarnings("error")
def test_flat_patches_and_rows_that_are_not_numbers(graf):
    flat = cvmatch.SparseCode().compute(np.full((50, 50), 90, np.uint8), [cv2.KeyPoint(25, 25, 4)])[1]
    assert not flat.any()
    rows = np.vstack([flat + np.nan, flat + np.inf, graf[0][1][:3]])
    assert [(m.queryIdx, m.trainIdx) for m in cvmatch.SparseCodeMatcher().match(rows, rows)] == [(2, 2), (3, 3), (4, 4)]


@pytest.mark.parametrize("rows", [np.ones((4, 128), np.float32), np.ones((4, 1000), np.uint8)])
def test_other_descriptors_rows_are_refused(rows):
    with pytest.raises(cvmatch.error, match="SparseCode with the same model"):
        cvmatch.SparseCodeMatcher().match(rows, rows)


@pytest.mark.parametrize("fault", ["missing", "cut", "other", "shape", "atoms", "nan"])
def test_a_bad_model_file_is_named(tmp_path, fault):
    path, arrays = tmp_path / "model.npz", load_arrays(MODELS / "sparse.npz", KIND, VERSION)
    del arrays["version"]
    changes = {"shape": {"shape": np.array("{")}, "atoms": {"atoms": arrays["atoms"][1:]}}
    changes["nan"] = {"power": np.float16([np.nan])}
    if fault in changes:
        save_arrays(path, KIND, VERSION, arrays | changes[fault])
    elif fault != "missing":
        path.write_bytes(
            (MODELS / ("sparse.npz" if fault == "cut" else "oneway.npz")).read_bytes()[: -(fault == "cut") or None]
        )
    for kind in (cvmatch.SparseCode, cvmatch.SparseCodeMatcher):
        with pytest.raises(cvmatch.error, match=re.escape(str(path))):
            kind.create(model=path)


def test_the_card_is_the_shipped_models():
    card = yaml.safe_load((MODELS / "sparse.card.yaml").read_text())
    assert card["checksum"] == find_sparse_model(None).checksum.decode()
