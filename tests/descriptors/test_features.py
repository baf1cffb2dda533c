import pickle
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import yaml

import cvmatch
from cvmatch.core.files import MODELS
from cvmatch.geometry.homographies import project
from cvmatch.nets import model_file

FEATURES = {
    "fast": lambda **options: cvmatch.CNN.create(500, **options),
    "accurate": lambda **options: cvmatch.CNN.create(500, "accurate", **options),
    "unsupervised": lambda **options: cvmatch.CNN.create(500, "unsupervised", **options),
    "binary": lambda **options: cvmatch.DeepCD.create(500, **options),
    "compact": lambda **options: cvmatch.DeepCD.create(500, "compact", **options),
    "real": lambda **options: cvmatch.DeepCD.create(500, "real", **options),
}
SHIPPED = sorted(path.stem for path in MODELS.glob("*.onnx"))


@pytest.fixture(params=FEATURES)
def features(request):
    return FEATURES[request.param]()


def right_matches(features, first, second, homography):
    (keypoints, query), (others, train) = (features.detectAndCompute(image, None) for image in (first, second))
    if not others:
        return 0
    matcher = cvmatch.DeepCDMatcher() if query.dtype.names else cvmatch.BFMatcher(features.defaultNorm())
    pairs, _ = matcher.matchArrays(query, train, ratio=None)
    expected = project(cv2.KeyPoint.convert(keypoints)[pairs[:, 0]], homography)
    return np.sum(np.linalg.norm(expected - cv2.KeyPoint.convert(others)[pairs[:, 1]], axis=1) < 3)


@pytest.mark.contract
@pytest.mark.parametrize(
    ("name", "width", "dtype", "kind", "norm"),
    [
        ("fast", 128, np.float32, cv2.CV_32F, cv2.NORM_L2),
        ("accurate", 128, np.float32, cv2.CV_32F, cv2.NORM_L2),
        ("unsupervised", 512, np.float32, cv2.CV_32F, cv2.NORM_L2),
        ("binary", 64, np.uint8, cv2.CV_8U, cv2.NORM_HAMMING),
        ("compact", 32, np.uint8, cv2.CV_8U, cv2.NORM_HAMMING),
    ],
)
def test_rows_suit_stock_matchers(grey, name, width, dtype, kind, norm):
    features = FEATURES[name]()
    _, rows = features.detectAndCompute(grey("graf1.png"), None)
    assert (rows.shape, rows.dtype) == ((500, width), dtype)
    assert (features.descriptorSize(), features.descriptorType(), features.defaultNorm()) == (width, kind, norm)
    assert [match.trainIdx for match in cv2.BFMatcher(norm).match(rows, rows)] == list(range(500))
    if dtype == np.float32:
        np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-5)


@pytest.mark.contract
def test_stock_matchers_cannot_misread_real_rows(grey):
    features = FEATURES["real"]()
    _, rows = features.detectAndCompute(grey("box.png"), None)
    for matcher in (cv2.BFMatcher(cv2.NORM_L2), cv2.BFMatcher(cv2.NORM_HAMMING), cvmatch.BFMatcher(cv2.NORM_L2)):
        with pytest.raises(cv2.error):
            matcher.match(rows, rows)
    with pytest.raises(cvmatch.error, match="DeepCDMatcher"):
        features.defaultNorm()


def test_modes_share_their_parts(grey):
    binary, compact, real = (FEATURES[mode]().detectAndCompute(grey("box.png"))[1] for mode in list(FEATURES)[3:])
    leading, complementary = cvmatch.DeepCD.split(real)
    np.testing.assert_equal(cvmatch.DeepCD.split(binary), (compact, complementary))
    np.testing.assert_allclose(np.linalg.norm(leading, axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("name", FEATURES)
def test_right_matches_across_a_change_of_view_beside_sift(name, grey, data):
    least = {"unsupervised": 0.8, "compact": 0.97}.get(name, 1)  # surrogates gain under blur, not tilt
    storage = cv2.FileStorage(str(data / "H1to3p.xml"), cv2.FILE_STORAGE_READ)
    pair = grey("graf1.png"), grey("graf3.png"), storage.getNode("H13").mat()
    assert right_matches(FEATURES[name](), *pair) > least * right_matches(cv2.SIFT.create(500), *pair)


@pytest.mark.parametrize("name", ["fast", "binary"])
@pytest.mark.parametrize(
    ("angle", "scale", "contrast", "least"),
    [(37, 1, 1, 200), (180, 1, 1, 400), (255, 1, 1, 200), (0, 0.25, 1, 30), (0, 4, 1, 30), (0, 1, 0.06, 250)],
)
def test_rotation_scale_and_darkness(grey, name, angle, scale, contrast, least):
    image = grey("graf1.png")
    warp = cv2.getRotationMatrix2D((399.5, 319.5), angle, scale)
    smooth = cv2.GaussianBlur(image, (0, 0), 0.45 / scale) if scale < 1 else image
    changed = cv2.convertScaleAbs(cv2.warpAffine(smooth, warp, (800, 640), flags=cv2.INTER_CUBIC), alpha=contrast)
    assert right_matches(FEATURES[name](), changed, image, np.linalg.inv(np.vstack([warp, [0, 0, 1]]))) >= least


@pytest.mark.parametrize("level", [0, 131, 255])
def test_flat_images_have_no_keypoints_and_flat_patches_finite_rows(features, level):
    flat = np.full((120, 160), level, np.uint8)
    keypoints, rows = features.detectAndCompute(flat, None)
    assert (keypoints, rows.shape) == ((), (0, features.descriptorSize()))
    _, rows = features.compute(flat, [cv2.KeyPoint(50, 60, 5), cv2.KeyPoint(-500, 1e6, 900)])
    values = rows["leading"][:, 0] if rows.dtype.names else rows
    assert len(rows) == 2
    assert rows.dtype == np.uint8 or np.allclose(np.linalg.norm(values, axis=1), 1, atol=1e-5)


def test_threads_pickling_and_settings_change_nothing(features, grey, threads, tmp_path):
    threads(1)
    expected = features.detectAndCompute(grey("graf1.png"))[1]
    threads(3)
    features.write(tmp_path / "settings.yml")
    other = type(features)(7)
    other.read(tmp_path / "settings.yml")
    for twin in (pickle.loads(pickle.dumps(features)), other):
        np.testing.assert_array_equal(twin.detectAndCompute(grey("graf1.png"))[1], expected)


def test_a_model_file_is_read_once_and_travels_in_pickles(grey, tmp_path):
    path = shutil.copy(MODELS / "accurate.onnx", tmp_path / "modèle.onnx")
    pickled = pickle.dumps(cvmatch.CNN.create(500, path))
    path.unlink()
    rows = [one.detectAndCompute(grey("box.png"))[1] for one in (pickle.loads(pickled), FEATURES["accurate"]())]
    np.testing.assert_array_equal(*rows)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:-1],
        lambda content: content[: len(content) // 2],
        lambda content: content[:5000] + bytes([content[5000] ^ 1]) + content[5001:],
    ],
)
def test_damaged_models_are_named(tmp_path, damage):
    (tmp_path / "mine.onnx").write_bytes(damage((MODELS / "fast.onnx").read_bytes()))
    with pytest.raises(cvmatch.error, match=r"mine\.onnx .* damaged or cut short"):
        cvmatch.CNN.create(model=tmp_path / "mine.onnx")


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    later = (MODELS / "unsupervised.onnx").read_bytes().replace(b'{"version": 1,', b'{"version": 9,')
    (tmp_path / "later.onnx").write_bytes(model_file.seal(later))
    with pytest.raises(cvmatch.error, match="upgrade"):
        cvmatch.CNN.create(model=tmp_path / "later.onnx")


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        (cvmatch.CNN, {"model": "quick"}, "'fast', 'accurate'"),
        (cvmatch.CNN, {"model": 3}, "model must be"),
        (cvmatch.CNN, {"model": "x" * 5000}, "model must be"),
        (cvmatch.CNN, {"model": MODELS}, "cannot read"),
        (cvmatch.CNN, {"model": MODELS / "deepcd.onnx"}, "comes from `cvmatch train deepcd`"),
        (cvmatch.CNN, {"layer": "stem"}, "imagenet"),
        (cvmatch.DeepCD, {"model": MODELS / "fast.onnx"}, "comes from `cvmatch train cnn`"),
        (cvmatch.DeepCD, {"mode": "bits"}, "mode must be"),
    ],
)
def test_bad_arguments(kind, options, cause):
    with pytest.raises(cvmatch.error, match=cause):
        kind.create(**options)


def test_describing_needs_neither_torch_nor_onnx(data):
    script = "import cv2, cvmatch, sys; cvmatch.DeepCD().detectAndCompute(cv2.imread('data/box.png'));"
    script += "assert not {'torch', 'onnx'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], cwd=data.parent, check=True)


@pytest.mark.parametrize("name", SHIPPED)
def test_each_shipped_model_has_its_own_card(name):
    card = yaml.safe_load((MODELS / f"{name}.card.yaml").read_text())
    assert (
        card["checksum"] == model_file.ModelFile.read(MODELS / f"{name}.onnx", card["recipe"]["kind"]).checksum.decode()
    )
    assert "CC BY" in card["data"]["terms"]


def test_shipped_models_are_small():
    assert sum((MODELS / f"{name}.onnx").stat().st_size for name in SHIPPED) < 15e6
