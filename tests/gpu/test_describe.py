"""Patches and rows from a device agree with the CPU's."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import cvmatch
from cvmatch.patches import device as on_device
from cvmatch.patches.frontend import Feature2D
from cvmatch.patches.pyramid import build_scale_space
from cvmatch.patches.sampler import sample_patches

FEATURES = {
    "fast": cvmatch.CNN,
    "accurate": partial(cvmatch.CNN, model="accurate"),
    "unsupervised": partial(cvmatch.CNN, model="unsupervised"),
    "binary": cvmatch.DeepCD,
    "compact": partial(cvmatch.DeepCD, mode="compact"),
    "real": partial(cvmatch.DeepCD, mode="real"),
    "oneway": cvmatch.OneWayDescriptor,
    "sparse": cvmatch.SparseCode,
}
# What docs/guides/gpu.md promises: the distance between two unit rows or sparse codes, and the bits in 256 that differ.
DISTANCES, BYTE_DISTANCE, BITS = {"oneway": 0.005, "unsupervised": 0.005, "imagenet": 0.005, "sparse": 0.03}, 0.08, 12


class Patches(Feature2D):
    _side, _window, _width = 8, 6.0, 64

    def _rows(self, patches):
        return patches.reshape(len(patches), -1)


def assert_agree(rows, expected, name=None):
    assert (rows.shape, rows.dtype) == (expected.shape, expected.dtype)
    if rows.dtype.names:
        for parts in zip(cvmatch.DeepCD.split(rows), cvmatch.DeepCD.split(expected), strict=True):
            assert_agree(*parts)
    elif rows.dtype == np.uint8:
        flipped = np.unpackbits(rows ^ expected).reshape(-1, 256).sum(1)
        assert flipped.max(initial=0) <= BITS and flipped.sum() <= 0.3 * len(flipped) + BITS
    else:
        limit = DISTANCES.get(name, BYTE_DISTANCE)
        assert np.linalg.norm(rows - expected, axis=1).max(initial=0) <= limit


@given(height=st.integers(1, 150), width=st.integers(1, 150), seed=st.integers(0, 99))
def test_patches_agree_at_any_size_shape_and_place(device, height, width, seed):
    random = np.random.default_rng(seed)
    image = cv2.resize(random.integers(0, 256, (9, 9), np.uint8), (width, height), interpolation=cv2.INTER_NEAREST)
    frames = random.normal(size=(50, 2, 3)) * 2 ** random.uniform(-3, 8, (50, 1, 1))
    frames[:, :, 2] = random.uniform(-0.1, 1.1, (50, 2)) * [width, height]
    # Standardising magnifies the rounding of a patch that is nearly flat, so compare grey levels.
    deviations = sample_patches(build_scale_space(image), frames, 8, 6.0).std(axis=(1, 2))[:, None] + 0.05
    ours, expected = (Patches(0, device=place).computeFrames(image, frames) for place in (device, "cpu"))
    assert_allclose(ours * deviations, expected * deviations, atol=0.03)


def test_wild_frames_and_flat_images_give_finite_rows(device, grey):
    frames = np.float32([[[3e38, -3e38, 0], [3e38, 3e38, 5]], [[1, 0, -3e38], [0, 1, 3e38]], np.zeros((2, 3))])
    assert np.isfinite(Patches(0, device=device).computeFrames(grey("box.png"), frames)).all()
    flat = np.full((70, 90), 201, np.uint8)
    assert not Patches(0, device=device).computeFrames(flat, [[[9, 1, 30], [-2, 8, 40]]]).any()


@pytest.mark.parametrize("name", FEATURES)
def test_rows_agree(device, grey, name):
    (keypoints, rows), (expected_keypoints, expected) = (
        FEATURES[name](300, device=place).detectAndCompute(grey("box_in_scene.png")) for place in (device, "cpu")
    )
    assert [keypoint.pt for keypoint in keypoints] == [keypoint.pt for keypoint in expected_keypoints]
    assert_agree(rows, expected, name)


@pytest.mark.parametrize("name", ["fast", "real", "oneway", "sparse"])
@pytest.mark.never_on_cpu(torch_setting="bfloat16")  # which asks it for less precision than is promised
def test_rows_agree_under_any_torch_setting(device, grey, name, torch_setting):
    rows, expected = (
        FEATURES[name](40, device=place).detectAndCompute(grey("box.png"))[1] for place in (device, "cpu")
    )
    assert_agree(rows, expected, name)


@pytest.mark.parametrize("pixels", [1, 1 << 24], ids=["a pass each", "one pass"])
@pytest.mark.parametrize("name", ["fast", "real"])
def test_a_list_of_unlike_images_agrees(device, data, grey, monkeypatch, name, pixels):
    monkeypatch.setattr(on_device, "_PASS_PIXELS", pixels)
    box, colour = grey("box.png"), cv2.imread(str(data / "graf1.png"))[:200, :300]
    images = [box, colour, None, box[::-1], box.astype(np.uint16) * 11, colour / 255, box]
    cpu, ours = FEATURES[name](50), FEATURES[name](50, device=device)
    keypoints = [*cpu.detect(images[:-1]), ()]
    for rows, expected in zip(ours.compute(images, keypoints)[1], cpu.compute(images, keypoints)[1], strict=True):
        assert_agree(rows, expected)


@pytest.mark.parametrize("name", ["fast", "binary"])
def test_tensors_give_tensors_on_their_device(device, data, name):
    colour = cv2.imread(str(data / "graf1.png"))[:200, :300]
    cpu, ours = FEATURES[name](50), FEATURES[name](50, device=device)
    for place in {device, torch.device("cpu")}:
        for image in (colour, cv2.cvtColor(colour, cv2.COLOR_BGR2BGRA), colour[..., :1], colour[..., 1] / 255):
            tensor, mask = torch.tensor(image, device=place), torch.ones(image.shape[:2], device=place)
            keypoints, expected = cpu.detectAndCompute(image)
            frames = torch.tensor(cpu.detectFrames(image), device=place)
            results = [ours.detectAndCompute(tensor, mask)[1], ours.computeFrames(tensor, frames)]
            for rows in (*results, *ours.compute(torch.stack([tensor, tensor]), [keypoints] * 2)[1]):
                assert rows.device == place
                assert_agree(rows.cpu().numpy(), expected)
            assert ours.compute(tensor, ())[1].device == place


def test_an_imagenet_layer_agrees(device, grey, tmp_path):
    save_file, weights = pytest.importorskip("safetensors.numpy").save_file, {}
    units = {"conv1": ("bn1", 3, 7)}
    units |= {f"layer{n}.0.conv{i}": (f"layer{n}.0.bn{i}", 8, 3) for n in range(1, 5) for i in (1, 2)}
    for seed, (name, (norm, inputs, side)) in enumerate(units.items()):
        weights[f"{name}.weight"] = np.random.default_rng(seed).standard_normal((8, inputs, side, side), np.float32)
        weights |= {
            f"{norm}.{part}": np.ones(8, np.float32) for part in ("weight", "bias", "running_mean", "running_var")
        }
    save_file(weights, tmp_path / "model.safetensors")
    cpu, ours = (
        cvmatch.CNN(40, "imagenet", source=tmp_path, layer="layer1", device=place) for place in ("cpu", device)
    )
    for _ in range(2):  # the second is recorded
        assert_agree(ours.detectAndCompute(grey("box.png"))[1], cpu.detectAndCompute(grey("box.png"))[1], "imagenet")


def test_a_tensor_is_described_where_it_is(device, data, monkeypatch):
    colour, features = cv2.imread(str(data / "graf1.png")), Patches(100, device=device)
    keypoints, expected = features.detectAndCompute(colour)
    monkeypatch.delattr("cvmatch.patches.pyramid.as_grey")
    assert features.compute(torch.tensor(colour, device=device), keypoints)[1].tolist() == expected.tolist()


def test_copies_and_threads_keep_the_device(device, grey, tmp_path):
    features, image = cvmatch.CNN(50, device=device), grey("box.png")
    features.write(tmp_path / "features.yml")
    features.read(tmp_path / "features.yml")
    copies, tensor = [features, pickle.loads(pickle.dumps(features))], torch.tensor(image, device=device)
    with ThreadPoolExecutor(4) as pool:
        for rows in pool.map(lambda one: one.detectAndCompute(tensor)[1], copies * 4):
            assert rows.device == device
            assert_agree(rows.cpu().numpy(), cvmatch.CNN(50).detectAndCompute(image)[1])
