"""Numba compiles a routine again for every integer constant that it is called with, unless that is made `plain`."""

from collections.abc import Callable
from typing import cast

import numpy as np

plain = cast(Callable[[int], int], np.int64)
