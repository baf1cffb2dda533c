"""Frozen dataclasses read from YAML or JSON, so that a misspelt key or a value out of range is named."""

import dataclasses
import difflib
import sys
from typing import Any, TypeVar

from cvmatch.core.checks import as_choice, as_flag, as_float, as_int
from cvmatch.core.errors import error

Record = TypeVar("Record")
REQUIRED: Any = dataclasses.MISSING


def whole(default: int, low: int, high: int) -> Any:
    return _field(default, lambda value, name: as_int(value, name, low, high))


def number(default: float, low: float, high: float = sys.float_info.max) -> Any:
    def check(value: Any, name: str) -> float:
        try:
            value = float(value) if isinstance(value, str) else value  # YAML 1.1 takes 1e-3 for a word
        except ValueError:
            raise error(f"{name} must be a number, not {value!r}") from None
        return as_float(value, name, low, high)

    return _field(default, check)


def numbers(low: float, high: float, most: int) -> Any:
    """A list, empty by default."""

    def check(value: Any, name: str) -> tuple[float, ...]:
        if not isinstance(value, list | tuple) or len(value) > most:
            raise error(f"{name} must be a list of up to {most} numbers")
        return tuple(as_float(entry, f"{name}[{position}]", low, high) for position, entry in enumerate(value))

    return _field((), check)


def text() -> Any:
    """Empty by default."""

    def check(value: Any, name: str) -> str:
        if not isinstance(value, str):
            raise error(f"{name} must be text, not {value!r}")
        return value

    return _field("", check)


def flag(default: bool) -> Any:
    return _field(default, as_flag)


def choice(*options: str) -> Any:
    """The first option is the default."""
    return _field(options[0], lambda value, name: as_choice(value, name, options))


def section(kind: type, required: bool = False) -> Any:
    return _field(REQUIRED if required else kind(), lambda value, name: parse(kind, value, name))


def sections(kind: type, most: int) -> Any:
    def check(value: Any, name: str) -> tuple[Any, ...]:
        if not isinstance(value, list | tuple) or not 1 <= len(value) <= most:
            raise error(f"{name} must be a list of 1 to {most} entries")
        return tuple(parse(kind, entry, f"{name}[{position}]") for position, entry in enumerate(value))

    return _field(REQUIRED, check)


def parse(kind: type[Record], value: Any, name: str = "") -> Record:
    """A dataclass whose fields were all made by this module, from a mapping. `name` is its place in the file."""
    fields = {field.name: field for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    prefix = f"{name}." if name else ""
    if not isinstance(value, dict):
        raise error(f"{name or 'it'} must be a mapping with keys among {', '.join(fields)}")
    for key in value:
        if key not in fields:
            close = difflib.get_close_matches(str(key), fields, 1)
            advice = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(fields)}"
            raise error(f"{prefix}{key} is not a known key; {advice}")
    for key, field in fields.items():
        if key not in value and field.default is REQUIRED:
            raise error(f"{prefix}{key} is missing")
    return kind(**{key: fields[key].metadata["check"](entry, prefix + key) for key, entry in value.items()})


def _field(default: Any, check: Any) -> Any:
    return dataclasses.field(default=default, kw_only=True, metadata={"check": check})
