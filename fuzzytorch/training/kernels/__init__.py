"""Numba kernels for the steps that train a projection classifier on the CPU."""
