import cv2
import numpy as np
import pytest

import cvmatch

CASES = pytest.mark.parametrize(("noise", "quality"), [(2, 15), (2, 50), (2, 65), (5, 30)])


def compressed(image, noise, quality):
    image = np.uint8((image + np.random.default_rng(0).normal(0, noise, image.shape)).clip(0, 255).round())
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_GRAYSCALE)


@CASES
def test_the_blocks_of_a_blank_wall_are_not_keypoints_and_a_mark_on_it_is(noise, quality):
    wall = np.add.outer(np.linspace(0, 15, 360), np.linspace(100, 130, 480))
    assert len(cvmatch.Detector().detect(compressed(wall, noise, quality)[3:, 5:])) < 20
    marked = cvmatch.Detector().detect(compressed(cv2.circle(wall, (200, 100), 3, 40, -1), noise, quality))
    assert len(marked) < 20 and marked[0].pt == pytest.approx((200, 100), abs=1.5)


@CASES
def test_a_dim_scene_keeps_its_keypoints(noise, quality, grey):
    assert len(cvmatch.Detector(300).detect(compressed(0.1 * grey("leuvenA.jpg"), noise, quality))) == 300


def test_a_pattern_on_the_same_grid_keeps_its_keypoints():
    board = np.kron(np.indices((20, 20)).sum(axis=0) % 2, np.full((8, 8), 60)).astype(np.uint8)
    assert len(cvmatch.Detector(100).detect(board + 90)) == 100


@pytest.mark.parametrize("upright", [False, True])
@pytest.mark.parametrize("name", ["leuvenA.jpg", "box_in_scene.png", "graf1.png"])
def test_a_lamp_does_not_blind_the_detector_to_a_dark_scene(grey, name, upright):
    dark = np.uint8(0.05 * cv2.resize(grey(name), (640, 480))) + np.uint8(10)
    lit = cv2.rectangle(dark.copy(), (300, 200, 12, 12), 255, cv2.FILLED)
    before, after = (len(cvmatch.Detector(upright=upright).detect(image)) for image in (dark, lit))
    assert after > 0.8 * before > 300
