"""What earlier releases stored opens whole."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import cvmatch

RELEASED = Path(__file__).parent / "released"
SETTINGS = {
    "deepcd.yml": lambda: cvmatch.DeepCD(2500, "compact", spread=True, sizeFactor=0.5),
    "cnn.xml": lambda: cvmatch.CNN(300, "accurate", sizeFactor=1.3),
    "matcher.json": lambda: cvmatch.BFMatcher(cv2.NORM_HAMMING, True),
    "oneway_matcher.yml": lambda: cvmatch.OneWayDescriptorMatcher(detector=cv2.ORB.create()),
    "stereo.yml": lambda: cvmatch.StereoMRF(-3, 40, "trws", blockSize=5),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_settings(name):
    expected = SETTINGS[name]()
    reader = type(expected)()
    reader.read(RELEASED / name)
    assert repr(reader) == repr(type(expected).load(RELEASED / name)) == repr(expected)


def test_settings_that_stop_in_a_number_are_refused(tmp_path):
    text = (RELEASED / "deepcd.yml").read_text()
    (tmp_path / "cut.yml").write_text(text[: text.index("2500") + 1])
    with pytest.raises(cvmatch.error, match="cut short"):
        cvmatch.DeepCD().read(tmp_path / "cut.yml")


def test_one_way_base(grey):
    matcher = cvmatch.OneWayDescriptorMatcher.load(RELEASED / "oneway_base.npz")
    (keypoints,), (stored,) = matcher.getTrainKeypoints(), matcher.getTrainDescriptors()
    described = cvmatch.OneWayDescriptor(base=RELEASED / "oneway_base.npz").compute(grey("box.png"), keypoints)[1]
    np.testing.assert_allclose(described, stored, atol=0.02)
    assert stored.shape == (4, 8) and matcher.getBase().getPoseCount() == 4
    assert [m.trainIdx for m in matcher.matchWithPose(grey("box.png"), keypoints)] == [0, 1, 2, 3]


def test_planar_target(grey):
    tracker = cvmatch.PlanarTracker.load(RELEASED / "planar_target.npz")
    found, box = tracker.update(grey("box.png"))
    assert found and box == pytest.approx((60, 40, 180, 140), abs=1)


def test_sparse_model(grey):
    features = cvmatch.SparseCode(model=RELEASED / "sparse_model.npz")
    codes = features.computeFrames(grey("box.png"), np.float32([[[4, 0, 100], [0, 4, 100]]]))
    assert codes.shape == (1, 32) and codes[0, :7] == pytest.approx([0, 0, 0, 0.464, 0.19, 0.236, 0], abs=0.01)


def test_float_models(grey):
    stored = np.load(RELEASED / "descriptors.npz")
    real = cvmatch.CNN(model=RELEASED / "cnn.onnx").computeFrames(grey("box.png"), stored["frames"])
    binary = cvmatch.DeepCD(model=RELEASED / "deepcd.onnx").computeFrames(grey("box.png"), stored["frames"])
    np.testing.assert_allclose(real, stored["cnn"], atol=1e-4)
    assert np.unpackbits(binary ^ stored["deepcd"]).sum() <= 1
