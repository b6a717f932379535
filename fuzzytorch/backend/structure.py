"""Refusing a state dict whose tensors would fit, but would mean something else."""

from itertools import zip_longest
from typing import Any

from torch import nn


class Structured(nn.Module):
    """Its `_structure` goes in a state dict's metadata, so every entry is still a tensor."""

    def _structure(self) -> list[str]:
        """In words, what gives the tensors their meaning."""
        raise NotImplementedError

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]]["structure"] = self._structure()

    def _load_from_state_dict(self, state: Any, prefix: str, metadata: Any, *rest: Any) -> None:
        own, errors = self._structure(), rest[-1]
        loaded = any(key.startswith(prefix) for key in state)
        for saved, here in zip_longest(metadata.get("structure", own), own, fillvalue="nothing"):
            if loaded and saved != here:
                errors.append(f"the saved {type(self).__name__} has {saved}, where this has {here}")
                return
        super()._load_from_state_dict(state, prefix, metadata, *rest)
