"""The recurrences, written once for Numba scalars, Numba vectors and Triton.

`xp` is the back end's namespace. Triton compiles these functions from source, so they call
nothing else.
"""

from typing import Any


def myers(equal: Any, rises: Any, falls: Any, rise_in: Any, fall_in: Any) -> Any:
    """One column of unit-cost cells, a bit each (Myers 1999, in Hyyrö's form).

    `rises` and `falls` mark the rows whose distance is one more, or one less, than the row above.
    `rise_in` and `fall_in`, 0 or 1, say the same along the row above this word. Returns the new
    `rises` and `falls`, then the steps along each row, whose top bits go into the next word.
    """
    match = equal | fall_in
    level = (((match & rises) + rises) ^ rises) | match | falls
    across_rises, across_falls = falls | ~(level | rises), level & rises
    above_rises = (across_rises + across_rises) | rise_in
    above_falls = (across_falls + across_falls) | fall_in
    return above_falls | ~(level | above_rises), above_rises & level, across_rises, across_falls


def cell(
    xp: Any, diagonal: Any, up: Any, left: Any, substitute: Any, delete: Any, insert: Any
) -> Any:
    """The cheapest of the three ways into a cell."""
    return xp.minimum(xp.minimum(diagonal + substitute, left + insert), up + delete)


def saving_cell(xp: Any, saving: Any, down: Any, across: Any) -> Any:
    """`cell` for small integers, as steps between neighbours, which never exceed one `saving`.

    A substitution's saving is what it spares against deleting one symbol and inserting the other,
    and an alignment's total saving is to be maximised. Returns the new `down` and `across` steps.
    """
    gain = xp.maximum(xp.maximum(saving, down), across)
    return gain - across, gain - down


def apart(xp: Any, x: Any, y: Any, period: Any) -> Any:
    """How far apart two attributes are; with a period, in which both lie, the shorter way round."""
    gap = xp.abs(x - y)
    if period is not None:
        gap = xp.minimum(gap, period - gap)
    return gap


def soft_minimum(xp: Any, diagonal: Any, up: Any, left: Any) -> Any:
    """-log2 of the sum of 2^-cost over the three ways, and the shares of the first two."""
    least = xp.minimum(xp.minimum(diagonal, left), up)
    a, b, c = xp.exp2(least - diagonal), xp.exp2(least - up), xp.exp2(least - left)
    total = a + b + c
    inverse = 1.0 / total
    return least - xp.log2(total), a * inverse, b * inverse


def soft_flows(xp: Any, flow: Any, diagonal_share: Any, up_share: Any) -> Any:
    """How the alignments that pass through a cell divide among the three ways into it."""
    left_share = xp.maximum(1.0 - diagonal_share - up_share, 0.0)
    return flow * diagonal_share, flow * up_share, flow * left_share


def apart_slopes(xp: Any, x: Any, y: Any, period: Any, weight: Any) -> Any:
    """`weight` times the derivatives of `apart` by x and by the period, which may be infinite."""
    gap = xp.abs(x - y)
    direct = xp.where(x > y, weight, xp.where(x < y, -weight, 0.0))
    wraps = period - gap < gap
    return xp.where(wraps, -direct, direct), xp.where(wraps, weight, 0.0)
