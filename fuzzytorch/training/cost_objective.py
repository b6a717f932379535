"""The loss that learns edit costs: each query should be nearest to a choice that is right for it."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fuzzytorch import edit
from fuzzytorch.edit.alignment import without_transpositions
from fuzzytorch.edit.problem import Normalize, divisors, normalisation_of
from fuzzytorch.edit.soft_module import hard_costs
from fuzzytorch.training.loop import Objective

RATE = 0.1  # in log cost
FREEDOM = 1.0  # prior variance of one entry's log cost about that of its kind
COLDNESS = 15  # a typical edit's cost over the soft distance's temperature


class Contest(NamedTuple):
    """For each query, the choices that compete for it."""

    rows: np.ndarray  # (queries,) positions among the queries
    rivals: np.ndarray  # (queries, count) positions among the choices
    right: np.ndarray  # (queries, count); at least one in each row


class CostObjective(Objective):
    """Neighbourhood components analysis on the soft distance.

    A log cost is a sum of terms, from the kind of edit down to one entry, and a prior holds the
    finer ones near 0. So a rare edit costs what others of its kind do. If `symmetric`, turning a
    into b costs what turning b into a does.
    """

    contest: Contest

    def __init__(
        self,
        queries: edit.Encoded,
        choices: edit.Encoded,
        start: edit.Costs,
        alphabet: list,
        normalize: Normalize,
        symmetric: bool,
    ) -> None:
        super().__init__()
        if not np.isfinite(start.values).all():
            raise ValueError("learning needs finite costs to start from")
        self.queries, self.choices, self.symmetric = queries, choices, symmetric
        self.transpose, self.normalize = start.transpose, normalize
        plain = start.changed(transpose=None)
        periods = queries.periods or choices.periods
        self.soft = edit.SoftEditDistance(
            plain, alphabet=alphabet, periods=periods, context=True
        ).requires_grad_(False)
        size = len(self.soft.alphabet) + 1
        shapes = {
            "gap": (2, 1, 1),
            "doubled": (2, 1, 1),
            "substitute": (),
            "transpose": (),
            "weights": (3, len(periods)),
            "sharpness": (),
        }
        self.kinds = nn.ParameterDict(
            {name: torch.zeros(shape) for name, shape in shapes.items() if all(shape)}
        )
        shapes = {
            "symbol": (2, 1, size),
            "preceding": (2, size + 1, 1),
            "context": (2, size + 1, size),
            "pair": (size, size),
        }
        self.entries = nn.ParameterDict(
            {name: torch.zeros(shape) for name, shape in shapes.items()}
        )
        self.temperature = self.spread = 1.0

    def enter(self, contest: Contest) -> None:
        """Train on this contest from now on. The first one sets the scale of distances."""
        if not hasattr(self, "contest"):
            rows, rivals = contest.rows[:500], contest.rivals[:500]
            a, b = self.queries[rows.repeat(rivals.shape[1])], self.choices[rivals.ravel()]
            raw = edit.paired(a, b, costs=(costs := self.costs()), device="cpu").cpu().double()
            scaled = raw / divisors(
                normalisation_of(self.normalize), a.lengths, b.lengths, raw.device
            )
            self.spread = scaled.view(rivals.shape).std(1).mean().nan_to_num().item() or 1.0
            edits = sum(edit.counts(a[:200], b[:200], costs=costs)[: 5 if a.periods else 4]).sum()  # type: ignore[union-attr]
            self.temperature = (
                (raw[:200].sum() / edits.cpu()).nan_to_num().item() or 1.0
            ) / COLDNESS
        self.contest, self.rows = contest, len(contest.rows)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [
            {"params": list(self.kinds.parameters()), "lr": RATE},
            {
                "params": list(self.entries.parameters()),
                "lr": RATE,
                "weight_decay": 1 / (FREEDOM * self.rows),
            },
        ]

    def _tensors(self) -> edit.CostTensors:
        kinds, entries = self.kinds, self.entries
        doubled = torch.eye(*entries["context"].shape[1:], device=entries["context"].device)
        doubled[-2] = 0
        gaps = (
            kinds["gap"]
            + kinds["doubled"] * doubled
            + entries["symbol"]
            + entries["preceding"]
            + entries["context"]
        )
        pairs = kinds["substitute"] + entries["pair"]
        if self.symmetric:
            gaps, pairs = gaps.mean(0).expand_as(gaps), (pairs + pairs.T) / 2
        weights = {"weights": kinds["weights"]} if self.soft.periods else {}
        return self.soft.tensors(
            {"insert": gaps[0], "delete": gaps[1], "substitute": pairs} | weights
        )

    def costs(self) -> edit.Costs:
        swap = self.transpose and self.transpose * self.kinds["transpose"].exp().item()
        return hard_costs(self._tensors(), swap)

    def forward(self, batch: Tensor, progress: float) -> Tensor:
        rows, rivals, right = (part[batch.cpu().numpy()] for part in self.contest)
        a = self.queries[rows.repeat(rivals.shape[1])]
        b = self.choices[rivals.ravel()]
        tensors = self._tensors()
        like, swaps = tensors.substitute, np.zeros(len(a))
        if self.transpose is not None:  # the soft distance has none, so the hard one places them
            a, swaps = without_transpositions(a, b, self.costs())
        distances = edit.soft_paired(a, b, tensors, temperature=self.temperature)
        distances = (
            distances
            + like.new_tensor(swaps) * (self.transpose or 0) * self.kinds["transpose"].exp()
        )
        distances = distances / divisors(
            normalisation_of(self.normalize), a.lengths, b.lengths, like.device
        )
        scores = (
            distances.view(rivals.shape) * -(2 / self.spread) * self.kinds["sharpness"].exp()
        ).log_softmax(1)
        chances = scores.masked_fill(
            ~torch.from_numpy(right).to(like.device), -torch.inf
        ).logsumexp(1)
        return -chances.mean()
