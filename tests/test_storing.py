"""`save` and `load` keep an object whole; `write` and `read` keep its settings."""

import shutil

import cv2
import numpy as np
import pytest

import cvmatch
from cvmatch.core.files import MODELS

FEATURES = [cvmatch.CNN, cvmatch.DeepCD, cvmatch.SparseCode, cvmatch.OneWayDescriptor]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def box(grey):
    return grey("box.png")


@pytest.fixture(scope="module")
def own_base(box):
    base = cvmatch.OneWayDescriptorBase(4)
    base.generatePCA([box])
    return base


def assert_same_features(first, second, image):
    (ours, our_rows), (theirs, their_rows) = (features.detectAndCompute(image) for features in (first, second))
    assert len(ours) and [(k.pt, k.octave) for k in ours] == [(k.pt, k.octave) for k in theirs]
    assert np.array_equal(our_rows, their_rows) and first.getModelId() == second.getModelId()


@pytest.mark.parametrize("kind", FEATURES)
@pytest.mark.parametrize(
    "options",
    [
        lambda: {"upright": True, "scaleFactor": 1.3, "nlevels": 4, "edgeThreshold": 40},
        lambda: {"detector": cv2.FastFeatureDetector.create(60), "sizeFactor": 0.7},
        lambda: {"detector": cvmatch.Detector(9, contrastThreshold=0.1)},
    ],
)
def test_features_come_back_by_either_way(kind, options, box):
    features, reader = kind(30, **options()), kind(detector=cv2.ORB.create())
    features.save("whole.npz")
    assert_same_features(kind.load("whole.npz"), features, box)
    for name in "whole.npz", "settings.yml", "settings.xml", "settings.json":
        if name != "whole.npz":
            features.write(name)
        reader.read(name)
        assert_same_features(reader, features, box)


@pytest.mark.parametrize(
    ("kind", "name"), [(cvmatch.CNN, "fast.onnx"), (cvmatch.DeepCD, "deepcd.onnx"), (cvmatch.SparseCode, "sparse.npz")]
)
def test_a_saved_object_holds_its_model(kind, name, box, tmp_path):
    features = kind(20, model=shutil.copy(MODELS / name, "model"))
    features.save("whole.npz")
    (tmp_path / "model").unlink()
    assert_same_features(kind.load("whole.npz"), features, box)


def test_a_basis_of_ones_own_is_saved_and_never_silently_dropped(own_base, box):
    features = cvmatch.OneWayDescriptor(20, own_base)
    features.save("whole.npz")
    assert_same_features(cvmatch.OneWayDescriptor.load("whole.npz"), features, box)
    features.write("settings.yml")
    with pytest.raises(cvmatch.error, match="another one-way basis"):
        cvmatch.OneWayDescriptor().read("settings.yml")

    own_base.save("base.npz")
    cvmatch.OneWayDescriptor(20, "base.npz").write("settings.yml")
    (reader := cvmatch.OneWayDescriptor()).read("settings.yml")
    assert_same_features(reader, features, box)


def test_a_detector_that_a_file_cannot_hold_is_never_silently_dropped(box):
    class Corners:
        def detect(self, image, mask):
            return cv2.GFTTDetector.create(9).detect(image, mask)

    features = cvmatch.CNN(detector=Corners())
    with pytest.raises(cvmatch.error, match="Corners"):
        features.save("whole.npz")
    features.write("settings.yml")
    with pytest.raises(cvmatch.error, match="Corners"):
        cvmatch.CNN().read("settings.yml")
    features.read("settings.yml")
    assert len(features.detect(box)) == 9


@pytest.mark.parametrize(
    "pipeline",
    [
        lambda base: (cvmatch.DeepCD(30), cvmatch.BFMatcher(cv2.NORM_HAMMING, crossCheck=True)),
        lambda base: (cvmatch.DeepCD(30, "real"), cvmatch.DeepCDMatcher(shortlist=5)),
        lambda base: (cvmatch.SparseCode(30), cvmatch.SparseCodeMatcher(shortlist=5)),
        lambda base: (cvmatch.OneWayDescriptor(30, base), cvmatch.OneWayDescriptorMatcher(base, sizeFactor=0.5)),
    ],
)
def test_a_matcher_comes_back_with_its_stored_set(pipeline, own_base, box):
    features, matcher = pipeline(own_base)
    matcher.save("empty.npz")
    assert type(matcher).load("empty.npz").empty()
    rows = features.detectAndCompute(box)[1]
    matcher.add([rows[:10], None, rows[10:]])
    matcher.save("whole.npz")
    loaded = type(matcher).load("whole.npz")
    assert repr(loaded) == repr(matcher)
    found, expected = ([(m.imgIdx, m.trainIdx, m.distance) for m in one.match(rows)] for one in (loaded, matcher))
    assert found == expected and {image for image, _, _ in found} == {0, 2}


@pytest.mark.contract
@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json", ".npz"])
def test_a_file_cut_short_anywhere_is_refused_or_loses_nothing(suffix, tmp_path):
    written, path = cvmatch.Detector(2500, scaleFactor=1.25, nlevels=12), tmp_path / f"stored{suffix}"
    (written.save if suffix == ".npz" else written.write)(path)
    content, refusals = path.read_bytes(), 0
    for length in range(len(content)):
        path.write_bytes(content[:length])
        try:
            assert repr(cvmatch.Detector.load(path)) == repr(written)
        except cvmatch.error as cause:
            refusals += path.name in str(cause)
    assert refusals >= len(content) - 3


def test_a_file_of_another_class_or_a_later_release_is_named(tmp_path):
    cvmatch.Detector().save("detector.npz")
    with pytest.raises(cvmatch.error, match=r"of cvmatch\.Detector, not of cvmatch\.CNN"):
        cvmatch.CNN.load("detector.npz")
    for text, cause in ("formatVersion: 3", "upgrade"), ("nFeatures: 3", "nFeatures"):
        (tmp_path / "settings.yml").write_text(f"{text}\nname: cvmatch.CNN\n")
        with pytest.raises(cvmatch.error, match=cause):
            cvmatch.CNN().read("settings.yml")


def test_a_one_way_descriptor_as_the_detector_ranks_alike_when_loaded(grey, tmp_path):
    features = cvmatch.CNN(50, detector=cvmatch.OneWayDescriptor(50))
    features.save(tmp_path / "features.npz")
    loaded, image = cvmatch.CNN.load(tmp_path / "features.npz"), grey("box.png")
    np.testing.assert_array_equal(loaded.detectArrays(image).table, features.detectArrays(image).table)
