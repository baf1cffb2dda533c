"""What carries over from OpenCV 2.4's OneWayDescriptorBase: the eigenvectors of a pca.yml, and a training list."""

from pathlib import Path

import cv2
import numpy as np

from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, as_path, read_text
from cvmatch.core.storage import read_storage
from cvmatch.io.images import list_images
from cvmatch.oneway.poses import SIDE

_SPECTRUM = -1.5  # 2.4 stored no eigenvalues; those of natural patches fall with about this power of their rank


def read_moments(path: StrPath) -> np.ndarray:
    """Second moments of reference patches that have the file's principal components."""
    storage = read_storage(path)
    try:
        mean, vectors = (storage.getNode(key).mat() for key in ("avg_hr", "eigenvectors_hr"))
        width, height = (int(storage.getNode(key).real()) for key in ("patch_width", "patch_height"))
        if not width:  # files that 2.4 was stopped in, or wrote without mean patches
            width = height = round(mean.size**0.5)
        patches = np.vstack([mean, vectors]).astype(np.float64).reshape(len(vectors) + 1, height, width)
        patches = np.stack(
            [cv2.resize(patch, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC).ravel() for patch in patches]
        )
    except (AttributeError, TypeError, ValueError, cv2.error):
        raise error(f"{path} is not a pca.yml of OpenCV 2.4: it needs whole avg_hr and eigenvectors_hr") from None
    if not np.isfinite(patches).all() or not patches[1:].any():
        raise error(f"{path} holds eigenvectors that are zero, NaN or infinite")
    variances = np.maximum(np.arange(len(patches)), 1.0) ** _SPECTRUM
    return patches.T * variances @ patches


def training_images(folder: StrPath, listing: StrPath | None) -> list[Path]:
    """The images of `folder`; only those that the text file `listing` in it names, a line each, if there is one."""
    if not listing:
        return list_images(folder)
    root = as_path(folder, "trainPath")
    return [root / line.strip() for line in read_text(root / listing).splitlines() if line.strip()]
