"""Homographies, polygons, cameras and the scale space."""
