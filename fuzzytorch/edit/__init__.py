"""Edit distance with unit, weighted, attributed and learned costs."""

from typing import TYPE_CHECKING

from fuzzytorch.lazy import load_on_use

if TYPE_CHECKING:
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

# So that `fuzzytorch search` can use the kernels without loading torch.
__getattr__, __dir__ = load_on_use(
    globals(),
    {
        "alignment": "Alignment Edit align counts",
        "costs": "Costs",
        "distances": "cdist paired topk within",
        "encoding": "Attributed Encoded",
        "module": "EditDistance",
        "reading": "encode",
        "shapes": "segment_costs segments_from_chain segments_from_points slope_symbols",
        "soft": "CostTensors soft_paired",
        "soft_module": "SoftEditDistance",
    },
)
