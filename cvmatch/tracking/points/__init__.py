"""Following points through video."""
