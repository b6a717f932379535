"""The file format: tensors, a JSON description, a format version and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from fuzzytorch import __version__
from fuzzytorch.tables.writer import atomically

FORMAT_VERSION = 1


def _checksum(description: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data if tensor.numel() else b"")
    return digest.hexdigest()


def write(path: str | Path, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    text = json.dumps(description, allow_nan=False)
    tensors = {name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()}
    metadata = {
        "format": "fuzzytorch",
        "format_version": str(FORMAT_VERSION),
        "written_by": __version__,
        "model": text,
        "sha256": _checksum(text, tensors),
    }
    with atomically(path) as file:
        file.write(safetensors.torch.save(tensors, metadata))


def read(path: str | Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    if not Path(path).is_file():
        raise FileNotFoundError(f"{path}: no such model file")
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != "fuzzytorch":
                raise ValueError(f"{path}: this safetensors file is not a fuzzytorch model")
            version = metadata.get("format_version", "")
            if version.isdecimal() and int(version) > FORMAT_VERSION:
                raise ValueError(
                    f"{path}: it has format version {version}, from a newer fuzzytorch; "
                    f"this one reads up to version {FORMAT_VERSION}"
                )
            # Copied, so that the model does not depend on the mapped file staying as it is.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"{path}: it is damaged, or is not a model file ({error})") from None
    text = metadata.get("model", "")
    if version != str(FORMAT_VERSION) or metadata.get("sha256") != _checksum(text, tensors):
        raise ValueError(f"{path}: it is damaged: its contents do not match its checksum")
    return json.loads(text), tensors
