"""A recipe: all that decides what a training run makes, bar the images. docs/reference/recipes.md has the keys."""

# The fields are made by core/records.py, and their defaults are frozen.
# ruff: noqa: RUF009

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import yaml

from cvmatch.core.errors import error
from cvmatch.core.files import MODELS, StrPath, read_text
from cvmatch.core.records import choice, flag, number, parse, section, text, whole
from cvmatch.nets.architecture import LEADING, Architecture

_SUFFIX = ".recipe.yaml"


@dataclass(frozen=True)
class Scenes:
    count: int = whole(1200, 1, 100_000)
    views: int = whole(6, 2, 16)
    tilt: float = number(2.0, 1, 4)
    zoom: float = number(2.5, 1, 6)
    parallax: float = number(0.5, 0, 1)
    harsh: float = number(0.0, 0, 1)
    upright: float = number(0.0, 0, 1)
    sift: float = number(1.0, 0, 1)
    max_shift: float = number(2.5, 0.1, 10)
    max_turn: float = number(45.0, 1, 180)
    max_zoom: float = number(1.6, 1.05, 4)


@dataclass(frozen=True)
class Surrogates:
    classes: int = whole(16_000, 16, 200_000)
    samples: int = whole(128, 2, 1024)
    shift: float = number(0.3, 0, 4)
    turn: float = number(20.0, 0, 180)
    zoom: float = number(1.4, 1, 4)
    tilt: float = number(1.6, 1, 4)
    hidden: int = whole(512, 0, 8192)


@dataclass(frozen=True)
class Training:
    steps: int = whole(20_000, 1, 100_000_000)
    batch: int = whole(1024, 8, 16_384)
    scenes_per_batch: int = whole(4, 1, 16_384)
    learning_rate: float = number(0.01, 1e-6, 1)
    weight_decay: float = number(0.02, 0, 1)
    loss: str = choice("softplus", "softpn")
    margin: float = number(0.2, 0, 2)
    softness: float = number(0.1, 0.001, 10)
    temperature: float = number(0.03, 0.001, 10)
    rounded: float = number(0.05, 0, 1)


@dataclass(frozen=True)
class Teaching:
    share: float = number(0.5, 0, 1)
    weight: float = number(2.0, 0, 1000)


@dataclass(frozen=True)
class DeepCDLoss:
    fused: float = number(5.0, 0, 100)
    binary: float = number(1.0, 0, 100)
    compact: float = number(1.0, 0, 100)
    steepness: float = number(6.0, 1, 1000)
    modulation: bool = flag(True)
    modulation_rate: float = number(1e-3, 0, 1)


@dataclass(frozen=True)
class Recipe:
    """Made by `read_recipe`. Its fields are the sections and keys of a recipe file."""

    kind: str = choice("cnn", "deepcd")
    supervision: str = choice("correspondences", "surrogates")
    seed: int = whole(0, 0, 2**31 - 2)
    start: str = text()
    network: Architecture = section(Architecture, required=True)
    training: Training = section(Training)
    scenes: Scenes = section(Scenes)
    teacher: Teaching = section(Teaching)
    surrogates: Surrogates = section(Surrogates)
    deepcd: DeepCDLoss = section(DeepCDLoss)

    def __post_init__(self) -> None:
        if self.kind == "deepcd" and self.network.width != LEADING:
            raise error(f"DeepCD's network must end in {LEADING} values, not {self.network.width}")
        if self.kind == "deepcd" and self.supervision == "surrogates":
            raise error("supervision: surrogates trains a cnn, not a deepcd")

    def as_dict(self) -> dict[str, Any]:
        """With every default filled in, and without the sections that do not apply."""
        applies = {"surrogates": self.supervision == "surrogates", "deepcd": self.kind == "deepcd"}
        applies["teacher"] = self.scenes.upright > 0
        return {key: value for key, value in asdict(self).items() if applies.get(key, True)}


def shipped_recipes() -> list[str]:
    return sorted(path.name.removesuffix(_SUFFIX) for path in MODELS.glob(f"*{_SUFFIX}"))


def read_recipe(
    source: StrPath, kind: str, changes: Mapping[str, object] | None = None, record: type[Recipe] = Recipe
) -> Recipe:
    """Read and check a recipe.

    Args:
        source: A shipped recipe's name, or a YAML file.
        kind: "cnn" or "deepcd".
        changes: Values to replace, by dotted key, as in {"training.steps": 5000}.
        record: The class of the result, for a kind that has keys of its own.
    """
    try:
        written = read_text(MODELS / f"{source}{_SUFFIX}" if source in shipped_recipes() else source)
    except error as cause:
        raise error(f"{cause}; the shipped recipes are {', '.join(shipped_recipes())}") from None
    try:
        content = yaml.load(written, _Loader)
        if not isinstance(content, dict):
            raise error("it must be a mapping with at least the key network")
        if source in shipped_recipes() and any(key.startswith("network") for key in changes or {}):
            content.pop("start", None)  # those weights are of another network
        for key, value in (changes or {}).items():
            content = _changed(content, key.split("."), value)
        if content.get("kind", kind) != kind:
            raise error(f"its kind is {content['kind']!r}, and `cvmatch train {kind}` needs {kind!r}")
        return parse(record, {"kind": kind} | content)
    except (ValueError, yaml.YAMLError) as cause:  # ours, and PyYAML's for an impossible date
        raise error(f"recipe {source}: {' '.join(str(cause).split())}") from None


def _changed(mapping: Any, keys: list[str], value: Any) -> Any:
    if not keys:
        return value
    if not isinstance(mapping, dict):
        raise error(f"{keys[0]} cannot be set in {mapping!r}")
    return mapping | {keys[0]: _changed(mapping.get(keys[0], {}), keys[1:], value)}


class _Loader(yaml.SafeLoader):
    """PyYAML lets the last of two equal keys win, which would hide an edit to the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        if twice := next((key for key in keys if keys.count(key) > 1), None):
            raise error(f"{twice} is given twice")
        return super().construct_mapping(node, deep)
