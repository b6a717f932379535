"""From centroids to weights of equal length and back, with the prior's gradient."""

from collections.abc import Callable
from operator import add, mul
from typing import Any

import numpy as np

from fuzzytorch.backend.jit import kernel, prepared, subroutine, summing
from fuzzytorch.backend.lanes import Memory, lanewise
from fuzzytorch.backend.team import Team, take_turns, team_for_step
from fuzzytorch.backend.tiles import register_lanes
from fuzzytorch.backend.vector import Vector, across
from fuzzytorch.training.projection_prior import LEAST_RELEVANCE, TINY, Prior


@summing
def _dot(a: Any, b: Any) -> np.float32:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@subroutine
def _equalise(centroids: Any, head: int, lengths: Any, factors: Any) -> None:
    prototypes, classes = lengths.shape
    total = 0.0
    for p in range(prototypes):
        for c in range(classes):
            row = centroids[p, c, head]
            lengths[p, c] = np.sqrt(_dot(row, row)) + TINY
            total += lengths[p, c]
    for p in range(prototypes):
        for c in range(classes):
            factors[p, c] = total / lengths.size / lengths[p, c]


def _apart_and_trend(own: Any, first: Vector, count: Vector) -> tuple[Vector, Vector]:
    means, start, centre, trends = own
    lanes = means.register_lanes
    apart = means.load(start + first, lanes, count) - centre.load(first, lanes, count)
    return apart, trends.load(first, lanes, count)


@lanewise
def _along_trend(own: Any, first: Vector, count: Vector) -> Vector:
    return across(add, mul(*_apart_and_trend(own, first, count)))


@lanewise
def _store_bend(own: Any, first: Vector, count: Vector, slope: Vector, pulls: Memory) -> None:
    apart, trend = _apart_and_trend(own, first, count)
    pulls.store(own[1] + first, apart - trend * slope, count)


@subroutine
def _pull(means: Any, columns: Any, pulls: Any, centre: Any, holds: Any) -> None:
    """For one head: each class's pull towards the centre, and how firmly each set is held."""
    (classes, sets), (spans, degrees, trends) = means.shape, columns
    lanes = register_lanes(means)
    for s in range(sets):
        centre[s] = holds[s] = 0
    for c in range(classes):
        for s in range(sets):
            centre[s] += means[c, s] * np.float32(1 / classes)
    for c in range(classes):
        for column in range(len(degrees)):
            first, stop, slope = spans[column], spans[column + 1], np.float32(0)
            for s in range(first, stop, lanes):
                slope += _along_trend((means, c * sets, centre, trends), s, stop - s)
            for s in range(first, stop, lanes):
                _store_bend((means, c * sets, centre, trends), s, stop - s, slope, pulls)
        mean, pull = means[c], pulls[c]
        for s in range(sets):
            holds[s] += (mean[s] - centre[s]) * pull[s]
    usual = 0.0
    for column in range(len(degrees)):  # its first place takes a column's effect
        for s in range(spans[column] + 1, spans[column + 1]):
            holds[spans[column]] += holds[s]
        usual += holds[spans[column]] / degrees[column] / len(degrees)
    for column in range(len(degrees)):
        relevance = holds[spans[column]] / degrees[column] / (usual + TINY) + LEAST_RELEVANCE
        hold = 1 / np.sqrt(relevance)
        for s in range(spans[column], spans[column + 1]):
            holds[s] = hold


@subroutine
def _weigh_turn(turn: int, turns: int, job: Any) -> None:
    centroids, columns, weight, (by_prototype, by_class, by_set) = job
    prototypes, classes, heads, sets = centroids.shape
    share = np.float32(1 / prototypes)
    for head in range(turn, heads, turns):
        factors, means = by_prototype[head, 1], by_class[head, 0]
        _equalise(centroids, head, by_prototype[head, 0], factors)
        for c in range(classes):
            mean = means[c]
            for s in range(sets):
                mean[s] = 0
            for p in range(prototypes):
                row, out, factor = centroids[p, c, head], weight[p, c, head], factors[p, c]
                for s in range(sets):
                    out[s] = row[s] * factor
                    mean[s] += out[s] * share
        _pull(means, columns, by_class[head, 1], by_set[head, 0], by_set[head, 1])


@subroutine
def _weigh_backward_turn(turn: int, turns: int, job: Any) -> None:
    centroids, precisions, (by_prototype, by_class, by_set), gradient = job
    prototypes, classes, heads, sets = centroids.shape
    for head in range(turn, heads, turns):
        lengths, factors, along = (
            by_prototype[head, 0],
            by_prototype[head, 1],
            by_prototype[head, 2],
        )
        between, within, holds = precisions[0, head], precisions[1, head], by_set[head, 1]
        d_mean_length = 0.0
        for c in range(classes):
            mean, pull = by_class[head, 0, c], by_class[head, 1, c]
            for p in range(prototypes):
                row, d_row, factor = centroids[p, c, head], gradient[p, c, head], factors[p, c]
                for s in range(sets):
                    d_row[s] += holds[s] * (
                        between * pull[s] + within * (row[s] * factor - mean[s])
                    )
                along[p, c] = _dot(d_row, row) / lengths[p, c]
                d_mean_length += along[p, c] / lengths.size
        for c in range(classes):
            for p in range(prototypes):
                row, d_row, factor = centroids[p, c, head], gradient[p, c, head], factors[p, c]
                outward = np.float32((d_mean_length - along[p, c] * factor) / lengths[p, c])
                for s in range(sets):
                    d_row[s] = d_row[s] * factor + row[s] * outward


@kernel
def _weigh(team: Team, job: Any) -> None:
    take_turns(team, _weigh_turn, job)


@kernel
def _weigh_backward(team: Team, job: Any) -> None:
    take_turns(team, _weigh_backward_turn, job)


def weighing_calls(
    centroids: np.ndarray,
    prior: Prior,
    spans: np.ndarray,
    rows: int,
    weight: np.ndarray,
    gradient: np.ndarray,
) -> tuple[Callable[[], None], Callable[[], None]]:
    """One call fills `weight`. The other turns its `gradient` into the centroids', with the prior's.

    All three are float32 (prototypes, classes, heads, sets).
    """
    prototypes, classes, heads, sets = centroids.shape
    shapes = (3, prototypes, classes), (2, classes, sets), (2, sets)
    kept = tuple(np.zeros((heads, *shape), np.float32) for shape in shapes)
    columns = spans, prior.degrees.numpy(), prior.trends.numpy()
    precisions = np.ascontiguousarray(prior.precisions[:, :, 0] / (prototypes * heads * rows))
    team = team_for_step(centroids.size * 2e-9, heads)
    return (
        prepared(_weigh, team, (centroids, columns, weight, kept)),
        prepared(_weigh_backward, team, (centroids, precisions, kept, gradient)),
    )
