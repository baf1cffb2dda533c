"""Checks of arguments, errors, settings and stored files."""
