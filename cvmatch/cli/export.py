"""`cvmatch export colmap`."""

from pathlib import Path

import click

from cvmatch.cli.options import FILE, calibration_options, read_camera
from cvmatch.export.colmap import KEYPOINTS, NEIGHBOURS, exportColmap
from cvmatch.methods import create_method


@click.command()
@click.argument("images", type=click.Path(path_type=Path))
@click.argument("database", type=FILE)
@click.option("--method", default="cnn", type=click.Choice(["cnn", "cnn-accurate", "deepcd"]))
@click.option("--features", type=click.IntRange(1, 100_000), default=KEYPOINTS, help="The most keypoints an image.")
@click.option("--upright", is_flag=True, help="Every image is stored the right way up.")
@click.option("--neighbours", type=click.IntRange(1), default=NEIGHBOURS, help="Partners an image in a large folder.")
@calibration_options
@click.option("--progress/--no-progress", default=True)
def colmap(
    images: Path,
    database: Path,
    method: str,
    features: int,
    upright: bool,
    neighbours: int,
    calibration: Path | None,
    calibration_name: str | None,
    progress: bool,
) -> None:
    """Write the features and verified matches of the folder IMAGES to a new COLMAP DATABASE."""
    made, camera = create_method(method, features, upright=upright).features, read_camera(calibration, calibration_name)
    done = exportColmap(images, database, made, camera=camera, neighbours=neighbours, progress=progress)
    click.echo(f"Wrote {database}: {done.images} images, and {done.verified} of {done.pairs} pairs verified")
