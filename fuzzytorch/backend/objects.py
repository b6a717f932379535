"""Reading Python lists, tuples, strings and tokens where they lie, from kernels marked `holding_gil`.

An object is its `id`, and the caller keeps it alive. An exception in Python ends the kernel.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

from fuzzytorch.backend import vector as xp
from fuzzytorch.backend.lanes import REGISTER_BYTES, Memory, lanewise, prefetch
from fuzzytorch.backend.vector import Vector

_OBJECT, _SIZE, _INT = cgutils.voidptr_t, cgutils.intp_t, ir.IntType(32)
_EQUAL = 2  # Py_EQ
# The result and the arguments of functions in Python's stable interface.
_SIGNATURES = {
    "PyBytes_AsString": (_OBJECT, _OBJECT),
    "PyBytes_Size": (_SIZE, _OBJECT),
    "PyList_Append": (_INT, _OBJECT, _OBJECT),
    "PyList_GetItem": (_OBJECT, _OBJECT, _SIZE),
    "PyList_Size": (_SIZE, _OBJECT),
    "PyObject_Hash": (_SIZE, _OBJECT),
    "PyObject_RichCompareBool": (_INT, _OBJECT, _OBJECT, _INT),
    "PyTuple_GetItem": (_OBJECT, _OBJECT, _SIZE),
    "PyTuple_Size": (_SIZE, _OBJECT),
    "PyUnicode_AsUCS4": (_OBJECT, _OBJECT, _OBJECT, _SIZE, _INT),
    "PyUnicode_GetLength": (_SIZE, _OBJECT),
}


def _python(like: Vector) -> Any:
    return cpu_target.target_context.get_python_api(like.builder)


def _pointer(address: Vector) -> ir.Value:
    return address.builder.inttoptr(address.value, _OBJECT)


def _call(name: str, first: Vector, *others: Vector) -> Vector:
    (result, *kinds), builder = _SIGNATURES[name], first.builder
    values = [
        _pointer(given) if kind is _OBJECT else given.to(f"i{kind.width // 8}").value
        for given, kind in zip((first, *others), kinds, strict=True)
    ]
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, kinds), name)
    widen = builder.ptrtoint if result is _OBJECT else builder.sext
    return first.holding(widen(builder.call(function, values), _SIZE))


def _checked(name: str, *arguments: Vector) -> Vector:
    result = _call(name, *arguments)
    failed = result == (0 if _SIGNATURES[name][0] is _OBJECT else -1)
    with result.builder.if_then(failed.value, likely=False):
        cpu_target.target_context.call_conv.return_exc(result.builder)
    return result


def _is_exactly(value: Vector, name: str) -> Vector:
    """An object's header ends in its type."""
    builder = value.builder
    field = builder.inttoptr((value + (object.__basicsize__ - 8)).value, _SIZE.as_pointer())
    kind = builder.ptrtoint(_python(value).get_c_object(name), _SIZE)
    return value.holding(builder.load(field)) == value.holding(kind)


def _either(test: Vector, *ways: Callable[[], Vector]) -> Vector:
    """The first way's result if the test holds, and otherwise the second's. Only that one runs."""
    builder, results = test.builder, []
    with builder.if_else(test.value) as branches:
        for branch, way in zip(branches, ways):
            with branch:
                results.append((way(), builder.block))
    joined = builder.phi(results[0][0].value.type)
    for result, block in results:
        joined.add_incoming(result.value, block)
    return results[0][0].holding(joined)


@lanewise
def size(items: Vector) -> Vector:
    """-1 for anything but a list or a plain tuple."""
    is_tuple = _is_exactly(items, "PyTuple_Type")
    return _either(
        is_tuple, lambda: _call("PyTuple_Size", items), lambda: _length("PyList_Size", items)
    )


@lanewise
def item(items: Vector, index: Vector) -> Vector:
    return _either(
        _is_exactly(items, "PyTuple_Type"),
        lambda: _checked("PyTuple_GetItem", items, index),
        lambda: _checked("PyList_GetItem", items, index),
    )


@lanewise
def expect(address: Vector) -> None:
    """Start loading a small object."""
    for offset in (0, 64):
        prefetch(address.builder, _pointer(address + offset))


@lanewise
def append(items: Vector, value: Vector) -> None:
    _checked("PyList_Append", items, value)


@lanewise
def hash_of(value: Vector) -> Vector:
    return _checked("PyObject_Hash", value)


@lanewise
def is_plain(value: Vector) -> Vector:
    """Whether it is exactly a str or an int, whose hashing and comparing run no Python code."""
    return _is_exactly(value, "PyUnicode_Type") | _is_exactly(value, "PyLong_Type")


@lanewise
def equal(a: Vector, b: Vector) -> Vector:
    return _checked("PyObject_RichCompareBool", a, b, a.constant(_EQUAL)) != 0


def _length(name: str, value: Vector) -> Vector:
    length = _call(name, value)
    with xp.when(length < 0):
        _python(value).err_clear()
    return length


@lanewise
def text_length(value: Vector) -> Vector:
    """-1 for anything but a string or plain bytes."""
    return _either(
        _is_exactly(value, "PyBytes_Type"),
        lambda: _call("PyBytes_Size", value),
        lambda: _length("PyUnicode_GetLength", value),
    )


def _copy_bytes(data: Vector, length: Vector, out: Memory, at: Vector) -> Vector:
    builder, target = data.builder, out.address(at, length)
    source = out.view(np.uint8).elsewhere(_pointer(data), length)
    if out.dtype != np.uint8:
        with cgutils.for_range(builder, length.value) as loop:
            k = length.holding(loop.index)
            out[at + k] = source[k]
        return data != 0
    # Only AVX-512 can mask bytes, which spares `memcpy` its guess at the length.
    short = length <= (REGISTER_BYTES if REGISTER_BYTES == 64 else -1)
    with xp.when(short):
        out.store(at, source.load(0, REGISTER_BYTES, length), length)
    with xp.when(~short):
        cgutils.raw_memcpy(builder, _pointer(target), _pointer(data), length.value, 1)
    return data != 0


def _copy_string(text: Vector, length: Vector, out: Memory, at: Vector) -> Vector:
    if out.dtype == np.uint32:
        target = out.address(at, length)
        return _checked("PyUnicode_AsUCS4", text, target, length, text.constant(0)) != 0
    found, data, _, width, _, _ = _python(text).string_as_string_size_and_kind(_pointer(text))
    with xp.when(fits := text.holding(found, np.bool_) & (text.holding(width, np.int32) == 1)):
        _copy_bytes(text.holding(text.builder.ptrtoint(data, _SIZE)), length, out, at)
    return fits


@lanewise
def copy_text(text: Vector, length: Vector, out: Memory, at: Vector) -> Vector:
    """Write code points to uint8 or uint32, and say whether they fit that type. Bytes are Latin-1."""
    return _either(
        _is_exactly(text, "PyBytes_Type"),
        lambda: _copy_bytes(_call("PyBytes_AsString", text), length, out, at),
        lambda: _copy_string(text, length, out, at),
    )
