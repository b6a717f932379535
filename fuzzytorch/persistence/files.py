"""`save` and `load`."""

from pathlib import Path
from typing import Any

from torch import nn

from fuzzytorch.backend.choice import Device, resolve_device
from fuzzytorch.persistence import container, edit, fuzzy, svm
from fuzzytorch.persistence.values import from_json, to_json

CODECS = fuzzy.CODECS | svm.CODECS | edit.CODECS


def save(model: Any, path: str | Path) -> None:
    """Write a fitted model as one safetensors file. A failure leaves any earlier file as it was."""
    for kind, codec in CODECS.items():
        if isinstance(model, codec.kind):
            facts, tensors = codec.pack(model)
            description = {"kind": kind} | {name: to_json(fact) for name, fact in facts.items()}
            container.write(path, description, tensors)
            return
    known = ", ".join(codec.kind.__name__ for codec in CODECS.values())
    raise TypeError(f"cannot save a {type(model).__name__}; model files hold one of {known}")


def load(path: str | Path, device: Device = "auto") -> Any:
    """Read a model file, whatever device it was saved from. No code in the file can run.

    An estimator works on `device`. A bare module stays on the CPU unless a device is named.
    """
    chosen = resolve_device(device)
    description, tensors = container.read(path)
    try:
        if description["kind"] not in CODECS:
            raise ValueError(f"this release knows no model of kind {description['kind']!r}")
        if any(tensor.isnan().any() for tensor in tensors.values()):
            raise ValueError("it holds NaN")
        facts = {name: from_json(fact) for name, fact in description.items()}
        model = CODECS[facts["kind"]].unpack(facts, tensors)
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RuntimeError,
        ArithmeticError,
    ) as error:
        raise ValueError(f"{path}: it is not a valid model: {error}") from None
    if isinstance(model, nn.Module):
        return model if device == "auto" else model.to(chosen)
    if hasattr(model, "set_params"):
        model.set_params(device=device)
    return model
