import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import cvmatch
from cvmatch.geometry.scale_space import patch_grid
from cvmatch.oneway import poses
from cvmatch.oneway.archive import shipped_basis
from cvmatch.oneway.basis import unit
from cvmatch.patches.pyramid import build_scale_space
from cvmatch.patches.sampler import sample_patches

Base = cvmatch.OneWayDescriptorBase


@pytest.fixture
def learned(view):
    base, (box, keypoints, _) = Base.create(), view("box.png", 40)
    base.createDescriptorsFromImage(box, keypoints)
    return base


def finds_the_box(base, grey):
    features, matcher = cvmatch.OneWayDescriptor.create(base=base), cvmatch.OneWayDescriptorMatcher.create(base)
    box, scene = grey("box.png"), grey("box_in_scene.png")
    matcher.addImages([box], [features.detect(box)])
    return len(matcher.matchWithPose(scene, features.detect(scene))) >= 60


@pytest.mark.parametrize("pose", [0, 17, 63])
def test_one_product_gives_the_plainly_averaged_warps(grey, pose):
    basis, image = shipped_basis(), grey("graf1.png")
    frames = cvmatch.OneWayDescriptor.create(20).detectFrames(image)
    patches = sample_patches(build_scale_space(image), frames, poses.SIDE, poses.WINDOW, standardise=True)
    warps = poses.scatter(basis.poses[pose], np.random.default_rng(1))
    x, y = (warps[:, :, :2] @ patch_grid(16, 8) + warps[:, :, 2:] + 15.5).swapaxes(0, 1)
    means = np.array([ndimage.map_coordinates(patch, [y, x], order=1, mode="nearest").mean(0) for patch in patches])
    cosines = (basis.learn(basis.rows(patches))[:, pose] * unit(means @ basis.comparison)).sum(axis=1)
    assert cosines.min() > 0.95 and cosines.mean() > 0.98
    shown = [basis.mean_patch(row, basis.poses[pose]).ravel() for row in basis.rows(patches)]
    assert np.mean([np.corrcoef(pair)[0, 1] for pair in zip(shown, means, strict=True)]) > 0.93


def test_find_descriptor_names_the_keypoint_and_its_tilt(view):
    base, (image, keypoints, _) = Base.create(), view("graf1.png")
    base.createDescriptorsFromImage(image, keypoints)
    index, pose, distance = base.findDescriptor(image, keypoints[5])
    assert index == 5 and distance < 0.3 and np.linalg.cond(base.getPose(pose)) < 1.4
    squeezed = cv2.resize(image, None, fx=0.4, fy=1, interpolation=cv2.INTER_AREA)
    queries = cvmatch.OneWayDescriptor.create(300).detect(squeezed)
    indices, found, _ = base.findDescriptor(squeezed, queries)
    right = np.hypot(*(cv2.KeyPoint.convert(keypoints)[indices] * (0.4, 1) - cv2.KeyPoint.convert(queries)).T) < 3
    assert right.sum() > 50
    assert np.median([np.linalg.cond(base.getPose(pose)) for pose in found[right]]) == pytest.approx(2.5, rel=0.2)
    assert base.getDescriptorCount() == 300 and base.getMeanPatch(299, 63).shape == (16, 16)
    assert Base.create().findDescriptor(image, keypoints[0]) == (-1, -1, np.inf)


def test_a_saved_or_pickled_base_is_whole_and_small(learned, view, tmp_path):
    scene, keypoints, _ = view("box_in_scene.png")
    Base.create().save(tmp_path / "empty")
    learned.save(path := tmp_path / "boîte.yml")
    assert (tmp_path / "empty").stat().st_size < 3e6
    assert path.stat().st_size - (tmp_path / "empty").stat().st_size < 40 * 10_000
    expected = cvmatch.OneWayDescriptorMatcher.create(learned).matchWithPose(scene, keypoints)
    for copy in (path, Base.load(path), pickle.loads(pickle.dumps(learned))):
        matches = cvmatch.OneWayDescriptorMatcher.create(copy).matchWithPose(scene, keypoints)
        assert len(matches) > 5
        np.testing.assert_equal(matches, expected)


@given(cut=st.floats(0, 0.9999), flips=st.booleans())
def test_a_damaged_file_is_refused_or_unchanged(learned, tmp_path, cut, flips):
    learned.save(path := tmp_path / "base.npz")
    content = bytearray(path.read_bytes())
    content[int(cut * len(content))] ^= 0xFF
    path.write_bytes(content if flips else content[: int(cut * len(content))])
    try:
        loaded = Base.load(path)
    except cvmatch.error as refusal:
        assert "base.npz" in str(refusal)
    else:  # a zip file has a few bytes that nothing reads
        np.testing.assert_array_equal(loaded.getMeanPatch(39, 3), learned.getMeanPatch(39, 3))


@pytest.mark.parametrize("name", ["means", "pictures_0", "rows_0", "size_0"])
def test_a_file_with_a_misshapen_array_is_refused(learned, tmp_path, name):
    learned.save(path := tmp_path / "base.npz")
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {name: arrays[name][1:]})
    with pytest.raises(cvmatch.error, match="damaged"):
        Base.load(path)


def test_missing_and_foreign_files_are_named(data):
    for path in (Path("absent.npz"), data / "box.png", data / "left_intrinsics.yml", data):
        with pytest.raises(cvmatch.error, match=path.name):
            Base.load(path)


def test_a_basis_of_ones_own_works_and_keeps_its_rows_apart(data, grey, view, learned, tmp_path):
    (tmp_path / "list.txt").write_text("building.jpg\r\n\r\nleuvenA.jpg\r\n", encoding="utf-8-sig")
    base = Base.create(12, trainPath=data, trainImagesList=tmp_path / "list.txt")
    assert base.getPoseCount() == 12 and finds_the_box(base, grey)
    with pytest.raises(cvmatch.error, match="this matcher's base"):
        cvmatch.OneWayDescriptorMatcher.create(base).add([view("box.png")[2]])
    with pytest.raises(cvmatch.error, match="no keypoints"):
        base.generatePCA([np.zeros((50, 50), np.uint8)])
    with pytest.raises(cvmatch.error, match="clear"):
        learned.generatePCA([grey("building.jpg")])


def test_the_basis_of_an_opencv_2_file_carries_over(grey, tmp_path):
    image, rng = grey("building.jpg"), np.random.default_rng(0)
    patches = np.array([image[y : y + 16, x : x + 16].ravel() for y, x in rng.integers(0, 500, (2000, 2))], np.float32)
    mean, vectors = cv2.PCACompute(patches / patches.sum(axis=1, keepdims=True), None)
    storage = cv2.FileStorage(str(path := tmp_path / "pca.yml"), cv2.FILE_STORAGE_WRITE)
    for key, value in {"avg_hr": mean, "eigenvectors_hr": vectors, "patch_width": 16, "patch_height": 16}.items():
        storage.write(key, value)
    storage.release()
    assert finds_the_box(Base.create(poseCount=10, pcaFilename=path), grey)
    path.write_bytes(path.read_bytes()[:50_000])
    with pytest.raises(cvmatch.error, match=r"pca\.yml"):
        Base.load(path)
    with pytest.raises(cvmatch.error, match="minScale no longer applies"):
        Base.create(minScale=0.7)
