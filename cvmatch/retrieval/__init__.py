"""Recognising a place or a picture among many stored images."""
