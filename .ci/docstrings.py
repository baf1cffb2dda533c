"""Prepares the docstrings, which are written to be read in `help`, for the manual's site."""

import re
from typing import Any

import griffe

SHARED_ENTRY = re.compile(r"^    [*\w]+(?:, [*\w]+)+:", re.MULTILINE)
EXAMPLE = re.compile(r"^Example:\n((?:    .*\n?|\n)+)", re.MULTILINE)


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            # In "left, right: The views", griffe would take what follows the first space for a type.
            text = SHARED_ENTRY.sub(lambda names: names[0].replace(", ", ",\N{NO-BREAK SPACE}"), obj.docstring.value)
            obj.docstring.value = EXAMPLE.sub(
                lambda found: f"Example:\n    ```python\n{found[1].rstrip()}\n    ```\n\n", text
            )
