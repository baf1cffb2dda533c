"""Following targets and points through video."""
