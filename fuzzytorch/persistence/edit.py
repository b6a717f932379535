"""Costs and edit-distance classifiers in a file. A classifier's file holds its training strings."""

import torch

from fuzzytorch.edit import Costs, Encoded
from fuzzytorch.estimators.edit import EditNeighborsClassifier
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

_FITTED = ("schema_", "classes_", "costs_", "reading_")


def _pack(model: EditNeighborsClassifier) -> tuple[Facts, Tensors]:
    facts, examples = pack_estimator(model, *_FITTED), model.examples_
    arrays = {
        "ids": examples.ids,
        "offsets": examples.offsets,
        "attributes": examples.attributes,
        "codes": model.codes_,
        "scales": model.scales_,
        "row_numbers": model.row_numbers_,
    }
    facts["diagonals"] = model.diagonals_
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items() if array is not None}
    return facts | {"alphabet": examples.alphabet, "periods": examples.periods}, tensors


def _unpack(facts: Facts, tensors: Tensors) -> EditNeighborsClassifier:
    model = unpack_estimator(EditNeighborsClassifier, facts, *_FITTED)
    alphabet, periods = tuple(facts["alphabet"]), tuple(facts["periods"])
    ids, codes = tensors["ids"].flatten(), tensors["codes"].flatten()
    offsets = tensors["offsets"].reshape(len(codes) + 1)
    expect("the number of different symbols", len(set(alphabet)), len(alphabet))
    expect_within("ids", ids, len(alphabet))
    expect_within("codes", codes, len(model.classes_))
    expect_offsets("offsets", offsets, len(ids))
    attributes = (
        tensors["attributes"].reshape(len(ids), len(periods)).double().numpy() if periods else None
    )
    model.examples_ = Encoded(
        ids.int().numpy(), offsets.long().numpy(), alphabet, attributes, periods
    )
    model.codes_ = codes.long().numpy()
    model.scales_ = (
        tensors["scales"].reshape(len(codes)).double().numpy() if "scales" in tensors else None
    )
    # Older files lack these two. Each of their closed chain codes was read in its own way.
    numbers = tensors.get("row_numbers")
    model.row_numbers_ = None if numbers is None else numbers.reshape(len(codes)).long().numpy()
    model.diagonals_ = facts.get("diagonals", "each" if model.closed else "odd")
    if model.diagonals_ not in ("odd", "even", "each"):
        raise ValueError(f"diagonals cannot be {model.diagonals_!r:.60}")
    return model


def _unpack_costs(facts: Facts, tensors: Tensors) -> Costs:
    expect("the kind of costs", type(facts["costs"]), Costs)
    return facts["costs"]


CODECS = {
    "edit": Codec(EditNeighborsClassifier, _pack, _unpack),
    "costs": Codec(Costs, lambda costs: ({"costs": costs}, {}), _unpack_costs),
}
