"""Whatever a public call is given, it answers or raises cvmatch.error, without a warning or a half-made change."""

import copy
import os
import pickle
import queue
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numba.core import event

import cvmatch
from cvmatch import evaluation
from cvmatch.cli.main import main
from cvmatch.core.files import MODELS
from cvmatch.kernels.threads import parallel_map
from cvmatch.matching.frontend import DescriptorMatcher

pytestmark = pytest.mark.filterwarnings("error")
DATA = Path(__file__).parents[1] / "data"
IMAGE = cv2.imread(str(DATA / "box.png"), cv2.IMREAD_GRAYSCALE)[40:120, 60:157].copy()
COUNT = 9
PIPELINES = {
    "cnn": lambda: (cvmatch.CNN(COUNT), cvmatch.BFMatcher()),
    "deepcd": lambda: (cvmatch.DeepCD(COUNT), cvmatch.BFMatcher(cv2.NORM_HAMMING)),
    "fused": lambda: (cvmatch.DeepCD(COUNT, "real"), cvmatch.DeepCDMatcher()),
    "oneway": lambda: (cvmatch.OneWayDescriptor(COUNT), cvmatch.OneWayDescriptorMatcher()),
    "sparse": lambda: (cvmatch.SparseCode(COUNT), cvmatch.SparseCodeMatcher()),
}
ODD_VALUES = [
    *(None, True, -1, 2**31 - 1, 10**400, 0.5, np.nan, np.inf, 1j, "a/b", "a\0b", "\udce9", "x" * 5000, b"ab"),
    *([], [[]], [None], [[1, 2], [3]], {"a": 1}, object(), cv2.ORB, cv2.UMat(), cv2.FileStorage(), cv2.FileNode()),
    *(cv2.KeyPoint(1, 1, 1), [cv2.KeyPoint(np.nan, 1, 1)], [cv2.KeyPoint(3e38, -3e38, 3e38, 3e38)]),
    *(np.array(1), np.empty(0), np.empty((4, 4, 0)), np.ones(3), np.ones((1, 1), np.uint8), np.full((3, 3), 1e300)),
]


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def unaligned(array):
    return np.frombuffer(bytearray(b"0" + array.tobytes()), array.dtype, offset=1).reshape(array.shape)


FINITE = st.floats(width=32, allow_nan=False, allow_infinity=False)
LAYOUTS = st.sampled_from([read_only, unaligned, np.asfortranarray, lambda array: array[::-1].repeat(2, 0)[::-2]])


def spoilt(value):
    """A good array, cut short or with one wild number."""
    if isinstance(value, np.ndarray) and not value.dtype.names:
        yield from (value[:1], value[..., :1], value[None])
        for wild in (np.nan, np.inf, 3e38):
            yield np.where(np.arange(value.size).reshape(value.shape), value, wild)


def try_every_argument(owner, method, /, *arguments, **keywords):
    """A good call, with each argument in turn replaced by each odd value."""
    getattr(copy.copy(owner), method)(*arguments, **keywords)
    good = dict(enumerate(arguments)) | keywords
    for key, value in good.items():
        for odd in [*ODD_VALUES, *spoilt(value)]:
            twin, given = owner.clone() if isinstance(owner, DescriptorMatcher) else copy.copy(owner), good | {key: odd}
            before = dict(vars(twin))
            try:
                getattr(twin, method)(*[given.pop(n) for n in range(len(arguments))], **given)
            except cvmatch.error:
                assert all(value is before[name] for name, value in vars(twin).items())


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.hypothesis  # with the properties below, so that it is also run with bounds checks
@pytest.mark.parametrize("name", PIPELINES)
def test_odd_arguments_of_features_and_matchers(name):
    features, matcher = PIPELINES[name]()
    keypoints, rows = features.detectAndCompute(IMAGE)
    frames, mask, pairs = features.detectFrames(IMAGE), np.ones_like(IMAGE), np.ones((COUNT, COUNT), np.uint8)
    matcher.add(rows)
    for owner in (features, matcher):
        try_every_argument(type(owner), "create", **owner._settings())
        try_every_argument(owner, "write", "named.yml", "name")
        owner.write("settings.yml")
        try_every_argument(owner, "read", "settings.yml")
    try_every_argument(features, "detect", [IMAGE], [mask])
    try_every_argument(features, "compute", IMAGE, keypoints, rows.copy())
    try_every_argument(features, "compute", [IMAGE], [keypoints])
    try_every_argument(features, "detectAndCompute", IMAGE, mask, None, False)
    try_every_argument(features, "computeFrames", IMAGE, frames)
    try_every_argument(matcher, "add", rows)
    try_every_argument(matcher, "remove", 0)
    try_every_argument(matcher, "locate", np.arange(3))
    try_every_argument(matcher, "match", rows, [pairs])
    try_every_argument(matcher, "knnMatch", rows, rows, 2, pairs, True)
    try_every_argument(matcher, "radiusMatch", rows, 2.0)
    guide = {"queryPoints": frames[:, :, 2], "trainPoints": frames[:, :, 2], "radius": 9, "fundamental": np.eye(3)}
    guide |= {"lineRange": np.array([-9.0, 9]), "scaleRange": np.array([0.0, 9]), "trainScales": np.ones(COUNT)}
    try_every_argument(matcher, "matchArrays", rows, rows, 0.8, True, maxDistance=99, **guide)


@pytest.mark.hypothesis
def test_odd_arguments_of_the_one_way_classes():
    keypoints, matcher = cvmatch.OneWayDescriptor(COUNT).detect(IMAGE), cvmatch.OneWayDescriptorMatcher()
    matcher.addImages(IMAGE, keypoints)
    try_every_argument(matcher, "addImages", IMAGE, keypoints)
    try_every_argument(matcher, "addImages", [IMAGE], [keypoints])
    try_every_argument(matcher, "matchWithPose", IMAGE, keypoints)
    try_every_argument(matcher, "knnMatchImage", IMAGE, keypoints, 2)
    try_every_argument(matcher, "classify", IMAGE, keypoints, IMAGE, keypoints)
    base = matcher.getBase()
    try_every_argument(type(base), "create", 64, pcaFilename=None, trainPath=None, trainImagesList=None)
    try_every_argument(base, "createDescriptorsFromImage", IMAGE, keypoints)
    try_every_argument(base, "findDescriptor", IMAGE, keypoints)
    try_every_argument(base, "getMeanPatch", 0, 0)


@pytest.mark.hypothesis
def test_odd_arguments_of_the_tracker_and_stereo():
    tracker, corners = cvmatch.PlanarTracker(), np.array([[5.0, 5], [90, 5], [90, 75], [5, 75]])
    tracker.init(IMAGE, corners)
    try_every_argument(tracker, "init", IMAGE, corners)
    try_every_argument(tracker, "setTarget", IMAGE, np.array([5.0, 5, 85, 70]))
    try_every_argument(tracker, "update", IMAGE)
    try_every_argument(tracker, "getPose", np.array([[99.0, 0, 48], [0, 99, 40], [0, 0, 1]]), np.zeros(5), np.ones(2))
    try_every_argument(tracker, "draw", np.dstack([IMAGE] * 3), cvmatch.Camera.guess(97, 80), np.ones(2))
    stereo = cvmatch.StereoMRF(iterations=1)
    try_every_argument(type(stereo), "create", **stereo._settings())
    try_every_argument(stereo, "compute", IMAGE[:9], IMAGE[:9], None)
    try_every_argument(cvmatch.StereoMRF(method="fast"), "solve", IMAGE, np.roll(IMAGE, -3, axis=1), None)
    camera, disparity = cvmatch.Camera.guess(97, 80), np.full((80, 97), 16, np.int16)
    rig = camera, camera, np.eye(3), np.array([-1, 0.1, 0]), (97, 80)
    try_every_argument(cvmatch.StereoRectifier, "create", *rig)
    try_every_argument(cvmatch.StereoRectifier, "read", DATA / "stereo_rig.yml", imageSize=None, names=(), model=None)
    try_every_argument(cvmatch.StereoRectifier(*rig), "rectify", IMAGE, IMAGE)
    try_every_argument(cvmatch.StereoRectifier(*rig), "reproject", disparity, 0, 1)


@pytest.mark.hypothesis
def test_odd_arguments_of_point_tracks_flow_and_refinement():
    tracker, moved = cvmatch.PointTracker(COUNT), np.roll(IMAGE, 2, axis=1)
    tracks, pairs = tracker.update(IMAGE), np.arange(COUNT).repeat(2).reshape(-1, 2)
    try_every_argument(type(tracker), "create", COUNT, minDistance=5, maxGap=3)
    try_every_argument(tracker, "update", moved, moved, predicted=tracks.points, predictedIds=tracks.ids)
    try_every_argument(tracker, "drop", tracks.ids)
    try_every_argument(tracker, "describe", None)
    try_every_argument(tracker, "computeDisparities", moved, -4, 4)
    try_every_argument(tracks, "common", tracks.ids)
    functions = SimpleNamespace(flow=cvmatch.calcOpticalFlowPyrLK, refine=cvmatch.refineMatches)
    guesses = np.float64(tracks.points)
    try_every_argument(
        functions, "flow", IMAGE, moved, tracks.points, guesses, None, None, (9, 9), 2, (3, 9, 0.1), 4, 0
    )
    try_every_argument(functions, "refine", IMAGE, tracker.describe()[0], moved, tracks.points, pairs)


@pytest.mark.hypothesis
@pytest.mark.parametrize("name", ["cnn", "deepcd"])
def test_odd_arguments_of_the_database(name):
    features, database = PIPELINES[name]()[0], cvmatch.ImageDatabase()
    points, rows = features.detectArrays(IMAGE).points, features.detectAndCompute(IMAGE)[1]
    try_every_argument(type(database), "create", features, cv2.NORM_L2)
    try_every_argument(database, "add", points, rows, "name")
    database.add(points, rows)
    try_every_argument(database, "query", points, rows, 2, np.arange(5, 9))
    try_every_argument(database, "shortlist", rows)
    try_every_argument(database, "getPoints", 0)
    try_every_argument(database, "remove", 0)


@pytest.mark.hypothesis
def test_odd_arguments_of_finding():
    calls = SimpleNamespace(find=cvmatch.findTarget, draw=cvmatch.drawTarget)
    options = {"targetMask": IMAGE > 9, "sceneMask": IMAGE > 9, "method": "auto", "nfeatures": 1000, "device": "cpu"}
    try_every_argument(calls, "find", IMAGE, IMAGE, **options)
    try_every_argument(calls, "draw", IMAGE, IMAGE, cvmatch.findTarget(IMAGE, IMAGE), caption="", lines=True)


@pytest.mark.parametrize("name", PIPELINES)
@given(layout=LAYOUTS, height=st.integers(1, 80), width=st.integers(1, 97), depth=st.sampled_from(["u2", ">u2", "f2"]))
def test_layouts_and_types_change_nothing_and_compile_nothing(name, layout, height, width, depth):
    (features, matcher), image = PIPELINES[name](), IMAGE[:height, :width].copy()

    def answers(form, image):
        frames = features.detectFrames(form(image), form(image > 20))
        rows = features.computeFrames(form(image), form(frames))
        return frames, matcher.knnSearch(form(rows), form(rows), 3, form(np.tri(len(rows), dtype=np.uint8)))

    expected = answers(np.copy, image)
    with event.install_recorder("numba:compiler_lock") as compilations:
        np.testing.assert_equal([answers(layout, image), answers(layout, image.astype(depth))], [expected] * 2)
    assert not compilations.buffer


@pytest.mark.parametrize("name", PIPELINES)
@given(
    height=st.integers(1, 80),
    frames=arrays.arrays(np.float32, (5, 2, 3), elements=st.floats(-99, 99, width=32) | FINITE),
)
def test_any_finite_frames_give_rows_that_can_be_matched(name, height, frames):
    features, matcher = PIPELINES[name]()
    rows = features.computeFrames(IMAGE[:height], frames)
    assert np.isfinite(rows["leading"] if rows.dtype.names else rows).all()
    indices, distances = matcher.knnSearch(rows, rows)
    assert ((indices >= 0) == (distances < np.inf)).all()


@given(suffix=st.sampled_from([".yml", ".xml", ".json"]), place=st.integers(0, 150), byte=st.binary(max_size=1))
def test_damaged_settings_that_are_refused_name_the_file_and_change_nothing(suffix, place, byte):
    features, path = cvmatch.DeepCD(5), Path(f"settings{suffix}")
    cvmatch.DeepCD(777, "compact").write(path)
    content = path.read_bytes()
    for damaged in (content[:place], content[:place] + byte + content[place + 1 :]):
        path.write_bytes(damaged)
        before = repr(features)
        try:
            features.read(path)
        except cvmatch.error as cause:
            assert path.name in str(cause) and repr(features) == before


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_file_names_that_are_not_utf8_never_reach_opencv_or_matplotlib():
    (folder := Path(os.fsdecode(b"caf\xe9"))).mkdir()
    features = cvmatch.CNN(model=shutil.copy(MODELS / "fast.onnx", folder))
    with pytest.raises(cvmatch.error, match="UTF-8"):
        features.write("settings.yml")
    for name in ("1.png", "2.png"):
        shutil.copy(DATA / "box.png", folder / name)
    shutil.copy(DATA / "box.png", ".")
    for command in (f"track {folder}/1.png", f"track box.png --roi 9,9,99,99 -o {folder}/out.avi"):
        assert "UTF-8" in CliRunner().invoke(main, [*command.split(), "--no-window"]).output
    np.savetxt(folder / "H_1_2", np.eye(3))
    assert len(evaluation.evaluate_images(evaluation.read_sequences(folder), features).save("results")) == 4


def test_the_alpha_of_a_mask_is_ignored():
    mask = np.uint8(255) * (np.indices(IMAGE.shape)[1] < 40)
    grey, opaque = (cvmatch.CNN().detectFrames(IMAGE, form) for form in (mask, cv2.cvtColor(mask, cv2.COLOR_GRAY2BGRA)))
    assert len(grey) and np.array_equal(grey, opaque)


def test_five_channels_are_not_taken_for_a_stack_of_images():
    assert len(cvmatch.CNN().detect(np.stack([IMAGE] * 5))) == 5
    with pytest.raises(cvmatch.error, match="channels"):
        cvmatch.CNN().detect(np.dstack([IMAGE] * 5))


def test_other_detectors_fail_by_name_and_never_come_back_changed():
    brisk = (getattr(cv2, "BRISK", None) or cv2.xfeatures2d.BRISK).create()
    assert cvmatch.CNN(detector=brisk).detect(IMAGE[:5, :5]) == ()
    with pytest.raises(cvmatch.error, match="FREAK"):
        cvmatch.CNN(detector=cv2.xfeatures2d.FREAK.create()).detect(IMAGE)
    with pytest.raises(cvmatch.error, match="ORB fails on image 1"):
        cvmatch.computeImageFeatures(cv2.ORB.create(), [IMAGE, IMAGE[:1]])
    for detector in (cv2.xfeatures2d.TBMR.create(20), cv2.AffineFeature.create(brisk)):
        with pytest.raises(cvmatch.error, match=type(detector).__name__):
            pickle.dumps(cvmatch.CNN(detector=detector))
    assert len(copy.deepcopy(cvmatch.CNN(detector=cv2.GFTTDetector.create(7))).detect(IMAGE)) == 7


def test_no_image_is_lost_when_threads_add_at_once():
    rows, keypoints = np.ones((3000, 64), np.float32), cvmatch.OneWayDescriptor(COUNT).detect(IMAGE)
    matcher, base = cvmatch.BFMatcher(), cvmatch.OneWayDescriptorBase()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(matcher.add, [rows] * 60))
        list(pool.map(base.createDescriptorsFromImage, [IMAGE] * 60, [keypoints] * 60))
    assert (len(matcher.getTrainDescriptors()), base.getDescriptorCount()) == (60, 60 * COUNT)


def test_ctrl_c_as_the_last_result_is_handed_in_is_not_lost(threads, monkeypatch):
    class Interrupted(queue.SimpleQueue):
        def put(self, outcome):
            super().put(outcome)
            if outcome == (1, 1):
                raise KeyboardInterrupt

    threads(2)
    monkeypatch.setattr("cvmatch.kernels.threads.SimpleQueue", Interrupted)
    monkeypatch.setattr("cvmatch.kernels.threads._Pool.offer", lambda *_: None)  # the caller does all the work
    with pytest.raises(KeyboardInterrupt):
        parallel_map(int, [0, 1])


def test_scenes_of_ones_own_take_any_image_and_one_pair_is_one_method():
    def scenes(image, homography):
        change = evaluation.Change("none", 1, lambda _: evaluation.Warped.planar(image, homography))
        return [evaluation.Scene("box", lambda: image, [change])]

    colour = scenes(np.dstack([IMAGE] * 3) / 255, np.eye(3).tolist())
    (row,) = evaluation.evaluate_images(colour, (cv2.SIFT.create(), cv2.BFMatcher())).rows
    assert row["precision"] == 100 and evaluation.cut_patch_pairs(colour).same.any()
    for image, homography, cause in (None, np.eye(3), "box is None"), (IMAGE, np.eye(2, 3), "3 x 3"):
        with pytest.raises(cvmatch.error, match=cause):
            evaluation.evaluate_images(scenes(image, homography), "sift")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train oneway . -o box.png", "--overwrite"),
        ("train oneway .", "gone.png: it links to nothing"),
        ("train cnn . -o model.onnx --set seed=2020-13-45", "KEY=VALUE"),
        ("train cnn . -o model.onnx --recipe recipe.yaml", "recipe.yaml: month"),
    ],
)
def test_commands_refuse_in_one_line_and_lose_nothing(command, cause):
    shutil.copy(DATA / "box.png", ".")
    Path("gone.png").symlink_to("nothing.png")
    Path("recipe.yaml").write_text("seed: 2020-13-45")
    result = CliRunner().invoke(main, command.split())
    assert result.exit_code == 1 and cause in result.output
    assert Path("box.png").read_bytes() == (DATA / "box.png").read_bytes()
