"""Learned keypoints, searched under every pose at once.

Unit vectors are rounded to 7 bits, which every processor multiplies exactly and several times faster than floats.
"""

import numpy as np

from cvmatch.kernels import simd
from cvmatch.kernels.buffers import aligned_words, scratch
from cvmatch.kernels.dots import dot_bytes
from cvmatch.kernels.jit import kernel
from cvmatch.kernels.products import COLUMNS, ROWS
from cvmatch.kernels.simd import LANES
from cvmatch.kernels.threads import parallel_map
from cvmatch.matching.search import Index
from cvmatch.oneway.basis import COMPARED, Basis

SCALE = 63  # of a unit vector's bytes
WORDS = COMPARED // 4
MAX_POSES = 1024
_UNUSABLE = 1 << 20  # makes the squared distance to or from a flat or NaN row negative, and so the distance NaN
_LEARNED_AT_ONCE = 64


def quantise(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors as whole float32 numbers, and their squared lengths, which are 0 for flat and NaN vectors."""
    whole = np.rint(vectors * np.float32(SCALE))
    squares = np.einsum("...i,...i", whole, whole)
    unusable = ~(squares > SCALE**2 / 2)
    whole[unusable] = squares[unusable] = 0
    return whole, squares


def encode(basis: Basis, rows: np.ndarray) -> np.ndarray:
    """Query rows as N x (WORDS + 1) int32: bytes made unsigned, then the squared length."""
    whole, squares = quantise(basis.queries(rows))
    words = np.empty((len(rows), WORDS + 1), np.int32)
    words[:, :WORDS] = (whole + (SCALE + 1)).astype(np.uint8).view(np.int32)
    words[:, WORDS] = np.where(squares, squares, -_UNUSABLE)
    return words


class PoseIndex(Index):
    """The distance to a keypoint is that to the nearest of its mean patches."""

    def __init__(self, basis: Basis, rows: np.ndarray) -> None:
        self.count = len(rows)
        shape = (-(-self.count // COLUMNS), len(basis.poses), WORDS + 1, COLUMNS)
        self.panels = aligned_words(int(np.prod(shape))).reshape(shape)
        parallel_map(lambda start: self._learn(basis, rows, start), range(0, self.count, _LEARNED_AT_ONCE))

    def _learn(self, basis: Basis, rows: np.ndarray, start: int) -> None:
        whole, squares = quantise(basis.learn(rows[start : start + _LEARNED_AT_ONCE]))
        panels = self.panels[start // COLUMNS : (start + _LEARNED_AT_ONCE) // COLUMNS]
        words = np.zeros((len(panels) * COLUMNS, *panels.shape[1:3]), np.int32)
        words[: len(whole), :, :WORDS] = whole.astype(np.int8).view(np.int32)
        # Starting each sum here turns it into q.t - |t|^2 / 2, which is greatest for the nearest t.
        starts = -np.ceil(squares / 2) - (SCALE + 1) * np.einsum("...i->...", whole)
        words[: len(whole), :, WORDS] = np.where(squares, starts, _UNUSABLE)
        panels[:] = np.moveaxis(words.reshape(len(panels), COLUMNS, *words.shape[1:]), 1, 3)

    def fill(self, query: np.ndarray, start: int, stop: int, tile: np.ndarray) -> None:
        _fill(query, self.panels[start // COLUMNS : -(-stop // COLUMNS)], tile)

    def best_poses(self, query: np.ndarray, trains: np.ndarray) -> np.ndarray:
        """The pose under which each query is nearest to its train row."""
        poses = np.empty(len(query), np.int64)
        _best_poses(query, self.panels, trains, poses)
        return poses


@kernel
def _fill(query: np.ndarray, panels: np.ndarray, tile: np.ndarray) -> None:
    last, poses = len(query) - 1, panels.shape[1]
    for panel in range(len(panels)):
        for row in range(0, len(query), ROWS):
            r1, r2, r3 = min(row + 1, last), min(row + 2, last), min(row + 3, last)
            r4, r5 = min(row + 4, last), min(row + 5, last)
            b0 = b1 = b2 = b3 = b4 = b5 = simd.splat(np.int32(-_UNUSABLE), COLUMNS)
            for pose in range(poses):
                at = (panel * poses + pose) * (WORDS + 1) * COLUMNS
                s0 = s1 = s2 = s3 = s4 = s5 = simd.load(panels, at + WORDS * COLUMNS, COLUMNS)
                for word in range(WORDS):
                    means = simd.load(panels, at + word * COLUMNS, COLUMNS)
                    s0 = dot_bytes(s0, simd.splat(query[row, word], COLUMNS), means)
                    s1 = dot_bytes(s1, simd.splat(query[r1, word], COLUMNS), means)
                    s2 = dot_bytes(s2, simd.splat(query[r2, word], COLUMNS), means)
                    s3 = dot_bytes(s3, simd.splat(query[r3, word], COLUMNS), means)
                    s4 = dot_bytes(s4, simd.splat(query[r4, word], COLUMNS), means)
                    s5 = dot_bytes(s5, simd.splat(query[r5, word], COLUMNS), means)
                b0, b1, b2 = simd.maximum(b0, s0), simd.maximum(b1, s1), simd.maximum(b2, s2)
                b3, b4, b5 = simd.maximum(b3, s3), simd.maximum(b4, s4), simd.maximum(b5, s5)
            best = b0, b1, b2, b3, b4, b5
            for i in range(min(ROWS, len(query) - row)):
                squares = simd.convert(query[row + i, WORDS] - best[i] * 2, np.float32)
                simd.store(tile, (row + i) * tile.shape[1] + panel * COLUMNS, simd.sqrt(squares) / SCALE)


@kernel
def _best_poses(query: np.ndarray, panels: np.ndarray, trains: np.ndarray, out: np.ndarray) -> None:
    lanes, poses = scratch(np.int32, 1, LANES), panels.shape[1]
    for n in range(len(query)):
        panel, column = trains[n] // COLUMNS, trains[n] % COLUMNS
        best = -_UNUSABLE
        for pose in range(poses):
            at = (panel * poses + pose) * (WORDS + 1) * COLUMNS + column - column % LANES
            sums = simd.load(panels, at + WORDS * COLUMNS, LANES)
            for word in range(WORDS):
                means = simd.load(panels, at + word * COLUMNS, LANES)
                sums = dot_bytes(sums, simd.splat(query[n, word], LANES), means)
            simd.store(lanes, 0, sums)
            if lanes[0, column % LANES] > best:
                best, out[n] = lanes[0, column % LANES], pose
