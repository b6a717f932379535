"""An encoder and a fuzzy or SVM head, trained together by gradient descent."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn

from fuzzytorch.backend.choice import Device, resolve_device
from fuzzytorch.estimators import inputs
from fuzzytorch.estimators.base import ScoringClassifier, TableEstimator, two_sided
from fuzzytorch.estimators.columns import preprocessor
from fuzzytorch.fuzzy import Fuzzifier, FuzzyProjection
from fuzzytorch.svm import LinearSVM, hinge_loss
from fuzzytorch.training.loop import Loop, Objective, plain_loop, training_mode
from fuzzytorch.training.projection_search import schedule_for
from fuzzytorch.training.rows import Rows
from fuzzytorch.training.splits import seed_from

ENCODER_RATE, HEAD_RATE = 0.01, 0.05


class Encoder(nn.Module):
    """Dense float32 layers with tanh, whose range the sets of a fuzzy head can cover."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*sides) for sides in pairwise(widths))

    def forward(self, x: Tensor) -> Tensor:
        x = (x if x.layout == torch.strided else x.to_dense()).float()
        for layer in self.layers:
            x = layer(x).tanh()
        return x


def build(layer: nn.Module, widths: Sequence[int], head: str, classes: int) -> nn.Sequential:
    if head not in ("fuzzy", "svm") or not all(isinstance(w, int) and w > 0 for w in widths):
        raise ValueError(
            f"head must be 'fuzzy' or 'svm', and hidden a list of sizes; not {head!r} and {widths[1:]}"
        )
    last = (
        LinearSVM(widths[-1], classes)
        if head == "svm"
        else FuzzyProjection(Fuzzifier(widths[-1], 3, span=(-1, 1)), classes)
    )
    return nn.Sequential(layer, Encoder(widths), last)


class _Loss(Objective):
    def __init__(self, model: nn.Sequential, rows: Rows, C: float) -> None:
        super().__init__()
        self.model, self.data, self.rows, self.C = model, rows, len(rows.x), C

    def parameter_groups(self) -> list[dict[str, Any]]:
        decay = 1 / (self.C * self.rows)
        encoder = {
            "params": list(self.model[:2].parameters()),
            "lr": ENCODER_RATE,
            "weight_decay": decay,
        }
        return [encoder] * bool(encoder["params"]) + [
            {"params": list(self.model[2].parameters()), "lr": HEAD_RATE}
        ]

    def forward(self, batch: Tensor, progress: float) -> Tensor:
        (x, labels, _), head = self.data.take(batch), self.model[2]
        if isinstance(head, LinearSVM):
            return hinge_loss(self.model(x), labels) + head.penalty() / (self.C * self.rows)
        return nn.functional.cross_entropy(self.model(x), labels)


class EndToEndClassifier(ScoringClassifier, TableEstimator):
    """`preprocess`, then `hidden` layers, then a `head`. A larger C regularises less.

    With no hidden layers and the "svm" head, it descends on the objective that `svm.solve` solves.
    """

    module_: nn.Sequential

    def __init__(
        self,
        hidden: Sequence[int] = (64, 32),
        head: str = "fuzzy",
        *,
        preprocess: str = "standard",
        C: float = 1.0,
        device: Device = "auto",
        random_state: Any = None,
    ) -> None:
        self.hidden = hidden
        self.head = head
        self.preprocess = preprocess
        self.C = C
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        return self.fit_in(plain_loop, X, y)

    def fit_in(self, loop: Loop, X: Any, y: Any) -> Self:
        if not self.C > 0 or self.preprocess is None:
            raise ValueError("C must be above 0, and preprocess 'standard' or 'fuzzy'")
        schema, x = self._encode_training(X)
        labels = inputs.encode_labels(inputs.check_targets(y, len(x)))
        seed = seed_from(self.random_state)
        device = resolve_device(self.device)
        rows = Rows(
            x.to(device),
            torch.from_numpy(labels.codes).to(device),
            torch.ones(len(x), dtype=torch.float64, device=device),
        )
        with training_mode():
            layer: Any = preprocessor(self.preprocess, schema, rows.x, rows.weights)
            with torch.random.fork_rng([]):
                torch.default_generator.manual_seed(seed)
                model = build(
                    layer, [layer.out_features, *self.hidden], self.head, len(labels.classes)
                ).to(device)
            loop(_Loss(model, rows, self.C), schedule_for(4 * len(x), seed))
        self.module_, self.schema_, self.classes_ = model, schema, labels.classes
        return self

    def predict_proba(self, X: Any) -> Any:
        """The softmax of the scores; not calibrated."""
        return inputs.like_input(self.decide(X, proba=True).probabilities, X)

    def _scores(self, X: Any) -> Tensor:
        return two_sided(self._apply(X, nn.Sequential.__call__))
