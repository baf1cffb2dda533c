"""Point clouds, in the binary PLY that MeshLab, CloudCompare and Open3D read."""

import numpy as np
from numpy.typing import ArrayLike

from cvmatch.core.checks import as_array
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, write_bytes


def write_point_cloud(path: StrPath, points: ArrayLike, colours: ArrayLike | None = None) -> None:
    """Write a PLY file of the points that are finite.

    Args:
        path: The file. Missing folders are made.
        points: N x 3 or H x W x 3 coordinates.
        colours: uint8 BGR of the same shape, such as the view that the points were seen in.
    """
    places = as_array(points, "points")
    if places.ndim < 2 or places.shape[-1] != 3:
        raise error(f"points must be N x 3 or H x W x 3, not of shape {places.shape}")
    with np.errstate(over="ignore"):
        columns = [places.astype("<f4", order="C").reshape(-1, 3).view(np.uint8)]
    properties = ["float x", "float y", "float z"]
    if colours is not None:
        shades = as_array(colours, "colours")
        if shades.shape != places.shape or shades.dtype != np.uint8:
            raise error(f"colours must be uint8 of shape {places.shape}, not {shades.dtype} of shape {shades.shape}")
        columns.append(shades.reshape(-1, 3)[:, ::-1])
        properties += ["uchar red", "uchar green", "uchar blue"]
    vertices = np.hstack(columns)[np.isfinite(columns[0].view("<f4")).all(axis=1)]
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}"]
    lines += [*(f"property {one}" for one in properties), "end_header\n"]
    write_bytes(path, "\n".join(lines).encode() + vertices.tobytes())
