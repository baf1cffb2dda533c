"""`cvmatch train cnn` and `cvmatch train deepcd`."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click
import yaml

from cvmatch.cli.options import device_option
from cvmatch.core.errors import error, require_extra
from cvmatch.evaluation.tables import format_table
from cvmatch.training.recipe import Recipe, read_recipe


def training_command(
    kind: str,
    user: str,
    recipes: tuple[str, ...],
    record: type[Recipe] = Recipe,
    trainer: str = "cvmatch.training.trainer:Trainer",
    suffix: str = ".onnx",
) -> click.Command:
    """`trainer` is named, not imported, as it needs torch."""
    summary = f"Train a network for cvmatch.{user}(model=...).\n\nIMAGES is a folder of photographs or of UBC patches."

    @click.command(kind, help=summary)
    @click.argument("images", type=click.Path(path_type=Path))
    @click.option("-o", "--output", type=click.Path(path_type=Path), required=True, help=f"The {suffix} file to write.")
    @click.option("--recipe", default=recipes[0], help=f"A YAML file, or a shipped recipe: {', '.join(recipes)}.")
    @click.option(
        "--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change the recipe: training.steps=5000."
    )
    @click.option("--teacher", type=click.Path(path_type=Path), help="ALIKED's weights, for the network to learn from.")
    @device_option
    @click.option("--resume", is_flag=True, help="Carry on from the checkpoint, if there is one.")
    @click.option("--overwrite", is_flag=True, help="Replace an existing model when the run has finished.")
    @click.option("--checkpoint-every", default=60.0, metavar="SECONDS", help="The most work that a crash can lose.")
    @click.option("--terms", default="not stated", help="Where the images come from and their licence, for the card.")
    @click.option("-q", "--quiet", is_flag=True, help="Show no progress bars.")
    def command(images: Path, output: Path, recipe: str, changes: tuple[str, ...], quiet: bool, **options: Any) -> None:
        chosen = read_recipe(recipe, kind, dict(map(_parse_change, changes)), record)
        require_extra("torch", "training", "torch", "onnx")
        from cvmatch.training.run import train

        card = train(chosen, images, output, progress=not quiet, trainer_type=resolve_name(trainer), **options)
        click.echo(format_table([{"on held-apart data": name} | row for name, row in card["validation"].items()]))
        click.echo(f"Wrote {output} and its card. Use it as cvmatch.{user}.create(model={str(output)!r}).")

    return command


def _parse_change(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    try:
        if equals:
            return key.strip(), yaml.safe_load(value)
    except (ValueError, yaml.YAMLError):
        pass
    raise error(f"--set takes KEY=VALUE with a YAML value, such as training.steps=5000, not {text}")


cnn = training_command(
    "cnn", "CNN", ("fast", "fast-base", "fast-upright", "accurate", "accurate-base", "accurate-upright", "unsupervised")
)
deepcd = training_command("deepcd", "DeepCD", ("deepcd",))
