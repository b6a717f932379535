"""Calling one kernel from another that is `holding_gil`, and compiling it only once it is reached.

Numba would compile every branch before the first call, and then again into each caller.
"""

from functools import partial
from importlib import import_module
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _address(module: str, name: str, signature: Any) -> int:
    compiled = getattr(import_module(module), name)
    compiled.compile(signature.args)
    made = compiled.overloads[signature.args]
    if made.signature != signature:
        raise TypeError(f"{name} is {made.signature}, and was called as {signature}")
    return made.library.get_pointer_to_function(made.fndesc.llvm_func_name)


def _found_once(context: Any, builder: Any, find: Any) -> Any:
    """What a Python function returns. It is pickled, so the caller can be kept on disk."""
    slot = cgutils.add_global_variable(
        builder.module, cgutils.voidptr_t, builder.module.get_unique_name("on_demand")
    )
    slot.linkage, slot.initializer = "internal", cgutils.voidptr_t(None)
    python = context.get_python_api(builder)

    def checked(value: Any) -> Any:
        with builder.if_then(cgutils.is_null(builder, value), likely=False):
            context.call_conv.return_exc(builder)
        return value

    with builder.if_then(cgutils.is_null(builder, builder.load(slot)), likely=False):
        function = checked(python.unserialize(python.serialize_object(find)))
        number = checked(python.call_function_objargs(function, []))
        builder.store(python.long_as_voidptr(number), slot)
        python.decref(number)
        python.decref(function)
    return builder.load(slot)


def on_demand(compiled: Any, returns: Any = types.none) -> Any:
    """A stand-in for a kernel at the top of its module."""

    def declare(typing_context: Any, *arguments: Any) -> tuple:
        own = returns(*map(types.unliteral, arguments))

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            find = partial(_address, compiled.__module__, compiled.__name__, own)
            kind = context.call_conv.get_function_type(returns, own.args).as_pointer()
            callee = builder.bitcast(_found_once(context, builder, find), kind)
            given = cgutils.unpack_tuple(builder, values[0], len(own.args))
            status, result = context.call_conv.call_function(
                builder, callee, returns, own.args, given
            )
            with builder.if_then(status.is_error, likely=False):
                context.call_conv.return_status_propagate(builder, status)
            return result

        return returns(types.StarArgTuple.from_types(own.args)), generate

    return intrinsic(declare)
