"""The whitespace-separated tables of numbers that published data sets use."""

from pathlib import Path

import numpy as np

from cvmatch.core.errors import error
from cvmatch.core.files import read_text


def read_numbers(path: Path, expected: str, dtype: type = np.float64) -> np.ndarray:
    """A row for each line that is not blank. `expected` tells the user what the file should have held."""
    lines = read_text(path).strip().splitlines()
    try:
        if lines:
            return np.loadtxt(lines, dtype, comments=None, ndmin=2)
    except ValueError:
        pass
    raise error(f"{path} must hold {expected}")
