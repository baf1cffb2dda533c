"""`cvmatch train keypoints`."""

from pathlib import Path
from typing import Any

import click

from cvmatch.cli.options import FILE
from cvmatch.core.errors import error, require_extra
from cvmatch.evaluation.tables import format_table


@click.command()
@click.argument("images", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=FILE, required=True, help="The .npz file to write.")
@click.option("--teacher", type=FILE, help="ALIKED's weights. With them, it trains the network for upright=True.")
@click.option("--lasting", is_flag=True, help="With a teacher, train the network that tells which regions last.")
@click.option("--scenes", type=click.IntRange(1, 20_000), default=546, help="Scenes to render; each takes 1 MB.")
@click.option("--steps", type=click.IntRange(1), default=14_000, help="Steps of the optimiser.")
@click.option("--seed", type=click.IntRange(0, 2**32), default=0)
@click.option("--terms", default="not stated", help="Where the images come from and their licence, for the card.")
@click.option("--overwrite", is_flag=True, help="Replace an existing file.")
@click.option("-q", "--quiet", is_flag=True, help="Show no progress bars.")
def keypoints(
    images: Path, output: Path, teacher: Path | None, lasting: bool, overwrite: bool, quiet: bool, **settings: Any
) -> None:
    """Train a network of the built-in detector on the photographs in IMAGES."""
    if output.suffix.lower() != ".npz":
        raise error(f"output must be a file name that ends in .npz, not {output}")
    if output.exists() and not overwrite:
        raise error(f"{output} exists; choose another name, or replace it with --overwrite")
    if lasting and teacher is None:
        raise error("--lasting learns from a teacher; give ALIKED's weights with --teacher")
    require_extra("torch", "training", "torch", "onnx")
    from cvmatch.training.image_network import Lessons
    from cvmatch.training.keypoints import train_keypoints
    from cvmatch.training.lasting import train_lasting
    from cvmatch.training.upright_keypoints import train_upright_keypoints

    if teacher is None:
        card = train_keypoints(images, output, progress=not quiet, **settings)
    else:
        train = train_lasting if lasting else train_upright_keypoints
        card = train(output, Lessons(images, teacher, progress=not quiet, **settings))
    click.echo(format_table([{"on held-apart data": name} | row for name, row in card["validation"].items()]))
    click.echo(f"Wrote {output} and its card.")
