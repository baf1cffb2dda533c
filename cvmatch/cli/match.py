"""`cvmatch match`."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from cvmatch.cli.options import FILE, device_option, refuse_overwriting
from cvmatch.core.images import rehearsal_picture
from cvmatch.finding.drawing import drawTarget
from cvmatch.finding.result import TargetResult
from cvmatch.finding.search import findTarget
from cvmatch.io.images import read_image, write_image
from cvmatch.methods import METHODS


@click.command()
@click.argument("target", type=click.Path(path_type=Path))
@click.argument("scene", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=FILE, help="Draw the result in this picture.")
@click.option("--json", "as_json", is_flag=True, help="Print the homography and every match as JSON.")
@click.option("--method", default="auto", help=f"auto, {', '.join(METHODS)}; or NAME:FILE with a model of your own.")
@click.option(
    "--features",
    type=click.IntRange(1, 100_000),
    default=1000,
    help="The most keypoints in each image. With auto, the number grows with the images in proportion to this.",
)
@device_option
def match(
    target: Path, scene: Path, output: Path | None, as_json: bool, method: str, features: int, device: str
) -> None:
    """Find the image TARGET in the image SCENE."""
    images = read_image(target, alpha=True), read_image(scene)
    refuse_overwriting([target, scene], output)
    find = partial(findTarget, method=method, nfeatures=features, device=device)
    find(rehearsal_picture(), rehearsal_picture())  # so that the times leave out loading
    result = find(*images)
    if output:
        write_image(output, drawTarget(*images, result))
    summary = f"{result} ({1e3 * sum(result.seconds):.1f} ms)"
    click.echo(json.dumps(_record(result), default=np.ndarray.tolist) if as_json else summary)
    if output:
        click.echo(f"Wrote {output}", err=as_json)


def _record(result: TargetResult) -> dict[str, Any]:
    poses = [None] * len(result.inliers) if result.localHomographies is None else result.localHomographies
    matches = zip(result.targetPoints, result.scenePoints, result.inliers.tolist(), poses, strict=True)
    return {
        "found": result.found,
        "reason": result.reason,
        "homography": result.homography,
        "outline": result.outline,
        "score": round(result.score, 3),
        "keypoints": result.keypointCounts,
        "inliers": int(result.inliers.sum()),
        "learn_ms": round(1e3 * result.seconds[0], 2),
        "find_ms": round(1e3 * result.seconds[1], 2),
        "matches": [dict(zip(("target", "scene", "inlier", "homography"), values, strict=True)) for values in matches],
    }
