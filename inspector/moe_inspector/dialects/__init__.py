"""What a config declares, and how tensors hold it."""
