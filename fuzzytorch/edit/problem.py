"""One call's checked arguments, and the rules of precision that every back end follows."""

from __future__ import annotations

import math
from copy import copy
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fuzzytorch.backend.choice import Backend, Device, resolve_device
from fuzzytorch.edit.both_sides import encode_both
from fuzzytorch.edit.costs import as_costs
from fuzzytorch.edit.encoding import Encoded, numbered
from fuzzytorch.edit.pricing import Prices, price

if TYPE_CHECKING:
    import torch

Normalize = bool | Literal["max", "sum"]

PLAIN, BY_LONGER, BY_SUM = range(3)
_NORMALISATIONS = {False: PLAIN, True: BY_LONGER, "max": BY_LONGER, "sum": BY_SUM}
_REAL_TYPES = {"torch.float32": np.float32, "torch.float64": np.float64}
LONGEST_IN_FLOAT32 = 4096  # both lengths together


def normalisation_of(normalize: Normalize) -> int:
    if not isinstance(normalize, bool | str | np.bool_) or normalize not in _NORMALISATIONS:
        raise ValueError(f"normalize must be False, True, 'max' or 'sum', not {normalize!r}")
    return _NORMALISATIONS[normalize]


def divisors(normalisation: int, a_lengths: Any, b_lengths: Any, device: torch.device) -> Any:
    import torch

    if normalisation == PLAIN:
        return 1
    a, b = (torch.as_tensor(lengths, device=device) for lengths in (a_lengths, b_lengths))
    return (torch.maximum(a, b) if normalisation == BY_LONGER else a + b).clamp(min=1)


def check_pairs(a: Encoded, b: Encoded) -> None:
    if len(a) != len(b):
        raise ValueError(f"pairs need as many of each, not {len(a):,} and {len(b):,}")


def _was_float32(number: float) -> bool:
    """Such as 0.699999988079071, which nobody typed."""
    return number < 1e38 and float(single := np.float32(number)) == number != float(str(single))


def _off_cpu(side: Encoded) -> torch.device | None:
    return side.device if side.device and side.device.type != "cpu" else None


class Problem:
    def __init__(
        self,
        a: Any,
        b: Any,
        paired: bool = False,
        keeps_symbols: bool = False,
        /,
        costs: Any = None,
        device: Device = "auto",
        normalize: Normalize = False,
        cutoff: float | None = None,
        dtype: torch.dtype | None = None,
        backend: Backend = "auto",
        **unknown: Any,
    ) -> None:
        """Unless it `keeps_symbols`, the sides may come to hold stand-ins for them."""
        if unknown:
            raise TypeError(
                f"unknown keyword {next(iter(unknown))!r}; "
                "edit distance takes costs, normalize, cutoff, device, dtype and backend"
            )
        self.normalisation = normalisation_of(normalize)
        if cutoff is not None and not (isinstance(cutoff, Real) and float(cutoff) >= 0):
            raise ValueError(
                f"a cutoff or radius must be a number that is not negative, not {cutoff!r}"
            )
        if dtype is not None and repr(dtype) not in _REAL_TYPES:
            raise ValueError(f"dtype must be None, torch.float32 or torch.float64, not {dtype!r}")
        given = as_costs(costs)
        whole, denominator = given.as_whole()
        self.device = device if device in ("auto", "cpu") else resolve_device(device)
        self.backend, asked = backend, _REAL_TYPES.get(repr(dtype))
        alike = paired or whole.counting is not None
        self.a, self.b = encode_both(a, b, paired, alike, not (keeps_symbols or given.symbols))
        if paired:
            check_pairs(self.a, self.b)
        self.prepared = self.a is a, self.b is b  # then what is worked out for it may serve again
        self.home = _off_cpu(self.a) or _off_cpu(self.b)  # where results go
        attributed, span = bool(self.a.periods or self.b.periods), self.a.longest + self.b.longest
        # Kernels add up `costs`, and their totals are then divided.
        costs, self.denominator = (given, 1) if attributed else (whole, denominator)
        self.costs = costs
        self.unit = None if attributed else costs.uniform
        self.counting = None if attributed else costs.counting
        self.exact = costs.integral and not attributed
        self.integral = self.exact and self.denominator == 1
        total = float(costs.values[-1]) * span if self.exact else math.inf
        self.largest = total / self.denominator
        if self.exact and total >= 2**53:
            raise ValueError(
                f"integer costs up to {costs.values[-1]:g} could pass 2^53 in total; scale them down"
            )
        rounds = not self.integral and not self.unit and span > LONGEST_IN_FLOAT32
        single = asked is not np.float64 and not rounds and (self.exact or costs.fit_float32)
        precision = np.float32 if single else np.float64
        self.working = (np.float32 if total < 2**24 else np.float64) if self.exact else precision
        if self.integral and not normalize and dtype is None:
            self.result: Any = np.int32 if self.largest < 2**31 - 1 else np.int64
        else:
            self.result = asked or precision
        if rounds and asked is None and cutoff is not None and _was_float32(float(cutoff)):
            precision, span = np.float32, LONGEST_IN_FLOAT32  # it may be a shorter job's distance
        # Inclusive, to the rounding that a sum along an alignment can gather.
        roundings = 16 + (0 if self.exact or self.unit else span)
        rounding = 0 if self.integral else roundings * np.finfo(precision).eps / 2
        self.limit = math.inf if cutoff is None else float(cutoff) * (1 + float(rounding))
        if self.result is np.float32 and self.limit < 1e38:
            self.limit = float(np.float32(self.limit))

    def between(self, a: Encoded, b: Encoded) -> Problem:
        """Some of these sequences, under the rules of the whole."""
        part = copy(self)
        part.a, part.b = a, b
        part.prepared = self.prepared[0] and a is self.a, self.prepared[1] and b is self.b
        vars(part).pop("prices", None)
        return part

    @property
    def dtype(self) -> torch.dtype:
        import torch

        return getattr(torch, self.result.__name__)

    @property
    def is_on_cuda(self) -> bool:
        return self.home is not None and self.home.type == "cuda"

    @cached_property
    def prices(self) -> Prices:
        return price(numbered(self.a), numbered(self.b), self.costs, self.working)

    @property
    def counts_are_final(self) -> bool:
        """Whether what the CPU kernels count needs no scaling, normalising or marking."""
        scaled = self.counting is not None and self.counting.cost != 1
        return not (
            self.normalisation or scaled or self.denominator > 1 or self.limit < self.largest
        )

    @property
    def bounds(self) -> tuple[int, float]:
        """More edits than these are surely past the cutoff: in any pair, and for each symbol of one side."""
        span = self.a.longest + self.b.longest
        divisor = (1, max(self.a.longest, self.b.longest), span)[self.normalisation]
        edits = self.limit / self.counting.cost * self.denominator * (1 + 1e-6)  # type: ignore[union-attr]
        # The other side can be longer only by as many symbols as there are edits.
        share = edits / (1 - edits) if self.normalisation and edits < 1 else math.inf
        most = int(min(edits * divisor, span)) if span else 0
        return most, share * (2 if self.normalisation == BY_SUM else 1)

    @property
    def beyond(self) -> float:
        """What stands for a distance past the cutoff."""
        return (
            math.inf
            if issubclass(self.result, np.floating)
            else math.floor(min(self.limit, self.largest)) + 1
        )
