"""Launching the Triton kernels."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import triton
from torch import Tensor

from fuzzytorch.backend.memory import gpu_scratch
from fuzzytorch.backend.triton_jit import OPTIONS, on_device_of
from fuzzytorch.edit.encoding import Encoded, numbered, offsets_of
from fuzzytorch.edit.engines import GPU_SECONDS, GPU_THREADS
from fuzzytorch.edit.kernels.cuda_loops import bits_kernel, table_kernel
from fuzzytorch.edit.problem import Problem, divisors
from fuzzytorch.edit.tariff import tariff_of

LANES = 128
PROGRAMS = 2048
PLANE_COUNTS = (2, 3, 5, 8, 12, 17, 24, 31)
WORD_COUNTS = (1, 2, 4, 5, 8)
MOST_PLANE_REGISTERS = 40
MOST_SYMBOL_PAIRS = 1 << 13  # in a table that stays in the nearest cache
PAIRS_A_BLOCK = 1 << 26
SECONDS_A_LAUNCH = 0.1  # so that Ctrl-C is answered


def _bit_planes(b: Encoded, count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """(words, count) planes, and each sequence's first word."""
    if (key := ("planes", count, device)) not in b.tables:
        word_starts = torch.from_numpy(offsets_of((b.lengths + 31) // 32)).to(device)
        ids, offsets = torch.from_numpy(b.ids).to(device), torch.from_numpy(b.offsets).to(device)
        shifts = (32 * word_starts - offsets)[:-1].repeat_interleave(
            offsets.diff(), output_size=len(ids)
        )
        bit = shifts + torch.arange(len(ids), device=device)
        word, shift = bit >> 5, (bit & 31).int()
        planes = ids.new_zeros(count, int(word_starts[-1]) + 1)
        for index, plane in enumerate(planes):
            plane.index_add_(0, word, (ids >> index & 1) << shift)
        b.tables[key] = planes.T.contiguous(), word_starts
    return b.tables[key]


class Scorer:
    """One problem's arrays on the device."""

    def __init__(self, problem: Problem, device: torch.device) -> None:
        self.problem, self.device = problem, device
        a, b = numbered(problem.a), numbered(problem.b)
        self.offsets, self.b_rows = (
            (self._put(a.offsets), self._put(b.offsets)),
            self._put(b.by_length),
        )
        if problem.unit:
            same = b.number(a.alphabet)
            needed = max(int(same.max(initial=0)), len(b.alphabet) - 1).bit_length()
            self.planes = next(count for count in PLANE_COUNTS if count >= needed)
            self.arrays: list[Any] = [self._put(same[a.ids]), *_bit_planes(b, self.planes, device)]
            self.dtype = torch.int32
            return
        prices = problem.prices
        if (tariff := tariff_of(prices, len(b.alphabet))) is None:
            raise ValueError("substitution costs among this many symbols need device='cpu'")
        self.by_symbol = 0 < prices.dense.size <= MOST_SYMBOL_PAIRS
        if self.by_symbol:
            olds, news = tariff.a._replace(classes=a.ids), tariff.b._replace(classes=b.ids)
            tariff = tariff._replace(a=olds, b=news, table=prices.dense)
        table = np.pad(tariff.table, [(0, 0), (0, 1)], constant_values=np.inf)
        extras = np.array(
            [prices.transpose or 0, *(np.inf if p is None else p for p in prices.periods)],
            table.dtype,
        )
        arrays = *tariff.a[1:], *tariff.b[1:4], tariff.b.attributes, table
        self.arrays = [*map(self._put, arrays), table.shape[1], self._put(extras)]
        self.dtype = self.arrays[-1].dtype

    def _put(self, array: np.ndarray) -> Tensor:
        # One spare element, so that even an empty array has an address.
        return torch.from_numpy(np.concatenate([array.ravel(), np.zeros(1, array.dtype)])).to(
            self.device
        )[: max(array.size, 1)]

    def _tiers(self) -> list[tuple[int, int, dict[str, Any]]]:
        """Runs of b, by length, with the compile-time sizes for each."""
        b = self.problem.b
        if not self.problem.unit:
            prices = self.problem.prices
            plain = prices.transpose is None and not prices.periods and self.dtype == torch.float32
            options = {
                "BY_SYMBOL": self.by_symbol,
                "TRANSPOSE": prices.transpose is not None,
                "ATTRIBUTES": len(prices.periods),
                "ONLY_DIFFERENT": bool(prices.only_different),
                "STRIP": 16 if plain else 8 if len(prices.periods) <= 2 else 2,
            }
            return [(0, len(b), options)]
        counts = [words for words in WORD_COUNTS if words * self.planes <= MOST_PLANE_REGISTERS]
        ends = np.searchsorted(b.lengths[b.by_length], 32 * np.array(counts), "right").tolist()
        sizes = [(words, False) for words in counts] + [(counts[-1], True)]
        return [
            (start, end, {"PLANES": self.planes, "WORDS": words, "CHAINED": chained})
            for (start, end), (words, chained) in zip(pairwise([0, *ends, len(b)]), sizes)
            if end > start
        ]

    def _launch(
        self, a_rows: Tensor, b_rows: Tensor, longest: int, out: Tensor, options: dict[str, Any]
    ) -> None:
        """Every pair if `out` is a matrix. `longest` is among these rows of a."""
        every_pair = out.ndim == 2
        unit, pairs = bool(self.problem.unit), len(a_rows) * (len(b_rows) if every_pair else 1)
        length = 1 + longest * options.get("CHAINED", True)
        dtype, each = (torch.int8, length * LANES) if unit else (self.dtype, length * 2 * LANES)
        room = gpu_scratch(self.device) // (each * dtype.itemsize)
        programs = max(1, min(triton.cdiv(pairs, LANES), PROGRAMS, room))
        edge = torch.empty(programs * each, dtype=dtype, device=self.device)
        sizes = pairs, len(b_rows) * every_pair, len(self.problem.b) * every_pair, length
        with on_device_of(out):
            kernel = bits_kernel if unit else table_kernel
            kernel[(programs,)](
                a_rows,
                b_rows,
                *self.offsets,
                out,
                edge,
                *sizes,
                *self.arrays,
                **options,
                LANES=LANES,
                **OPTIONS,
            )

    def _finish(self, raw: Tensor, a_lengths: Any, b_lengths: Any) -> Tensor:
        """From what a kernel counted to the result: scaled, normalised, and marked if past the cutoff."""
        problem, limit = self.problem, self.problem.limit
        divided = problem.normalisation or problem.denominator > 1
        if divided or problem.unit not in (None, 1):
            raw = raw.double() * (problem.unit or 1)
        if divided:
            lengths = divisors(problem.normalisation, a_lengths, b_lengths, raw.device)
            # As a tensor: CUDA would multiply by a number's reciprocal, which rounds differently.
            raw /= torch.as_tensor(lengths * problem.denominator, device=raw.device)
        values = raw.to(problem.dtype)
        if limit < problem.largest or (problem.normalisation and limit < math.inf):
            bound = limit if problem.dtype.is_floating_point else math.floor(limit)
            values.masked_fill_(values > bound, problem.beyond)
        return values

    def blocks(self) -> Iterator[tuple[int, Tensor]]:
        """(first row, distances from some rows of a to all of b)."""
        a, b = self.problem.a, self.problem.b
        cell = GPU_SECONDS["bits" if self.problem.unit else "reals"][0]
        symbols = int(SECONDS_A_LAUNCH / cell / max(1, len(b.ids)))
        b_lengths, tiers, stop = self._put(b.lengths), self._tiers(), 0
        while (start := stop) < len(a):
            # Fewer pairs than the GPU has threads would finish no sooner.
            count = int(a.offsets.searchsorted(a.offsets[start] + symbols)) - start
            count = min(max(count, GPU_THREADS // len(b)), PAIRS_A_BLOCK // len(b)) + 1
            stop = min(start + count, len(a))
            rows, lengths = torch.arange(start, stop, device=self.device), a.lengths[start:stop]
            out = torch.empty(len(rows), len(b), dtype=self.dtype, device=self.device)
            for first, last, options in tiers:
                self._launch(rows, self.b_rows[first:last], int(lengths.max()), out, options)
            yield start, self._finish(out, lengths[:, None], b_lengths)

    def paired(self) -> Tensor:
        a, b = self.problem.a, self.problem.b
        out = torch.empty(len(b), dtype=self.dtype, device=self.device)
        for first, last, options in self._tiers():
            self._launch(self.b_rows[first:last], self.b_rows[first:last], a.longest, out, options)
        return self._finish(out, a.lengths, b.lengths)
