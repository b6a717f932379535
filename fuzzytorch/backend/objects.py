"""Reading Python lists, strings and tokens where they lie, from kernels marked `holding_gil`.

An object is its `id`, and the caller keeps it alive. An exception in Python ends the kernel.
"""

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
    "PyList_Append": (_INT, _OBJECT, _OBJECT),
    "PyList_GetItem": (_OBJECT, _OBJECT, _SIZE),
    "PyList_Size": (_SIZE, _OBJECT),
    "PyObject_Hash": (_SIZE, _OBJECT),
    "PyObject_RichCompareBool": (_INT, _OBJECT, _OBJECT, _INT),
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


@lanewise
def size(items: Vector) -> Vector:
    """-1 for anything but a list."""
    return _length("PyList_Size", items)


@lanewise
def item(items: Vector, index: Vector) -> Vector:
    return _checked("PyList_GetItem", items, index)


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
    builder = value.builder
    last_field = builder.inttoptr((value + (object.__basicsize__ - 8)).value, _SIZE.as_pointer())
    kind = value.holding(builder.load(last_field))
    text, whole = (
        value.holding(builder.ptrtoint(_python(value).get_c_object(name), _SIZE))
        for name in ("PyUnicode_Type", "PyLong_Type")
    )
    return (kind == text) | (kind == whole)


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
    """-1 for anything but a string."""
    return _length("PyUnicode_GetLength", value)


@lanewise
def copy_text(text: Vector, length: Vector, out: Memory, at: Vector) -> Vector:
    """Write a string's code points to uint8 or uint32, and say whether they fit that type."""
    builder, target = text.builder, out.address(at, length)
    if out.dtype == np.uint32:
        return _checked("PyUnicode_AsUCS4", text, target, length, text.constant(0)) != 0
    found, data, _, width, _, _ = _python(text).string_as_string_size_and_kind(_pointer(text))
    fits = text.holding(found, np.bool_) & (text.holding(width, np.int32) == 1)
    # Only AVX-512 can mask bytes, which spares `memcpy` its guess at the length.
    short = length <= (REGISTER_BYTES if REGISTER_BYTES == 64 else -1)
    with xp.when(fits & short):
        out.store(at, out.elsewhere(data, length).load(0, REGISTER_BYTES, length), length)
    with xp.when(fits & ~short):
        cgutils.raw_memcpy(builder, _pointer(target), data, length.value, 1)
    return fits
