"""Fuzzy and linear SVM models for other runtimes."""

import io
import json
import warnings
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import nn

from fuzzytorch.estimators.columns import ColumnEncoder
from fuzzytorch.fuzzy import Fuzzifier
from fuzzytorch.svm import KernelSVM, LinearSVM
from fuzzytorch.tables.writer import atomically

FARTHEST_IN_FLOAT32 = 1000  # in units of a column's own spread
MOST_DIGITS_IN_FLOAT32 = 30  # of that spread's exponent


def _far_from_origin(part: nn.Module) -> bool:
    """Whether float32 would round away the detail in some column, as it does in timestamps."""
    if isinstance(part, LinearSVM):
        return bool(part.bias.abs().max() > FARTHEST_IN_FLOAT32)
    if isinstance(part, Fuzzifier | ColumnEncoder):
        origins, scales = part.frame if isinstance(part, Fuzzifier) else (part.origins, part.scales)
        extreme = (scales != 0) & (scales.log10().abs() > MOST_DIGITS_IN_FLOAT32)
        return bool((extreme | ((origins * scales).abs() > FARTHEST_IN_FLOAT32)).any())
    return False


def export(model: Any, path: str | Path, dtype: torch.dtype | None = None) -> None:
    """Write `model.module_`, or a bare module, as .onnx or as torch.export's .pt2.

    It takes any number of `rows` of `dtype`, with categories as their codes, and gives `scores`.
    The default is float32, or float64 if a column needs it.
    An estimator's columns, categories and classes go with it, as JSON under the key "fuzzytorch".
    """
    module, suffix = getattr(model, "module_", model), Path(path).suffix.lower()
    if suffix not in (".onnx", ".pt2"):
        raise ValueError(f"{path}: the name must end in .onnx or .pt2")
    if not isinstance(module, nn.Module) or any(
        isinstance(part, KernelSVM) for part in module.modules()
    ):
        raise TypeError("only a fitted fuzzy or linear SVM model can be exported")
    if hasattr(model, "schema_"):
        width = model.n_features_in_
        columns = [{"name": c.name, "categories": c.categories} for c in model.schema_.columns]
        classes = getattr(model, "classes_", torch.empty(0)).tolist()
        temperature = getattr(model, "temperature_", 1.0) if classes else None
        about = json.dumps(
            {"columns": columns, "classes": classes, "temperature": temperature}, default=str
        )
    else:
        width = next(part.in_features for part in module.modules() if hasattr(part, "in_features"))
        about = "{}"
    cancelling = getattr(model, "largest_term_", 0) > FARTHEST_IN_FLOAT32
    exact = cancelling or any(map(_far_from_origin, module.modules()))
    dtype = dtype or (torch.float64 if exact else torch.float32)
    example, shapes = (torch.zeros(3, width, dtype=dtype),), ({0: torch.export.Dim("count")},)
    program = torch.export.export(
        deepcopy(module).cpu().eval().requires_grad_(False), example, dynamic_shapes=shapes
    )
    content = io.BytesIO()
    if suffix == ".pt2":
        torch.export.save(program, content, extra_files={"fuzzytorch": about})
    else:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            converted: Any = torch.onnx.export(
                program, input_names=["rows"], output_names=["scores"], verbose=False
            )
        converted.model.metadata_props["fuzzytorch"] = about
        for node in converted.model.graph:  # these hold paths on the exporting machine
            node.metadata_props.clear()
        content.write(converted.model_proto.SerializeToString())
    with atomically(path) as file:
        file.write(content.getbuffer())
