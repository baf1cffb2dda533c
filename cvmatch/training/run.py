"""A whole training run: from a recipe and a folder to a model file and its card."""

# ruff: noqa: E402
from cvmatch.core.errors import require_extra

require_extra("torch", "training", "torch", "onnx")

import time
from pathlib import Path
from typing import Any

import torch
import yaml
from tqdm import tqdm

from cvmatch import __version__
from cvmatch.core.checks import as_float
from cvmatch.core.errors import error
from cvmatch.core.files import StrPath, as_path, replacing, write_bytes
from cvmatch.gpu.devices import torch_device
from cvmatch.training.checkpoint import load_checkpoint, save_checkpoint
from cvmatch.training.recipe import Recipe
from cvmatch.training.sources import Source
from cvmatch.training.trainer import Trainer

_REPORT_EVERY = 1.0  # seconds; reading the loss makes the host wait for the GPU


def train(
    recipe: Recipe,
    images: StrPath,
    output: StrPath,
    *,
    device: str | torch.device = "cpu",
    resume: bool = False,
    overwrite: bool = False,
    checkpoint_every: float = 60.0,
    terms: str = "not stated",
    progress: bool = False,
    trainer_type: type[Trainer] = Trainer,
) -> dict[str, Any]:
    """Write the model to `output` and its card beside it, and return the card.

    Until the run ends, `output` is not touched. Every `checkpoint_every` seconds, the run's state and the model so
    far are saved beside it; both are removed at the end.
    """
    output, device = as_path(output, "output"), torch_device(device)
    checkpoint_every = as_float(checkpoint_every, "checkpoint_every")
    checkpoint, partial, card_path = _companions(output, trainer_type.suffix, resume, overwrite)
    source = Source(images)
    recipe = source.adapt(recipe)
    identity = recipe.as_dict() | {"images": source.fingerprint()}
    trainer = trainer_type(recipe, device)
    trainer.shows_progress = progress
    done = load_checkpoint(checkpoint, trainer, identity) if resume and checkpoint.exists() else 0
    pairs, held_apart = source.pairs(recipe, progress)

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
    card = {
        "made_by": f"cvmatch {__version__}, torch {torch.__version__}",
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU",
        "checksum": model.checksum.decode(),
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
