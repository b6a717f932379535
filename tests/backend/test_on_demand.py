import numba
import pytest

from fuzzytorch.backend.on_demand import on_demand


@numba.njit
def halve(number):
    if number % 2:
        raise ValueError("odd")
    return number // 2


def test_a_kernel_compiles_when_it_is_reached_and_its_errors_pass_through():
    halved, mistyped = on_demand(halve, numba.int64), on_demand(halve, numba.float64)
    caller = numba.njit(lambda number: halved(number) if number > 9 else number)
    assert caller(3) == 3 and not halve.signatures
    assert caller(12) == 6
    with pytest.raises(ValueError, match="odd"):
        caller(13)
    with pytest.raises(TypeError, match="was called as"):
        numba.njit(lambda number: mistyped(number))(2)
