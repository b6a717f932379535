"""Hydra configuration groups, installed as fuzzytorch.conf."""
