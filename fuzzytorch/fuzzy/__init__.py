"""Fuzzy vectors: membership layers, matching by direction cosine, and projection."""

from fuzzytorch.fuzzy.fuzzifier import Fuzzifier
from fuzzytorch.fuzzy.placement import SHAPES
from fuzzytorch.fuzzy.projection import FuzzyProjection, Projection, direction_cosine
from fuzzytorch.fuzzy.sets import (
    Categories,
    FuzzySet,
    Partition,
    bell,
    custom,
    gaussian,
    gaussian2,
    pi_shape,
    s_shape,
    sigmoid,
    trapezoid,
    triangle,
    z_shape,
)

__all__ = [
    "SHAPES",
    "Categories",
    "Fuzzifier",
    "FuzzyProjection",
    "FuzzySet",
    "Partition",
    "Projection",
    "bell",
    "custom",
    "direction_cosine",
    "gaussian",
    "gaussian2",
    "pi_shape",
    "s_shape",
    "sigmoid",
    "trapezoid",
    "triangle",
    "z_shape",
]
