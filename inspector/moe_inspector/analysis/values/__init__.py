"""Checks of the scales' values."""
