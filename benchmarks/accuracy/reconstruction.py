"""Reconstruction with COLMAP

Strecha's fountain and entry are reconstructed by COLMAP's mapper with the published calibration held fixed: once from
COLMAP's own SIFT and exhaustive matching on the CPU, and once from `exportColmap` with its defaults.

- `registered` counts the images in the largest model, `points` its points, and `px` is its mean reprojection error.
- `mm` is the cameras' mean distance from their true positions, once the model is scaled and moved onto them.
- `s` is the time to extract and match.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import cvmatch
from benchmarks.accuracy.tables import Table, Wanted, chosen
from benchmarks.accuracy.visual_odometry import sample


def with_sift(folder: Path, database: Path, *, camera: cvmatch.Camera) -> None:
    import pycolmap

    (fx, _, cx), (_, fy, cy), _ = camera.matrix
    options = pycolmap.ImageReaderOptions(camera_model="PINHOLE", camera_params=f"{fx},{fy},{cx + 0.5},{cy + 0.5}")
    names = [path.name for path in cvmatch.io.listImages(folder)]
    pycolmap.extract_features(database, folder, names, pycolmap.CameraMode.SINGLE, options, device=pycolmap.Device.cpu)
    pycolmap.match_exhaustive(database, device=pycolmap.Device.cpu)


def measure(data: Path, wanted: Wanted) -> Table:
    import pycolmap

    pycolmap.logging.minloglevel = 2
    cvmatch.warmup("features", "points", "retrieval")
    table: Table = {}
    for folder in data / "odometry" / "fountain", data / "odometry" / "entry":
        names = [path.name for path in cvmatch.io.listImages(folder)]
        truth = dict(zip(names, np.loadtxt(folder / "poses.txt")[:, 3::4], strict=True))
        for name, export in chosen({"COLMAP": with_sift, "cvmatch": cvmatch.exportColmap}, wanted).items():
            with TemporaryDirectory() as scratch:
                start, database = time.perf_counter(), Path(scratch, "database.db")
                export(folder, database, camera=cvmatch.Camera.read(folder / "K.txt"))
                seconds, options = time.perf_counter() - start, {"ba_refine_focal_length": False, "random_seed": 0}
                models = pycolmap.incremental_mapping(database, folder, scratch, options)
            model = max(models.values(), key=lambda one: one.num_reg_images())
            centres = [(image.projection_center(), truth[image.name]) for image in model.images.values()]
            found, true = np.swapaxes(centres, 0, 1)
            misses = np.linalg.norm(sample("odometry_files").aligned(found, true, False) - true, axis=1)
            table[f"{folder.name}: {name}"] = {
                "registered": model.num_reg_images(),
                "points": model.num_points3D(),
                "px": model.compute_mean_reprojection_error(),
                "mm": 1e3 * float(misses.mean()),
                "s": seconds,
            }
    return table
