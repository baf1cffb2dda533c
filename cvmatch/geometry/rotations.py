"""Rotations of the plane."""

import numpy as np


def rotations(radians: np.ndarray | float) -> np.ndarray:
    """A 2 x 2 matrix for each angle, turning clockwise on screen."""
    cos, sin = np.cos(radians), np.sin(radians)
    return np.stack([cos, -sin, sin, cos], axis=-1).reshape(*np.shape(radians), 2, 2)
