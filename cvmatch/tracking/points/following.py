"""Finding tracks in a new frame: by their surroundings in the last one, coarse to fine, and then by their patches."""

import math

import numpy as np

from cvmatch.alignment.aligner import CELLS, GRID, align, box_of, sample, scale_of, set_scaling, stiffness, stretch_of
from cvmatch.alignment.neighbours import COLUMNS, NEIGHBOURS, Field, propose, take_likeliest
from cvmatch.alignment.shifts import Window, cut, discount_exposure, moments, new_window, slide, touches
from cvmatch.geometry.scale_space import PLANES
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import helper, kernel, routine
from cvmatch.kernels.literals import plain
from cvmatch.tracking.points.table import CHANGED, MATCHED, MISSING, Frames, Track, copy_warp, in_view

NEAR = 2.0  # cells between a guess and the truth, if the guess was good
_PRIOR = stiffness(np.inf, 0.15, 0.15)
_SETTLED = 0.15  # cells, or pixels of an octave
_STOP = _SETTLED, 0.3, 0.75
_DAMPING = 0.01  # keeps a window from running along an edge
_BASIN = 6.0  # pixels of an octave; a longer move has found something else
_TRIES = 3  # of the motions that a track's neighbours have
_MARGIN = 1.0  # pixels between a track and the border
_MOST_ZOOM, _MOST_STRETCH = 1.4, 2.0  # in one frame, and in all
_WIDER = 1.5  # the patch from the last frame, which outlasts more blur than the stored one
# What an alignment must stay under: its misfit, that times its lean, and its spread in cells.
_STORED, _STORED_AFTER_A_GAP, _RECENT = (0.15, 0.15, 0.4), (0.1, 0.15, 0.4), (0.1, 0.2, 0.2)


@kernel
def follow(frames: Frames, tracks: np.ndarray, patches: np.ndarray, top: int, rows: np.ndarray) -> None:
    """Look for these tracks from their guesses, beginning at the octave `top`."""
    window = new_window(plain(GRID), plain(GRID), plain(1))
    for row in rows:
        copy_warp(tracks[row].guess, tracks[row].next)
        _attempt(frames, window, tracks[row], patches, row, top)


@kernel
def retry(
    frames: Frames, tracks: np.ndarray, patches: np.ndarray, field: Field, steady: bool, rows: np.ndarray
) -> None:
    """Look for these tracks where their neighbours went. The likeliest such place becomes their guess.

    While the camera is `steady`, a lost track trusts its own speed more than neighbours that differ: they may be on
    whatever covers it.
    """
    window = new_window(plain(GRID), plain(GRID), plain(1))
    proposals, linear = scratch(np.float64, NEIGHBOURS, COLUMNS), scratch(np.float64, 2, 2)
    for row in rows:
        track = tracks[row]
        count = propose(field, track.warp[0, 2], track.warp[1, 2], plain(-1), proposals, linear)
        for attempt in range(1 if steady and track.missed else _TRIES):
            if count == 0 or track.state != MISSING:
                break
            x, y, count = take_likeliest(proposals, count, track.guess[0, 2], track.guess[1, 2])
            _set_next(track, linear, 1.0, x, y)
            if (
                attempt == 0
                and steady
                and math.hypot(x - track.guess[0, 2], y - track.guess[1, 2]) > NEAR * frames.step
            ):
                if track.missed:
                    copy_warp(track.guess, track.next)
                    x, y = track.guess[0, 2], track.guess[1, 2]
            elif attempt == 0:
                copy_warp(track.next, track.guess)
            if not in_view(frames.planes, x, y, -_BASIN / 2):
                break
            for top in range(frames.octave, frames.octave + (2 if track.missed == 0 else 1)):
                if track.state == MISSING:
                    _attempt(frames, window, track, patches, row, top)
            if not math.hypot(track.next[0, 2] - x, track.next[1, 2] - y) < _BASIN * frames.step:
                track.state = MISSING


@routine
def _attempt(frames: Frames, window: Window, track: Track, patches: np.ndarray, row: int, top: int) -> None:
    """Set the track's state and, if it is found near `track.next`, that warp."""
    warp, origin, recent = scratch(np.float64, 3, 3), scratch(np.float64, 3, 3), scratch(np.float32, 1, CELLS)
    x, y = _approach(frames, window, track, top if track.missed == 0 else 0)
    track.state, track.judged = MISSING, False
    set_scaling(origin, frames.step, track.origin[0], track.origin[1])
    set_scaling(warp, 1.0, 0.0, 0.0)
    copy_warp(track.next, warp)
    warp[0, 2], warp[1, 2] = x, y
    limits = _STORED if track.missed == 0 else _STORED_AFTER_A_GAP
    if _fits(frames, frames.plane, patches, row, origin, warp, limits, track):
        track.state = MATCHED
        copy_warp(warp, track.next)
    elif track.missed == 0 and top > frames.octave:
        step = _WIDER * frames.step
        set_scaling(origin, step, track.warp[0, 2], track.warp[1, 2])
        sample(frames.before, frames.planes, frames.plane + 1, origin, recent, plain(0))
        set_scaling(warp, step, x, y)
        if _fits(frames, frames.plane + 1, recent, plain(0), origin, warp, _RECENT, track):
            track.state = CHANGED
            _set_next(track, warp, 1 / step, warp[0, 2], warp[1, 2])


@routine
def _approach(frames: Frames, window: Window, track: Track, top: int) -> tuple[float, float]:
    """Where the track's surroundings have gone, to about a cell."""
    dx, dy = track.next[0, 2] - track.warp[0, 2], track.next[1, 2] - track.warp[1, 2]
    for octave in range(min(top, len(frames.planes) // PLANES - 1), frames.octave, -1):
        plane, size = 1 + octave * PLANES, 1 << octave
        x, y = np.floor(track.warp[0, 2] / size) - (GRID // 2 - 1), np.floor(track.warp[1, 2] / size) - (GRID // 2 - 1)
        to_x, to_y = x + dx / size, y + dy / size
        if not (touches(frames.planes, plane, window, x, y) and touches(frames.planes, plane, window, to_x, to_y)):
            break
        cut(frames.before, frames.planes, plane, window, x, y, to_x, to_y)
        discount_exposure(window)
        xx, xy, yy, xt, yt = moments(window)
        sums = xx + _DAMPING * (xx + yy), xy, yy + _DAMPING * (xx + yy), xt, yt
        end_x, end_y = slide(frames.after, frames.planes, plane, window, sums, to_x, to_y, plain(10), _SETTLED)
        if (end_x - to_x) ** 2 + (end_y - to_y) ** 2 < _BASIN**2:
            dx, dy = (end_x - x) * size, (end_y - y) * size
    return track.warp[0, 2] + dx, track.warp[1, 2] + dy


@routine
def _fits(
    frames: Frames,
    plane: int,
    patches: np.ndarray,
    row: int,
    origin: np.ndarray,
    warp: np.ndarray,
    limits: tuple[float, float, float],
    track: Track,
) -> bool:
    """Align a patch, and note in the track how well it went."""
    start, planes = scale_of(warp), frames.planes
    score, spread, lean = align(patches, row, origin, box_of(planes), frames.after, planes, plane, warp, _PRIOR, _STOP)
    scale = scale_of(warp)
    track.misfit, track.spread, track.lean = 1 - score, spread * scale, lean
    if not (track.misfit < limits[0] and track.misfit * lean < limits[1] and spread < limits[2]):
        return False
    plausible = start / _MOST_ZOOM < scale < start * _MOST_ZOOM and stretch_of(warp) < _MOST_STRETCH
    return plausible and in_view(planes, warp[0, 2], warp[1, 2], _MARGIN)


@helper
def _set_next(track: Track, change: np.ndarray, factor: float, x: float, y: float) -> None:
    """To the track's last warp, changed by a linear map and moved to (x, y)."""
    for i in range(2):
        for j in range(2):
            track.next[i, j] = (change[i, 0] * track.warp[0, j] + change[i, 1] * track.warp[1, j]) * factor
    track.next[0, 2], track.next[1, 2] = x, y
