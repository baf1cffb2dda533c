"""A COLMAP database of keypoints and verified matches, through pycolmap."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from cvmatch.core.checks import as_flag, as_int, as_utf8
from cvmatch.core.errors import error, require_extra
from cvmatch.core.files import StrPath, as_path, replacing
from cvmatch.descriptors.cnn import CNN
from cvmatch.export.collection import AS_STORED, Described, choose_pairs, describe, match, run_all, sharpen
from cvmatch.geometry.camera import Camera
from cvmatch.io.images import decode_image, list_images
from cvmatch.patches.frontend import Feature2D

KEYPOINTS, NEIGHBOURS = 3000, 20
_PINHOLES = ("PINHOLE", 0), ("OPENCV", 4), ("FULL_OPENCV", 8)  # with the coefficients that each holds
_HALF = 0.5  # COLMAP puts the first pixel's centre at (0.5, 0.5)
_FEWEST_MATCHES, _TRIALS = 15, 100  # few trials suffice, since few wrong matches are left


class ColmapSummary(NamedTuple):
    """What an export wrote."""

    images: int
    pairs: int  # that were matched
    verified: int  # of those


def exportColmap(
    images: StrPath,
    database: StrPath,
    features: Feature2D | None = None,
    *,
    camera: Camera | None = None,
    neighbours: int = NEIGHBOURS,
    executor: Executor | None = None,
    progress: bool = False,
) -> ColmapSummary:
    """Write a new COLMAP database that is ready for its mapper. It needs the [colmap] extra.

    Args:
        images: A folder of photographs, with any subfolders.
        database: The file to make. One that exists is never touched.
        features: By default, a CNN with 3000 keypoints.
        camera: The calibration of the one camera that took them all. Without it, COLMAP starts from their EXIF tags.
        neighbours: How many likely partners each image is matched with. In a small collection, all pairs are.
        executor: Any concurrent.futures executor, such as a Dask client's, whose workers can read the folder.
        progress: Show progress bars.
    """
    require_extra("colmap", "exporting to COLMAP", "pycolmap")
    import pycolmap

    features = CNN(KEYPOINTS) if features is None else features
    for name, value, kind in (
        ("features", features, Feature2D),
        ("camera", camera, Camera),
        ("executor", executor, Executor),
    ):
        if not isinstance(value, kind | None):
            raise error(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
    neighbours, bar = as_int(neighbours, "neighbours", 1), partial(tqdm, disable=not as_flag(progress, "progress"))
    folder = as_path(images, "images").absolute()
    paths = list_images(folder)
    _refuse_existing(database)
    described = list(bar(run_all(partial(describe, features), paths, executor), "describing", len(paths), unit="image"))
    pairs, verified = choose_pairs(described, neighbours), dict[tuple[int, int], np.ndarray]()
    with replacing(database) as draft:
        try:
            ids, cameras = _import_images(draft, folder, paths, camera)
            with pycolmap.Database.open(draft) as output, pycolmap.DatabaseTransaction(output):
                tasks = ((cameras[i], described[i], cameras[j], described[j]) for i, j in pairs)
                results = bar(run_all(_verify, tasks, executor), "matching", len(pairs), unit="pair")
                for (matches, geometry), (i, j) in zip(results, pairs, strict=True):
                    output.write_matches(ids[i], ids[j], matches)
                    output.write_two_view_geometry(ids[i], ids[j], geometry)
                    if len(inliers := geometry.inlier_matches):
                        verified[i, j] = inliers.astype(np.int32)
                for number, image, shifts in zip(ids, described, sharpen(described, verified, executor), strict=True):
                    output.write_keypoints(number, image.in_file(shifts).astype(np.float32))
        except RuntimeError as cause:
            raise error(f"COLMAP cannot write {database}: {cause}") from None
        _refuse_existing(database)  # hours may have passed
    return ColmapSummary(len(paths), len(pairs), len(verified))


def _refuse_existing(database: StrPath) -> None:
    if os.path.lexists(as_path(database, "database")):
        raise error(f"{database} exists; choose another name, or delete it first")


def _import_images(
    draft: Path, folder: Path, paths: Sequence[Path], camera: Camera | None
) -> tuple[list[int], list[Any]]:
    """Let COLMAP make its images, cameras, rigs and frames. Returns each path's image id and camera."""
    import pycolmap

    names = [as_utf8(path.relative_to(folder).as_posix(), "an image's name") for path in paths]
    options, mode = pycolmap.ImageReaderOptions(), pycolmap.CameraMode.AUTO
    if camera is not None:
        camera = camera.resized(*decode_image(paths[0], AS_STORED).shape[::-1])
        (options.camera_model, options.camera_params), mode = _lens(camera), pycolmap.CameraMode.SINGLE
    pycolmap.Database.open(draft).close()
    pycolmap.import_images(draft, folder, mode, names, options)
    with pycolmap.Database.open(draft) as output:
        found = [output.read_image_with_name(name) for name in names]
        for path, image in zip(paths, found, strict=True):
            if image is None:
                raise error(
                    f"COLMAP cannot read {path}" + ", or its size is not the first image's" * (camera is not None)
                )
        return [image.image_id for image in found], [output.read_camera(image.camera_id) for image in found]


def _lens(camera: Camera) -> tuple[str, str]:
    """COLMAP's name for the lens model, and its parameters."""
    matrix, distortion = camera.matrix, np.trim_zeros(camera.distortion, "b")
    name, count = next(((name, count) for name, count in _PINHOLES if len(distortion) <= count), ("", 0))
    if camera.model == "fisheye":
        name, count = "OPENCV_FISHEYE", 4
    elif not name:
        raise error("COLMAP has no model for a lens with prism or tilt coefficients")
    values = [matrix[0, 0], matrix[1, 1], *matrix[:2, 2] + _HALF, *np.pad(distortion, (0, count - len(distortion)))]
    return name, ",".join(str(float(value)) for value in values)


def _verify(task: tuple[Any, Described, Any, Described]) -> tuple[np.ndarray, Any]:
    """The matches of a pair, and their geometry as COLMAP stores it."""
    import pycolmap

    first_camera, first, second_camera, second = task
    matches = match(first, second).astype(np.uint32)
    if len(matches) < _FEWEST_MATCHES:
        return matches[:0], pycolmap.TwoViewGeometry()
    options = pycolmap.TwoViewGeometryOptions()
    options.ransac.min_num_trials, options.ransac.max_num_trials, options.ransac.random_seed = _TRIALS // 5, _TRIALS, 0
    views = first_camera, first.in_file(), second_camera, second.in_file()
    return matches, pycolmap.estimate_two_view_geometry(*views, matches, options)
