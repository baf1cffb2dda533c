"""What counts for a target and against it, for findTarget and the tracker alike."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvmatch
from cvmatch.finding.blocks import MARGIN, compare
from cvmatch.finding.edges import edge_field, softened
from cvmatch.finding.evidence import margins
from cvmatch.finding.fitting import fit_shifts
from cvmatch.finding.grid import Grid, Overlap
from cvmatch.finding.judge import Fault, judge
from cvmatch.finding.pictures import Levels, Picture
from cvmatch.geometry.homographies import project, zoom
from cvmatch.geometry.polygons import outline, rectangle
from tests.finding import printed
from tests.tracking.scenes import Scene, miss

each_series = pytest.mark.parametrize("make", printed.SERIES)


@pytest.fixture(scope="module")
def photos(grey):
    return [grey(name) for name in ("graf1.png", "aloeL.jpg", "leuvenA.jpg", "box_in_scene.png")]


def shown(thing, background, *view):
    return Scene(thing, background).view(*view, width=400 * thing.shape[1] / max(thing.shape))


def blocks_of(target, scene, side=16):
    return compare(Grid(target, scene, np.full_like(target, 255), np.eye(3), outline(target.shape)), side)


@each_series
def test_another_of_a_series_is_not_the_target(make, photos, grey):
    rng, tracker = np.random.default_rng(0), cvmatch.PlanarTracker()
    target, other = make(rng, photos), make(rng, photos)
    (frame, quad), (lookalike, _) = (shown(thing, grey("building.jpg"), 20, 30, 10) for thing in (target, other))
    assert not cvmatch.findTarget(target, lookalike).found
    tracker.setTarget(target)
    assert not tracker.update(lookalike)[0]
    assert tracker.update(frame)[0] and miss(tracker, quad) < 1


@pytest.mark.parametrize("make", [printed.card, printed.page, printed.code])
def test_a_held_target_is_dropped_when_a_lookalike_takes_its_place(make, photos, grey):
    rng, tracker = np.random.default_rng(1), cvmatch.PlanarTracker()
    first, second = (shown(make(rng, photos), grey("building.jpg"), 10) for _ in range(2))
    tracker.init(*first)
    assert [tracker.update(frame)[0] for frame, _ in (first, second, second, first)] == [True, False, False, True]


@each_series
@pytest.mark.parametrize("hinder", [printed.with_hand, printed.with_glare, printed.with_blur])
def test_a_hand_glare_and_blur_do_not_count_against_it(make, hinder, photos, grey):
    rng = np.random.default_rng(2)
    frame, quad = shown(target := make(rng, photos), grey("building.jpg"), 25, 60, -15)
    result = cvmatch.findTarget(target, hinder(frame, quad, rng))
    assert result.found and np.abs(result.outline - quad).max() < 2


def test_a_blank_form_is_found_in_one_that_is_filled_in(photos, grey):
    blank, filled = (printed.form(np.random.default_rng(0), photos, filled) for filled in (False, True))
    frame, quad = shown(filled, grey("building.jpg"), 20)
    assert np.abs(cvmatch.findTarget(blank, frame).outline - quad).max() < 1


def test_the_right_one_is_picked_from_a_sheet_of_lookalikes(photos):
    rng = np.random.default_rng(3)
    cards = [printed.card(rng, photos) for _ in range(6)]
    sheet = np.vstack([np.hstack(cards[:3]), np.hstack(cards[3:])])
    assert cvmatch.findTarget(cards[4], sheet).outline[0] == pytest.approx([290, 400], abs=0.2)


def test_a_shared_rim_is_no_evidence(grey):
    disc = cv2.circle(np.zeros((400, 400), np.uint8), (200, 200), 180, 255, -1, cv2.LINE_AA) / 255
    first, second = (np.uint8(disc * (grey(name)[:400, :400] / 8 + 120)) for name in ("graf1.png", "aloeL.jpg"))
    assert judge(Picture.of(first), Picture.of(second), np.eye(3)).fault is Fault.CHANCE
    assert judge(Picture.of(first), Picture.of(first), np.eye(3)).fault is None


def test_a_held_target_needs_less_than_one_that_is_being_found(grey):
    target = grey("graf1.png")[100:400, 100:400]
    covered = np.hstack([target[:, :110], cv2.resize(grey("box.png"), (190, 300))])
    found, held = (judge(Picture.of(target), Picture.of(covered), zoom(1, 2, 1), held=held) for held in (False, True))
    assert (found.fault, held.fault) == (Fault.LOOKALIKE, None)
    assert held.homography / held.homography[2, 2] == pytest.approx(np.eye(3), abs=0.3)


def test_degenerate_and_mirrored_homographies_have_no_overlap(grey):
    box, middle = Picture.of(grey("box.png")), np.array([160.0, 110])
    assert Overlap.of(box, box, -np.eye(3), middle).area == 323 * 222
    mirror = np.array([[-1.0, 0, 323], [0, 1, 0], [0, 0, 1]])
    for wrong in mirror, np.diag([1, 0.005, 1]), zoom(0.02), zoom(1, 900), np.zeros((3, 3)), np.full((3, 3), np.nan):
        assert Overlap.of(box, box, wrong, middle) is None


def test_a_block_scores_the_correlation_of_its_edge_field(grey):
    side = 8 + 2 * MARGIN
    target, scene = grey("box.png")[80:, 100:][:side, :side].copy(), grey("box.png")[83:, 98:][:side, :side] // 2
    blocks = blocks_of(target, scene, 8)
    own, seen = (np.moveaxis(edge_field(softened(image)), 0, -1) for image in (target, scene))
    scores = cv2.matchTemplate(seen[2:-2, 2:-2], own[MARGIN:-MARGIN, MARGIN:-MARGIN], cv2.TM_CCOEFF_NORMED)
    far = np.hypot(*(np.indices(scores.shape) - np.array([4, 9])[:, None, None])) >= 3
    assert (blocks.dx.item(), blocks.dy.item()) == pytest.approx((2, -3), abs=0.2)
    assert (blocks.best.item(), blocks.rival.item()) == pytest.approx((scores.max(), scores[far].max()), abs=0.05)
    assert blocks.shifted_likeness.item() > 0.98 > blocks.likeness.item()


@given(st.floats(0, np.pi))
def test_stripes_pin_nothing_down(angle):
    ys, xs = np.indices((64 + 2 * MARGIN,) * 2)
    stripes = np.uint8(128 + 100 * np.sin((xs * np.cos(angle) + ys * np.sin(angle)) / 3))
    assert margins(blocks_of(stripes, stripes)).max() < 0.03


@given(st.lists(st.floats(-3, 3), min_size=8, max_size=8))
def test_a_fit_ignores_the_half_of_its_shifts_that_are_wrong(offsets):
    rng, corners = np.random.default_rng(0), rectangle(0, 0, 250, 200)
    truth = cv2.getPerspectiveTransform(np.float32(corners), np.float32(corners + np.reshape(offsets, (4, 2))))
    points = rng.uniform(0, (250, 200), (300, 2))
    shifts = project(points, truth) - points
    shifts[::2] = rng.uniform(-7, 7, (150, 2))
    fit = fit_shifts(points, shifts, np.tile(np.eye(2), (300, 1, 1)), corners)
    assert np.abs(project(corners, fit.homography) - project(corners, truth)).max() < 0.4


def test_redrawing_averages_along_the_axis_that_shrinks():
    noise = np.random.default_rng(0).integers(0, 256, (60, 600), np.uint8)
    squeeze = np.array([[1 / 6, 0, -5 / 12], [0, 1, 0], [0, 0, 1]])
    drawn = Levels(noise).redrawn(squeeze, (60, 100), np.array([300.0, 30]))
    assert np.abs(drawn - noise.reshape(60, 100, 6).mean(axis=2)).max() <= 1


def test_the_ground_around_a_narrow_target_is_no_difference(grey):
    sign = grey("graf1.png")[300:360, 100:700]
    target, scene = (np.pad(sign, 10, constant_values=ground) for ground in (250, 5))
    verdict = judge(Picture.of(target), Picture.of(scene), np.eye(3))
    assert verdict.fault is None and verdict.evidence.conflict < 0.05
