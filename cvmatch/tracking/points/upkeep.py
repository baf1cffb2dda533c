"""A track's life from frame to frame: its first patch, its guess, its accuracy and the renewal of its patch."""

import math

import numpy as np

from cvmatch.alignment.aligner import sample, scale_of, set_scaling, stretch_of
from cvmatch.alignment.neighbours import COLUMNS, NEIGHBOURS, Field, propose, take_likeliest
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import kernel, routine
from cvmatch.kernels.literals import plain
from cvmatch.patches.keypoints import RESPONSE, X, Y
from cvmatch.tracking.points.table import CHANGED, FREE, MISSING, Frames, Track, copy_warp

_MOST_ZOOM, _MOST_STRETCH = 1.35, 1.25  # past which a patch and the frame no longer show the same detail
_PATIENCE = 3  # frames; blur passes, and a patch that was cut in it would be a poor one
_WORSE, _NEGLIGIBLE = 3.0, 0.003  # a misfit is unusual if it is this many times the usual one, and this much more
_MEMORY = 0.3  # the share of a frame in a track's usual misfit
# The aligner takes the misfit for white noise, but the plane's blur ties neighbouring cells together.
_SPREAD_TO_SIGMA = 2.0
_LEAST_SIGMA = 0.02  # cells: what interpolation leaves in a perfect fit
_FIRST_SIGMA = 0.1  # cells; a track's first position defines it, and is given the weight of a typical later one


@kernel
def begin(
    frames: Frames,
    tracks: np.ndarray,
    patches: np.ndarray,
    field: Field,
    rows: np.ndarray,
    corners: np.ndarray,
    first: int,
) -> None:
    """Start tracks with ids from `first` on, each moving as its neighbours do."""
    proposals, linear = scratch(np.float64, NEIGHBOURS, COLUMNS), scratch(np.float64, 2, 2)
    for n in range(len(rows)):
        track, x, y = tracks[rows[n]], np.float64(corners[n, X]), np.float64(corners[n, Y])
        track.id, track.age, track.missed, track.response = first + n, 0, 0, corners[n, RESPONSE]
        track.usual, track.drift, track.sigma, track.bearing = 0, 0, _FIRST_SIGMA * frames.step, np.nan
        count = propose(field, x, y, plain(-1), proposals, linear)
        for i in range(2):
            track.change[i, 0], track.change[i, 1] = linear[i, 0], linear[i, 1]
        to_x, to_y, _ = take_likeliest(proposals, count, np.nan, np.nan) if count else (x, y, count)
        track.warp[0, 2], track.warp[1, 2], track.velocity[0], track.velocity[1] = x, y, to_x - x, to_y - y
        _cut_patch(frames, track, patches, rows[n])


@kernel
def expect(tracks: np.ndarray) -> None:
    """Before a new frame, every track is missing, and is guessed to move on as it did."""
    for track in tracks:
        for i in range(2):
            for j in range(2):
                changed = track.change[i, 0] * track.warp[0, j] + track.change[i, 1] * track.warp[1, j]
                track.guess[i, j] = track.warp[i, j] if track.missed else changed
            track.guess[i, 2] = track.warp[i, 2] + track.velocity[i]
        track.state = MISSING


@kernel
def advance(frames: Frames, tracks: np.ndarray, patches: np.ndarray, max_gap: int) -> None:
    """Make the new frame the last one."""
    for row in range(len(tracks)):
        track = tracks[row]
        if track.id == FREE:
            continue
        warp = track.guess if track.state == MISSING else track.next
        for i in range(2):
            # A track that is found again jumps from a guess, which says nothing of its speed.
            if track.missed == 0 or track.state == MISSING:
                track.velocity[i] = warp[i, 2] - track.warp[i, 2]
            else:
                track.velocity[i] = track.guess[i, 2] - track.warp[i, 2]
        copy_warp(warp, track.warp)
        track.age += 1
        if track.state == MISSING:
            track.missed += 1
            track.id = track.id if track.missed <= max_gap else FREE
            continue
        track.missed, track.bearing = 0, np.nan
        unusual = track.state == CHANGED or track.misfit > _WORSE * track.usual + _NEGLIGIBLE
        track.usual += (track.misfit - track.usual) * (_MEMORY if track.usual else 1.0)
        variance = track.sigma**2 if track.state == CHANGED else track.drift
        variance += (_SPREAD_TO_SIGMA * track.spread) ** 2 + (_LEAST_SIGMA * frames.step) ** 2
        track.sigma, zoom = math.sqrt(variance), scale_of(warp) / frames.step
        due = track.state == CHANGED or stretch_of(warp) > _MOST_STRETCH or not 1 / _MOST_ZOOM < zoom < _MOST_ZOOM
        track.stale = track.stale + 1 if due else 0
        if track.stale >= (_PATIENCE if unusual else 1):
            track.drift = variance
            _cut_patch(frames, track, patches, row)


@routine
def _cut_patch(frames: Frames, track: Track, patches: np.ndarray, row: int) -> None:
    warp = scratch(np.float64, 3, 3)
    track.origin[0], track.origin[1], track.stale = track.warp[0, 2], track.warp[1, 2], 0
    set_scaling(warp, frames.step, track.origin[0], track.origin[1])
    copy_warp(warp, track.warp)
    track.keyed[0, 0] = np.nan
    sample(frames.after, frames.planes, frames.plane, warp, patches, row)
