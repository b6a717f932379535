"""Edit distance as a torch module."""

from typing import Any

from torch import Tensor, nn

from fuzzytorch.backend.choice import Device
from fuzzytorch.edit.costs import as_costs
from fuzzytorch.edit.distances import cdist, paired
from fuzzytorch.edit.problem import Normalize


class EditDistance(nn.Module):
    """`paired` with its options fixed, or `cdist` if `all_pairs`. It has no gradient.

    >>> EditDistance(normalize=True)(["tone"], ["stone"])
    tensor([0.2000])
    """

    def __init__(
        self,
        costs: Any = None,
        *,
        normalize: Normalize = False,
        cutoff: float | None = None,
        all_pairs: bool = False,
        device: Device = "auto",
    ) -> None:
        super().__init__()
        self.all_pairs = all_pairs
        self.options: dict[str, Any] = {
            "costs": as_costs(costs),
            "normalize": normalize,
            "cutoff": cutoff,
            "device": device,
        }

    def forward(self, a: Any, b: Any, a_lengths: Any = None, b_lengths: Any = None) -> Tensor:
        sides = (
            s if lengths is None else (s, lengths)
            for s, lengths in ((a, a_lengths), (b, b_lengths))
        )
        return (cdist if self.all_pairs else paired)(*sides, **self.options)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.options.items())
