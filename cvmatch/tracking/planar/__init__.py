"""Following a flat target through video."""
