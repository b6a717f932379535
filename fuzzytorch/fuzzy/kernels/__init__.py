"""Fused membership and projection: one set of formulas, run by torch, Numba or Triton."""
