"""Newton's equations, in which only the free rows J appear:

(I + sigma X_J' X_J) dw + sigma X_J' 1 db = -g
sigma 1' X_J dw + (sigma |J| + ridge) db = -g_b
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.svm.box import column, on_host
from fuzzytorch.svm.designs import CHUNK_CELLS, Design, Gram
from fuzzytorch.svm.kernels import sweeps
from fuzzytorch.svm.kernels.rows import fused

ALWAYS_AFFORDABLE = 16 << 20  # bytes
MOST_ENTRIES_BY_KERNEL = 72  # in a row; past this, matrix products are quicker
MOST_CONJUGATE_STEPS = 1000

# (g, g_b, free rows, sigma, ridge) -> (dw, db)
System = Callable[[Tensor, np.ndarray, Tensor, np.ndarray, np.ndarray], tuple[Tensor, np.ndarray]]


def fits_square(design: Design, side: int) -> bool:
    """Whether a few matrices of that side are small beside the data."""
    return 8 * side**2 <= max(ALWAYS_AFFORDABLE, design.size / 4)


def _listed(marked: Tensor) -> tuple[Tensor, Tensor]:
    """Each line's marked positions, padded to the longest, and which entries are real."""
    if len(marked) == 1:
        rows = marked[0].nonzero().T
        return rows, torch.ones_like(rows, dtype=torch.bool)
    counts = marked.sum(1, keepdim=True)
    real = torch.arange(int(counts.max()), device=marked.device) < counts
    positions = (
        torch.from_numpy(np.flatnonzero(marked.numpy()))
        if marked.is_cpu
        else marked.flatten().nonzero()
    )
    return torch.zeros_like(real, dtype=torch.int64).masked_scatter_(
        real, positions % marked.shape[1]
    ), real


def _solve(matrices: Tensor, right: Tensor) -> Tensor:
    """Where rounding has spoilt a matrix, its diagonal is raised: the result still leads downhill."""
    for jitter in (1e-13, 1e-10, 1e-7, 1e-4, 0.1):
        factors, failed = torch.linalg.cholesky_ex(matrices)
        if not on_host(failed).any():
            half = torch.linalg.solve_triangular(factors, right, upper=False)
            return torch.linalg.solve_triangular(factors.mT, half, upper=True)
        matrices.diagonal(0, 1, 2).mul_(1 + jitter * (failed[:, None] > 0).double())
    raise ValueError(
        "the kernel matrix is not positive semi-definite, or the data is too large to square"
    )


class ByFeatures:
    """Cholesky on the Hessian, which is kept up to date with the rows that join and leave J."""

    products: Tensor

    def __init__(self, design: Design) -> None:
        self.design, self.side, self.held = design, design.features + 1, torch.empty(0)
        self.by_kernel = (
            fused(design.centre) and design.cells / design.rows <= MOST_ENTRIES_BY_KERNEL
        )

    def keep(self, problems: np.ndarray) -> None:
        if len(self.held):
            self.held, self.products = self.held[problems], self.products[problems]

    def _track(self, free: Tensor) -> None:
        design, problems = self.design, len(free)
        if not len(self.held):
            width = -(-self.side // 8) * 8 if self.by_kernel else self.side
            self.held = torch.zeros_like(free)
            self.products = design.centre.new_zeros(problems, self.side, width)
        if self.by_kernel:
            arrays = free.numpy(), self.held.numpy(), self.products.numpy()
            sweeps.track_products(*design.arrays(), *arrays, np.zeros(self.products.shape[2]))
            return
        # Starting again is quicker if most have changed, and sheds old rounding.
        if (changed := free ^ self.held).count_nonzero() > free.count_nonzero():
            changed, self.products[:] = free, 0
        (rows, real), self.held = _listed(changed), free
        signs = (free.gather(1, rows) * 2.0 - 1) * real
        step = max(CHUNK_CELLS[free.device.type] // (problems * self.side), 256)
        for start in range(0, rows.shape[1], step):
            block = design.block(rows[:, start : start + step].flatten()).view(
                problems, -1, design.features
            )
            block = torch.nn.functional.pad(block, (0, 1), value=1.0)
            self.products.baddbmm_(block.mT, block * signs[:, start : start + step, None])

    def __call__(
        self, g: Tensor, g_b: np.ndarray, free: Tensor, sigma: np.ndarray, ridge: np.ndarray
    ) -> tuple[Tensor, np.ndarray]:
        self._track(free)
        added, right = np.empty((2, len(g), self.side))  # both sides are divided by sigma
        added[:, :-1], added[:, -1], right[:, :-1], right[:, -1] = 1, ridge, on_host(g), g_b
        diagonal, sides = (
            torch.from_numpy(part / sigma[:, None]).to(g.device) for part in (added, -right)
        )
        hessian = self.products[..., : self.side].clone()
        hessian.diagonal(0, 1, 2).clamp_(min=0).add_(diagonal)
        move = _solve(hessian, sides[..., None])[..., 0]
        return move[:, :-1], on_host(move)[:, -1]


def by_rows(design: Gram) -> System:
    """Cholesky on J's own Gram matrix, for the change u in its multipliers; dw = X_J' u - g."""

    def solve(
        g: Tensor, g_b: np.ndarray, free: Tensor, sigma: np.ndarray, ridge: np.ndarray
    ) -> tuple[Tensor, np.ndarray]:
        rows, real = _listed(free)
        matrices = design.matrix.take(rows[:, :, None] * design.rows + rows[:, None])
        if len(g) > 1:
            matrices *= real[:, :, None] & real[:, None]
        matrices.diagonal(0, 1, 2).add_(column(1 / sigma, g))
        right = torch.stack([design.scores(g).gather(1, rows) * real, real.double()], 2)
        found = _solve(matrices, right)
        pushed, room = on_host(found.sum(1)).T
        db = (pushed - g_b) / (room + ridge)
        return (-g).scatter_add_(1, rows, found[..., 0] - found[..., 1] * column(db, g)), db

    return solve


def by_conjugate_gradients(design: Design) -> System:
    """With db eliminated, which centres J's rows, and scaled by the columns' sizes."""
    sizes = design.column_squares()
    # Evening out columns that are small beside the identity would only spread its eigenvalues.
    sizes = sizes.clamp(min=sizes.mean().item() if sizes.max() < 1e4 * sizes.mean() else 0).clamp_(
        max=1e300
    )

    def solve(
        g: Tensor, g_b: np.ndarray, free: Tensor, sigma: np.ndarray, ridge: np.ndarray
    ) -> tuple[Tensor, np.ndarray]:
        weights = free * column(sigma, g)
        mass, total = weights.sum(1, keepdim=True), design.pull(weights)
        scale, corner = 1 / (1 + mass * sizes), mass + column(ridge, g)
        residual, move = total * (column(g_b, g) / corner) - g, torch.zeros_like(g)
        heading = residual * scale
        size = (residual * heading).sum(1, keepdim=True)
        enough = 0.01 * size
        for _ in range(MOST_CONJUGATE_STEPS):
            scores = design.scores(heading, free) - (total * heading).sum(1, keepdim=True) / corner
            image = design.pull(scores.mul_(weights)).add_(heading)
            length = size / (heading * image).sum(1, keepdim=True).clamp_(min=1e-300)
            move.addcmul_(heading, length)
            scaled = residual.addcmul_(image, length, value=-1) * scale
            size, before = (residual * scaled).sum(1, keepdim=True), size
            if (size <= enough).all():
                break
            heading = scaled.addcmul_(heading, size / before.clamp(min=1e-300))
        return move, -(g_b + on_host((total * move).sum(1))) / on_host(corner[:, 0])

    return solve


def system_for(design: Design) -> System:
    if isinstance(design, Gram):
        return by_rows(design)
    return (
        ByFeatures(design)
        if fits_square(design, design.features)
        else by_conjugate_gradients(design)
    )
