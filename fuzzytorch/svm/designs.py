"""The training rows as the solver sees them: dense, sparse, or through their Gram matrix."""

import warnings
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.backend.threads import share
from fuzzytorch.svm.box import on_host
from fuzzytorch.svm.kernels import rows as row_kernels
from fuzzytorch.svm.kernels import sweeps

SMALL_CELLS = 1 << 21  # these are copied to float64 and centred once
CHUNK_CELLS = {"cpu": 1 << 19, "cuda": 1 << 26}
FAR = 100.0  # from the origin
_ALL = np.zeros((0, 0), bool)


class Design:
    """Rows x_i. Every method takes and gives one line of float64 for each problem."""

    rows: int
    features: int
    cells: int
    size: int  # in bytes
    final = False
    centre: Tensor  # has been subtracted from each row

    def arrays(self) -> tuple[Any, Any]:
        """(dense, sparse), as the CPU kernels take them."""
        raise NotImplementedError

    def block(self, rows: Any) -> Tensor:
        """Those rows, dense."""
        raise NotImplementedError

    def whole(self) -> Tensor | None:
        """All rows, if they are held dense, centred and in float64."""
        return None

    def subset(self, rows: Tensor) -> "Design":
        return Dense(self.block(rows), centred=False)

    def chunks(self) -> Iterator[tuple[slice, Tensor]]:
        step = CHUNK_CELLS[self.centre.device.type] // self.features + 1
        for start in range(0, self.rows, step):
            yield slice(start, start + step), self.block(slice(start, start + step))

    def _by_kernel(self, problems: int) -> bool:
        return row_kernels.fused(self.centre)

    def _shared(self, call: Any, work: float, size: tuple[int, int] = (0, 0)) -> list[np.ndarray]:
        dense, sparse = self.arrays()

        def run(pieces: Iterator[tuple[int, int]]) -> np.ndarray:
            own = np.zeros(size)
            for piece in pieces:
                call(dense, sparse, *piece, own)
            return own

        return share(
            run, self.rows, 3e-10 * self.cells * work + 2e-9 * self.rows, repeatable=bool(size[0])
        )

    def scores(self, weights: Tensor, wanted: Tensor | None = None) -> Tensor:
        """w . x_i; where it is not `wanted`, either that or 0."""
        if not self._by_kernel(len(weights)):
            return self._scores(weights)
        out = np.empty((len(weights), self.rows))
        w = weights.contiguous().numpy()
        mask = _ALL if wanted is None else wanted.numpy()
        self._shared(lambda *rows: sweeps.scores(*rows[:4], w, mask, out), len(w))
        return torch.from_numpy(out)

    def pull(self, alphas: Tensor) -> Tensor:
        """sum_i a_i x_i."""
        if not self._by_kernel(len(alphas)):
            return self._pull(alphas)
        a, size = alphas.numpy(), (len(alphas), self.features)
        parts = self._shared(lambda *rows: sweeps.pull(*rows[:4], a, rows[4]), len(a) / 2, size)
        return torch.from_numpy(sum(parts[1:], parts[0]))

    def products(self, left: tuple[Tensor, ...], right: Tensor) -> np.ndarray:
        """The inner product of each of `left` with `right`: (len(left), problems)."""
        if right.is_cpu:  # NumPy's calls cost less than the sums here
            return np.array([np.einsum("kd,kd->k", each.numpy(), right.numpy()) for each in left])
        return on_host((torch.stack(left) * right).sum(2))

    @cached_property
    def squares(self) -> Tensor:
        """|x_i|^2."""
        if not self._by_kernel(1):
            return self._squares()
        out = np.empty(self.rows)
        self._shared(lambda *rows: sweeps.squares(*rows[:4], out), 1)
        return torch.from_numpy(out)

    @cached_property
    def mean_square(self) -> float:
        return self.squares.mean().item() or 1.0

    def column_squares(self) -> Tensor:
        """Each column's mean square."""
        return sum(block.square().sum(0) for _, block in self.chunks()) / self.rows  # type: ignore[return-value]

    def gram(self) -> Tensor:
        raise NotImplementedError

    def _scores(self, weights: Tensor) -> Tensor:
        parts = [weights @ block.T for _, block in self.chunks()]
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)

    def _pull(self, alphas: Tensor) -> Tensor:
        return sum(alphas[:, rows] @ block for rows, block in self.chunks())  # type: ignore[return-value]

    def _squares(self) -> Tensor:
        return torch.cat([block.square().sum(1) for _, block in self.chunks()])


class Dense(Design):
    """A large matrix is centred and widened a block at a time, unless it is to be `copied`."""

    def __init__(self, x: Tensor, centred: bool, copied: bool = False) -> None:
        self.rows, self.features = x.shape
        self.cells = x.numel()
        self.size = x.numel() * x.element_size()
        # Any point among the rows will do, since a free intercept makes up for it.
        sample = x[:: max(self.rows // 1024, self.cells // SMALL_CELLS) + 1]
        self.centre = (
            sample.double().mean(0) if centred else x.new_zeros(self.features, dtype=torch.float64)
        )
        self._ready = (
            copied or self.cells <= SMALL_CELLS or (x.dtype == torch.float64 and not centred)
        )
        self._x = (
            x - self.centre if self._ready and centred else x.double() if self._ready else x
        ).contiguous()
        self._shift = torch.zeros_like(self.centre) if self._ready else self.centre

    def arrays(self) -> tuple[Any, Any]:
        return (self._x.numpy(), self._shift.numpy()), None

    def block(self, rows: Any) -> Tensor:
        block = self._x[rows] if isinstance(rows, slice) else self._x.index_select(0, rows)
        return block if self._ready else block - self._shift

    def chunks(self) -> Iterator[tuple[slice, Tensor]]:
        return (
            iter([(slice(None), self._x)])
            if self._ready and self.cells <= SMALL_CELLS
            else super().chunks()
        )

    def _by_kernel(self, problems: int) -> bool:
        return row_kernels.fused(self._x) and problems <= 2 and self.cells > 1 << 16

    def _scores(self, weights: Tensor) -> Tensor:
        return weights @ self._x.T if self._ready else super()._scores(weights)

    def _pull(self, alphas: Tensor) -> Tensor:
        return alphas @ self._x if self._ready else super()._pull(alphas)

    @property
    def held(self) -> Tensor:
        """All rows, end to end; centred and in float64 only if they are `whole`."""
        return self._x

    def whole(self) -> Tensor | None:
        return self._x if self._ready else None

    def gram(self) -> Tensor:
        if self._ready:
            return self._x @ self._x.T
        gram, step = self.centre.new_zeros(self.rows, self.rows), SMALL_CELLS // self.rows + 1
        for columns, shift in zip(self._x.split(step, 1), self._shift.split(step)):
            block = columns - shift
            gram.addmm_(block, block.T)
        return gram


def _without_beta_notice() -> Any:
    return warnings.catch_warnings(action="ignore", category=UserWarning)


def csr(starts: Tensor, columns: Tensor, values: Tensor, shape: Any) -> Tensor:
    with _without_beta_notice():
        return torch.sparse_csr_tensor(
            starts, columns, values, tuple(shape), check_invariants=False
        )


def to_csr(x: Tensor) -> Tensor:
    if x.layout == torch.sparse_csr:
        return x
    with _without_beta_notice():
        return x.to_sparse_csr()


class Sparse(Design):
    """CSR rows, in which no column repeats."""

    def __init__(self, x: Tensor, centred: bool = False) -> None:
        x = to_csr(x)
        self._parts = x.crow_indices(), x.col_indices(), x.values()
        (self.rows, self.features), self.cells = x.shape, len(self._parts[2])
        self.size = sum(part.numel() * part.element_size() for part in self._parts)
        self.centre = torch.zeros(self.features, dtype=torch.float64, device=x.device)
        if centred and (self._parts[2][: self._parts[0][1]].abs() > FAR).any():
            self._centre_full_columns()

    def _centre_full_columns(self) -> None:
        """Such as years or timestamps: a column with no zeros to lose stays as sparse as it was."""
        starts, columns, values = self._parts
        full = torch.bincount(columns, minlength=self.features) == self.rows
        if full.any():
            self.centre.index_add_(0, columns, values.double()).mul_(full).div_(self.rows)
            self._parts = starts, columns, values - self.centre[columns]

    def arrays(self) -> tuple[Any, Any]:
        return None, tuple(part.numpy() for part in self._parts)

    @cached_property
    def _matrix(self) -> Tensor:
        return csr(*self._parts[:2], self._parts[2].double(), (self.rows, self.features))

    @cached_property
    def _transposed(self) -> Tensor:
        return self._matrix.t().to_sparse_csr()

    def _entries(self, rows: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Those rows' lengths, and the line, column and value of each of their entries."""
        starts, columns, values = self._parts
        first, lengths = starts[:-1][rows].long(), (starts[1:][rows] - starts[:-1][rows]).long()
        line = torch.repeat_interleave(lengths)
        at = (first - lengths.cumsum(0) + lengths)[line] + torch.arange(
            len(line), device=line.device
        )
        return lengths, line, columns[at].long(), values[at].double()

    def block(self, rows: Any) -> Tensor:
        lengths, line, columns, values = self._entries(rows)
        return self.centre.new_zeros(len(lengths), self.features).index_put_(
            (line, columns), values
        )

    def matrix_of(self, rows: Tensor) -> Tensor:
        lengths, _, columns, values = self._entries(rows)
        return csr(
            torch.nn.functional.pad(lengths.cumsum(0), (1, 0)),
            columns,
            values,
            (len(rows), self.features),
        )

    def subset(self, rows: Tensor) -> Design:
        return Sparse(self.matrix_of(rows))

    def scores(self, weights: Tensor, wanted: Tensor | None = None) -> Tensor:
        if wanted is None and self.suits_scores_by_row(weights):
            return self.scores_by_row(weights).T.contiguous()
        return super().scores(weights, wanted)

    def suits_scores_by_row(self, weights: Tensor) -> bool:
        """Weights that lie line after line must first be turned."""
        repays = weights.stride(0) == 1 or self.cells > 4 * self.features
        return len(weights) > 2 and repays and row_kernels.fused(self.centre)

    def scores_by_row(self, weights: Tensor) -> Tensor:
        """(rows, lines), on the CPU."""
        w, out = weights.T.contiguous().numpy(), np.empty((self.rows, len(weights)))
        self._shared(lambda *rows: sweeps.scores_by_row(*rows[1:4], w, out), len(weights) / 2 + 4)
        return torch.from_numpy(out)

    def _scores(self, weights: Tensor) -> Tensor:
        return (self._matrix @ weights.T).T.contiguous()

    def _pull(self, alphas: Tensor) -> Tensor:
        return (self._transposed @ alphas.T).T.contiguous()

    def _squares(self) -> Tensor:
        squared = csr(
            *self._parts[:2], self._parts[2].double().square(), (self.rows, self.features)
        )
        return squared @ torch.ones_like(self.centre)

    def column_squares(self) -> Tensor:
        total = torch.zeros_like(self.centre)
        for columns, values in zip(*(part.split(SMALL_CELLS) for part in self._parts[1:])):
            total.index_add_(0, columns, values.double().square())
        return total / self.rows

    def gram(self) -> Tensor:
        step = SMALL_CELLS // self.features + 1
        rows = torch.arange(self.rows, device=self.centre.device)
        return torch.cat([self.scores(self.block(part)) for part in rows.split(step)])


def design_of(x: Tensor) -> Design:
    return Dense(x, centred=False) if x.layout == torch.strided else Sparse(x)


class Gram(Design):
    """Only the inner products of the rows. A weight vector is kept as a coefficient for each row."""

    def __init__(self, matrix: Tensor, final: bool = False) -> None:
        """If `final`, the multipliers themselves must serve as the weights in the end."""
        self.final = final
        self.matrix = matrix
        self.rows = self.features = matrix.shape[0]
        self.cells, self.size = self.rows**2, 8 * self.rows**2

    @cached_property
    def centre(self) -> Tensor:  # type: ignore[override]
        return self.matrix.new_zeros(self.rows)

    def scores(self, weights: Tensor, wanted: Tensor | None = None) -> Tensor:
        return weights @ self.matrix

    def pull(self, alphas: Tensor) -> Tensor:
        return alphas.clone()

    def products(self, left: tuple[Tensor, ...], right: Tensor) -> np.ndarray:
        return super().products(left, right @ self.matrix)

    @cached_property
    def squares(self) -> Tensor:
        return self.matrix.diagonal()
