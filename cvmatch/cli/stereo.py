"""`cvmatch stereo`."""

from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np
from tqdm import tqdm

from cvmatch.cli.options import FILE, refuse_overwriting, unused_names
from cvmatch.core.checks import as_utf8
from cvmatch.core.errors import error
from cvmatch.io.images import write_image
from cvmatch.io.ply import write_point_cloud
from cvmatch.stereo.matcher import StereoMRF
from cvmatch.stereo.output import PNG_LIMIT, check_format, draw_disparity, write_depth, write_disparity
from cvmatch.stereo.rectifier import StereoRectifier
from cvmatch.stereo.result import StereoResult
from cvmatch.stereo.search_range import estimate_range
from cvmatch.stereo.solvers import METHODS
from cvmatch.stereo.views import read_views, shrink

_BAR = "{l_bar}{bar}| {elapsed}<{remaining}"
_PICTURE = Path("disparity_colour.png")
_HOPELESS = 0.95  # of the pixels: with more outside the range, it cannot have been meant


@click.command()
@click.argument("left", type=click.Path(path_type=Path))
@click.argument("right", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=FILE,
    help=f"The picture: red is near, black is occluded. By default {_PICTURE}, numbered if that exists.",
)
@click.option("-d", "--disparity", type=FILE, help="Also write the numbers, as .pfm or 16-bit .png (pixels x 256).")
@click.option(
    "--calibration",
    type=FILE,
    multiple=True,
    help="Rectify the views with this file from OpenCV, ROS, Kalibr, EuRoC, ORB-SLAM, KITTI or Middlebury. "
    "Give the option twice if there are two files, with the left camera's first.",
)
@click.option("--calibration-names", nargs=2, metavar="LEFT RIGHT", help="Which two of its cameras, such as P2 P3.")
@click.option("--depth", type=FILE, help="Also write depths, as .pfm (the calibration's units) or .png (x 1000).")
@click.option("--cloud", type=FILE, help="Also write coloured points, as .ply.")
@click.option("-n", "--num-disparities", type=int, help="How many to search. By default the range is estimated.")
@click.option("--min-disparity", type=int, help="The first of them; 0 if only their number is given.")
@click.option(
    "--method",
    type=click.Choice(list(METHODS)),
    default="graphcut",
    help="fast is for video; graphcut is the most accurate.",
)
@click.option("--occlusions/--no-occlusions", default=True, help="Without them, every pixel gets a disparity.")
@click.option("--smoothness", default=1.0, help="Relative to the automatic choice, up to 4.")
@click.option("--iterations", type=int, help="In place of the method's own number.")
@click.option(
    "--shrink",
    "factor",
    type=click.IntRange(1),
    default=1,
    help="First make the views this many times smaller. Disparities are in the smaller pixels.",
)
@click.option("--progress/--no-progress", default=True)
def stereo(
    left: Path,
    right: Path,
    output: Path | None,
    disparity: Path | None,
    calibration: tuple[Path, ...],
    calibration_names: tuple[str, str] | None,
    depth: Path | None,
    cloud: Path | None,
    num_disparities: int | None,
    min_disparity: int | None,
    factor: int,
    progress: bool,
    **settings: Any,
) -> None:
    """Find the disparity of the images LEFT and RIGHT, which are rectified unless a calibration is given."""
    if not calibration and (depth or cloud or calibration_names):
        raise error("--depth, --cloud and --calibration-names need --calibration")
    if num_disparities is None and min_disparity is not None:
        raise error("--min-disparity needs --num-disparities")
    _check_outputs([left, right, *calibration], output, disparity, depth, cloud)
    views, rectifier = read_views(left, right), None
    if calibration:
        size = views[0].shape[1], views[0].shape[0]
        rectifier = StereoRectifier.read(*calibration, imageSize=size, names=calibration_names or ())
        views = list(rectifier.rectify(*views))
    views = [shrink(view, factor) for view in views]
    first = min_disparity or 0
    first, last = _estimate(views, disparity) if num_disparities is None else (first, first + num_disparities - 1)
    matcher = StereoMRF(first, last - first + 1, **settings)
    if disparity:
        check_format(disparity, first, last)

    with tqdm(
        total=1.0, desc=f"disparities {first} to {last}", bar_format=_BAR, leave=False, disable=not progress
    ) as bar:
        result = matcher.solve(views[0], views[1], lambda done: bar.update(done - bar.n))
    if result.fault not in (None, "range") or (result.fault and result.leftOccluded.mean() > _HOPELESS):
        raise error(result.reason)
    if rectifier:
        points = rectifier.reproject(result.left, first, factor)
        if depth:
            write_depth(depth, points[..., 2])
        if cloud:
            write_point_cloud(cloud, points, views[0])
    if disparity:
        write_disparity(disparity, result.left, first)
    output = output or unused_names(_PICTURE)[0]
    write_image(output, draw_disparity(result.left, first))
    _report(result, first, last)
    click.echo(f"Wrote {', '.join(str(path) for path in (output, disparity, depth, cloud) if path)}")


def _estimate(views: list[np.ndarray], numbers: Path | None) -> tuple[int, int]:
    """The first and last disparity."""
    first, count = estimate_range(*views)
    last = first + count - 1
    if last < -first / 4:  # nearly all negative: the range of a sound pair lets the matcher say that they are swapped
        first, last = 0, -first
    return first, min(last, PNG_LIMIT) if numbers and numbers.suffix.lower() == ".png" else last


def _report(result: StereoResult, first: int, last: int) -> None:
    if result.fault:
        click.echo(f"Warning: {result.reason}", err=True)
    rig = result.correction
    if rig.largestOffset >= 0.5 or abs(rig.exposure - 1) >= 0.05:
        click.echo(
            f"Corrected the right view: {rig.offset:.2f} px low, rolled {rig.roll:.2f} degrees, "
            f"exposure {rig.exposure:.2f}, gamma {rig.gamma:.2f}"
        )
    bound = "" if result.lowerBound is None else f", lower bound {result.lowerBound:,.0f}"
    click.echo(
        f"Disparities {first} to {last}, {result.leftOccluded.mean():.1%} occluded, "
        f"energy {result.energy:,.0f}{bound}, {result.seconds[-1]:.2f} s"
    )


def _check_outputs(
    inputs: list[Path], picture: Path | None, numbers: Path | None, depth: Path | None, cloud: Path | None
) -> None:
    """Before a long solve, not after it."""
    suffix = as_utf8((picture or _PICTURE).suffix, "the suffix")
    if not cv2.haveImageWriter(f"image{suffix}") or suffix.lower() == ".pfm":
        raise error(f"cannot write a picture to {picture}: end the name with .png or .jpg; --disparity writes numbers")
    for path, suffixes in (depth, (".pfm", ".png")), (cloud, (".ply",)):
        if path and path.suffix.lower() not in suffixes:
            raise error(f"cannot write {path}: end the name with {' or '.join(suffixes)}")
    refuse_overwriting(inputs, picture, numbers, depth, cloud)
