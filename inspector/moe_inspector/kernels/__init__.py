"""Fused requant and TopK, each as a torch reference, a Numba kernel and a Triton kernel."""
