"""`cvmatch evaluate sequences`, `photos` and `patches`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import cv2

from cvmatch import evaluation
from cvmatch.cli.options import device_option, stacked
from cvmatch.cli.reporting import finish_report, prepare_report, report_options
from cvmatch.descriptors.baselines import Pixels
from cvmatch.evaluation.synthetic import FAMILIES

DEFAULT_METHODS = ("orb", "sift", "oneway", "cnn", "deepcd", "sparse")
_DETECTORS: dict[str, Callable[[int], Any]] = {
    "own": lambda budget: None,
    "mser": lambda budget: cv2.MSER.create(),
    "sift": lambda budget: cv2.SIFT.create(),
    "orb": lambda budget: cv2.ORB.create(budget),
    "cvmatch": Pixels,
}


_common = stacked(
    click.argument("folder", type=click.Path(path_type=Path)),
    click.option(
        "-m",
        "--method",
        "methods",
        multiple=True,
        default=DEFAULT_METHODS,
        metavar="NAME",
        help=f"Repeat it, or separate names by commas: {', '.join(evaluation.METHODS)}. "
        "NAME:FILE takes a model that you trained.",
    ),
    device_option,
    report_options,
)
_on_images = stacked(
    click.option("--nfeatures", type=click.IntRange(1, 100_000), default=1000, help="Keypoints in each image."),
    click.option(
        "--detector",
        type=click.Choice(list(_DETECTORS)),
        default="own",
        help="Give every method this detector's regions, to compare descriptors alone.",
    ),
    click.option("--magnification", default=1.0, help="With --detector: enlarge the patch that is described."),
)


@click.command()
@_common
@_on_images
def sequences(folder: Path, **options: Any) -> None:
    """Match homography sequences in the Oxford or HPatches layout."""
    _evaluate_images(evaluation.read_sequences(folder), **options)


@click.command()
@_common
@_on_images
@click.option("--family", "families", multiple=True, type=click.Choice(list(FAMILIES)), help="Only these changes.")
@click.option("--photos", "count", type=click.IntRange(1), default=16, help="The most photographs to use.")
@click.option("--max-side", type=click.IntRange(32, 8192), default=800, help="Shrink larger photographs to this.")
@click.option("--seed", type=click.IntRange(0), default=0)
def photos(folder: Path, families: tuple[str, ...], count: int, max_side: int, seed: int, **options: Any) -> None:
    """Match photographs to changed copies of themselves."""
    _evaluate_images(evaluation.warp_photos(folder, families, count, max_side, seed), **options)


@click.command()
@_common
@click.option("--pairs", type=click.Path(path_type=Path), help="A UBC list of pairs, if not the standard one.")
@click.option("--per-view", type=click.IntRange(1), default=250, help="Matching pairs to cut from each view.")
@click.option("--seed", type=click.IntRange(0), default=0)
def patches(
    folder: Path,
    methods: tuple[str, ...],
    output: Path | None,
    plots: bool,
    progress: bool,
    pairs: Path | None,
    device: str,
    per_view: int,
    seed: int,
) -> None:
    """Judge patch pairs, in the UBC layout or cut from sequences."""
    chosen, output = _create(methods, device), prepare_report(output, plots)
    if pairs or any(folder.glob("[pP]*0000.*")) or any(folder.glob("[iI][nN][fF][oO].[tT][xX][tT]")):
        data = evaluation.read_brown_pairs(folder, pairs)
    else:
        data = evaluation.cut_patch_pairs(evaluation.read_sequences(folder), per_view, seed, progress)
    finish_report(evaluation.evaluate_patches(data, chosen, progress=progress), output, plots)


def _evaluate_images(
    scenes: list[evaluation.Scene],
    methods: tuple[str, ...],
    output: Path | None,
    plots: bool,
    nfeatures: int,
    detector: str,
    device: str,
    **options: Any,
) -> None:
    chosen, shared = _create(methods, device, nfeatures), _DETECTORS[detector](nfeatures)
    output = prepare_report(output, plots)
    finish_report(
        evaluation.evaluate_images(scenes, chosen, nfeatures=nfeatures, detector=shared, **options), output, plots
    )


def _create(names: tuple[str, ...], device: str, nfeatures: int = 1000) -> list[evaluation.Method]:
    # A file's name may hold a comma.
    listed = [name.strip() for given in names for name in given.split(",", given.partition(":")[0].count(","))]
    return [evaluation.create_method(name, nfeatures, device) for name in listed]
