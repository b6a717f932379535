"""`solve` and `path`: from tensors to exact support vector machines."""

import math
import warnings
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

import numpy as np
import torch
from torch import Tensor

from fuzzytorch.backend.memory import require_memory
from fuzzytorch.svm import matrices, similarity
from fuzzytorch.svm.box import FREE, Box, Point, for_classes
from fuzzytorch.svm.decomposition import solve_in_blocks
from fuzzytorch.svm.designs import Dense, Design, Gram, Sparse
from fuzzytorch.svm.newton import Goal
from fuzzytorch.svm.solver import Proof, origin, relative_gaps, solve_box

WHOLE_KERNEL_ROWS = {"cpu": 1000, "cuda": 4096}
HARD_TOLERANCE = 1e-7  # a few more steps, for multipliers that can be checked by hand
PAST_THE_MARGIN = 0.3  # of the tolerance
BATCH_BYTES = {"cpu": 32 << 20, "cuda": 1 << 30}


class NotConvergedWarning(UserWarning):
    """The solver stopped above its tolerance."""


class Solution(NamedTuple):
    """In float64, with one line for two classes or a regression, and otherwise one for each class."""

    weights: Tensor | None  # (lines, features); None with a kernel
    intercepts: Tensor
    alphas: Tensor  # (lines, rows), signed; not 0 for the support vectors
    objective: np.ndarray
    gap: np.ndarray  # (objective - a proved lower bound) / objective
    margin: np.ndarray  # 1 / |w|: from the plane to either side's edge
    iterations: int


class Options(TypedDict, total=False):
    sample_weight: Tensor | None
    epsilon: float | None
    kernel: Literal["linear", "rbf", "precomputed"]
    gamma: float
    tol: float
    penalize_intercept: bool
    max_iter: int | None


def _require(name: str, value: Any, valid: Any, wanted: str) -> None:
    if not isinstance(value, Real) or not valid(value):
        raise ValueError(f"{name} must be {wanted}, not {value!r}")


def _as_reals(x: Tensor) -> Tensor:
    if x.dtype in (torch.float32, torch.float64):
        return x
    return x.float() if x.is_floating_point() else x.double()


def _design(x: Tensor, kernel: str, centred: bool) -> Design:
    if kernel not in ("linear", "rbf", "precomputed"):
        raise ValueError(f"kernel must be 'linear', 'rbf' or 'precomputed', not {kernel!r}")
    if x.ndim != 2 or not min(x.shape):
        raise ValueError(
            f"x must be (rows, features) with at least one of each, not {tuple(x.shape)}"
        )
    if kernel != "linear" and len(x) > matrices.MOST_ROWS:
        raise ValueError(
            f"a kernel takes up to {matrices.MOST_ROWS:,} rows, not {len(x):,}; use "
            "kernel='linear', or fewer rows"
        )
    if kernel == "precomputed" and (len(x) != x.shape[1] or x.layout != torch.strided):
        raise ValueError(
            f"a precomputed kernel must be a dense square matrix, not {tuple(x.shape)}"
        )
    copied = kernel == "rbf" and similarity.repays_a_copy(*x.shape)
    design = (
        Dense(x, kernel == "rbf" or (centred and kernel == "linear"), copied)
        if x.layout == torch.strided
        else Sparse(x, kernel == "rbf" or centred)
    )
    if not design.mean_square < math.inf:
        rows = (
            ~(x.isfinite().all(1) if x.layout == torch.strided else design.squares.isfinite())
        ).nonzero()
        raise ValueError(
            f"x has NaN or an infinite value in row {int(rows[0])}"
            if len(rows)
            else "x has values too large to square"
        )
    return design


def _distinct(y: Tensor) -> Tensor:
    """Counting class numbers is many times quicker than sorting them."""
    if y.dtype == torch.int64 and 0 <= int(y.min()) <= int(y.max()) < len(y):
        return y.bincount().nonzero()[:, 0]
    # On the CPU torch cannot sort wide unsigned integers.
    return (
        y.unique() if y.is_cuda or y.is_floating_point() else torch.from_numpy(np.unique(y.numpy()))
    )


class _Task:
    """Checked arguments, and whatever all classes and all values of C can share."""

    def __init__(
        self,
        x: Tensor,
        y: Tensor,
        sample_weight: Tensor | None = None,
        epsilon: float | None = None,
        kernel: str = "linear",
        gamma: float = 1.0,
        tol: float = 1e-4,
        penalize_intercept: bool = False,
        max_iter: int | None = None,
    ) -> None:
        _require("tol", tol, lambda v: 0 < v < 1, "between 0 and 1")
        _require("gamma", gamma, lambda v: 0 < v < math.inf, "above 0, or for an estimator 'scale'")
        _require("epsilon", epsilon or 0, lambda v: 0 <= v < math.inf, "0 or more")
        self.limit = math.inf if max_iter is None else max_iter
        _require("max_iter", self.limit, lambda v: v >= 1, "None or at least 1")
        x = _as_reals(torch.as_tensor(x).detach())
        self.design = design = _design(x, kernel, not penalize_intercept)
        try:
            y, like = torch.as_tensor(y).detach().to(design.centre.device), design.centre
        except (TypeError, ValueError):
            raise TypeError("y must be numbers; SupportVectorClassifier takes any labels") from None
        self.weights = (
            like.new_ones(design.rows)
            if sample_weight is None
            else torch.as_tensor(sample_weight).detach().to(like)
        )
        if y.shape != (design.rows,) or self.weights.shape != y.shape:
            raise ValueError(
                f"y and sample_weight must have one value for each of the {design.rows} rows"
            )
        if y.is_floating_point() and not y.isfinite().all():
            raise ValueError(
                f"y has NaN or an infinite value in row {int((~y.isfinite()).nonzero()[0])}"
            )
        if sample_weight is not None and not (
            ((self.weights >= 0) & (self.weights < math.inf)).all() and self.weights.any()
        ):
            raise ValueError("sample_weight must be finite, not negative, and not all zero")
        self.tol = tol
        self.epsilon = epsilon
        self.ridge = 1.0 if penalize_intercept else FREE
        self.offset = 0.0
        if epsilon is None:
            self.y, classes = y, _distinct(y)
            if len(classes) < 2 or (
                sample_weight is not None and (seen := y[self.weights > 0]).eq(seen[0]).all()
            ):
                raise ValueError("y has only one class; at least two are needed")
            self.positives = classes[1:] if len(classes) == 2 else classes
        else:
            self.offset = 0.0 if penalize_intercept else y.double().median().item()
            self.y, self.positives = y.double() - self.offset, y[:1]
        require_memory(
            16 * len(self.positives) * design.rows,
            f"multipliers for {len(self.positives):,} classes",
            "use fewer rows or classes",
            like.device,
        )
        self.kernel: Any = None
        if kernel != "linear":
            self.kernel = (
                matrices.rbf_matrix(design, gamma)
                if kernel == "rbf"
                else matrices.Precomputed(design)
            )
        self._gram: Gram | None = None

    def _box(self, lines: slice, C: float) -> Box:
        if self.epsilon is None:
            hard = math.inf == C
            return for_classes(
                self.y == self.positives[lines, None],
                self.weights * (1 if hard else C),
                self.ridge,
                hard,
            )
        return Box(
            self.y[None],
            self.weights[None] * -C,
            self.weights[None] * C,
            float(self.epsilon),
            self.ridge,
        )

    def _space(self, C: float) -> Design | None:
        """What one call of the solver takes whole, if anything."""
        rows, device = self.design.rows, self.design.centre.device
        if (
            self.kernel is not None
            and self._gram is None
            and (rows <= WHOLE_KERNEL_ROWS[device.type] or math.inf == C)
        ):
            require_memory(
                32 * rows**2,
                f"a hard margin with a kernel on {rows:,} rows",
                "give a finite C",
                device,
            )
            self._gram = Gram(self.kernel.among(np.arange(rows)), final=True)
        return self.design if self.kernel is None else self._gram

    def start(self) -> Point:
        point = origin(self.design, len(self.positives))
        return (
            point if self.kernel is None else point._replace(weights=torch.zeros_like(point.alphas))
        )

    def _checked_gaps(self, proof: Proof, C: float, iterations: int) -> np.ndarray:
        gaps = relative_gaps(proof)
        advice = "scale and centre the columns (preprocess='standard'), or lower C"
        if (
            isinstance(self.kernel, matrices.Precomputed)
            and (proof.dual - proof.primal > 1e-3 * abs(proof.primal)).any()
        ):
            raise ValueError(matrices.NOT_A_KERNEL)
        if math.inf == C and gaps.max() > 0.999 and iterations < self.limit:
            raise ValueError(
                f"no hard margin was found: the classes overlap, or nearly so; {advice}"
            )
        if not gaps.max() <= self.tol:
            reason = (
                "max_iter was reached"
                if iterations >= self.limit
                else f"rounding allows no better; {advice}"
            )
            message = (
                f"the solver stopped at a relative duality gap of {gaps.max():.3g}, above "
                f"tol={self.tol:g}"
            )
            warnings.warn(f"{message}: {reason}", NotConvergedWarning, 6)
        return gaps

    def solve(self, C: float, point: Point) -> Solution:
        space, count, iterations = self._space(C), len(self.positives), 0
        proof, step = Proof(*np.empty((3, count))), 1
        if space is not None:
            each = 8 * (
                12 * space.rows
                + 3 * min(space.rows, space.features, 4096) ** 2
                + 8 * space.features
            )
            step = int(max(BATCH_BYTES[space.centre.device.type], space.size / 2) // each) or 1
        tol = min(self.tol, HARD_TOLERANCE) if math.inf == C else self.tol
        goal = Goal(tol, past=PAST_THE_MARGIN * tol * (self.epsilon is None))
        for lines in (slice(start, start + step) for start in range(0, count, step)):
            task = self._box(lines, C), point.take(lines), goal, self.limit
            found, taken = (
                solve_in_blocks(self.kernel, *task) if space is None else solve_box(space, *task)
            )
            proof.put(lines, found)
            iterations = max(iterations, taken)
        gaps = self._checked_gaps(proof, C, iterations)
        w = point.weights
        intercepts = torch.tensor(point.intercepts + self.offset, device=point.weights.device)
        with np.errstate(divide="ignore"):
            margins = 1 / np.sqrt(proof.square.clip(min=0))
        if self.kernel is not None:
            return Solution(None, intercepts, w.clone(), proof.primal, gaps, margins, iterations)
        return Solution(
            w.clone(),
            intercepts - w @ self.design.centre,
            point.alphas.clone(),
            proof.primal,
            gaps,
            margins,
            iterations,
        )


def _solutions(x: Tensor, y: Tensor, Cs: Sequence[float], options: Options) -> Iterator[Solution]:
    for C in Cs:
        _require(
            "C",
            C,
            lambda v: v > 0 and (v < math.inf or options.get("epsilon") is None),
            "above 0, and finite for a regression",
        )
    with torch.inference_mode(False), torch.no_grad():
        task = _Task(x, y, **options)
        point = task.start()
        for before, C in zip([math.nan, *Cs], Cs):
            if 0 < C / before < math.inf:
                point.alphas.mul_(C / before)
                point.sigmas[:] = 0
            elif before == before:
                point = task.start()
            yield task.solve(float(C), point)


def solve(x: Tensor, y: Tensor, C: float = 1.0, **options: Unpack[Options]) -> Solution:
    """Minimise `|w|^2 / 2 + C sum_i s_i max(0, 1 - y_i (w . x_i + b))` on the device of `x`.

    Args:
        x: (rows, features), dense or sparse; or for a precomputed kernel, (rows, rows).
        y: Numeric labels. With two, the larger is positive; with more, each is set against the rest.
        C: `math.inf` gives the hard margin.
        sample_weight: The s_i.
        epsilon: Makes it a regression, with the loss `max(0, |y_i - w . x_i - b| - epsilon)`.
        kernel, gamma: "linear", "precomputed", or "rbf" for `exp(-gamma |x - x'|^2)`.
        tol: The relative duality gap at which to stop; 1e-4.
        penalize_intercept: Adds `b^2 / 2`, as appending a 1 to each row does.

    >>> found = solve(torch.tensor([[0.0], [2.0], [5.0]]), torch.tensor([0, 1, 1]), math.inf)
    >>> round(found.weights.item(), 3), round(found.intercepts.item(), 3)
    (1.0, -1.0)
    """
    return path(x, y, [C], **options)[0]


def path(x: Tensor, y: Tensor, Cs: Sequence[float], **options: Unpack[Options]) -> list[Solution]:
    """`solve` for each C in turn, each started from the one before."""
    return list(_solutions(x, y, [C.item() if isinstance(C, Tensor) else C for C in Cs], options))
