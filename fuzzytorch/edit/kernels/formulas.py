"""The recurrences, written once for Numba scalars, Numba vectors and Triton.

`xp` is the back end's namespace. Triton compiles these functions from source, so they call
nothing else.
"""

from typing import Any


def myers(equal: Any, rises: Any, falls: Any, hold_in: Any, fall_in: Any) -> Any:
    """One column of unit-cost cells, a bit each (Myers 1999, in Hyyrö's form).

    `rises` and `falls` mark the rows whose distance is one more, or one less, than the row above.
    Along the row above this word, `hold_in` is 1 unless it rises, and `fall_in` is 1 if it falls; so
    both are 0 at the top. Returns the new `rises` and `falls`; the holds and falls along each row,
    whose top bits go into the next word; and the cells that are level with their diagonal neighbour.
    """
    match = equal | fall_in
    level = (((match & rises) + rises) ^ rises) | match | falls
    across_holds, across_falls = (level | rises) & ~falls, level & rises
    above_holds = (across_holds + across_holds) | hold_in
    above_falls = (across_falls + across_falls) | fall_in
    rises, falls = above_falls | (above_holds & ~level), level & ~above_holds
    return rises, falls, across_holds, across_falls, level


def without_substitutions(equal: Any, rises: Any, fall_in: Any) -> Any:
    """`myers` where every step is a rise or a fall (Crochemore et al. 2001): rises, falls across."""
    matched = rises & equal
    total = rises + matched + fall_in
    return total | (rises & ~equal), matched | (rises & ~total)


def swaps(equal: Any, level_before: Any, equal_before: Any, begun_in: Any) -> Any:
    """The cells that a transposition makes as good as a match (Hyyrö 2003), and where those begin."""
    begun = equal & ~level_before
    return ((begun + begun) | begun_in) & equal_before, begun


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
