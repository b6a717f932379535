"""Compiling CPU kernels, with a disk cache that notices edits to any source they inline."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys
from numba.extending import intrinsic, register_jitable

# Kernels allocate nothing, so they need no reference counting.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@cache
def _fingerprint(method: str) -> str:
    package = Path(__file__).parents[1]
    sources = sorted(
        path for name in ("backend", method) for path in (package / name).rglob("*.py")
    )
    checksum = zlib.crc32(b"".join(path.read_bytes() for path in sources))
    return f"{checksum:08x}{'_checked' if numba.config.BOUNDSCHECK else ''}"


def _load_compiled(load: Callable[..., Any], signature: Any, context: Any) -> Any:
    """Numba would first set up its whole compiler, which takes 0.3 s."""
    rtsys.initialize(context)
    with suppress(PermissionError):  # on Windows, while another process writes the file
        return load(signature, context)


def kernel(function: Callable[..., Any], nogil: bool = True) -> Any:
    """A serial Numba function that releases the GIL and is kept on disk where that is possible."""
    # Numba names cache files after this, and itself watches only the kernel's own file.
    function.__qualname__ += "_" + _fingerprint(function.__module__.split(".")[1])
    try:
        compiled = numba.njit(function, cache=True, nogil=nogil, **_OPTIONS)
    except RuntimeError:  # no writable cache folder
        return numba.njit(function, nogil=nogil, **_OPTIONS)
    with suppress(AttributeError):  # another Numba is only slower to start
        compiled._cache.load_overload = partial(_load_compiled, compiled._cache._load_overload)
    return compiled


def holding_gil(function: Callable[..., Any]) -> Any:
    """A kernel that may read Python's `objects`."""
    return kernel(function, nogil=False)


def entry_for(compiled: Any, *arguments: Any) -> Callable[..., Any]:
    """A kernel's code for arguments of just these types, which it does not check.

    Working out their types is a quarter of a tiny call.
    """
    return compiled.compile(tuple(map(compiled.typeof_pyval, arguments)))


def prepared(compiled: Any, *arguments: Any) -> Callable[[], Any]:
    """A call that is to be made many times, on the same arrays."""
    return partial(entry_for(compiled, *arguments), *arguments)


class _Fragment(JITCodeLibrary):
    """Code that is only linked into kernels. Numba would optimise and assemble it at every level."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _ToFragment(Compiler):
    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _Fragment(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().define_pipelines()


def subroutine(function: Callable[..., Any], **options: Any) -> Any:
    """A Numba function that only kernels call."""
    return numba.njit(
        function, no_cpython_wrapper=True, pipeline_class=_ToFragment, **_OPTIONS, **options
    )


def inlined(function: Callable[..., Any]) -> Any:
    """A subroutine too brief to be worth a call."""
    return subroutine(function, forceinline=True)


def anywhere(function: Callable[..., Any]) -> Any:
    """A function that stays plain for Python, and that kernels can call too."""
    return register_jitable(pipeline_class=_ToFragment, **_OPTIONS)(function)


def summing(function: Callable[..., Any]) -> Any:
    """A subroutine whose sums may be reordered, so that they vectorise."""
    return subroutine(function, fastmath={"reassoc", "contract"})


@intrinsic
def recast(typing_context: Any, flat: Any, dtype: Any) -> Any:
    """`flat.view(dtype)` inside a kernel. Numba's own takes 0.1 s to compile, wherever it stands."""
    if (flat.ndim, flat.layout) != (1, "C"):
        return None
    kind = flat.copy(dtype=dtype.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        from numba.np.arrayobj import populate_array  # slow to load, and needed only to compile

        old = context.make_array(flat)(context, builder, values[0])
        new = context.make_array(kind)(context, builder)
        size = old.itemsize.type(kind.dtype.bitwidth // 8)
        count = builder.udiv(builder.mul(old.nitems, size.type(flat.dtype.bitwidth // 8)), size)
        populate_array(new, builder.bitcast(old.data, new.data.type), [count], [size], size, None)
        return new._getvalue()

    return kind(flat, dtype), generate
