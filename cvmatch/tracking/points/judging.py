"""Which alignments to believe.

One corner correlates well with many others, and with the edge of whatever covers it. So a track is compared with its
neighbours and its own past: blur and noise spoil all fits alike, and an occlusion spoils one side of one.
"""

import numpy as np

from cvmatch.alignment.neighbours import COLUMNS, NEIGHBOURS, SOURCE, TO_X, TO_Y, Field, new_field, propose, support
from cvmatch.kernels.buffers import scratch
from cvmatch.kernels.jit import helper, kernel
from cvmatch.tracking.points.table import FREE, MATCHED, MISSING

_WITNESSES = 2  # neighbours that must have moved as a track did ...
_SURE = 0.03  # ... unless its misfit is under this
_WORSE, _NEGLIGIBLE = 4.0, 0.003  # a misfit stands out if it is this many times another, and this much more
_LOPSIDED, _WITNESSES_IF_WORSE = 2.0, 6  # what a track that stands out is still allowed
_RIGID, _TOGETHER, _ALONE = 4, 0.4, 0.7  # this many neighbours within these pixels are one surface; and off all
_MOST_DEFORMATION = 0.45  # between its linear map and its neighbours'


@kernel
def survey(tracks: np.ndarray) -> tuple[Field, np.ndarray]:
    """The motion of the tracks that are found, and their rows."""
    rows, count = np.empty(len(tracks), np.int64), 0
    for row in range(len(tracks)):
        rows[count] = row
        count += tracks[row].id != FREE and tracks[row].state != MISSING
    field = new_field(count)
    for n in range(count):
        old, new = tracks[rows[n]].warp, tracks[rows[n]].next
        scale = 1 / (old[0, 0] * old[1, 1] - old[0, 1] * old[1, 0])
        for i in range(2):
            field.sources[i, n], field.motions[n, i, 2] = old[i, 2], new[i, 2]
            field.motions[n, i, 0] = (new[i, 0] * old[1, 1] - new[i, 1] * old[1, 0]) * scale
            field.motions[n, i, 1] = (new[i, 1] * old[0, 0] - new[i, 0] * old[0, 1]) * scale
    return field, rows[:count]


@kernel
def judge(tracks: np.ndarray, field: Field, rows: np.ndarray) -> None:
    """Of the newly found among a survey's tracks, mark the doubtful as missing."""
    proposals, linear = scratch(np.float64, NEIGHBOURS, COLUMNS), scratch(np.float64, 2, 2)
    for n in range(len(rows)):
        track = tracks[rows[n]]
        if track.judged:
            continue
        track.judged = True
        count = propose(field, track.warp[0, 2], track.warp[1, 2], n, proposals, linear)
        witnesses, better, deformation = support(proposals, count, track.next[0, 2], track.next[1, 2]), 0, 0.0
        for k in range(count):
            better += _WORSE * tracks[rows[int(proposals[k, SOURCE])]].misfit + _NEGLIGIBLE < track.misfit
        for i in range(2):
            for j in range(2):
                track.change[i, j] = linear[i, j]
                deformation += (field.motions[n, i, j] - linear[i, j]) ** 2
        unusual = _WORSE * track.usual + _NEGLIGIBLE < track.misfit
        if (unusual or track.state != MATCHED) and _slides(proposals, count, track.next[0, 2], track.next[1, 2]):
            believed = False
        elif unusual and 2 * better > count:
            believed = track.lean < _LOPSIDED and witnesses >= _WITNESSES_IF_WORSE
        else:
            believed = witnesses >= _WITNESSES or (
                track.misfit < _SURE and track.state == MATCHED and track.missed == 0
            )
        if not believed or deformation > _MOST_DEFORMATION**2:
            track.state = MISSING


@helper
def _slides(proposals: np.ndarray, count: int, x: float, y: float) -> bool:
    """Whether some neighbours move exactly as one, and the track with none: it is where two surfaces' edges cross."""
    rigid = False
    for k in range(count):
        to_x, to_y, together = proposals[k, TO_X], proposals[k, TO_Y], 0
        if (to_x - x) ** 2 + (to_y - y) ** 2 < _ALONE**2:
            return False
        for other in range(count):
            together += (proposals[other, TO_X] - to_x) ** 2 + (proposals[other, TO_Y] - to_y) ** 2 < _TOGETHER**2
        rigid |= together >= _RIGID
    return rigid
