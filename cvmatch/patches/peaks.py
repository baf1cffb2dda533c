"""The built-in detector: scan for peaks, measure their shapes, rank and refine them, and drop what is not the scene."""

import numpy as np

from cvmatch.geometry.scale_space import PLANES
from cvmatch.kernels.threads import parallel_map
from cvmatch.patches.borders import off_borders
from cvmatch.patches.compression import above_blocks
from cvmatch.patches.glare import dim_glare
from cvmatch.patches.noise import above_noise
from cvmatch.patches.pyramid import BAND_PIXELS, ScaleSpace, band_rows
from cvmatch.patches.ranking import Network, rank, shipped_network
from cvmatch.patches.scan import scan
from cvmatch.patches.shapes import measure

MIN_CONTRAST = 1.5  # grey levels between a blob and its surroundings
_LEAST_CONTRAST = 0.1  # below it, the pyramid's rounding makes peaks
Band = tuple[int, int, int, int]  # the first octave and the one past the last; the top row and the one past the bottom


def find_peaks(pyramid: ScaleSpace, contrast: float = MIN_CONTRAST, network: Network | None = None) -> np.ndarray:
    """The scene's peaks of at least `contrast` grey levels, as a keypoint table without angles."""
    weights = network or shipped_network()
    parts = parallel_map(
        lambda band: rank(*measure_band(pyramid, contrast, band), weights, pyramid.shape), bands(pyramid)
    )
    peaks, contrasts = map(np.concatenate, zip(*parts, strict=True))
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


def measure_band(pyramid: ScaleSpace, contrast: float, band: Band) -> tuple[np.ndarray, int]:
    """Its peaks as `shapes.measure` gives them, and their number."""
    found, count = scan(*pyramid, float(max(contrast, _LEAST_CONTRAST)), *band)
    return measure(*pyramid, found), count
