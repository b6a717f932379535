"""The membership layer: raw rows in, fuzzy vectors out."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from fuzzytorch.backend.choice import Backend, resolve_backend
from fuzzytorch.backend.memo import Memo, held
from fuzzytorch.backend.recording import needs_plain_torch
from fuzzytorch.backend.structure import Structured
from fuzzytorch.fuzzy.geometry import (
    Column,
    Geometry,
    build_geometry,
    columns_at,
    columns_of,
    set_table,
)
from fuzzytorch.fuzzy.kernels.fused import fused, learning_table
from fuzzytorch.fuzzy.kernels.layout import Layout, build_layout
from fuzzytorch.fuzzy.kernels.plain import plain
from fuzzytorch.fuzzy.placement import AUTO_SETS, as_column, by_column, place_columns
from fuzzytorch.fuzzy.sets import Categories, FuzzySet


class Fuzzifier(Structured):
    """Grades each column by its sets: (..., columns) -> (..., sets of all columns).

    `columns` lists each column's sets, used as written, or is a number of columns, whose `sets`
    sets of `shape` are then spread evenly over `span`. `from_data` places them by quantile.
    A missing value (NaN), or a code that is no category, has grade 0 in every set of its column.

    >>> from fuzzytorch.fuzzy import triangle
    >>> layer = Fuzzifier([[triangle(0, 0, 10), triangle(0, 10, 10)]])
    >>> layer(torch.tensor([[2.5], [torch.nan]])).detach()
    tensor([[0.7500, 0.2500],
            [0.0000, 0.0000]])
    >>> layer.set_names
    [('low', 'high')]
    """

    members: Tensor
    spans: Tensor
    frame: Tensor
    knot_steps: Tensor

    def __init__(
        self,
        columns: int | Sequence[Column | Sequence[FuzzySet]],
        sets: Any = AUTO_SETS,
        shape: Any = "gaussian",
        *,
        span: tuple[float, float] = (-2.0, 2.0),
        backend: Backend = "auto",
    ) -> None:
        super().__init__()
        if isinstance(columns, int | np.integer):
            if not span[0] < span[1]:
                raise ValueError(f"span must be (low, high), not {span}")
            counts = [
                AUTO_SETS if c == "auto" else c
                for c in by_column(sets, range(columns), "auto", "sets")
            ]
            columns = place_columns(np.tile(np.array(span)[:, None], columns), counts, shape)
        if not len(columns):
            raise ValueError("a Fuzzifier needs at least one column")
        self.built_with = [as_column(column) for column in columns]
        self.backend = backend
        geometry = build_geometry(self.built_with)
        layout = build_layout([_profiles(column) for column in self.built_with])
        for name, value in geometry._asdict().items():
            self.register_buffer(name, value.clone())
        self._built = geometry
        self.register_buffer("members", layout.members, persistent=False)
        self.register_buffer("spans", layout.spans, persistent=False)
        self.shifts = nn.Parameter(torch.zeros(geometry.knots.shape))
        self.stretches = nn.Parameter(torch.zeros(geometry.sizes.shape))
        self.in_features, self.out_features = len(self.built_with), layout.members.shape[1]
        self._built_layout = layout
        self._has_own_shape = any(callable(profile) for profile in layout.profiles)
        self._memo = Memo()

    @classmethod
    def from_data(
        cls,
        x: Any,
        sets: Any = "auto",
        shape: Any = "gaussian",
        *,
        weights: Any = None,
        backend: Backend = "auto",
    ) -> Self:
        """Place sets where the values of `x`, (rows, columns), lie.

        `sets` and `shape` take one choice, a list, or a mapping from column position. A column's
        `sets` is a count, "auto", a list of sets, or `Categories`.
        """
        device = x.device if isinstance(x, Tensor) else None
        x, weights = _as_array(x), None if weights is None else _as_array(weights)
        if x.ndim != 2 or not len(x):
            raise ValueError(f"x must be (rows, columns) with at least one row, not {x.shape}")
        return cls(place_columns(x, sets, shape, weights), backend=backend).to(device)

    @property
    def set_names(self) -> list[tuple[str, ...]]:
        return [column.names for column in self.built_with]

    @property
    def placed(self) -> list[Column]:
        """Each column's sets as they began, in this module or in the one whose state it has loaded."""
        loaded = self.loaded_geometry()
        return columns_of(self.built_with, Geometry(**loaded)) if loaded else self.built_with

    def loaded_geometry(self) -> dict[str, Tensor]:
        """Its buffers on the CPU, or nothing if they are still those that `built_with` gives."""
        geometry = Geometry(*(part.cpu() for part in self._geometry()))
        return {} if all(map(torch.equal, geometry, self._built)) else geometry._asdict()

    def columns(self) -> list[Column]:
        """Each column's sets as they are now, in its own units. `placed` has them as they began."""
        with torch.no_grad():
            return columns_at(self.placed, self.frame, self._exact_table())

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x, None)

    def linear(self, x: Tensor, weight: Tensor | None, maximum_of: int = 1) -> Tensor:
        """`self(x) @ weight.T`, without storing fuzzy vectors that would dwarf the result.

        With `maximum_of`, each run of that many outputs is reduced to its largest.
        """
        self._check(x, weight, maximum_of)
        if x.ndim != 2:
            out = self.linear(x.reshape(-1, self.in_features), weight, maximum_of)
            return out.view(*x.shape[:-1], out.shape[1])
        shifts, buffers = held(self, "shifts"), self._buffers
        stretches, backend = held(self, "stretches"), self._backend_for(x)
        if backend == "numba" and _learn_by_kernel(shifts, stretches):
            table = learning_table(self._geometry(), shifts, stretches)
        else:
            table = self._memo(self._table, shifts, stretches, *buffers.values())
        if weight is not None and weight.dtype != table.dtype:
            weight = weight.to(table.dtype)
        layout = Layout(buffers["members"], buffers["spans"], *self._built_layout[2:])  # type: ignore[arg-type]
        if backend == "torch":
            out = plain(x, buffers["frame"], table, layout, weight, maximum_of)  # type: ignore[arg-type]
        else:
            out = fused(backend, x, buffers["frame"], table, layout, weight, maximum_of)  # type: ignore[arg-type]
        return out if out.dtype == shifts.dtype else out.to(shifts.dtype)

    def extra_repr(self) -> str:
        return f"columns={self.in_features}, sets={self.out_features}"

    def _check(self, x: Tensor, weight: Tensor | None, maximum_of: int) -> None:
        if not isinstance(x, Tensor) or x.is_complex():
            raise TypeError(f"x must be a real tensor, not {getattr(x, 'dtype', type(x))}")
        if x.ndim == 0 or x.shape[-1] != self.in_features:
            raise ValueError(f"x must be (..., {self.in_features}), not {tuple(x.shape)}")
        device = held(self, "shifts").device
        if x.device != device or (weight is not None and weight.device != device):
            raise ValueError(f"x is on {x.device}, and the model must be there too")
        if weight is not None and (
            (shape := weight.shape)[1:] != (self.out_features,)
            or not shape[0]
            or shape[0] % maximum_of
        ):
            raise ValueError(
                f"weight must be (a multiple of {maximum_of}, {self.out_features}), "
                f"not {tuple(weight.shape)}"
            )

    def _backend_for(self, x: Tensor) -> str:
        backend = resolve_backend(self.backend, x.device)
        if self._has_own_shape and self.backend not in ("auto", "torch"):
            raise ValueError(f"your own shape runs on the torch back end, not on {backend}")
        return "torch" if self._has_own_shape or needs_plain_torch() else backend

    def _geometry(self) -> Geometry:
        return Geometry._make(map(self._buffers.get, Geometry._fields))

    def _structure(self) -> list[str]:
        return [
            f"{', '.join(f'{n} {p}' for p, n in _runs(c))} sets in column {i}"
            for i, c in enumerate(self.built_with)
        ]

    def _exact_table(self) -> Tensor:
        return set_table(self._geometry(), self.shifts, self.stretches)

    def _table(self) -> Tensor:
        return self._exact_table().to(torch.promote_types(self.shifts.dtype, torch.float32))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # Casting the module must not round a column's origin, so geometry only changes device.
        exact = dict(self.named_buffers())
        super()._apply(fn, recurse)
        for name, moved in list(self.named_buffers()):
            if moved.dtype != exact[name].dtype:
                setattr(self, name, exact[name].to(moved.device))
        # `to_empty` leaves rubbish in these, which no state dict would replace.
        self.members, self.spans = (t.to(self.spans.device) for t in self._built_layout[:2])
        self._memo = Memo()
        return self

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        super()._load_from_state_dict(*args, **kwargs)
        self._memo = Memo()


def _learn_by_kernel(shifts: Tensor, stretches: Tensor) -> bool:
    return (
        torch.is_grad_enabled()
        and not torch.compiler.is_compiling()
        and shifts.dtype is stretches.dtype in (torch.float32, torch.float64)
    )


def _profiles(column: Column) -> list[Any]:
    if isinstance(column, Categories):
        return ["crisp"] * len(column.names)
    return [s.profile for s in column.sets]


def _runs(column: Column) -> list[tuple[str, int]]:
    names = ("own" if callable(profile) else profile for profile in _profiles(column))
    return [(name, len(list(run))) for name, run in groupby(names)]


def _as_array(values: Any) -> np.ndarray:
    if isinstance(values, Tensor):
        return values.detach().cpu().double().numpy()
    return np.asarray(values, dtype=np.float64)
