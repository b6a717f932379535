"""What every codec is made of."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sklearn.utils.validation import check_is_fitted
from torch import Tensor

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


def pack_estimator(model: Any, *attributes: str) -> Facts:
    check_is_fitted(model)
    return {
        "parameters": model.get_params(deep=False),
        "fitted": {name: getattr(model, name) for name in attributes},
    }


def unpack_estimator(kind: type, facts: Facts, *attributes: str) -> Any:
    model = kind(**facts["parameters"])
    for name in attributes:
        setattr(model, name, facts["fitted"][name])
    return model
