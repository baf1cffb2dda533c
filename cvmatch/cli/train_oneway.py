"""`cvmatch train oneway`."""

import time
from pathlib import Path

import click
from tqdm import tqdm

from cvmatch.cli.options import FILE, unused_names
from cvmatch.core.errors import error
from cvmatch.io.images import list_images
from cvmatch.oneway.base import POSE_COUNT, OneWayDescriptorBase
from cvmatch.oneway.search import MAX_POSES

_BASIS = Path("oneway.npz")


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option(
    "-o", "--output", type=FILE, help=f"The file to write. By default {_BASIS}, or a numbered name if that exists."
)
@click.option(
    "--poses", type=click.IntRange(1, MAX_POSES), default=POSE_COUNT, help="Coarse poses; search time grows with them."
)
@click.option("--overwrite", is_flag=True, help="Replace an existing file.")
def oneway(folder: Path, output: Path | None, poses: int, overwrite: bool) -> None:
    """Learn a one-way basis from the images in FOLDER."""
    if output and output.exists() and not overwrite:
        raise error(f"{output} exists; choose another name, or replace it with --overwrite")
    start, paths = time.perf_counter(), list_images(folder)
    base = OneWayDescriptorBase(poses)
    with tqdm(paths, desc="patches", unit="image") as progress:
        base.generatePCA(progress)
    output = output or (_BASIS if overwrite else unused_names(_BASIS)[0])
    base.save(output)
    click.echo(f"Learned {poses} poses from {len(paths)} images in {time.perf_counter() - start:.1f} s; wrote {output}")
