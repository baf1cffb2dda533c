"""Patch networks: their architectures, model files and runners."""
