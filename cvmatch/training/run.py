"""A whole training run: from a recipe and a folder to a model file and its card."""

# ruff: noqa: E402
from cvmatch.core.errors import require_extra

require_extra("torch", "training", "torch", "onnx")

import time
from pathlib import Path
from typing import Any, TypedDict

import torch
import yaml
from tqdm import tqdm

from cvmatch import __version__
from cvmatch.core.checks import as_float
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, as_path, replacing, write_bytes
from cvmatch.core.types import Device
from cvmatch.gpu.devices import torch_device
from cvmatch.nets.runtime import find_model
from cvmatch.training.checkpoint import load_checkpoint, save_checkpoint
from cvmatch.training.recipe import Recipe, shipped_recipes
from cvmatch.training.sources import Source
from cvmatch.training.teacher import WIDTH, Teacher
from cvmatch.training.trainer import Trainer
from cvmatch.training.validation import Scores

_REPORT_EVERY = 1.0  # seconds; reading the loss makes the host wait for the GPU


class Card(TypedDict):
    """What a model was made from, and how it does on images that were held apart. See docs/reference/formats.md."""

    made_by: str
    device: str
    checksum: str
    learned_from: dict[str, str]
    data: dict[str, str | int]
    validation: dict[str, Scores]
    recipe: dict[str, Any]


def train(
    recipe: Recipe,
    images: StrPath,
    output: StrPath,
    *,
    teacher: StrPath | None = None,
    device: Device = "cpu",
    resume: bool = False,
    overwrite: bool = False,
    checkpoint_every: float = 60.0,
    terms: str = "not stated",
    progress: bool = False,
    trainer_type: type[Trainer] = Trainer,
) -> Card:
    """Train a model, write it with its card beside it, and return the card.

    Args:
        recipe: From `read_recipe`.
        images: A folder of photographs, or of UBC patches.
        output: The model file to write. It is not touched until the run ends.
        teacher: A file with ALIKED's weights, whose descriptors the network learns to imitate.
        device: "cpu" or "cuda".
        resume: Carry on from the checkpoint beside `output`, if there is one.
        overwrite: Replace `output` if it exists.
        checkpoint_every: Seconds between saves of the run's state and of the model so far. Both are removed at the end.
        terms: Where the images come from and their licence, for the card.
        progress: Show progress bars.
        trainer_type: For a kind of model that has a trainer of its own.
    """
    if not isinstance(recipe, Recipe):
        raise error(f"recipe must come from read_recipe, and not be a {type(recipe).__name__}")
    output, where = as_path(output, "output"), torch_device(device)
    checkpoint_every = as_float(checkpoint_every, "checkpoint_every")
    checkpoint, partial, card_path = _companions(output, trainer_type.suffix, resume, overwrite)
    source = Source(images)
    recipe = source.adapt(recipe)
    trainer, label, learned_from = trainer_type(recipe, where), None, {}
    trainer.shows_progress = progress
    if recipe.start:
        start = find_model(recipe.start, None, shipped_recipes(), name="start")
        trainer.network.start_from(start)
        learned_from["first weights"] = f"those of the model with checksum {start.checksum.decode()}"
    if teacher is not None:
        _check_teachable(recipe, source)
        labeller = Teacher(teacher, where)
        label, learned_from["teacher"] = labeller.label, labeller.credit
    identity = recipe.as_dict() | {"images": source.fingerprint()} | learned_from
    done = load_checkpoint(checkpoint, trainer, identity, recipe) if resume and checkpoint.exists() else 0
    pairs, held_apart = source.pairs(recipe, progress, label)

    saved = reported = time.monotonic()
    with tqdm(total=recipe.training.steps, initial=done, desc="training", unit="step", disable=not progress) as bar:
        for step, loss in trainer.run(pairs, done):
            bar.update()
            if (now := time.monotonic()) >= reported + _REPORT_EVERY:
                bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
                reported = now
            if now >= saved + checkpoint_every or step == recipe.training.steps:
                model = trainer.export()  # first, as it refuses weights that have diverged
                save_checkpoint(checkpoint, trainer, step, identity)
                write_bytes(partial, model.content)
                saved = now

    model = trainer.export()
    card: Card = {
        "made_by": f"cvmatch {__version__}, torch {torch.__version__}",
        "device": torch.cuda.get_device_name(where) if where.type == "cuda" else "CPU",
        "checksum": model.checksum.decode(),
        "learned_from": learned_from,
        "data": {
            "terms": terms,
            "layout": "UBC patches" if source.is_ubc else "photographs",
            "files": len(source.paths),
            "training_pairs": len(pairs.pairs),
            "validation_pairs": len(held_apart.pairs),
        },
        "validation": trainer.validate(model, held_apart),
        "recipe": recipe.as_dict(),
    }
    write_bytes(output, model.content)
    write_bytes(card_path, yaml.safe_dump(card, sort_keys=False, default_flow_style=None, width=116).encode())
    checkpoint.unlink(missing_ok=True)
    partial.unlink(missing_ok=True)
    return card


def _check_teachable(recipe: Recipe, source: Source) -> None:
    if source.is_ubc or recipe.supervision != "correspondences" or recipe.kind not in ("cnn", "deepcd"):
        raise error("a teacher labels scenes that are rendered from photographs, for a cnn or a deepcd")
    if not round(recipe.scenes.count * recipe.scenes.upright) or not recipe.teacher.share:
        raise error("a teacher labels upright scenes, and it has none; raise scenes.upright or teacher.share")
    if recipe.network.width != WIDTH:
        raise error(f"to imitate a teacher, the network must end in {WIDTH} values, not {recipe.network.width}")


def _companions(output: Path, suffix: str, resume: bool, overwrite: bool) -> tuple[Path, Path, Path]:
    """Where the checkpoint, the unfinished model and the card go, once it is clear that no work will be lost."""
    if output.suffix.lower() != suffix or output.is_dir():
        raise error(f"output must be a file name that ends in {suffix}, not {output}")
    checkpoint, partial, card = (
        output.with_suffix(end) for end in (".checkpoint.npz", f".partial{suffix}", ".card.yaml")
    )
    if output.exists() and not overwrite:
        raise error(f"{output} exists; choose another name, or replace it with --overwrite")
    if checkpoint.exists() and not resume:
        raise error(f"{checkpoint} holds an unfinished run; carry on with --resume, or delete it")
    if not partial.exists():
        with replacing(partial) as draft:  # a folder that cannot be written should fail now, not after an hour
            draft.touch()
        partial.unlink()
    return checkpoint, partial, card
