"""Refusing a search as soon as its matches would not fit in memory."""

from fuzzytorch.backend.memory import require_memory

BYTES_A_MATCH = 64  # at the peak, while they are sorted


class MatchBudget:
    def __init__(self) -> None:
        self._counts: list[int] = []

    def expect(self, count: int) -> None:
        total = sum(self._counts) + count
        require_memory(
            total * BYTES_A_MATCH, f"{total:,} or more pairs", "lower the radius, or use topk"
        )

    def add(self, count: int) -> None:
        self.expect(count)
        self._counts.append(count)
