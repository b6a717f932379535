"""What every codec is made of."""

from collections.abc import Callable
from dataclasses import astuple
from typing import Any, NamedTuple, get_args

import numpy as np
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from fuzzytorch.edit import Costs
from fuzzytorch.estimators.sequences import READINGS
from fuzzytorch.tables.schema import Column, Kind, Numbered, Schema

Facts = dict[str, Any]
Tensors = dict[str, Tensor]


class Codec(NamedTuple):
    """What a kind of model keeps in its file, and how it is rebuilt and checked."""

    kind: type
    pack: Callable[[Any], tuple[Facts, Tensors]]
    unpack: Callable[[Facts, Tensors], Any]


def expect(what: str, found: Any, wanted: Any) -> None:
    if found != wanted:
        raise ValueError(f"{what} is {found}, where the rest of the file implies {wanted}")


def expect_within(what: str, values: Tensor, size: int) -> None:
    if values.is_floating_point() or not ((values >= 0) & (values < size)).all():
        raise ValueError(f"{what} must be whole numbers below {size}")


def expect_offsets(what: str, offsets: Tensor, total: int) -> None:
    expect_within(what, offsets.diff(), total + 1)
    expect(f"the span of {what}", (offsets[0].item(), offsets[-1].item()), (0, total))


def _is_number(value: Any) -> bool:
    return value is None or isinstance(value, int | float)


def _is_schema(value: Any) -> bool:
    if not isinstance(value, Schema) or not len(value.columns):
        return False
    if isinstance(value.columns, Numbered):
        return all(isinstance(n, int) and 0 <= n < 2**31 for n in astuple(value.columns))
    return all(
        isinstance(column, Column)
        and isinstance(column.name, str)
        and column.kind in get_args(Kind)
        and isinstance(column.categories, tuple)
        and all(isinstance(category, str | int | float) for category in column.categories)
        for column in value.columns
    )


_PLAUSIBLE: dict[str, Callable[[Any], bool]] = {
    "schema_": _is_schema,
    "classes_": lambda value: (
        isinstance(value, np.ndarray) and value.ndim == 1 and len(set(value)) > 1
    ),
    "margin_": lambda value: isinstance(value, float | np.ndarray),
    "temperature_": lambda value: value is None or value > 0,
    "costs_": lambda value: isinstance(value, Costs),
    "reading_": lambda value: value in READINGS,
}


def pack_estimator(model: Any, *attributes: str) -> Facts:
    check_is_fitted(model)
    return {
        "parameters": model.get_params(deep=False),
        "fitted": {name: getattr(model, name) for name in attributes},
    }


def unpack_estimator(kind: type, facts: Facts, *attributes: str) -> Any:
    model = kind(**facts["parameters"])
    for name in attributes:
        value = facts["fitted"][name]
        if not _PLAUSIBLE.get(name, _is_number)(value):
            raise ValueError(f"{name} cannot be {value!r:.60}")
        setattr(model, name, value)
    return model
