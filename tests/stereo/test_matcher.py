import _thread
import copy
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvmatch
from cvmatch import StereoMRF
from cvmatch.evaluation.stereo_protocol import grade, padded_sgbm
from cvmatch.evaluation.stereo_scenes import StereoScene, visibility
from cvmatch.stereo import expansion, memory, solvers
from cvmatch.stereo.output import in_pixels
from cvmatch.stereo.search_range import estimate_range
from cvmatch.stereo.views import as_views

METHODS = ["graphcut", "fast", "trws", "bp"]
every_method = pytest.mark.parametrize("method", METHODS)


@every_method
@pytest.mark.parametrize(("wall", "first"), [(3, 0), (-9, -12), (-3, -5), (14, 13)])
def test_finds_a_box_and_its_occlusions_in_both_views(box_pair, method, wall, first):
    left, right, truth = box_pair(wall)
    result = StereoMRF.create(first, 12, method).solve(left, right)
    right_truth = np.where(np.roll(truth > wall, -wall - 6, axis=1), wall + 6.0, wall)
    views = [
        (result.left, result.leftOccluded, truth, visibility(truth)),
        (result.right, result.rightOccluded, right_truth, visibility(right_truth[:, ::-1])[:, ::-1]),
    ]
    for disparity, occluded, expected, visible in views:
        assert disparity.dtype == np.int16 and disparity.flags.c_contiguous
        assert (np.abs(disparity / 16 - expected)[visible] <= 0.5).mean() > 0.97
        assert (occluded & ~visible).sum() > 0.75 * (occluded | ~visible).sum()
        assert np.array_equal(disparity == (first - 1) * 16, occluded)
    assert len(result.energies) == len(result.seconds) > 0
    assert result.lowerBound is None if method != "trws" else 0 < result.lowerBound <= result.energy


@every_method
def test_without_occlusions_every_pixel_has_a_disparity(box_pair, method):
    left, right, truth = box_pair()
    result = StereoMRF(0, 12, method, False, subpixel=False).solve(left, right)
    assert not result.leftOccluded.any()
    assert np.array_equal([result.left, result.right], result.labels * 16)
    assert (result.labels[0] == truth)[visibility(truth)].mean() > 0.97


@pytest.mark.parametrize("method", ["graphcut", "fast"])
def test_beats_sgbm_on_a_real_pair(aloe, method):
    scene = StereoScene("aloe", *aloe, visibility(aloe[2]), 32)
    ours = grade(scene, in_pixels(StereoMRF(0, 32, method).compute(*aloe[:2]), 0))
    peer = grade(scene, in_pixels(padded_sgbm(*aloe[:2], 32), 0))
    assert ours["bad"] < 0.85 * peer["bad"]
    assert ours["occlusion_f"] > peer["occlusion_f"] + 10


def test_trws_nearly_meets_its_bound_on_the_four_connected_model(aloe):
    result = StereoMRF(0, 32, "trws", False).solve(*aloe[:2])
    assert result.lowerBound <= result.energy < 1.01 * result.lowerBound


def test_bp_stays_finite_however_long_it_runs(box_pair):
    left, right, _ = box_pair(height=8)
    energies = StereoMRF(0, 12, "bp", iterations=400).solve(left, right).energies
    assert max(energies[-10:]) < 2 * min(energies)


def test_subpixel_follows_a_slope(box_pair):
    right = cv2.GaussianBlur(box_pair()[1], (0, 0), 0.7)
    x, y = np.meshgrid(np.arange(96, dtype=np.float32), np.arange(48, dtype=np.float32))
    truth = 2 + x / 30 + y / 20
    left = cv2.remap(right, x - truth, y, cv2.INTER_CUBIC)
    errors = [
        np.abs(StereoMRF(subpixel=fine).compute(left, right) / 16 - truth)[:, 8:].mean() for fine in (True, False)
    ]
    assert errors[0] < 0.1 < 0.2 < errors[1]
    # A slope leaves pixels without a partner, but hides nothing.
    strict, usual = (StereoMRF(disp12MaxDiff=limit).solve(left, right).leftOccluded[:, 8:].sum() for limit in (0, 1))
    assert usual < 10 < 100 < strict
    assert StereoMRF(disp12MaxDiff=-1).compute(left, right).min() >= 0


@every_method
def test_beats_sgbm_on_a_faint_steep_floor_under_two_exposures(method):
    random = np.random.default_rng(0)
    x, y = np.meshgrid(np.arange(200, dtype=np.float32), np.arange(80, dtype=np.float32))
    right = 100 + x / 4 + 15 * cv2.GaussianBlur(random.normal(size=x.shape).astype(np.float32), (0, 0), 1.5)
    truth = 2 + y / 2
    left = 1.03 * cv2.remap(right, x - truth, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    views = [np.rint(view + random.normal(0, 0.7, x.shape)).astype(np.uint8) for view in (left, right)]
    maps = [StereoMRF(0, 48, method).compute(*views), padded_sgbm(*as_views(*views), 48)]
    ours, peer = ((np.abs(found / 16 - truth) > 1)[x > truth].mean() for found in maps)
    assert ours < min(0.5 * peer, 0.05), (ours, peer)


@pytest.mark.parametrize("first", [0, -21])
def test_the_guide_spares_most_pixels_and_loses_no_thin_object(box_pair, monkeypatch, first):
    left, right, truth = box_pair(height=96, width=200)
    left[:, 150:153] = right[:, 110:113] = np.random.default_rng(1).integers(0, 256, (96, 3, 3))
    truth[:, 150:153] = 40
    offers, move = [], expansion.Expansion.move

    def counted_move(self, alpha, offered):
        offers.extend([] if offered is None else [offered.mean()])
        move(self, alpha, offered)

    monkeypatch.setattr(expansion.Expansion, "move", counted_move)
    guided, whole = (StereoMRF(first, 64 - first, iterations=cycles).solve(left, right) for cycles in (1, 3))
    assert np.mean(offers) < 0.1 and whole.energy <= guided.energy < 1.02 * whole.energy
    assert (guided.labels[0] == truth)[truth == 40].mean() > 0.9


def test_a_slanted_board_of_blank_squares_comes_out_flat(monkeypatch):
    random, (y, x) = np.random.default_rng(0), np.indices((160, 240), np.float32)
    squares = cv2.resize(random.uniform(40, 220, (5, 8)), (280, 160), interpolation=cv2.INTER_NEAREST)
    truth = 4 + 0.06 * x + 0.12 * y
    right = cv2.GaussianBlur(squares, (0, 0), 0.8)
    left = cv2.remap(right, x - truth + 40, y, cv2.INTER_LINEAR)
    views = [np.uint8(view + random.normal(0, 1.5, x.shape)) for view in (left, right[:, 40:])]

    def wrong():
        return np.mean(np.abs(StereoMRF(0, 48).compute(*views) / 16 - truth)[x > truth + 2] > 1)

    with_planes = wrong()
    monkeypatch.setattr(solvers, "favour_planes", lambda *_: None)
    assert with_planes < 0.05 and wrong() > 0.2


def test_fast_keeps_its_memory_between_frames_but_not_their_results(box_pair):
    matcher, (left, right, _) = StereoMRF(0, 12, "fast"), box_pair()
    first = matcher.solve(left, right)
    kept = first.left.copy()
    for views in box_pair(2), box_pair(2, 70, 130):
        assert np.array_equal(matcher.compute(*views[:2]), StereoMRF(0, 12, "fast").solve(*views[:2]).left)
    assert np.array_equal(first.left, kept) and np.array_equal(matcher.compute(left, right), kept)
    assert len(pickle.dumps(matcher)) < 1000


@pytest.mark.parametrize("smoothness", [0, 4])
def test_fast_works_at_the_ends_of_smoothness(aloe, smoothness):
    scene = StereoScene("aloe", *aloe, visibility(aloe[2]), 32)
    assert grade(scene, in_pixels(StereoMRF(0, 32, "fast", smoothness=smoothness).compute(*aloe[:2]), 0))["bad"] < 9


def test_speckles_are_removed(box_pair):
    left, right, truth = box_pair()
    disparity = StereoMRF(speckleWindowSize=1000).compute(left, right)
    assert (disparity[truth == 9] == -16).mean() > 0.95
    assert (disparity[:8, 8:] > 0).all()


@pytest.mark.contract
def test_reprojects_as_sgbm_does(box_pair):
    left, right, truth = box_pair()
    geometry = np.array([[1, 0, 0, -48], [0, 1, 0, -24], [0, 0, 0, 90], [0, 0, 1, 0]], float)
    for matcher in (StereoMRF.create(0, 16), cv2.StereoSGBM.create(0, 16, 3, 216, 864)):
        disparity = matcher.compute(left, right)
        depth = cv2.reprojectImageTo3D(disparity.astype(np.float32) / 16, geometry, handleMissingValues=True)[..., 2]
        assert np.median(depth[truth == 9]) == pytest.approx(10, rel=0.02)
        assert (depth[:, 0] == 10_000).all()
        assert cv2.reprojectImageTo3D(disparity, geometry).shape == (48, 96, 3)


@pytest.mark.contract
def test_has_the_getters_and_setters_of_cv2():
    for name in (name[3:] for name in dir(cv2.StereoMatcher) if name.startswith("set")):
        matcher = cvmatch.StereoMRF_create()
        getattr(matcher, f"set{name}")(5)
        assert getattr(matcher, f"get{name}")() == 5
        assert f"{name[0].lower()}{name[1:]}=5" in repr(matcher)


def test_settings_survive_files_and_pickles(tmp_path):
    matcher, other = StereoMRF(-3, 9, "bp", False, smoothness=0.5, iterations=3, subpixel=False), StereoMRF()
    matcher.save(tmp_path / "stereo.yml")
    other.read(tmp_path / "stereo.yml")
    assert repr(other) == repr(matcher) == repr(pickle.loads(pickle.dumps(matcher)))
    other.setIterations(None)
    other.setMethod("trws")
    assert other.getIterations() == StereoMRF(method="trws").getIterations() != 3


@every_method
def test_results_do_not_depend_on_threads(aloe, threads, method):
    matcher = StereoMRF(0, 32, method, iterations=1)
    threads(1)
    alone = matcher.solve(*aloe[:2])
    threads(5)
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(lambda _: matcher.solve(*aloe[:2]), range(2)):
            assert np.array_equal(result.left, alone.left)
            assert (result.energies, result.lowerBounds) == (alone.energies, alone.lowerBounds)


@pytest.mark.parametrize(
    "form",
    [
        lambda view: cv2.cvtColor(view, cv2.COLOR_GRAY2BGR),
        lambda view: cv2.cvtColor(view, cv2.COLOR_GRAY2BGRA),
        lambda view: view.astype(np.uint16) * 257,
        lambda view: view.astype(np.float32) / 255,
        np.asfortranarray,
        cv2.UMat,
    ],
)
def test_every_form_of_a_picture_gives_one_result(box_pair, form):
    left, right = (view[..., 0].copy() for view in box_pair()[:2])
    assert np.array_equal(StereoMRF().compute(form(left), form(right)), StereoMRF().compute(left, right))


@pytest.mark.parametrize(
    ("form", "hot"),
    [
        (lambda view: view / 255, 1.6),
        (lambda view: np.rint(view * (4095 / 255)).astype(np.uint16), 65535),
        (lambda view: view * 1e-7 - 3e-3, 1.0),
        (lambda view: np.float32(293 + view / 51), 5000),
        (lambda view: view.astype(np.uint16) + 29300, 65535),
        (lambda view: view.astype(np.int16) * 9 - 2000, 32767),
        (lambda view: view.astype(np.int64) << 30, 2**60),
        (lambda view: view // 6, 255),
        (lambda view: view // 6 + 150, 0),
    ],
)
def test_any_units_and_a_hot_pixel_are_as_good_as_eight_bits(aloe, form, hot):
    scene = StereoScene("aloe", *aloe, visibility(aloe[2]), 32)
    matcher, left, right = StereoMRF(0, 32, "bp", iterations=2), form(aloe[0]), form(aloe[1])
    stretched = np.split(cv2.normalize(np.vstack([left, right]) * 1.0, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U), 2)
    left[5, 5] = hot
    plain, odd = (grade(scene, in_pixels(matcher.compute(*views), 0))["bad"] for views in (stretched, (left, right)))
    assert odd < plain + 0.5


def test_deep_views_keep_one_scale(box_pair):
    """One highlight in one view must not make the other twice as bright."""
    left, right = (view.astype(np.uint16) * 4 + 1 for view in box_pair()[:2])
    left[0, 0] = 2047
    views = as_views(left, right)
    assert np.array_equal(views[0][1:8, 3:], views[1][1:8, :-3])


def test_fills_the_array_that_it_is_given(box_pair):
    left, right, _ = box_pair()
    given_array = np.zeros((48, 96), np.int16)
    assert StereoMRF().compute(left, right, given_array) is given_array
    assert np.array_equal(StereoMRF().compute(left, right, np.zeros(3)), given_array)


@given(
    st.tuples(st.integers(1, 9), st.integers(1, 12)),
    st.integers(-15, 0),
    st.integers(16, 30),
    st.sampled_from(METHODS),
    st.booleans(),
    st.sampled_from([1, 2, 256]),
)
def test_any_small_pair_gives_disparities_in_range(shape, first, levels, method, occlusions, shades):
    left, right = np.random.default_rng(0).integers(0, shades, (2, *shape), np.uint8)
    result = StereoMRF(first, levels, method, occlusions, iterations=2).solve(left, right)
    found = result.left[~result.leftOccluded] / 16
    assert ((found >= first) & (found < first + levels)).all()
    assert 0 <= result.energy < np.inf


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"numDisparities": 0}, "numDisparities"),
        ({"minDisparity": 2040}, "numDisparities must be an integer from 1 to 8"),
        ({"minDisparity": 1.5}, "minDisparity"),
        ({"method": "sgbm"}, "graphcut"),
        ({"blockSize": 4}, "odd"),
        ({"smoothness": float("nan")}, "smoothness"),
        ({"iterations": 0}, "iterations"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(cvmatch.error, match=message):
        StereoMRF.create(**settings)


def test_a_refused_setter_changes_nothing():
    matcher = StereoMRF(2, 8)
    with pytest.raises(cvmatch.error):
        matcher.setNumDisparities(-1)
    assert repr(matcher) == repr(StereoMRF(2, 8))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda left, right: (left, right[:, 1:]), "96 x 48 and right is 95 x 48"),
        (lambda left, right: (left, right[..., 0]), "colour uint8 and right is grey uint8"),
        (lambda left, right: (left, right.astype(np.uint16)), "same type"),
        (lambda left, right: (None, right), "left is None"),
        (lambda left, right: (left[:0], right[:0]), "96 x 0"),
        (lambda left, right: (left[:, :4], right[:, :4]), "range 4 to 19 is empty"),
    ],
)
def test_bad_views_are_named(box_pair, spoil, message):
    with pytest.raises(cvmatch.error, match=message):
        StereoMRF(4).compute(*spoil(*box_pair()[:2]))


def test_a_job_too_big_for_memory_is_refused_with_its_size():
    view = np.zeros((4000, 5000), np.uint8)
    with pytest.raises(cvmatch.error, match=r"needs 1,0\d\d\.\d\d GB of memory and .* is available"):
        StereoMRF(0, 2000, "trws").compute(view, view)


def test_a_container_limit_counts(box_pair, monkeypatch):
    assert memory.available_bytes() > 1e8
    monkeypatch.setattr(memory, "memory_left", lambda: 1000)
    with pytest.raises(cvmatch.error, match="needs"):
        StereoMRF().compute(*box_pair()[:2])


@every_method
def test_the_memory_estimate_is_close(aloe, threads, method):
    threads(1)
    matcher = StereoMRF(0, 32, method, iterations=2)
    copy.deepcopy(matcher).solve(*aloe[:2])  # compiles
    tracemalloc.start()
    matcher.solve(*aloe[:2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= matcher.getMemoryRequired(aloe[0].shape[1::-1]) <= 1.3 * peak


@every_method
def test_progress_rises_to_one(box_pair, method):
    heard = []
    StereoMRF(method=method).solve(*box_pair()[:2], heard.append)
    assert len(heard) > 1 and heard == sorted(heard) and 0 < heard[0] < heard[-1] == 1


@every_method
def test_ctrl_c_stops_a_solve(aloe, method):
    matcher, heard = StereoMRF(0, 32, method, iterations=1000), []

    def interrupt_soon(done):
        if not heard:
            threading.Thread(target=_thread.interrupt_main).start()
        heard.append(done)

    with pytest.raises(KeyboardInterrupt):
        matcher.solve(*aloe[:2], interrupt_soon)
    assert 1.0 not in heard


def test_the_estimated_range_covers_the_truth(aloe):
    left, right, truth = aloe
    first, count = estimate_range(left, right)
    assert first == 0 and np.nanpercentile(truth, 99.5) < count < 40
    first, count = estimate_range(right, left)
    assert -45 < first < -np.nanpercentile(truth, 99.5) and first + count > 0
    with pytest.raises(cvmatch.error, match="no part of the two views matches"):
        estimate_range(*np.random.default_rng(0).integers(0, 256, (2, 12, 200), np.uint8))
