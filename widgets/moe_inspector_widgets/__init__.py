"""Jupyter widgets for moe-inspector."""
