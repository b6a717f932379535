"""Support vector machines, and the other models on preprocessed columns, in a file."""

from typing import Any

import torch
from torch import nn

from fuzzytorch.estimators.columns import ColumnEncoder
from fuzzytorch.estimators.end_to_end import EndToEndClassifier, build
from fuzzytorch.estimators.svm import SupportVectorClassifier, SupportVectorRegressor
from fuzzytorch.fuzzy import Fuzzifier
from fuzzytorch.persistence.fuzzy import pack_fuzzifier, unpack_fuzzifier
from fuzzytorch.persistence.records import (
    Codec,
    Facts,
    Tensors,
    expect,
    expect_offsets,
    expect_within,
    pack_estimator,
    unpack_estimator,
)
from fuzzytorch.svm import KernelSVM, LinearSVM
from fuzzytorch.svm.designs import csr
from fuzzytorch.svm.planes import by_feature
from fuzzytorch.tables.schema import Schema

_FITTED = ("schema_", "n_iter_", "duality_gap_", "objective_", "margin_")
_OF_CLASSES = ("classes_", "temperature_")


def _pack_columns(layer: nn.Module) -> tuple[Facts, Tensors]:
    if isinstance(layer, Fuzzifier):
        return pack_fuzzifier(layer)
    return {}, {"origins": layer.origins, "scales": layer.scales} if isinstance(
        layer, ColumnEncoder
    ) else {}


def _unpack_columns(schema: Schema, facts: Facts, tensors: Tensors) -> tuple[nn.Module, int]:
    """The layer, and how many features it makes."""
    width = len(schema.columns)
    if "placed" in facts:
        layer = unpack_fuzzifier(facts, tensors)
        expect("the number of columns", layer.in_features, width)
        return layer, layer.out_features
    if "origins" not in tensors:
        expect("whether all columns are numeric", schema.numeric, True)
        return nn.Identity(), width
    origins, scales = (tensors[name].reshape(width).double() for name in ("origins", "scales"))
    encoder = ColumnEncoder(
        origins, scales, torch.tensor([len(c.categories) for c in schema.columns])
    )
    return encoder, encoder.out_features


def _unpack_linear(facts: Facts, tensors: Tensors) -> LinearSVM:
    weight = tensors["weight"]
    expect("the number of axes of weight", weight.ndim, 2)
    weight = by_feature(weight) if facts.get("by_feature") else weight
    return LinearSVM.from_planes(weight, tensors["bias"].reshape(len(weight)).to(weight.dtype))


def _pack_svm(model: Any) -> tuple[Facts, Tensors]:
    estimator = pack_estimator(
        model, *_FITTED, *_OF_CLASSES * isinstance(model, SupportVectorClassifier)
    )
    if isinstance(model.module_[1], KernelSVM) != (model.kernel == "rbf"):
        raise ValueError("the kernel was changed after fitting; fit again before saving")
    (facts, tensors), machine = _pack_columns(model.module_[0]), model.module_[1]
    tensors |= {
        "support": torch.from_numpy(model.support_),
        "dual_coef": torch.from_numpy(model.dual_coef_),
    }
    if isinstance(machine, KernelSVM):
        vectors, facts["gamma"], machine = machine.vectors, machine.gamma, machine.head
        if vectors.layout == torch.strided:
            tensors["vectors"] = vectors
        else:
            vectors = vectors.to_sparse_csr()
            tensors |= {
                "starts": vectors.crow_indices(),
                "columns": vectors.col_indices(),
                "values": vectors.values(),
            }
    facts["by_feature"] = not machine.weight.is_contiguous()
    return estimator | facts | {"largest_term": model.largest_term_}, tensors | machine.state_dict()


def _unpack_svm(facts: Facts, tensors: Tensors) -> Any:
    classifies = facts["kind"] == "svm"
    kind = SupportVectorClassifier if classifies else SupportVectorRegressor
    model = unpack_estimator(kind, facts, *_FITTED, *_OF_CLASSES * classifies)
    layer, width = _unpack_columns(model.schema_, facts, tensors)
    machine = _unpack_linear(facts, tensors)
    lines, inputs = machine.weight.shape
    expect(
        "the number of planes",
        lines,
        len(model.classes_) if classifies and len(model.classes_) > 2 else 1,
    )
    model.largest_term_ = float(facts.get("largest_term", 0))  # older files lack it
    model.support_ = tensors["support"].flatten().numpy()
    model.dual_coef_ = tensors["dual_coef"].reshape(lines, len(model.support_)).numpy()
    if model.kernel != "rbf":
        expect("the number of features", inputs, width)
        model.module_ = nn.Sequential(layer, machine)
        return model
    if "vectors" in tensors:
        vectors = tensors["vectors"].reshape(inputs, width).double()
    else:
        starts, columns = tensors["starts"].reshape(inputs + 1), tensors["columns"].flatten()
        expect_offsets("starts", starts, len(columns))
        expect_within("columns", columns, width)
        vectors = csr(
            starts.long(),
            columns.long(),
            tensors["values"].reshape(len(columns)).double(),
            (inputs, width),
        )
    model.module_ = nn.Sequential(
        layer, KernelSVM(vectors, machine.weight, machine.bias, float(facts["gamma"]))
    )
    return model


def _pack_end_to_end(model: EndToEndClassifier) -> tuple[Facts, Tensors]:
    estimator = pack_estimator(model, "schema_", "classes_")
    facts, tensors = _pack_columns(model.module_[0])
    return estimator | facts, tensors | dict(model.module_[1:].named_parameters())


def _unpack_end_to_end(facts: Facts, tensors: Tensors) -> EndToEndClassifier:
    model = unpack_estimator(EndToEndClassifier, facts, "schema_", "classes_")
    layer, width = _unpack_columns(model.schema_, facts, tensors)
    widths = [width, *model.hidden]
    needed = sum(a * b for a, b in zip(widths, [*widths[1:], len(model.classes_) - 1]))
    expect(
        "whether the layers fit the tensors",
        needed <= sum(t.numel() for t in tensors.values()),
        True,
    )
    with torch.random.fork_rng([]):
        model.module_ = build(layer, widths, model.head, len(model.classes_))
    for name, parameter in model.module_[1:].named_parameters():
        expect(f"the shape of {name}", tensors[name].shape, parameter.shape)
        parameter.data.copy_(tensors[name])
    return model


CODECS = {
    "svm": Codec(SupportVectorClassifier, _pack_svm, _unpack_svm),
    "svm_regressor": Codec(SupportVectorRegressor, _pack_svm, _unpack_svm),
    "svm_module": Codec(LinearSVM, lambda module: ({}, module.state_dict()), _unpack_linear),
    "end_to_end": Codec(EndToEndClassifier, _pack_end_to_end, _unpack_end_to_end),
}
