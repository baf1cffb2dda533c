"""Features and matches for other tools' pipelines."""
