"""Any descriptor as a code of 256 bits, near for descriptors that are near."""

import cv2
import numpy as np

from cvmatch.kernels.products import RightFactor
from cvmatch.retrieval.nodes import WORDS

_BYTES = 4 * WORDS
_ENOUGH = 30  # descriptors to take a mean from
_OFF_CENTRE = 0.6  # the mean's length over a descriptor's, from which most hyperplanes would miss the data


class Coder:
    """Bits are their own code, as far as the first 256. Numbers are told by their side of 256 hyperplanes."""

    def __init__(self, hyperplanes: np.ndarray) -> None:
        """(D + 1) x 256 float32, normals above offsets; or empty, for bits."""
        self.hyperplanes = hyperplanes
        self._normals = RightFactor(hyperplanes[:-1]) if len(hyperplanes) else None

    @classmethod
    def suiting(cls, descriptors: np.ndarray, norm: int) -> "Coder":
        """For descriptors like those of this image."""
        if norm in (cv2.NORM_HAMMING, cv2.NORM_HAMMING2):
            return cls(np.empty((0, 8 * _BYTES), np.float32))
        width, random = descriptors.shape[1], np.random.default_rng(0)
        size = min(width, 8 * _BYTES)
        frames = [np.linalg.qr(random.normal(size=(width, size)))[0] for _ in range(0, 8 * _BYTES, size)]
        normals = np.hstack(frames)[:, : 8 * _BYTES]
        values = descriptors.astype(np.float64)
        mean = values.mean(axis=0)
        if len(values) < _ENOUGH:  # most of an offset such as SIFT's is the same in every element
            normals, mean = normals - (width > 2) * normals.mean(axis=0), 0 * mean
        off_centre = mean @ mean > _OFF_CENTRE**2 * np.vdot(values, values) / len(values)
        return cls(np.vstack([normals, off_centre * mean @ normals]).astype(np.float32))

    def __call__(self, descriptors: np.ndarray) -> np.ndarray:
        """N x WORDS int32."""
        if self._normals is not None:
            descriptors = np.packbits(self._normals.times(descriptors) > self.hyperplanes[-1], axis=1)
        elif descriptors.shape[1] < _BYTES:  # repeated, so that distances have the usual scale
            descriptors = np.tile(descriptors, -(-_BYTES // descriptors.shape[1]))
        return descriptors[:, :_BYTES].copy().view(np.int32)
