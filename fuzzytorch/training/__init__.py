"""Objectives, the plain training loop, held-out splits, calibration and metrics."""
