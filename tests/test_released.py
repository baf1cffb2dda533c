"""What earlier releases stored opens whole."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import cvmatch
from cvmatch.cli.main import main
from cvmatch.core.files import load_arrays
from cvmatch.nets.image_network import ImageNetwork
from cvmatch.patches import lasting, ranking, score_map
from cvmatch.training.recipe import read_recipe

RELEASED = Path(__file__).parent / "released"
SECOND = RELEASED / "0.2.0"
SETTINGS = {
    "deepcd.yml": lambda: cvmatch.DeepCD(2500, "compact", spread=True, sizeFactor=0.5),
    "cnn.xml": lambda: cvmatch.CNN(300, "accurate", sizeFactor=1.3),
    "matcher.json": lambda: cvmatch.BFMatcher(cv2.NORM_HAMMING, True),
    "oneway_matcher.yml": lambda: cvmatch.OneWayDescriptorMatcher(detector=cv2.ORB.create()),
    "stereo.yml": lambda: cvmatch.StereoMRF(-3, 40, "trws", blockSize=5),
    "0.2.0/deepcd.yml": lambda: cvmatch.DeepCD(700, "compact", upright=True, scaleFactor=1.3, nlevels=6),
    "0.2.0/point_tracker.json": lambda: cvmatch.PointTracker(80, minDistance=5, maxGap=3),
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """So that no file can lean on the relative path of the model that it was saved with."""
    monkeypatch.chdir(tmp_path)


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


def test_settings_with_a_detector():
    assert cvmatch.DeepCD.load(SECOND / "deepcd.yml").getDetector().getMaxFeatures() == 90


def test_a_model_of_eight_bits_and_its_recipe(grey):
    frames, network = (
        np.load(RELEASED / "descriptors.npz")["frames"],
        read_recipe(SECOND / "recipe.yaml", "cnn").network,
    )
    described = cvmatch.CNN(model=SECOND / "bytes.onnx").computeFrames(grey("box.png"), frames)
    np.testing.assert_allclose(described, np.load(SECOND / "bytes_descriptors.npy"), atol=0.03)
    assert (network.bits, network.context) == (8, (15,))


def test_saved_features_hold_their_models(grey):
    cnn, stored = cvmatch.CNN.load(SECOND / "cnn.npz"), np.load(RELEASED / "descriptors.npz")
    np.testing.assert_allclose(cnn.computeFrames(grey("box.png"), stored["frames"]), stored["cnn"], atol=1e-4)
    assert (cnn.getMaxFeatures(), cnn.getSizeFactor(), cnn.getDetector().getMaxFeatures()) == (70, 0.2, 50)
    sparse = cvmatch.SparseCode.load(SECOND / "sparse_code.npz")
    assert sparse.getModelId() == cvmatch.SparseCode(model=RELEASED / "sparse_model.npz").getModelId()
    one_way = cvmatch.OneWayDescriptor.load(SECOND / "oneway_descriptor.npz")
    assert one_way.getModelId() == cvmatch.OneWayDescriptor(base=RELEASED / "oneway_base.npz").getModelId()


def test_saved_matchers_hold_their_stored_sets():
    matcher = cvmatch.BFMatcher.load(SECOND / "matcher.npz")
    assert [len(image) for image in matcher.getTrainDescriptors()] == [2, 0, 1]
    matches = matcher.match(np.uint8([[255, 254], [1, 255]]))
    assert [(m.imgIdx, m.trainIdx, m.distance) for m in matches] == [(2, 0, 1), (0, 1, 0)]
    sparse = cvmatch.SparseCodeMatcher.load(SECOND / "sparse_matcher.npz")
    assert [m.trainIdx for m in sparse.match(np.eye(3, 32, dtype=np.float32)[::-1])] == [2, 1, 0]


def test_a_one_way_matcher_with_its_size_factor(grey):
    matcher = cvmatch.OneWayDescriptorMatcher.load(SECOND / "oneway_matcher.npz")
    assert "sizeFactor=1.0" in repr(matcher)
    assert [m.trainIdx for m in matcher.matchWithPose(grey("box.png"), *matcher.getTrainKeypoints())] == [0, 1, 2, 3]


def test_a_saved_stereo_matcher():
    assert repr(cvmatch.StereoMRF.load(SECOND / "stereo.npz")) == repr(
        cvmatch.StereoMRF(-3, 40, "fast", checkRig=False)
    )


def test_a_camera():
    camera = cvmatch.Camera.read(SECOND / "camera.yml")
    assert (camera.model, camera.size, camera.matrix[1, 1]) == ("fisheye", (640, 480), 301)
    assert camera.distortion.tolist() == [0.1, -0.02, 0, 0]


def test_an_image_database():
    database = cvmatch.ImageDatabase.load(SECOND / "database.npz")
    database.checkFeatures(cv2.ORB.create())
    assert {key: database.getName(key) for key in database.getIds()} == {0: "graf1.png", 2: "box.png"}
    points, descriptors = database.getPoints(2), database.getDescriptors(2)
    (answer,) = database.query(points + 20, descriptors, k=1)
    assert (answer.id, answer.verified, database.add(points, descriptors)) == (2, True, 3)


def test_a_point_tracker_carries_on(grey):
    tracker = cvmatch.PointTracker.load(SECOND / "point_tracker.npz")
    before, after = tracker.getTracks(), tracker.update(grey("box.png")[38:134, 57:185])
    now, then = after.common(before)
    assert len(now) >= 15
    np.testing.assert_allclose(after.points[now], before.points[then] + (3, 2), atol=0.2)


@pytest.mark.parametrize("name", ["planar_box.npz", "planar_cutout.npz"])
def test_planar_targets_with_a_plane_and_with_a_mask(grey, name):
    found, box = cvmatch.PlanarTracker.load(SECOND / name).update(grey("box.png"))
    assert found and box == pytest.approx((60, 40, 128, 96), abs=2)


def test_a_keypoint_network():
    layers = load_arrays(SECOND / "keypoints.npz", ranking.KIND, ranking.VERSION)
    assert [layers[name].shape for name in ranking.Network._fields] == [
        layer.shape for layer in ranking.shipped_network()
    ]


def test_an_upright_keypoint_network():
    arrays = load_arrays(SECOND / "keypoints-upright.npz", score_map.KIND, score_map.VERSION)
    corner = np.zeros((32, 32), np.uint8)
    corner[:, 16:] = corner[:16] = 127
    y, x = divmod(score_map.pixel_scores(ImageNetwork(score_map.LAYERS, arrays), corner).argmax(), 16)
    assert abs(x - 8) <= 3 and abs(y - 8) <= 3


def test_a_lasting_keypoint_network(grey):
    network = ImageNetwork(lasting.LAYERS, load_arrays(SECOND / "keypoints-lasting.npz", lasting.KIND, lasting.VERSION))
    building, plant = (
        lasting.lasting_map(network, grey(name)[::2, ::2] // 2) for name in ("building.jpg", "aloeL.jpg")
    )
    assert np.median(building) > np.median(plant) + 0.1


@pytest.mark.parametrize(("command", "options"), [("track", ["--roi", "60,40,128,96"]), ("points", [])])
def test_tables_of_tracks_keep_their_columns(grey, command, options):
    cvmatch.io.writeImage("frames/0.png", grey("box.png"))
    result = CliRunner().invoke(main, [command, "frames", "--no-window", "--csv", "new.csv", *options])
    assert result.exit_code == 0, result.output
    kept, new = (path.read_text().splitlines()[0] for path in (SECOND / f"{command}.csv", Path("new.csv")))
    assert new.startswith(kept)
