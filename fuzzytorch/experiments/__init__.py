"""Hydra configs and Lightning loops. Nothing below this folder imports either."""
