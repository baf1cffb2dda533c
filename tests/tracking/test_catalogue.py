"""Many targets, of which few are in view."""

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

import cvmatch
from cvmatch.cli.main import main
from cvmatch.tracking.planar import places
from tests.finding import printed
from tests.tracking.test_places import lefts, showing, trackers_of


@pytest.fixture(scope="module")
def pictures(grey):
    """Sixteen different crops, and then eight cards of one design."""
    photos = [
        cv2.resize(grey(name), (600, 440), interpolation=cv2.INTER_AREA)
        for name in ("graf1.png", "aloeL.jpg", "leuvenA.jpg", "box.png")
    ]
    crops = [photo[y : y + 220, x : x + 300] for photo in photos for y in (0, 220) for x in (0, 300)]
    random = np.random.default_rng(0)
    cards = [
        printed.card(random, [cv2.resize(random.integers(0, 256, (30, 40), np.uint8), (800, 600))]) for _ in range(8)
    ]
    return crops + [cv2.resize(card, (320, 200), interpolation=cv2.INTER_AREA) for card in cards]


def test_the_right_ones_are_found_at_once_with_few_searches(pictures, grey, monkeypatch):
    trackers, searches, search = trackers_of(*pictures), [], places.search
    monkeypatch.setattr(places, "search", lambda *arguments: searches.append(1) or search(*arguments))
    for first, second in (1, 19), (6, 22), (13, 16):
        frame = showing(grey, (pictures[first], 20, 30), (pictures[second], 400, 250))
        for _ in range(8):
            searches.clear()
            found = lefts(cvmatch.PlanarTracker.updateAll(trackers, frame))
            assert {n: x for n, x in enumerate(found) if x} == {first: 20, second: 400}
        assert len(searches) <= 2


def test_a_target_without_features_is_found_in_its_turn_and_the_set_may_change(pictures, grey):
    dots = np.full((160, 200), 230, np.uint8)
    for x, y, radius in (30, 30, 9), (170, 30, 9), (30, 130, 9), (170, 130, 9), (90, 70, 22):
        cv2.circle(dots, (x, y), radius, 20, -1, cv2.LINE_AA)
    trackers, frame = trackers_of(*pictures[:8], dots), np.pad(dots, 150, constant_values=230)
    assert [lefts(cvmatch.PlanarTracker.updateAll(trackers, frame))[8] for _ in range(9)][-1] == 150
    trackers[0].setTarget(pictures[12])
    assert lefts(cvmatch.PlanarTracker.updateAll(trackers, showing(grey, (pictures[12], 70, 90))))[0] == 70


def test_the_command_says_which_picture_it_sees(pictures, grey, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, picture in enumerate([*pictures[:9], 0 * pictures[0]]):
        cvmatch.io.writeImage(f"covers/{number}.png", picture)
    for number, shown in enumerate([2, 2, 5]):
        cvmatch.io.writeImage(f"frames/{number}.png", showing(grey, (pictures[shown], 50, 60)))
    done = CliRunner().invoke(main, ["track", "frames", "--target", "covers", "--no-window", "--csv", "out.csv"])
    assert "Frame 0: target 2 is covers/2.png" in done.stdout and "Frame 2: target 5 is covers/5.png" in done.stdout
    assert "9.png has nothing to track" in done.stderr
    assert np.loadtxt("out.csv", delimiter=",", skiprows=1)[:, 2].tolist() == [2, 2, 5]
