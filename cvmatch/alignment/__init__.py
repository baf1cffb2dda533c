"""Aligning patches of two images to a fraction of a pixel."""
