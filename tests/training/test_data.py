from dataclasses import astuple

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvmatch.io.images import list_images
from cvmatch.training import scenes
from cvmatch.training.correspondences import _likest, scene_pairs
from cvmatch.training.lighting import relight
from cvmatch.training.pairs import PatchShape
from cvmatch.training.recipe import Scenes, Surrogates
from cvmatch.training.surrogates import surrogate_pairs


def correlations(first, second):
    first, second = (patches.reshape(len(patches), -1).astype(float) for patches in (first, second))
    first, second = ((a - a.mean(1, keepdims=True)) / a.std(1, keepdims=True) for a in (first, second))
    return (first * second).mean(axis=1)


@pytest.mark.parametrize("seed", range(3))
def test_a_view_shows_the_points_that_its_camera_traces(grey, monkeypatch, seed):
    monkeypatch.setattr(scenes, "degrade", lambda image, random: image)
    random = np.random.default_rng(seed)
    photos = [cv2.GaussianBlur(grey(name), (0, 0), 3) for name in ("graf1.png", "building.jpg")]
    scene = scenes.random_scene(photos, random)
    view = scenes.random_view(scene, Scenes(zoom=1.2, tilt=1.5), random)
    for layer, surface in enumerate(scene):
        pixels = np.argwhere(view.seen == layer)[::11, ::-1][:30_000]
        traced = view.camera.trace(surface, pixels).astype(np.float32)[None]
        expected = cv2.remap(np.float32(surface.photo), traced, None, cv2.INTER_LINEAR)[0]
        assert len(pixels) > 500
        assert np.median(abs(view.image[pixels[:, 1], pixels[:, 0]] - expected)) < 0.45  # half a pixel off gives over 1


@given(
    turn=st.floats(-3.1, 3.1),
    zoom=st.floats(0.4, 2.5),
    shift=st.floats(0, 6),
    tilt=st.floats(1, 3),
    angle=st.floats(0, 6),
)
def test_keypoints_pair_up_only_within_the_limits(turn, zoom, shift, tilt, angle):
    axes = scenes.foreshortening(tilt, 1.0) @ scenes.rotations(angle) * 3
    first = np.float32([np.column_stack([axes, [50, 60]])])
    second = np.float32([np.column_stack([axes @ scenes.rotations(turn) * zoom, [50 + shift, 60]])])
    forward, backward = _likest(first, np.float32([1]), second, np.float32([1.5]), 2.1, 1.3, 0.45)
    worst = max(shift / 3.15, abs(turn) / 1.3, abs(np.log(zoom)) / 0.45)
    if abs(worst - 1) > 1e-3:
        assert forward.tolist() == backward.tolist() == [0 if worst < 1 else -1]


def test_scene_pairs_show_one_point_and_depend_on_the_seed_alone(photos, threads):
    arguments = list_images(photos), PatchShape(16, (8.0,)), Scenes(count=3, views=3, parallax=1)
    threads(3)
    data = scene_pairs(*arguments)
    first, second = data.patches[data.pairs.T]
    assert len(data.groups()) == 6 and data.ends[-1] == len(data.pairs) == len(data.places) > 200
    assert np.median(correlations(first, second)) > 0.55 > 0.35 > np.median(correlations(first, second[::-1]))
    threads(1)
    np.testing.assert_equal(astuple(scene_pairs(*arguments)), astuple(data))
    assert len(scene_pairs(*arguments, seed=1).pairs) != len(data.pairs)


def test_upright_scenes_are_labelled_where_their_patches_are_cut(photos):
    def brighter_below(image, frames):
        assert not frames[:, 1, 0].any()
        columns, rows = np.rint(frames[:, :, 2]).astype(int).T
        slopes = cv2.Sobel(cv2.GaussianBlur(np.float32(image), (0, 0), 2), -1, 0, 1)
        return np.where(slopes[rows, columns] > 0, 1, -1).astype(np.int8)[:, None]

    settings = Scenes(count=4, views=3, upright=0.5, sift=0)
    data = scene_pairs(list_images(photos), PatchShape(16, (4.0, 12.0)), settings, label=brighter_below, labelled=0.5)
    assert [data.labels[data.pairs[group]].any() for group in data.groups()] == [True, False, False, False]
    patches, labels = data.patches[data.labels[:, 0] != 0], data.labels[data.labels[:, 0] != 0, 0]
    bright = patches[:, 0, 8:12, 5:11].mean((1, 2)) > patches[:, 0, 4:8, 5:11].mean((1, 2))
    assert np.mean(bright == (labels > 0)) > 0.9
    middles = np.stack([cv2.resize(patch[1, 5:11, 5:11], (18, 18))[1:-1, 1:-1] for patch in patches])
    assert np.median(correlations(patches[:, 0], middles)) > 0.8


def test_harsh_light_changes_the_picture_and_leaves_it_in_place(grey):
    image = grey("graf1.png")[200:360, 300:460]

    def edges(picture):
        return cv2.GaussianBlur(abs(cv2.Laplacian(cv2.GaussianBlur(picture, (0, 0), 1), cv2.CV_32F)), (0, 0), 1)

    lit = np.stack([relight(image, np.random.default_rng(seed)) for seed in range(20)])
    assert lit.dtype == np.uint8 and np.median(correlations(lit, image[None])) < 0.8
    here, moved = (
        np.median(correlations(np.stack([*map(edges, lit)]), edges(np.roll(image, n, 1))[None])) for n in (0, 3)
    )
    assert here > 0.5 and here > moved + 0.1


def test_surrogate_classes_hold_variations_of_one_patch(photos):
    data = surrogate_pairs(list_images(photos), PatchShape(16, (8.0,)), Surrogates(classes=40, samples=6))
    labels = data.places[:, 0].astype(int)
    assert np.bincount(labels).tolist() == [3] * 40 and len(data.groups()) == 1
    samples = data.patches[data.pairs[np.argsort(labels, kind="stable")]].reshape(40, 6, 16, 16)
    alike = correlations(samples[:, 0], samples[:, 5])
    assert alike.max() < 0.999 and np.median(alike) > 0.7 > np.median(correlations(samples[:, 0], samples[::-1, 5]))
