"""`cvmatch match`."""

import json
from pathlib import Path
from typing import Any

import click
import numpy as np

from cvmatch.cli.options import FILE, device_option, refuse_overwriting
from cvmatch.finding.pair import PairResult, match_pair, placed_outline
from cvmatch.finding.picture import draw_pair
from cvmatch.io.images import read_image, write_image
from cvmatch.methods import METHODS, create_method


@click.command()
@click.argument("target", type=click.Path(path_type=Path))
@click.argument("scene", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=FILE, help="Draw the result in this picture.")
@click.option("--json", "as_json", is_flag=True, help="Print the homography and every match as JSON.")
@click.option("--method", default="oneway", help=f"{', '.join(METHODS)}; or NAME:FILE with a model of your own.")
@click.option("--features", type=click.IntRange(1, 100_000), default=1000, help="The most keypoints in each image.")
@device_option
def match(
    target: Path, scene: Path, output: Path | None, as_json: bool, method: str, features: int, device: str
) -> None:
    """Find the image TARGET in the image SCENE."""
    images = read_image(target), read_image(scene)
    refuse_overwriting([target, scene], output)
    result = match_pair(*images, create_method(method, features, device))
    if output:
        write_image(output, draw_pair(*images, result))
    click.echo(json.dumps(_record(result, images[0].shape), default=np.ndarray.tolist) if as_json else result.summary())
    if output:
        click.echo(f"Wrote {output}", err=as_json)


def _record(result: PairResult, shape: tuple[int, ...]) -> dict[str, Any]:
    poses = [None] * len(result.sources) if result.poses is None else result.poses
    matches = zip(result.sources, result.destinations, result.inliers.tolist(), poses, strict=True)
    return {
        "found": result.homography is not None,
        "homography": result.homography,
        "outline": None if result.homography is None else placed_outline(result.homography, shape),
        "keypoints": result.keypoint_counts,
        "inliers": int(result.inliers.sum()),
        "learn_ms": round(result.learn_ms, 2),
        "find_ms": round(result.find_ms, 2),
        "matches": [dict(zip(("target", "scene", "inlier", "homography"), values, strict=True)) for values in matches],
    }
