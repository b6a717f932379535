"""Edit distance with unit, weighted, attributed and learned costs."""

from fuzzytorch.edit.alignment import Alignment, Edit, align, counts
from fuzzytorch.edit.costs import Costs
from fuzzytorch.edit.distances import cdist, paired, topk, within
from fuzzytorch.edit.encoding import Attributed, Encoded
from fuzzytorch.edit.module import EditDistance
from fuzzytorch.edit.reading import encode
from fuzzytorch.edit.shapes import (
    segment_costs,
    segments_from_chain,
    segments_from_points,
    slope_symbols,
)
from fuzzytorch.edit.soft import CostTensors, soft_paired
from fuzzytorch.edit.soft_module import SoftEditDistance

__all__ = [
    "Alignment",
    "Attributed",
    "CostTensors",
    "Costs",
    "Edit",
    "EditDistance",
    "Encoded",
    "SoftEditDistance",
    "align",
    "cdist",
    "counts",
    "encode",
    "paired",
    "segment_costs",
    "segments_from_chain",
    "segments_from_points",
    "slope_symbols",
    "soft_paired",
    "topk",
    "within",
]
