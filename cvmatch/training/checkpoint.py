"""A training run's state on disk, as plain arrays."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from cvmatch.core.errors import error
from cvmatch.core.files import load_arrays, save_arrays
from cvmatch.core.records import parse
from cvmatch.training.recipe import Recipe

_KIND, _VERSION = "network checkpoint", 1


def save_checkpoint(path: Path, state: nn.Module, step: int, identity: dict[str, Any]) -> None:
    """`identity` is whatever must not change between a run and its resumption."""
    arrays = {name: tensor.cpu().numpy() for name, tensor in state.state_dict().items()}
    save_arrays(path, _KIND, _VERSION, arrays | {"step": np.array(step), "identity": np.array(json.dumps(identity))})


def load_checkpoint(path: Path, state: nn.Module, identity: dict[str, Any], recipe: Recipe) -> int:
    """Restore `state` and return the number of steps done."""
    arrays = load_arrays(path, _KIND, _VERSION)
    stored = json.loads(str(arrays["identity"]))
    # An earlier release's recipe lacks the keys that came later, whose defaults do what it did.
    stored |= parse(type(recipe), {key: stored[key] for key in stored.keys() & vars(recipe).keys()}).as_dict()
    stored, wanted = json.loads(json.dumps([stored, identity]))
    if changed := [key for key in wanted | stored if stored.get(key) != wanted.get(key)]:
        raise error(f"{path} is of a run that differs from this one in: {', '.join(changed)}")
    state.load_state_dict({name: torch.from_numpy(arrays[name]) for name in state.state_dict()})
    return int(arrays["step"])
