"""A source, a family and a dialect, joined into a Checkpoint."""
