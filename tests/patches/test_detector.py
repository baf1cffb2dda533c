"""The detector keeps the scene's keypoints, and not those of noise, borders or overlays."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from cvmatch import Detector
from cvmatch.patches.keypoints import RESPONSE, SIZE, X, Y
from cvmatch.patches.peaks import find_peaks
from cvmatch.patches.pyramid import build_scale_space
from cvmatch.patches.twins import without_twins

SHAPE = 480, 640
ROWS, COLUMNS = np.indices(SHAPE)
RADII = np.hypot(COLUMNS - 320, ROWS - 240)


def as_picture(levels):
    return np.clip(levels, 0, 255).round().astype(np.uint8)


def noise(blur=0.0, seed=0):
    field = np.random.default_rng(seed).normal(0, 1, SHAPE)
    field = cv2.GaussianBlur(field, (0, 0), blur) if blur else field
    return field / field.std()


def compressed(levels, quality):
    return cv2.imdecode(cv2.imencode(".jpg", as_picture(levels), [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 0)


@pytest.fixture(params=[False, True], ids=["turning", "upright"])
def detect(request):
    return lambda levels, budget=1000: Detector(budget, upright=request.param).detectArrays(as_picture(levels)).table


def values_at(image, peaks):
    return image[np.rint(peaks[:, Y]).astype(int), np.rint(peaks[:, X]).astype(int)]


def share_repeated(peaks, others):
    return np.mean(KDTree(others[:, :SIZE]).query(peaks[:, :SIZE])[0] < 1.5)


@pytest.fixture(scope="module")
def scene(grey):
    return cv2.resize(grey("graf1.png"), SHAPE[::-1], interpolation=cv2.INTER_AREA).astype(float)


WALLS = {
    "white": lambda grain: 120 + grain,
    "compressed": lambda grain: compressed(120 + grain, 75),
    "demosaiced": lambda grain: cv2.cvtColor(as_picture(120 + grain), cv2.COLOR_BayerBG2GRAY),
    "enlarged": lambda grain: cv2.resize(120 + grain[:240, :320], SHAPE[::-1]),
    "clipped to black": lambda grain: grain,
    "clipped to white": lambda grain: 255 + grain,
    "shot noise": lambda grain: 5 + COLUMNS / 3 + grain * np.sqrt(COLUMNS / 300),
    "noisier corners": lambda grain: 120 + grain * (1 + (RADII / 400) ** 2),
    "letterboxed": lambda grain: (120 + grain) * (abs(ROWS - 240) < 180),
    "stretched": lambda grain: 128 + 40 * grain / grain.std(),
}


@pytest.mark.parametrize("deviation", [2, 5])
@pytest.mark.parametrize("wall", WALLS)
def test_a_blank_wall_has_next_to_no_keypoints(detect, wall, deviation):
    assert len(detect(WALLS[wall](deviation * noise()))) < 10


def test_an_object_on_a_noisy_wall_has_the_keypoints(detect, scene):
    inside = (abs(COLUMNS - 320) < 60) & (abs(ROWS - 240) < 60)
    peaks = detect(np.where(inside, scene, 120) + 5 * noise())
    assert len(peaks) > 80 and values_at(RADII < 100, peaks).mean() > 0.9


@pytest.mark.parametrize(("blur", "deviation"), [(0.7, 30), (1, 20), (1.5, 8), (2, 5)])
def test_fine_texture_is_not_noise(detect, blur, deviation):
    assert len(detect(128 + deviation * noise(blur))) == 1000


def test_a_fine_regular_pattern_is_not_noise(detect):
    assert len(detect(120 + 20 * ((ROWS // 5 + COLUMNS // 5) % 2) + noise())) == 1000


def test_a_scene_in_4_percent_of_the_light_keeps_its_keypoints(detect, scene):
    assert share_repeated(detect(scene), detect(0.04 * scene + noise())) > 0.45


def test_hot_pixels_change_nothing(detect, scene):
    hot = (ROWS % 97 == 50) & (COLUMNS % 89 == 50)
    assert len(detect(20 + 235 * hot)) == 0
    assert share_repeated(detect(0.2 * scene + 255 * hot), detect(0.2 * scene)) > 0.95


def test_contrast_is_a_threshold():
    blobs = 100 + sum(c * np.exp(-((COLUMNS - 10 * c) ** 2 + (ROWS - 200) ** 2) / 32) for c in (10, 20, 40))
    assert [len(find_peaks(build_scale_space(as_picture(blobs)), least)) for least in (7, 14, 28, 56)] == [3, 2, 1, 0]


def undistorted():
    camera, lens = np.array([[400.0, 0, 320], [0, 400, 240], [0, 0, 1]]), np.array([-0.25, 0.06, 0, 0])
    return cv2.undistort(
        np.ones(SHAPE), camera, lens, None, cv2.getOptimalNewCameraMatrix(camera, lens, (640, 480), 1)[0]
    )


BORDERS = {
    "letterbox": lambda: 1.0 * (abs(ROWS - 240) < 180),
    "pillarbox": lambda: 1.0 * (abs(COLUMNS - 320) < 140),
    "fisheye": lambda: np.clip((230 - RADII) / 4, 0, 1),
    "cropped fisheye": lambda: np.clip((320 - RADII) / 4, 0, 1),
    "undistorted": undistorted,
    "turned": lambda: cv2.warpAffine(np.ones(SHAPE), cv2.getRotationMatrix2D((320, 240), 20, 1), SHAPE[::-1]),
}


@pytest.mark.parametrize("black", [0, 16])
@pytest.mark.parametrize("border", BORDERS)
def test_keypoints_stay_off_black_borders(detect, scene, border, black):
    cover, scene = BORDERS[border](), 60 + 0.7 * scene
    peaks, depth = (
        detect(compressed(black + cover * (scene - black), 85)),
        cv2.distanceTransform(as_picture(cover), cv2.DIST_L2, 3),
    )
    assert np.count_nonzero(values_at(depth, peaks) < peaks[:, SIZE]) <= 3
    whole = detect(scene, 500)
    assert share_repeated(whole[values_at(depth, whole) > 2 * whole[:, SIZE] + 8], peaks) > 0.9


def skyline():
    roofs = np.random.default_rng(0).integers(120, 300, 32).repeat(20)
    return 200 * (roofs < ROWS)


def lettering():
    return cv2.putText(np.zeros(SHAPE, np.uint8), "Kq7&R 1984", (5, 260), cv2.FONT_HERSHEY_SIMPLEX, 3.2, 200, 9)


@pytest.mark.parametrize(
    "draw",
    [
        skyline,
        lettering,
        lambda: 200 * ((ROWS // 80 + COLUMNS // 80) % 2),
        lambda: 200 * ((abs(COLUMNS - 320) < 150) & (abs(ROWS - 240) < 100)),
        lambda: 200 * ((abs(COLUMNS - 320) > 100) | (ROWS < 300)),
    ],
)
def test_shapes_on_black_and_black_shapes_keep_their_keypoints(detect, draw):
    assert len(detect(draw())) >= 0.9 * len(detect(draw() + 50)) > 0


@pytest.mark.parametrize("budget", [300, 1000])
@pytest.mark.parametrize("light", [0.15, 0.4])
def test_burnt_in_text_takes_few_of_a_dim_scene_s_keypoints(detect, grey, light, budget):
    frame = as_picture(light * cv2.resize(grey("leuvenA.jpg"), SHAPE[::-1]) + noise())
    for words, y in (("2024-05-17 14:32:07  CAM 01", 30), ("N 48.1372 E 11.5756  54 km/h", 465)):
        cv2.putText(frame, words, (10, y), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 255, 2)
    peaks = detect(frame, budget)
    assert np.mean((abs(peaks[:, Y] - 240) > 200) & (peaks[:, X] < 440)) < 0.4


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("budget", [50, 500])
def test_a_shortlist_loses_few_of_the_best(scene, budget, masked):
    image, mask = as_picture(scene), RADII < 150 if masked else None
    every, best = (Detector(count).detectArrays(image, mask).table for count in (0, budget))
    assert len(best) == budget and share_repeated(every[:budget], best) > 0.95


def test_opencv_s_arguments_do_not_starve_a_shortlist(scene):
    assert len(Detector(100, edgeThreshold=170).detect(as_picture(scene))) == 100


@given(st.integers(0, 1000), st.integers(1, 150))
def test_of_two_peaks_at_one_place_only_the_better_stays(seed, count):
    peaks = np.random.default_rng(seed).uniform([0, 0, 2, 0, 1, 0], [39, 29, 12, 1, 9, 1], (count, 6)).astype("f4")
    gaps = np.linalg.norm(peaks[:, None, :SIZE] - peaks[:, :SIZE], axis=2)
    are_twins = gaps < np.minimum(0.6 * np.minimum.outer(peaks[:, SIZE], peaks[:, SIZE]), 4)
    worths = peaks[:, RESPONSE] / peaks[:, SIZE] ** 2
    np.testing.assert_array_equal(without_twins(peaks, (30, 40)), ~(are_twins & (worths > worths[:, None])).any(axis=1))
