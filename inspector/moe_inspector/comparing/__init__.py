"""What changed from one checkpoint to another."""
