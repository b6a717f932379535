"""Explicit SIMD inside Numba kernels.

A function marked `@lanewise` is ordinary Python that runs once, while its caller compiles, on
`Vector` and `Memory` stand-ins. Its loops unroll and its tuples live in registers.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model
from numba.np.numpy_support import as_dtype

from fuzzytorch.backend.vector import LANE_INDEX, Vector, across, llvm_type, maximum, minimum


def _register_bytes() -> int:
    features = numba.config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    if "+avx512bw" in features:
        return 64
    return 32 if "+avx2" in features or numba.config.CPU_NAME == "haswell" else 16


REGISTER_BYTES = _register_bytes()
# Operating on several registers at once hides the latency of each instruction.
VECTOR_BYTES = REGISTER_BYTES * (4 if REGISTER_BYTES == 64 else 2)
# A kernel that takes one of these is compiled for vectors of as many registers as it has items.
NARROW, WIDE = (0,), (0,) * (VECTOR_BYTES // REGISTER_BYTES)
FOUR = (0,) * 4  # for an exponential, whose long chain of operations would leave fewer idle


class Lanes(types.Type):
    """Numba's name for a `Vector`, as it passes from one lanewise function to the next."""

    def __init__(self, dtype: np.dtype, lanes: int) -> None:
        self.element, self.lanes = dtype, lanes
        super().__init__(name=f"Lanes({dtype}, {lanes})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, llvm_type(kind.element, kind.lanes))


def prefetch(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    arguments = [builder.bitcast(pointer, cgutils.voidptr_t), *map(LANE_INDEX, (0, 2, 1))]
    signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, arguments)


class Memory:
    """A contiguous array, addressed by flat position."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> None:
        self._context, self._builder = context, builder
        array = context.make_array(kind)(context, builder, value)
        self._data = array.data
        self.dtype = as_dtype(kind.dtype)
        self.size = Vector(builder, array.nitems, np.dtype(np.int64))

    def __getitem__(self, position: Any) -> Vector:
        return self.size.holding(self._builder.load(self._pointer(position, None)), self.dtype)

    def __setitem__(self, position: Any, value: Vector) -> None:
        self.store(position, value)

    def view(self, dtype: Any) -> Memory:
        """The same bytes as elements of another type."""
        other = copy(self)
        other.dtype = np.dtype(dtype)
        other.size = self.size * self.dtype.itemsize >> other.dtype.itemsize.bit_length() - 1
        other._data = self._builder.bitcast(self._data, llvm_type(other.dtype, None).as_pointer())
        return other

    def elsewhere(self, pointer: ir.Value, size: Vector) -> Memory:
        """So many elements of this type at another place."""
        other = copy(self)
        other._data, other.size = self._builder.bitcast(pointer, self._data.type), size
        return other

    @property
    def lanes(self) -> int:
        return VECTOR_BYTES // self.dtype.itemsize

    @property
    def register_lanes(self) -> int:
        return REGISTER_BYTES // self.dtype.itemsize

    def poll(self) -> Vector:
        """The first element, read afresh because another thread may have written it."""
        value = self._builder.load_atomic(self._data, "monotonic", self.dtype.itemsize)
        return self.size.holding(value, self.dtype)

    def full(self, value: Any, lanes: int | None = None) -> Vector:
        """A vector of this array's type with one value in every lane."""
        scalar = value if isinstance(value, Vector) else self.size.constant(value, self.dtype)
        return scalar.to(self.dtype).spread(lanes or self.lanes)

    def load(self, position: Any, lanes: int | None = None, count: Vector | None = None) -> Vector:
        """Consecutive elements; with `count`, only so many are read and the other lanes are 0."""
        zero = self.full(0, lanes)
        pointer = self._pointer(position, zero.lanes, count)
        if count is None:
            return zero.holding(self._builder.load(pointer, align=self.dtype.itemsize))
        arguments = [pointer, *self._masking(zero, count), zero.value]
        return zero.holding(self._masked("load", zero, zero.value.type, arguments))

    def gather(self, positions: Vector) -> Vector:
        if numba.config.BOUNDSCHECK:
            for extreme in (minimum, maximum):
                self._check(across(extreme, positions).to(np.int64), 1, None)
        zero, lanes = self.full(0, positions.lanes), positions.constant(positions.lanes)
        first = self.size.holding(self._builder.ptrtoint(self._data, cgutils.intp_t))
        addresses = (positions.to(np.int64) * self.dtype.itemsize + first).value
        pointers = self._builder.inttoptr(addresses, ir.VectorType(self._data.type, zero.lanes))
        arguments = [pointers, *self._masking(zero, lanes), zero.value]
        return zero.holding(self._masked("gather", zero, zero.value.type, arguments))

    def store(self, position: Any, values: Vector, count: Vector | None = None) -> None:
        values = values.to(self.dtype)
        pointer = self._pointer(position, values.lanes, count)
        if count is None:
            self._builder.store(values.value, pointer, align=self.dtype.itemsize)
            return
        # Before AVX-512, AMD's masked stores take many times as long as plain ones.
        whole = count >= values.lanes if REGISTER_BYTES < 64 else count.constant(False, np.bool_)
        with self._builder.if_else(whole.value) as (plain, masked):
            with plain:
                self._builder.store(values.value, pointer, align=self.dtype.itemsize)
            with masked:
                arguments = [values.value, pointer, *self._masking(values, count)]
                self._masked("store", values, ir.VoidType(), arguments)

    def add(self, position: Any, values: Vector) -> None:
        held = self[position] if values.lanes is None else self.load(position, values.lanes)
        self.store(position, held + values)

    def prefetch(self, position: Any) -> None:
        """Start loading a cache line; the position may be past the end."""
        prefetch(self._builder, self._builder.gep(self._data, [position.value]))

    def address(self, position: Vector, count: Vector) -> Vector:
        """Of the first of so many elements."""
        if numba.config.BOUNDSCHECK:
            self._check(position, count, None)
        element = self._builder.gep(self._data, [position.value])
        return self.size.holding(self._builder.ptrtoint(element, cgutils.intp_t))

    def _masking(self, like: Vector, count: Vector) -> list[ir.Value]:
        lane = like.constant(list(range(like.lanes or 1)), np.int32)
        return [LANE_INDEX(self.dtype.itemsize), (lane < count).value]

    def _masked(self, verb: str, like: Vector, result: ir.Type, arguments: list) -> ir.Value:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        pointer = f"v{like.lanes}p0" if verb == "gather" else "p0"
        name = f"llvm.masked.{verb}.{like.type_suffix}.{pointer}"
        function = cgutils.get_or_insert_function(self._builder.module, signature, name)
        return self._builder.call(function, arguments)

    def _pointer(self, position: Any, lanes: int | None, count: Vector | None = None) -> ir.Value:
        start = self.size.constant(0) + position
        if numba.config.BOUNDSCHECK:
            self._check(start, lanes or 1, count)
        element = self._builder.gep(self._data, [start.value])
        return self._builder.bitcast(element, llvm_type(self.dtype, lanes).as_pointer())

    def _check(self, start: Vector, lanes: Any, count: Vector | None) -> None:
        outside = (start < 0) | (start + lanes > self.size)
        if count is not None:
            outside = outside & (count > 0) & ((start < 0) | (start + count > self.size))
        with self._builder.if_then(outside.value, likely=False):
            self._context.call_conv.return_user_exc(self._builder, IndexError, ("out of bounds",))


def _wrap(context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> Any:
    if isinstance(kind, types.Buffer):
        return Memory(context, builder, kind, value)
    if isinstance(kind, types.BaseTuple):
        parts = cgutils.unpack_tuple(builder, value, len(kind))
        items = [_wrap(context, builder, *pair) for pair in zip(kind, parts)]
        return kind.instance_class(*items) if hasattr(kind, "fields") else tuple(items)
    if kind is types.none:
        return None
    return Vector(builder, value, kind.element if isinstance(kind, Lanes) else as_dtype(kind))


def _unwrap(context: Any, builder: ir.IRBuilder, result: Any) -> tuple[Any, ir.Value]:
    if result is None:
        return types.none, context.get_dummy_value()
    if isinstance(result, Vector):
        scalar = result.lanes is None
        kind = numba.from_dtype(result.dtype) if scalar else Lanes(result.dtype, result.lanes or 1)
        return kind, result.value
    items = [_unwrap(context, builder, item) for item in result]
    kind = types.BaseTuple.from_types([kind for kind, _ in items])
    return kind, context.make_tuple(builder, kind, [value for _, value in items])


def lanewise(function: Callable[..., Any]) -> Any:
    """Make a function of `Vector`s, `Memory`s and tuples of them callable from a kernel."""

    def emit(context: Any, builder: ir.IRBuilder, kind: Any, packed: ir.Value) -> tuple:
        return _unwrap(context, builder, function(*_wrap(context, builder, kind, packed)))

    @cache
    def result_type(kind: Any) -> Any:
        # Numba needs the type before it generates code, so run once into a throwaway module.
        context = cpu_target.target_context
        signature = context.call_conv.get_function_type(types.none, [])
        draft = ir.Function(context.create_module("draft"), signature, "draft")
        builder = ir.IRBuilder(draft.append_basic_block())
        return emit(context, builder, kind, context.get_constant_undef(kind))[0]

    def declare(typing_context: Any, *arguments: Any) -> tuple:
        kind = types.StarArgTuple.from_types([types.unliteral(a) for a in arguments])

        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            return emit(context, builder, kind, values[0])[1]

        return result_type(kind)(kind), generate

    declare.__name__ = function.__name__
    return intrinsic(declare)
