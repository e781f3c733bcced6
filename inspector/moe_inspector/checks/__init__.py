"""Rules that need no engine."""
