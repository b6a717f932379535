"""Launching the Numba kernels that count edits between all pairs, with neither side sorted first."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from fuzzytorch.backend.scratch import BYTE, INDEX, INT32, scratch
from fuzzytorch.backend.stopping import stop_flag
from fuzzytorch.backend.threads import share
from fuzzytorch.edit.encoding import LATIN_1, Encoded, comparable
from fuzzytorch.edit.kernels import bit_blocks, bit_routes, bit_stream, bit_strips, cpu_pairs, sieve
from fuzzytorch.edit.kernels.bit_columns import WAITING, bound_at
from fuzzytorch.edit.problem import Problem

# Streaming is the quicker for queries of so many symbols in all, or so many times the choices.
MOST_STREAMED_SYMBOLS, MOST_STREAMED_STEPS = 1 << 11, 1 << 22
LARGEST_STREAMED_ALPHABET = 1 << 14
MOST_QUERIES_BY_PAIRS, MOST_CHOICES_BY_PAIRS = 3, 12
MOST_SIEVED_TO_SEARCH = 1 << 24  # pairs
# Pairs of few different symbols take so many times their estimate, and a sweep does not.
CAUTION = 3

Pieces = Iterator[tuple[int, int]]


def _streams(choices: Encoded) -> bool:
    return (
        choices.longest <= bit_stream.LONGEST and len(choices.alphabet) <= LARGEST_STREAMED_ALPHABET
    )


def is_light(problem: Problem) -> bool:
    """Whether narrower lanes would save less than putting a whole matrix back in order costs."""
    a, b = problem.a, problem.b
    return len(a) >= 64 and len(b) >= 256 and max(a.longest, b.longest) <= 32 and _streams(b)


def _sizes(offsets: np.ndarray, longest: int) -> bit_routes.Sizes:
    return len(offsets) - 1, int(offsets[-1] - offsets[0]), longest


class Counter:
    """For costs that count edits. Those are symmetric, so `a` and `b` may be the problem's either way round."""

    def __init__(self, problem: Problem, a: Encoded, b: Encoded) -> None:
        self.problem, self.a, self.b, self.bounds = problem, a, b, problem.bounds
        self.bound = bound_at(self.bounds, int(a.offsets[-1]) // len(a))  # of a typical pair
        self.kind = problem.counting.kind  # type: ignore[union-attr]
        self.sizes = _sizes(a.offsets, a.longest), _sizes(b.offsets, b.longest)

    @cached_property
    def sides(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return comparable(self.a, self.b)

    def _quickest(self, sizes: Any) -> tuple[float, int, bool]:
        in_bytes = self.b.alphabet is LATIN_1 or len(self.b.alphabet) < 256
        time, route, backwards = bit_routes.quickest(len(self.kind), *sizes, self.bound, in_bytes)
        unfit = route == bit_routes.STREAM and not _streams(self.b)
        return bit_routes.NEVER if unfit else time, route, backwards

    def _by_pairs(self) -> float:
        """Nanoseconds for every pair by itself, to set against a sweep."""
        return CAUTION * len(self.a) * len(self.b) * bit_routes.for_a_pair(*self.sizes, self.bound)

    def beats_sorting(self, whole: bool) -> bool:
        """A sweep skips much, unless the `whole` matrix is wanted."""
        (rows, symbols, _), (columns, _, _) = self.sizes
        if _streams(self.b):
            steps = symbols + rows
            return steps <= MOST_STREAMED_SYMBOLS or steps * columns <= MOST_STREAMED_STEPS
        if rows <= MOST_QUERIES_BY_PAIRS or columns <= MOST_CHOICES_BY_PAIRS:
            return True
        sweeping = bit_routes.by_sweep(len(self.kind), *self.sizes, self.bound, whole)
        return min(self._quickest(self.sizes)[0], self._by_pairs()) < sweeping

    def sieved(self, whole: bool, spare: int, masking: float) -> np.ndarray | None:
        """The flat matrix and that much room, if a sieve leaves so few pairs that it beats a sweep.

        `masking` is the seconds that a large alphabet adds to one.
        """
        pairs = len(self.a) * len(self.b)
        if whole:
            sweeping = bit_routes.by_sweep(len(self.kind), *self.sizes, self.bound, whole)
        else:  # a sweep sieves too, and writes nothing for what it rules out
            sweeping = bit_routes.preparing_a_sweep(self.sizes[1]) - pairs
        sweeping += 1e9 * masking
        fits = whole or pairs <= MOST_SIEVED_TO_SEARCH
        if not (fits and bit_routes.repays_sieving(*self.sizes, self.bound, sweeping)):
            return None
        out = np.empty(pairs + spare, INT32)
        return out if self.fill(0, len(self.a), out[:pairs], sweeping) else None

    def fill(self, first: int, stop: int, out: np.ndarray, most: float = math.inf) -> bool:
        """Those rows of the matrix, unless that turns out to need more nanoseconds than `most`."""
        ((ids, offsets), b), bound = self.sides, self.bound
        a = ids, offsets[first : stop + 1]
        sizes = _sizes(a[1], self.a.longest), self.sizes[1]
        (time, route, backwards), columns = self._quickest(sizes), len(self.b)
        waiting, each = len(out), bit_routes.for_a_pair(*sizes, bound)
        otherwise = min(time, waiting * each, most)
        if sieves := bit_routes.repays_sieving(*sizes, bound, otherwise):
            limits = bit_routes.sieve_limits(*sizes, bound, otherwise)
            space = scratch("sieve", sieve.workspace_size(stop - first), BYTE)
            likely = each * sieve.likely_marks(self.kind, (a, b), self.bounds, limits, space, out)
            if sieves := likely < min(time, most / CAUTION):
                waiting = self._sieve(a, b, limits, out)
        if min(time, CAUTION * waiting * each) > most:
            return False
        if waiting * each < time:
            if not sieves:
                out[:] = WAITING
            # Those that are left may be the longest.
            cells = float(min(sizes[0][1] * sizes[1][1], waiting * sizes[0][2] * sizes[1][2]))
            pairs = first * columns, columns
            cpu_pairs.count_edits(self.problem, self.sides, pairs, out, cells, self.bounds)
        elif route == bit_routes.STREAM:
            self._stream(a, b, out, time)
        elif backwards:
            self._in_lanes(route, b, a, (out, 1, columns), self.a.longest, time)
        else:
            self._in_lanes(route, a, b, (out, columns, 1), self.b.longest, time)
        return True

    def _sieve(self, a: Any, b: Any, most: tuple[int, int], out: np.ndarray) -> int:
        rows, columns = len(a[1]) - 1, len(b[1]) - 1

        def work(pieces: Pieces) -> int:
            space = scratch("sieve", sieve.workspace_size(rows), BYTE)
            rest = self.bounds, most, space, out
            return sum(sieve.mark(self.kind, (a, b), piece, *rest) for piece in pieces)

        seconds = 4e-10 * len(out) + 3e-10 * (b[1][-1] - b[1][0])
        return sum(share(work, columns, seconds, multiple=sieve.COLUMNS))

    def _stream(self, a: Any, b: Any, out: np.ndarray, nanoseconds: float) -> None:
        size = bit_stream.mask_bytes(
            len(self.b.alphabet) + (self.a.alphabet is not self.b.alphabet)
        )

        def work(pieces: Pieces) -> None:
            masks = scratch("stream", size, BYTE)[:size]
            for piece in pieces:
                bit_stream.stream((self.kind, a, b, self.bounds, masks, out), *piece)

        share(work, len(self.b), nanoseconds * 1e-9, multiple=64)

    def _in_lanes(
        self, route: int, a: Any, b: Any, target: Any, longest: int, nanoseconds: float
    ) -> None:
        """Threads share the choices, or the queries where the choices make too few blocks."""
        scorer: Any = bit_strips if route == bit_routes.STRIPS else bit_blocks
        (out, a_step, b_step), rows, columns = target, len(a[1]) - 1, len(b[1]) - 1
        by_rows, stop = columns < 8 * scorer.LANES and rows > 1, stop_flag()

        def work(pieces: Pieces) -> None:
            space = scratch("strips", scorer.workspace_size(longest), INDEX)
            for piece in pieces:
                (first, last), own = (piece, (0, columns)) if by_rows else ((0, rows), piece)
                queries, place = (a[0], a[1][first : last + 1]), out[first * a_step :]
                job = self.kind, queries, b, self.bounds, (place, a_step, b_step)
                scorer.score(job, *own, space, stop)

        total, multiple = (rows, 1) if by_rows else (columns, 4 * scorer.LANES)
        share(work, total, nanoseconds * 1e-9, multiple=multiple, stop=stop)
