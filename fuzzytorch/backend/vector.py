"""Arithmetic on SIMD vectors, for functions that run while a kernel is being compiled.

Each operator emits LLVM instructions, which LLVM lowers to whatever the processor has. The
module doubles as the `xp` namespace of formulas that are shared with torch and Triton.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

LANE_INDEX = ir.IntType(32)


def llvm_type(dtype: np.dtype, lanes: int | None) -> ir.Type:
    if dtype.kind == "f":
        element = ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    else:
        element = ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)
    return element if lanes is None else ir.VectorType(element, lanes)


def _operator(real: str, signed: str, unsigned: str | None = None, *, swap: bool = False) -> Any:
    def apply(self: Vector, other: Any) -> Vector:
        a, b = unify(other, self) if swap else unify(self, other)
        if a.dtype.kind == "f":
            return a.holding(getattr(a.builder, real)(a.value, b.value, flags=("contract",)))
        name = signed if a.dtype.kind == "i" else unsigned or signed
        return a.holding(getattr(a.builder, name)(a.value, b.value))

    return apply


def _comparison(symbol: str) -> Any:
    def apply(self: Vector, other: Any) -> Vector:
        a, b = unify(self, other)
        real = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = {"f": real, "i": "icmp_signed"}.get(a.dtype.kind, "icmp_unsigned")
        return a.holding(getattr(a.builder, name)(symbol, a.value, b.value), np.bool_)

    return apply


@dataclass(eq=False)
class Vector:
    """A vector, or a scalar that spreads to every lane when it meets one."""

    builder: ir.IRBuilder
    value: ir.Value
    dtype: np.dtype

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", swap=True)
    __and__, __or__, __xor__ = _operator("", "and_"), _operator("", "or_"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr", "lshr")
    __lt__, __le__, __eq__ = _comparison("<"), _comparison("<="), _comparison("==")
    __gt__, __ge__, __ne__ = _comparison(">"), _comparison(">="), _comparison("!=")

    def __neg__(self) -> Vector:
        return self.holding(self.builder.fneg(self.value)) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Vector:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("this value is unknown until the kernel runs: use where() or when()")

    @property
    def lanes(self) -> int | None:
        return getattr(self.value.type, "count", None)

    def holding(self, value: ir.Value, dtype: Any = None) -> Vector:
        return Vector(self.builder, value, self.dtype if dtype is None else np.dtype(dtype))

    def constant(self, number: Any, dtype: Any = None) -> Vector:
        """A scalar, or a vector if `number` is a list."""
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        lanes = len(number) if isinstance(number, list) else None
        return self.holding(ir.Constant(llvm_type(dtype, lanes), number), dtype)

    def to(self, dtype: Any) -> Vector:
        """Convert each lane's value."""
        source, target = self.dtype, np.dtype(dtype)
        wider = target.itemsize > source.itemsize or source.kind == "b"
        if source.kind == "f" and target.kind == "f":
            name = "fpext" if wider else "fptrunc"
        elif source.kind == "f":
            name = "fptosi"
        elif target.kind == "f":
            name = "sitofp" if source.kind == "i" else "uitofp"
        else:
            name = ("sext" if source.kind == "i" else "zext") if wider else "trunc"
        converted = getattr(self.builder, name)(self.value, llvm_type(target, self.lanes))
        return self.holding(converted, target)

    def view(self, dtype: Any) -> Vector:
        """Read the same bits as another type of equal width."""
        target = llvm_type(np.dtype(dtype), self.lanes)
        return self.holding(self.builder.bitcast(self.value, target), dtype)

    def spread(self, lanes: int | None) -> Vector:
        if self.lanes == lanes:
            return self
        empty = ir.Constant(llvm_type(self.dtype, 1), None)
        single = self.holding(self.builder.insert_element(empty, self.value, LANE_INDEX(0)))
        return single.shuffle([0] * (lanes or 1))

    def shuffle(self, picks: Iterable[int], other: Vector | None = None) -> Vector:
        """The picked lanes of this vector followed by `other`."""
        order = self.constant(list(picks), np.int32).value
        second = self if other is None else other
        return self.holding(self.builder.shuffle_vector(self.value, second.value, order))

    def call(self, intrinsic: str, *others: Vector, scalar: bool = False) -> Vector:
        """Apply an LLVM intrinsic that is overloaded on this vector's type."""
        arguments = [self.value, *(other.value for other in others)]
        result = llvm_type(self.dtype, None if scalar else self.lanes)
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        name = f"llvm.{intrinsic}.{self.type_suffix}"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.holding(self.builder.call(function, arguments))

    @property
    def type_suffix(self) -> str:
        element = llvm_type(self.dtype, None).intrinsic_name
        return element if self.lanes is None else f"v{self.lanes}{element}"


def unify(a: Any, b: Any) -> tuple[Vector, Vector]:
    """Both operands in the type of the vector, or of the wider scalar, among them."""
    known = [operand for operand in (a, b) if isinstance(operand, Vector)]
    lead = max(known, key=lambda v: (v.lanes is not None, v.dtype.kind == "f", v.dtype.itemsize))
    a, b = (v.to(lead.dtype) if isinstance(v, Vector) else lead.constant(v) for v in (a, b))
    return a.spread(lead.lanes), b.spread(lead.lanes)


def where(condition: Vector, a: Any, b: Any) -> Vector:
    a, b = unify(a, b)
    lanes = a.lanes or condition.lanes
    return a.holding(
        a.builder.select(condition.value, a.spread(lanes).value, b.spread(lanes).value)
    )


def minimum(a: Any, b: Any) -> Vector:
    return where(a < b, a, b)


def maximum(a: Any, b: Any) -> Vector:
    return where(a > b, a, b)


def abs(x: Vector) -> Vector:
    return x.call("fabs") if x.dtype.kind == "f" else where(x < 0, -x, x)


def popcount(x: Vector) -> Vector:
    return x.call("ctpop")


def lane_bits(flags: Vector) -> Vector:
    """Up to 64 lanes of truth as the bits of one uint64."""
    packed = flags.builder.bitcast(flags.value, ir.IntType(flags.lanes))
    return flags.holding(flags.builder.zext(packed, ir.IntType(64)), np.uint64)


def any_lane(flags: Vector) -> Vector:
    packed = flags.builder.bitcast(flags.value, ir.IntType(flags.lanes))
    return flags.holding(flags.builder.icmp_unsigned("!=", packed, packed.type(0)))


def when(condition: Vector) -> Any:
    """A `with` block that runs only if a scalar condition holds."""
    return condition.builder.if_then(condition.value)


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    highest, *rest = (float(c) for c in reversed(coefficients))
    return reduce(lambda total, c: total * x + c, rest, x.constant(highest))


def _approximation(function: Callable, degree: int, low: float, high: float) -> Sequence[float]:
    series = np.polynomial.Chebyshev.interpolate(function, degree, domain=[low, high])
    return series.convert(kind=np.polynomial.Polynomial).coef.astype(float).tolist()


def exp2(x: Vector) -> Vector:
    """2**x to a few units in the last place, for x below the type's largest exponent.

    Tiny results are flushed to 0, so that their products are not slow subnormal numbers; so is NaN.
    """
    info, bits = np.finfo(x.dtype), f"i{x.dtype.itemsize}"
    degree = 4 if info.bits == 32 else 11
    series = [math.log(2) ** k / math.factorial(k) for k in range(1, 20)]  # of (2**f - 1) / f
    slope = _approximation(np.polynomial.Polynomial(series), degree, -0.5, 0.5)
    rounder = 1.5 * 2.0**info.nmant
    shifted = x + rounder  # its low bits now hold the nearest whole number
    power = _polynomial(x - (shifted - rounder), [1.0, *slope])
    scaled = power.view(bits) + (shifted.view(bits) << info.nmant)
    return where(x > info.minexp + 40, scaled.view(x.dtype), 0.0)


def log2(x: Vector) -> Vector:
    """The base-2 logarithm of positive, normal numbers."""
    info, bits = np.finfo(x.dtype), f"i{x.dtype.itemsize}"
    exponent = (x.view(bits) - x.constant(math.sqrt(0.5)).view(bits)) >> info.nmant
    mantissa = (x.view(bits) - (exponent << info.nmant)).view(x.dtype)
    ratio = (mantissa - 1) / (mantissa + 1)
    atanh = [2 / math.log(2) / (2 * k + 1) for k in range(5 if info.bits == 32 else 11)]
    return exponent.to(x.dtype) + ratio * _polynomial(ratio * ratio, atanh)


def across(combine: Callable[[Vector, Vector], Vector], x: Vector) -> Vector:
    """All lanes combined into one scalar."""
    while (half := (x.lanes or 1) // 2) > 0:
        x = combine(x.shuffle(range(half)), x.shuffle(range(half, 2 * half)))
    return x.holding(x.builder.extract_element(x.value, LANE_INDEX(0)))


def sums(vectors: Sequence[Vector]) -> Vector:
    """One lane for the total of each vector, of which there are a power of two."""
    run = vectors[0].lanes or 1  # how many neighbouring lanes belong to one total
    while len(vectors) > 1 or run > 1:
        pairs = list(zip(vectors[::2], vectors[1::2] or vectors))
        span = range((vectors[0].lanes or 1) * min(len(vectors), 2))
        if run == 1:
            vectors = [a.shuffle(span, b) for a, b in pairs]
            continue
        run //= 2
        low = [lane for lane in span if lane // run % 2 == 0]
        vectors = [a.shuffle(low, b) + a.shuffle([i + run for i in low], b) for a, b in pairs]
    return vectors[0]


def join(parts: Sequence[Vector]) -> Vector:
    """A power of two of vectors, end to end."""
    while len(parts) > 1:
        both = range(2 * (parts[0].lanes or 1))
        parts = [a.shuffle(both, b) for a, b in zip(parts[::2], parts[1::2])]
    return parts[0]


def transpose(rows: Sequence[Vector]) -> Sequence[Vector]:
    """The columns of a square tile, or of several side by side."""
    size, width = len(rows), rows[0].lanes or 1
    half = size // 2
    front = [lane - lane % size + lane % size // 2 + width * (lane % 2) for lane in range(width)]
    back = [lane + half for lane in front]
    for _ in range(size.bit_length() - 1):
        rows = [a.shuffle(picks, b) for a, b in zip(rows, rows[half:]) for picks in (front, back)]
    return rows


def look_up(table: Vector, places: Vector) -> Vector:
    """Bytes at places below 16, in a register that repeats a table of 16."""
    builder, lanes = table.builder, table.lanes or 1
    if lanes > 32:
        halves = range(32), range(32, 64)
        return join([look_up(table.shuffle(half), places.shuffle(half)) for half in halves])
    if lanes == 32:  # only AVX2 has such registers, and LLVM would not find its instruction
        signature = ir.FunctionType(table.value.type, [table.value.type] * 2)
        shuffle = cgutils.get_or_insert_function(builder.module, signature, "llvm.x86.avx2.pshuf.b")
        return table.holding(builder.call(shuffle, [table.value, places.value]))
    found, places = table.value, places & 15
    for lane in map(LANE_INDEX, range(lanes)):
        byte = builder.extract_element(table.value, builder.extract_element(places.value, lane))
        found = builder.insert_element(found, byte, lane)
    return table.holding(found)
