"""Corpus word and character error rates, as torchmetrics metrics."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from fuzzytorch import edit
from fuzzytorch.edit.words import encode_words


class CharErrorRate(Metric):
    """All edits over all reference characters, however the corpus is cut into batches.

    It also takes token lists, and padded tensors as `(tokens, lengths)`.

    >>> CharErrorRate()(["kitten"], ["sitting"])
    tensor(0.4286)
    """

    is_differentiable = False
    higher_is_better = False
    full_state_update = False
    errors: Tensor
    total: Tensor

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name in ("errors", "total"):
            self.add_state(name, torch.tensor(0), dist_reduce_fx="sum")

    def update(self, preds: Any, target: Any) -> None:
        sides = ([side] if isinstance(side, str) else side for side in (preds, target))
        hypotheses, references = self._encode(*sides)
        self.errors += edit.paired(hypotheses, references).sum().to(self.device)
        self.total += len(references.ids)

    def compute(self) -> Tensor:
        """With no reference symbols, 0 if there was no error and otherwise infinity."""
        return torch.where(self.errors > 0, self.errors / self.total, 0.0)

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        return self._plot(val, ax)

    def _encode(self, preds: Any, target: Any) -> tuple[edit.Encoded, edit.Encoded]:
        return edit.encode(preds), edit.encode(target)


def _words(item: Any) -> Any:
    if isinstance(item, bytes):
        return [word.decode("latin-1") for word in item.split()]
    return item.split() if isinstance(item, str) else item


class WordErrorRate(CharErrorRate):
    """The same over words, which strings are split into at white space.

    >>> WordErrorRate()(["the cat sat"], ["the cat sat down"])
    tensor(0.2500)
    """

    def _encode(self, preds: Any, target: Any) -> tuple[edit.Encoded, edit.Encoded]:
        if type(preds) is list is type(target) and set(map(type, both := preds + target)) == {str}:
            words = encode_words(both)
            return words[: len(preds)], words[len(preds) :]
        return super()._encode(self._split(preds), self._split(target))

    @staticmethod
    def _split(sequences: Any) -> Any:
        if isinstance(sequences, Tensor | edit.Encoded) or (
            isinstance(sequences, Sequence) and any(isinstance(s, Tensor) for s in sequences[:1])
        ):
            return sequences
        items = sequences.to_pylist() if hasattr(sequences, "to_pylist") else sequences
        return [_words(item) for item in items]
