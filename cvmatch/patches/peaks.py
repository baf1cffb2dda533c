"""The built-in detector: scan for peaks, measure their shapes, rank and refine them, and drop what is not the scene."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cvmatch.geometry.scale_space import PLANES
from cvmatch.kernels.threads import parallel_map
from cvmatch.patches.borders import off_borders
from cvmatch.patches.compression import above_blocks
from cvmatch.patches.glare import dim_glare
from cvmatch.patches.noise import above_noise
from cvmatch.patches.pyramid import BAND_PIXELS, ScaleSpace, band_rows
from cvmatch.patches.ranking import rank, shipped_network
from cvmatch.patches.scan import scan
from cvmatch.patches.shapes import measure
from cvmatch.patches.shortlist import Scanned, shortlist
from cvmatch.patches.twins import without_twins

MIN_CONTRAST = 1.5  # grey levels between a blob and its surroundings
_LEAST_CONTRAST = 0.1  # below it, the pyramid's rounding makes peaks
_AMPLE = 2  # times the budget, that must be left of a shortlist
Band = tuple[int, int, int, int]  # the first octave and the one past the last; the top row and the one past the bottom


def find_peaks(
    pyramid: ScaleSpace,
    contrast: float = MIN_CONTRAST,
    budget: int = 0,
    mask: np.ndarray | None = None,
    allowed: Callable[[np.ndarray], np.ndarray] = lambda peaks: peaks,
) -> np.ndarray:
    """The scene's peaks of at least `contrast` grey levels, as a keypoint table without angles.

    With a `budget`, it may leave out those that are too faint to be among so many of the best inside the mask.
    `allowed` takes a table, and gives the rows that the caller has a use for.
    """
    weights = shipped_network()

    def ranked(scans: list[Scanned]) -> np.ndarray:
        parts = parallel_map(lambda one: rank(measure(*pyramid, one[0]), one[1], weights, pyramid.shape), scans)
        peaks = of_the_scene(pyramid, *map(np.concatenate, zip(*parts, strict=True)))
        return peaks.compress(without_twins(peaks, pyramid.shape), axis=0)

    scans = parallel_map(partial(scan_band, pyramid, contrast), bands(pyramid))
    if likely := shortlist(scans, budget, mask, pyramid.shape):
        peaks = ranked(likely)
        if len(peaks) >= _AMPLE * budget and len(peaks := allowed(peaks)) >= budget:
            return peaks
    return allowed(ranked(scans))


def of_the_scene(pyramid: ScaleSpace, peaks: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    """The peaks that are not noise, compression or a border, with those of any glare made weaker."""
    kept = (
        above_noise(pyramid, peaks, contrasts) & above_blocks(pyramid, peaks, contrasts) & off_borders(pyramid, peaks)
    )
    if not kept.all():
        peaks, contrasts = peaks.compress(kept, axis=0), contrasts[kept]
    dim_glare(peaks, contrasts, pyramid.shape)
    return peaks


def bands(pyramid: ScaleSpace) -> list[Band]:
    """Shares of the work. They do not depend on the number of threads, so neither does the order of the peaks."""
    shares: list[Band] = []
    for octave, (_, width, height, _, _) in enumerate(pyramid.planes[1::PLANES].tolist()):
        if 8 * width * height < BAND_PIXELS:
            return [*shares, (octave, pyramid.octaves, 0, height)]
        rows = band_rows(width, height)
        shares += [(octave, octave + 1, top, top + rows) for top in range(0, height, rows)]
    return shares


def scan_band(pyramid: ScaleSpace, contrast: float, band: Band) -> Scanned:
    return scan(*pyramid, float(max(contrast, _LEAST_CONTRAST)), *band)


def measure_band(pyramid: ScaleSpace, contrast: float, band: Band) -> tuple[np.ndarray, int]:
    """Its peaks as `shapes.measure` gives them, and their number."""
    found, count = scan_band(pyramid, contrast, band)
    return measure(*pyramid, found), count
