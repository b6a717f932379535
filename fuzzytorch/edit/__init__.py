"""Edit distance with unit, weighted, attributed and learned costs."""

from fuzzytorch.edit.alignment import Alignment, Edit, align, counts
from fuzzytorch.edit.costs import Costs
from fuzzytorch.edit.distances import cdist, paired, topk, within
from fuzzytorch.edit.encoding import Attributed, Encoded, encode
from fuzzytorch.edit.module import EditDistance

__all__ = [
    "Alignment",
    "Attributed",
    "Costs",
    "Edit",
    "EditDistance",
    "Encoded",
    "align",
    "cdist",
    "counts",
    "encode",
    "paired",
    "topk",
    "within",
]
