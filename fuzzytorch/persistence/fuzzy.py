"""Fuzzy models in a file."""

import torch

from fuzzytorch.estimators.fuzzy import FuzzyProjectionClassifier
from fuzzytorch.fuzzy import Fuzzifier, FuzzyProjection, Projection
from fuzzytorch.fuzzy.geometry import Geometry, build_geometry
from fuzzytorch.persistence.records import (
    Codec,
    Facts,
    Tensors,
    expect,
    expect_within,
    pack_estimator,
    unpack_estimator,
)
from fuzzytorch.training.closed_form import ClassTotals
from fuzzytorch.training.familiarity import Familiar


def pack_fuzzifier(layer: Fuzzifier) -> tuple[Facts, Tensors]:
    learned = {"shifts": layer.shifts, "stretches": layer.stretches, "knot_steps": layer.knot_steps}
    return {"placed": layer.built_with}, learned | layer.loaded_geometry()


def unpack_fuzzifier(facts: Facts, tensors: Tensors) -> Fuzzifier:
    layer = Fuzzifier(list(facts["placed"])).to(tensors["shifts"].dtype)
    if "knot_steps" not in tensors:  # written when vertical edges could move
        layer.knot_steps.copy_(build_geometry(layer.built_with, pinning=False).knot_steps)
    for name, own in layer.state_dict().items():
        if name not in Geometry._fields or name in tensors or "picks" in tensors:
            expect(f"the shape of {name}", tensors[name].shape, own.shape)
            own.copy_(tensors[name])
    geometry = dict(layer.named_buffers())
    expect_within(
        "picks", geometry["picks"], len(geometry["constants"]) + geometry["knots"].numel()
    )
    return layer


def pack_projection(module: FuzzyProjection) -> tuple[Facts, Tensors]:
    facts, tensors = pack_fuzzifier(module.fuzzifier)
    return facts, tensors | module.projection.state_dict()


def unpack_projection(facts: Facts, tensors: Tensors) -> FuzzyProjection:
    fuzzifier, centroids = unpack_fuzzifier(facts, tensors), tensors["centroids"]
    expect("the shape of centroids", tuple(centroids.shape[2:]), (fuzzifier.out_features,))
    projection = Projection.from_centroids(centroids)
    projection.log_temperature.data.copy_(tensors["log_temperature"].reshape(()))
    if "offsets" in tensors:
        projection.offsets = tensors["offsets"].reshape(len(centroids))
    return FuzzyProjection(fuzzifier, projection)


_FUZZY = ("schema_", "classes_", "n_iter_", "held_out_accuracy_", "held_out_rows_")


def pack_fuzzy(model: FuzzyProjectionClassifier) -> tuple[Facts, Tensors]:
    estimator = pack_estimator(model, *_FUZZY)
    facts, tensors = pack_projection(model.module_)
    tensors |= {f"familiar_{name}": value for name, value in model.familiar_._asdict().items()}
    if model.class_log_prior_ is not None:
        tensors["class_log_prior"] = torch.from_numpy(model.class_log_prior_)
    return estimator | facts, tensors | (model.totals_.state() if model.totals_ else {})


def unpack_fuzzy(facts: Facts, tensors: Tensors) -> FuzzyProjectionClassifier:
    model = unpack_estimator(FuzzyProjectionClassifier, facts, *_FUZZY)
    model.module_ = module = unpack_projection(facts, tensors)
    shape = len(model.classes_), module.fuzzifier.out_features
    expect("the number of classes", len(module.projection.centroids), shape[0])
    expect("the number of columns", module.fuzzifier.in_features, len(model.schema_.columns))
    shapes = shape, (), (2, module.fuzzifier.in_features)
    model.familiar_ = Familiar(
        *(
            tensors[f"familiar_{name}"].reshape(s).to(kind)
            for name, s, kind in zip(
                Familiar._fields, shapes, (torch.float32, torch.float64, torch.float64)
            )
        )
    )
    model.totals_ = model.class_log_prior_ = None
    if "class_log_prior" in tensors:
        model.class_log_prior_ = tensors["class_log_prior"].reshape(shape[0]).double().numpy()
    if "class_sums" in tensors:
        model.totals_ = ClassTotals.from_state(tensors)
        expect("the shape of class_sums", tuple(model.totals_.sums.shape), shape)
    return model


CODECS = {
    "fuzzy": Codec(FuzzyProjectionClassifier, pack_fuzzy, unpack_fuzzy),
    "fuzzy_module": Codec(FuzzyProjection, pack_projection, unpack_projection),
    "fuzzifier": Codec(Fuzzifier, pack_fuzzifier, unpack_fuzzifier),
}
