"""`cvmatch stereo`."""

from pathlib import Path
from typing import Any

import click
import cv2
from tqdm import tqdm

from cvmatch.cli.options import FILE, refuse_overwriting, unused_names
from cvmatch.core.checks import as_utf8
from cvmatch.core.errors import error
from cvmatch.io.images import write_image
from cvmatch.stereo.matcher import SOLVERS, StereoMRF
from cvmatch.stereo.output import check_format, draw_disparity, write_disparity
from cvmatch.stereo.search_range import estimate_range
from cvmatch.stereo.views import read_views, shrink

_BAR = "{l_bar}{bar}| {elapsed}<{remaining}"
_PICTURE = Path("disparity_colour.png")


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
@click.option("-n", "--num-disparities", type=int, help="How many to search. By default the range is estimated.")
@click.option("--min-disparity", type=int, help="The first of them; 0 if only their number is given.")
@click.option("--method", type=click.Choice(list(SOLVERS)), default="graphcut")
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
    num_disparities: int | None,
    min_disparity: int | None,
    factor: int,
    progress: bool,
    **settings: Any,
) -> None:
    """Find the disparity of the rectified images LEFT and RIGHT."""
    views = [shrink(view, factor) for view in read_views(left, right)]
    _check_outputs([left, right], output, disparity)
    if num_disparities is None and min_disparity is not None:
        raise error("--min-disparity needs --num-disparities")
    first, num_disparities = (
        estimate_range(*views) if num_disparities is None else (min_disparity or 0, num_disparities)
    )
    matcher, last = StereoMRF(first, num_disparities, **settings), first + num_disparities - 1
    if disparity:
        check_format(disparity, first, last)

    with tqdm(
        total=1.0, desc=f"disparities {first} to {last}", bar_format=_BAR, leave=False, disable=not progress
    ) as bar:
        result = matcher.solve(views[0], views[1], lambda done: bar.update(done - bar.n))
    if disparity:
        write_disparity(disparity, result.left, first)
    output = output or unused_names(_PICTURE)[0]
    write_image(output, draw_disparity(result.left, first))
    bound = "" if result.lowerBound is None else f", lower bound {result.lowerBound:,.0f}"
    click.echo(
        f"Disparities {first} to {last}, {result.leftOccluded.mean():.1%} occluded, "
        f"energy {result.energy:,.0f}{bound}, {result.seconds[-1]:.1f} s"
    )
    click.echo(f"Wrote {output}" + (f" and {disparity}" if disparity else ""))


def _check_outputs(inputs: list[Path], picture: Path | None, numbers: Path | None) -> None:
    """Before a long solve, not after it."""
    suffix = as_utf8((picture or _PICTURE).suffix, "the suffix")
    if not cv2.haveImageWriter(f"image{suffix}") or suffix.lower() == ".pfm":
        raise error(f"cannot write a picture to {picture}: end the name with .png or .jpg; --disparity writes numbers")
    refuse_overwriting(inputs, picture, numbers)
