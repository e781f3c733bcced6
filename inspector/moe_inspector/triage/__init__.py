"""From a pasted log to its cause."""
