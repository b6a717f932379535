"""The fused kernels as one differentiable function, which torch.compile can also call."""

from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from fuzzytorch.backend.recording import is_batched
from fuzzytorch.fuzzy.geometry import Geometry
from fuzzytorch.fuzzy.kernels.layout import Layout
from fuzzytorch.fuzzy.kernels.plain import best_of, plain


@cache
def _module(name: str) -> Any:
    return import_module(f"fuzzytorch.fuzzy.kernels.{name}")


def _launcher(backend: str) -> Any:
    return _module("cpu" if backend == "numba" else "cuda")


def _forward(
    backend: str,
    x: Tensor,
    frame: Tensor,
    table: Tensor,
    weight: Tensor | None,
    maximum_of: int,
    *layout: Any,
) -> Tensor:
    return _launcher(backend).forward(x, frame, table, Layout(*layout), weight, maximum_of)


def _forward_shape(
    backend: str,
    x: Tensor,
    frame: Tensor,
    table: Tensor,
    weight: Tensor | None,
    maximum_of: int,
    *layout: Any,
) -> Tensor:
    return table.new_empty(
        x.shape[0], table.shape[1] if weight is None else weight.shape[0] // maximum_of
    )


def _backward(
    backend: str,
    x: Tensor,
    frame: Tensor,
    table: Tensor,
    weight: Tensor | None,
    d_out: Tensor,
    wants_d_x: bool,
    wants_d_table: bool,
    *layout: Any,
) -> tuple[Tensor, Tensor, Tensor]:
    return _launcher(backend).backward(
        x, frame, table, Layout(*layout), weight, d_out, wants_d_x, wants_d_table
    )


def _backward_shapes(
    backend: str,
    x: Tensor,
    frame: Tensor,
    table: Tensor,
    weight: Tensor | None,
    d_out: Tensor,
    wants_d_x: bool,
    wants_d_table: bool,
    *layout: Any,
) -> tuple[Tensor, Tensor, Tensor]:
    d_x = table.new_empty(x.shape[0] if wants_d_x else 0, x.shape[1])
    outputs = 0 if weight is None else weight.shape[0]
    return d_x, table.new_empty(table.shape), table.new_empty(outputs, table.shape[1])


_INPUTS = "str backend, Tensor x, Tensor frame, Tensor table, Tensor? weight"
_LAYOUT = "Tensor members, Tensor spans, int[] profiles, int[] groups, int[] runs"
for _name, _schema, _run, _shape in (
    ("fuzzify", f"({_INPUTS}, int maximum_of, {_LAYOUT}) -> Tensor", _forward, _forward_shape),
    (
        "fuzzify_backward",
        f"({_INPUTS}, Tensor d_out, bool wants_d_x, bool wants_d_table, {_LAYOUT}) -> (Tensor, Tensor, Tensor)",
        _backward,
        _backward_shapes,
    ),
):
    torch.library.define(f"fuzzytorch::{_name}", _schema)
    torch.library.impl(f"fuzzytorch::{_name}", ("cpu", "cuda"), _run)
    # `register_fake` would spend 0.1 s finding the source of its caller.
    torch.library.impl(f"fuzzytorch::{_name}", "meta", _shape)


def _run_forward(*arguments: Any) -> Tensor:
    # Outside torch.compile, the dispatcher would only add time.
    run = torch.ops.fuzzytorch.fuzzify if torch.compiler.is_compiling() else _forward
    return run(*arguments)


class _Fuzzify(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        table: Tensor,
        weight: Tensor | None,
        frame: Tensor,
        backend: str,
        layout: Layout,
    ) -> Tensor:
        ctx.save_for_backward(x, table, weight, frame)
        ctx.backend, ctx.layout = backend, layout
        return _run_forward(backend, x, frame, table, weight, 1, *layout)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple:
        x, table, weight, frame = ctx.saved_tensors
        wanted = ctx.needs_input_grad[:3]
        compiling = torch.compiler.is_compiling()
        again = torch.is_grad_enabled()  # a second derivative will follow
        if not compiling and (again or is_batched(d_out)):
            with torch.enable_grad():
                # Views, so that an input that feeds another one is not counted twice.
                inputs = [t.view_as(t) if w else t for t, w in zip((x, table, weight), wanted)]
                out = plain(inputs[0], frame, inputs[1], ctx.layout, inputs[2])
            asked = [t for t, want in zip(inputs, wanted) if want]
            if not out.requires_grad:  # categories only
                return (None,) * 6
            found = iter(
                torch.autograd.grad(out, asked, d_out, create_graph=again, allow_unused=True)
            )
            gradients: Any = [next(found) if want else None for want in wanted]
        else:
            run = torch.ops.fuzzytorch.fuzzify_backward if compiling else _backward
            gradients = run(ctx.backend, x, frame, table, weight, d_out, *wanted[:2], *ctx.layout)
        return *(g if want else None for g, want in zip(gradients, wanted)), None, None, None


def learning_table(geometry: Geometry, shifts: Tensor, stretches: Tensor) -> Tensor:
    """`set_table` by a CPU kernel, in the parameters' type."""
    return _module("cpu_table").SetTable.apply(shifts, stretches, geometry)


def _is_wide(weight: Tensor) -> bool:
    """Whether training is quicker with stored fuzzy vectors, which then take little more than the scores."""
    outputs, sets = weight.shape
    exact = weight.is_cpu and not torch.is_autocast_enabled("cpu")
    return exact and outputs >= 160 and sets <= 2 * outputs


def fused(
    backend: str,
    x: Tensor,
    frame: Tensor,
    table: Tensor,
    layout: Layout,
    weight: Tensor | None,
    maximum_of: int,
) -> Tensor:
    """What `plain` computes, by a kernel that stores no fuzzy vectors unless the result is about as large."""
    if torch.is_grad_enabled() and (
        x.requires_grad or table.requires_grad or (weight is not None and weight.requires_grad)
    ):
        if weight is not None and _is_wide(weight):
            grades = _Fuzzify.apply(x, table, None, frame, backend, layout)
            return best_of(grades @ weight.T, maximum_of)
        return best_of(_Fuzzify.apply(x, table, weight, frame, backend, layout), maximum_of)
    return _run_forward(backend, x, frame, table, weight, maximum_of, *layout)
