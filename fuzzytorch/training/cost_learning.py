"""Learning edit costs from (wrong, right) pairs, or from labelled strings.

Both find each string's closest rivals with the hard kernels, learn on the soft distance, and then
look for rivals again under the new costs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from fuzzytorch import edit
from fuzzytorch.backend.choice import Device
from fuzzytorch.edit.costs import as_costs
from fuzzytorch.edit.encoding import concatenate
from fuzzytorch.edit.engines import kernel_device
from fuzzytorch.edit.problem import Normalize, check_pairs
from fuzzytorch.training.cost_objective import Contest, CostObjective
from fuzzytorch.training.loop import Loop, Schedule, plain_loop, training_mode
from fuzzytorch.training.splits import seed_from

MOST_SYMBOLS = 128  # the commonest get costs of their own
ROUNDS = 3
RIVALS, FRIENDS = 8, 4
MOST_QUERIES = 40_000
FEWEST_QUERIES = 256
SEARCH_CELLS = 2e11  # a round looks for rivals of as many queries as this pays for
STEP_CELLS = 2e7
FEWEST_STEPS, MOST_STEPS = 40, 150

Finder = Callable[[np.ndarray, dict[str, Any]], Contest]


def _commonest_symbols(strings: edit.Encoded) -> list:
    counts = np.bincount(strings.ids, minlength=len(strings.alphabet))
    return [
        strings.alphabet[i] for i in np.argsort(-counts, kind="stable")[:MOST_SYMBOLS] if counts[i]
    ]


def _learn(
    objective: CostObjective, find: Finder, device: Device, seed: int, loop: Loop
) -> edit.Costs:
    queries, choices, random = objective.queries, objective.choices, np.random.default_rng(seed)
    length = queries.lengths.mean() + 1
    count = int(
        np.clip(SEARCH_CELLS / (length * (len(choices.ids) + 1)), FEWEST_QUERIES, MOST_QUERIES)
    )
    objective.to(kernel_device(device, device == "auto"))
    for turn in range(ROUNDS):
        options = {"costs": objective.costs(), "normalize": objective.normalize, "device": device}
        contest = find(random.permutation(len(queries))[:count], options)
        if not len(contest.rows):
            break
        objective.enter(contest)
        batch = int(np.clip(STEP_CELLS / (length**2 * contest.rivals.shape[1]), 16, 512))
        steps = int(np.clip(2 * len(contest.rows) / batch, FEWEST_STEPS, MOST_STEPS))
        (loop if turn == ROUNDS - 1 else plain_loop)(objective, Schedule(steps, batch, seed + turn))
    return objective.costs()


def learn_costs(
    wrong: Any,
    right: Any,
    choices: Any = None,
    *,
    costs: Any = None,
    normalize: Normalize = False,
    device: Device = "auto",
    random_state: Any = 0,
    loop: Loop = plain_loop,
) -> edit.Costs:
    """Costs under which each `wrong[i]` is nearer to `right[i]` than to any other of the `choices`.

    `choices`, such as a dictionary, default to the right strings. Learning starts from `costs`, by
    default 1 for each edit and for a transposition. `loop` runs the last round.
    """
    queries, answers = edit.encode(wrong), edit.encode(right)
    check_pairs(queries, answers)
    if not len(queries):
        raise ValueError("there are no pairs to learn from")
    pool = answers if choices is None else concatenate([answers, edit.encode(choices)])
    _, firsts, numbers = np.unique(pool.identities(), return_index=True, return_inverse=True)
    pool, targets = pool[firsts], numbers[: len(answers)]
    if len(pool) < 2:
        raise ValueError("learning needs at least two different right strings or choices")
    start = edit.Costs(transpose=1) if costs is None and not queries.periods else as_costs(costs)

    def find(rows: np.ndarray, options: dict[str, Any]) -> Contest:
        rivals = edit.topk(queries[rows], pool, RIVALS + 1, **options).indices.numpy(force=True)
        rivals[:, -1] = np.where(
            (rivals == targets[rows, None]).any(1), rivals[:, -1], targets[rows]
        )
        return Contest(rows, rivals, rivals == targets[rows, None])

    with training_mode():
        symbols = _commonest_symbols(concatenate([queries, answers]))
        learned = _learn(
            CostObjective(queries, pool, start, symbols, normalize, False),
            find,
            device,
            seed_from(random_state),
            loop,
        )
    # Ranking leaves the scale free, and among easy rivals it only grows.
    some = slice(None, None, len(queries) // MOST_QUERIES + 1)
    before, after = (
        edit.paired(queries[some], answers[some], costs=each, device=device).sum().item()
        for each in (start, learned)
    )
    scalable = before and after and not pool.periods
    return learned.mapped(lambda cost: cost * (before / after)) if scalable else learned


def learn_from_labels(
    strings: edit.Encoded,
    labels: np.ndarray,
    groups: np.ndarray | None,
    start: edit.Costs,
    normalize: Normalize,
    device: Device,
    seed: int,
    loop: Loop,
) -> edit.Costs:
    """Costs under which a string's nearest neighbours, outside its own group, share its label.

    Copies count once, since they are each other's nearest under any costs.
    """
    kept = np.sort(np.unique(np.c_[strings.identities(), labels], return_index=True, axis=0)[1])
    strings, labels = strings[kept], labels[kept]
    kinds = torch.from_numpy(labels)
    circles = torch.from_numpy(kept if groups is None else groups[kept])

    def find(rows: np.ndarray, options: dict[str, Any]) -> Contest:
        parts = []
        for part in np.array_split(rows, len(rows) * len(strings) // (1 << 23) + 1):
            distances = edit.cdist(strings[part], strings, **options).cpu().float()
            distances.masked_fill_(circles[part, None] == circles, torch.inf)
            same = kinds[part, None] == kinds
            sides = []
            for other, count in ((~same, FRIENDS), (same, RIVALS)):
                values, nearest = distances.masked_fill(other, torch.inf).topk(
                    min(count, len(strings)), largest=False
                )
                sides.append(
                    torch.where(values.isinf(), nearest[:, :1], nearest).masked_fill_(
                        values[:, :1].isinf(), -1
                    )
                )
            parts.append(torch.cat(sides, 1))
        rivals = torch.cat(parts).numpy()
        rows, rivals = rows[(rivals >= 0).all(1)], rivals[(rivals >= 0).all(1)]
        return Contest(rows, rivals, labels[rivals] == labels[rows, None])

    with training_mode():
        return _learn(
            CostObjective(strings, strings, start, _commonest_symbols(strings), normalize, True),
            find,
            device,
            seed,
            loop,
        )
