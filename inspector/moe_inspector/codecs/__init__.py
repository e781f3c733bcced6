"""Quantized weights: their elements, packings, encoding and decoding."""
