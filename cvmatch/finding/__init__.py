"""Finding a flat picture in a scene."""
