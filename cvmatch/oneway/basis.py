"""The offline half of the method: principal components, and their mean patches under every pose."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from cvmatch.core.arrays import Array, namespace, type_name
from cvmatch.core.errors import error
from cvmatch.geometry.scale_space import patch_grid
from cvmatch.kernels import simd
from cvmatch.kernels.buffers import load_row
from cvmatch.kernels.jit import kernel
from cvmatch.kernels.products import RightFactor
from cvmatch.oneway.poses import QUERY_SIDE, SIDE, make_poses, mean_warp, scatter

COMPONENTS = 127  # with its tag, a row is 128 floats
COMPARED = 48  # dimensions in which patches are compared
_ROW_SIGMA, _QUERY_SIGMA = 7.0, 4.5  # of the Gaussian weights, in pixels
_ROW_WHITENING, _QUERY_WHITENING = 0.35, 0.15  # powers of the variance to divide by; 0.5 would whiten fully
TINY = 1e-12  # added to a squared length, so that zeros stay zeros
ROW_TOP, _MAP_TOP, _SUM_TOP = 511, 2047, 2**23  # whole numbers: factors that float16 holds, and sums that float32 does


@dataclass(frozen=True, eq=False)
class Basis:
    """Linear maps, all float32. A row is a patch's coordinates, of unit length, followed by the basis's `tag`."""

    poses: np.ndarray  # poses x 2 x 2
    analysis: np.ndarray  # SIDE**2 x components: from a patch to its coordinates
    synthesis: np.ndarray  # components x SIDE**2: the patch that each coordinate stands for
    comparison: np.ndarray  # QUERY_SIDE**2 x COMPARED: from a query-sized patch to what is compared
    means: np.ndarray  # components x poses x COMPARED: each component's mean patches, ready to compare

    @classmethod
    def fit(cls, moments: np.ndarray, pose_count: int, components: int = COMPONENTS) -> "Basis":
        """From the mean outer product of reference patches. It is not centred, so the mean patch is a component."""
        moments = moments + 1e-5 * np.trace(moments) / len(moments) * np.eye(len(moments))  # keeps few patches usable
        analysis = _principal_axes(moments, SIDE, _ROW_SIGMA, components, _ROW_WHITENING)
        synthesis = np.linalg.solve(analysis.T @ moments @ analysis, analysis.T @ moments)
        middle = _middle(np.arange(SIDE**2))
        comparison = _principal_axes(
            moments[np.ix_(middle, middle)], QUERY_SIDE, _QUERY_SIGMA, COMPARED, _QUERY_WHITENING
        )
        return cls._posed(analysis, synthesis, comparison, pose_count)

    def with_poses(self, count: int) -> "Basis":
        """The same components, and so the same rows, with another number of poses."""
        return self if count == len(self.poses) else self._posed(self.analysis, self.synthesis, self.comparison, count)

    @classmethod
    def _posed(cls, analysis: np.ndarray, synthesis: np.ndarray, comparison: np.ndarray, count: int) -> "Basis":
        poses = make_poses(count).astype(np.float32)
        means = np.stack([synthesis @ (pose_warp(pose).T @ comparison) for pose in poses], axis=1)
        return cls(
            *(np.ascontiguousarray(array, np.float32) for array in (poses, analysis, synthesis, comparison, means))
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Basis":
        basis = cls(*(arrays[field.name] for field in fields(cls)))
        components, poses, _ = basis.means.shape
        shapes = (poses, 2, 2), (SIDE**2, components), (components, SIDE**2), (QUERY_SIDE**2, COMPARED)
        for (name, array), shape in zip(basis.arrays().items(), (*shapes, (components, poses, COMPARED)), strict=True):
            if array.shape != shape or array.dtype != np.float32 or not array.size or not np.isfinite(array).all():
                raise ValueError(f"{name} is malformed")
        return basis

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __reduce__(self) -> tuple:
        return Basis, tuple(self.arrays().values())  # without the factors, which are laid out for this processor

    @property
    def width(self) -> int:
        return len(self.synthesis) + 1

    @cached_property
    def checksum(self) -> int:
        """Of the components, which decide the rows. The poses do not count."""
        return zlib.crc32(self.analysis.tobytes())

    @cached_property
    def tag(self) -> np.float32:
        """Tells this basis's rows from others. It is the same in all of them, so it adds nothing to a distance."""
        return np.float32((self.checksum % 2**23 + 2**23) / 2**34)

    def rows(self, patches: np.ndarray) -> np.ndarray:
        rows = np.empty((len(patches), self.width), np.float32)
        rows[:, :-1] = unit(self._analysis.times(patches.reshape(len(patches), SIDE**2)))
        rows[:, -1] = self.tag
        return rows

    def check(self, rows: Array, name: str) -> None:
        if type_name(rows) != "float32" or rows.shape[1] != self.width:
            raise error(
                f"{name} has rows of {rows.shape[1]} {type_name(rows)}, not OneWayDescriptor's {self.width} float32; "
                "match other descriptors with cvmatch.BFMatcher"
            )
        if ((rows[:, -1] != float(self.tag)) & ~namespace(rows).isnan(rows[:, -1])).any():
            raise error(f"{name} does not come from a OneWayDescriptor with this matcher's base")

    def queries(self, rows: np.ndarray) -> np.ndarray:
        """N x COMPARED unit vectors: the middle of each patch, as it is."""
        return _directions(self._factors[0], rows)[:, 0]

    def learn(self, rows: np.ndarray) -> np.ndarray:
        """N x poses x COMPARED unit vectors: the online half of the method, which is this one product."""
        return _directions(self._factors[1], rows)

    def mean_patch(self, row: np.ndarray, pose: np.ndarray) -> np.ndarray:
        return (pose_warp(pose) @ (row[:-1] @ self.synthesis)).reshape(QUERY_SIDE, QUERY_SIDE)

    @cached_property
    def _analysis(self) -> RightFactor:
        return RightFactor(self.analysis)

    @cached_property
    def whole_maps(self) -> tuple[np.ndarray, np.ndarray]:
        """From `whole_rows` to the directions of a query, and of every pose's mean patch.

        They are rounded to whole numbers, so that their sums are exact in any order, and the same on every device.
        """
        query = RightFactor(self.comparison).times(_middle(self.synthesis))
        return _whole_map(query), _whole_map(self.means.reshape(len(self.means), -1))

    @cached_property
    def _factors(self) -> tuple[RightFactor, ...]:
        return tuple(map(RightFactor, self.whole_maps))


def second_moments(batches: Iterable[np.ndarray]) -> np.ndarray | None:
    """The mean outer product of patches and their mirror images, or None if there are no patches."""
    total, count = np.zeros((SIDE**2, SIDE**2)), 0
    for patches in batches:
        flat = patches.reshape(len(patches), SIDE**2)
        total, count = total + flat.T @ flat, count + len(flat)
    mirror = np.arange(SIDE**2).reshape(SIDE, SIDE)[::-1].ravel()
    return (total + total[np.ix_(mirror, mirror)]) / (2 * count) if count else None


def pose_warp(pose: np.ndarray) -> np.ndarray:
    """The mean warp of a pose, the same every time."""
    return mean_warp(scatter(pose, np.random.default_rng(0)))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Along the last axis. Zeros stay zeros."""
    with np.errstate(over="ignore", invalid="ignore"):
        return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors) + np.float32(TINY))[..., None]


def _middle(patches: np.ndarray) -> np.ndarray:
    inner = slice((SIDE - QUERY_SIDE) // 2, (SIDE + QUERY_SIDE) // 2)
    return patches.reshape(-1, SIDE, SIDE)[:, inner, inner].reshape(*patches.shape[:-1], QUERY_SIDE**2)


def whole_rows(rows: np.ndarray) -> np.ndarray:
    """Scaled so that the largest value of each is ROW_TOP, and rounded. One that is not finite holds a NaN."""
    whole = np.array(rows, np.float32, order="C")
    _round_rows(whole)
    return whole


@kernel
def _round_rows(rows: np.ndarray) -> None:
    for row in range(len(rows)):
        peaks = simd.splat(np.float32(0), 16)
        for column in range(0, rows.shape[1], 16):
            peaks = simd.maximum(simd.absolute(load_row(rows, row, column, 16)), peaks)
        peak = simd.greatest(peaks)
        for column in range(rows.shape[1]):
            rows[row, column] = np.rint(rows[row, column] / peak * np.float32(ROW_TOP))


def _whole_map(matrix: np.ndarray) -> np.ndarray:
    """With a row of zeros for the tag."""
    sizes = np.abs(matrix, dtype=np.float64) + TINY
    gain = min(_MAP_TOP / sizes.max(), (_SUM_TOP / ROW_TOP - len(matrix)) / sizes.sum(axis=0).max())
    return np.pad(np.rint(matrix * gain), ((0, 1), (0, 0))).astype(np.float32)


def _directions(factor: RightFactor, rows: np.ndarray) -> np.ndarray:
    vectors = np.ascontiguousarray(factor.times(whole_rows(rows)))
    _normalise(vectors)
    return vectors.reshape(len(rows), factor.width // COMPARED, COMPARED)


@kernel
def _normalise(vectors: np.ndarray) -> None:
    """Runs of COMPARED whole numbers, whose squared lengths are exact in float64."""
    for start in range(0, vectors.size, COMPARED):
        squares = simd.splat(np.float64(0), 8)
        for i in range(start, start + COMPARED, 8):
            values = simd.convert(simd.load(vectors, i, 8), np.float64)
            squares += values * values
        gain = np.float32(1 / np.sqrt(simd.total(squares) + TINY))
        for i in range(start, start + COMPARED, 8):
            simd.store(vectors, i, simd.load(vectors, i, 8) * gain)


def _principal_axes(moments: np.ndarray, side: int, sigma: float, count: int, whitening: float) -> np.ndarray:
    """Columns that remove a patch's weighted mean, weight it, project it and partly whiten it."""
    weights = np.exp(-0.5 * (patch_grid(side, side / 2).astype(np.float64) ** 2).sum(axis=0) / sigma**2)
    prepare = weights[:, None] * (np.eye(side**2) - weights**2 / (weights**2).sum())
    variances, axes = np.linalg.eigh(prepare @ moments @ prepare.T)
    return prepare.T @ axes[:, : -count - 1 : -1] / variances[: -count - 1 : -1] ** whitening
