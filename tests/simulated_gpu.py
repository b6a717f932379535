"""A pytest plugin that feigns a CUDA device: `pytest -p tests.simulated_gpu`.

Tensors stay on the CPU, and a mark on their storage says that they are "on the GPU". Mixing devices
then fails as it would there. That finds misplaced tensors, and says nothing of CUDA's kernels or streams.
"""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch import Tensor
from torch._C import DisableTorchFunction
from torch.overrides import TorchFunctionMode

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
MEMORY = 16 << 30
PRODUCTS = {"matmul", "__matmul__", "mm", "mv", "bmm", "dot", "addmm", "addmm_", "addmv", "linear"}
# These may be given tensors of either device after the first, which decides.
CROSSING = {"copy_", "new_tensor", "expand_as", "view_as", "tensor_split", "__set__"}
INDEXING = {"__getitem__", "__setitem__"}
UNCHECKED = {
    "device",
    "_has_compatible_shallow_copy_type",
    "backward",
    "broadcast_tensors",
    "__repr__",
}


def tensors_in(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def storage_of(tensor):
    with DisableTorchFunction():
        if tensor.layout != torch.strided:
            tensor = tensor._values() if tensor.is_sparse else tensor.detach().values()
        return tensor.untyped_storage()


def on_gpu(tensor):
    return getattr(storage_of(tensor), "on_gpu", False)


def marked(result, mark):
    for tensor in tensors_in(result) if mark else ():
        storage_of(tensor).on_gpu = True
    return result


def moved(tensor, to_gpu):
    if on_gpu(tensor) == to_gpu:
        return tensor
    return marked(tensor.clone(), to_gpu)


def parse_to(*arguments, **options):
    options.pop("copy", None)
    device, *rest = torch._C._nn._parse_to(*arguments, **options)
    like = next(tensors_in(arguments), None)
    return GPU if like is not None and on_gpu(like) else device, *rest


def to(tensor, *arguments, **options):
    device, dtype, *_ = parse_to(*arguments, **options)
    result = marked(
        tensor.to(dtype or tensor.dtype, copy=options.get("copy", False)), on_gpu(tensor)
    )
    return result if device is None else moved(result, device.type == "cuda")


def attribute(name, tensor, value):
    if name in ("device", "is_cuda", "is_cpu"):
        there = on_gpu(tensor)
        return {"device": GPU if there else value, "is_cuda": there, "is_cpu": not there}[name]
    return marked(value, isinstance(value, Tensor) and on_gpu(tensor))


def check(name, arguments, options):
    """Whether the result is on the GPU."""
    given = [*tensors_in((arguments, options))]
    there, here = [t for t in given if on_gpu(t)], [t for t in given if not on_gpu(t)]
    if not there:
        return False
    if name in CROSSING:
        return on_gpu(given[0])
    if name in INDEXING:
        if not on_gpu(given[0]):
            wrong = [t for t in tensors_in(arguments[1]) if on_gpu(t) and t.ndim]
            if wrong:
                raise RuntimeError("a tensor on the CPU has indices on the GPU")
        scatters = name == "__setitem__" and any(t.ndim for t in tensors_in(arguments[1]))
        if scatters and any(
            on_gpu(t) != on_gpu(given[0]) and t.ndim for t in tensors_in(arguments[2])
        ):
            raise RuntimeError("values are scattered across devices")
        return on_gpu(given[0])
    if name == "__array__" or (name == "numpy" and not options.get("force")):
        raise TypeError("a tensor on the GPU cannot be an array")
    if name in PRODUCTS and not there[0].is_floating_point():
        raise RuntimeError("CUDA has no product of integer matrices")
    takes_numbers = name not in ("cat", "stack") and (
        on_gpu(given[0]) or not name.endswith("_") or name.endswith("__")
    )
    if any(t.ndim or not takes_numbers for t in here):
        raise RuntimeError(f"{name} is given tensors on both devices")
    return True


class Simulation(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = function.__name__, dict(options or {})
        if name == "__get__":
            return attribute(function.__self__.__name__, arguments[0], function(*arguments))
        if name in ("to", "type_as", "_parse_to"):
            return (parse_to if name == "_parse_to" else to)(*arguments, **options)
        if name in ("cpu", "cuda"):
            return moved(arguments[0], name == "cuda")
        options.pop("pin_memory", None)
        if name == "pin_memory":
            return arguments[0].clone()
        if name in UNCHECKED:
            return function(*arguments, **options)
        if name == "grad":
            found = function(*arguments, **options)
            return tuple(marked(g, on_gpu(t)) for g, t in zip(found, tensors_in(arguments[1])))
        if options.get("device") is None:
            there = check(name, arguments[:1] if name == "__deepcopy__" else arguments, options)
        else:
            there = torch.device(options["device"]).type == "cuda"
            options["device"] = CPU if there else options["device"]
            if name == "as_tensor" and isinstance(arguments[0], Tensor):
                return to(arguments[0], GPU if there else CPU, options.get("dtype"))
        if there and options.get("generator") is not None:
            raise RuntimeError("a generator on the CPU cannot fill a tensor on the GPU")
        result = function(*arguments, **options)
        return marked(result.clone() if there and name == "as_tensor" else result, there)


def on_the_cpu(launch):
    """A kernel's launcher, which sees tensors as they really are."""

    def run(*arguments, **options):
        given = [*tensors_in(arguments)]
        if any(map(on_gpu, given)) and not all(map(on_gpu, given)):
            raise ValueError("a kernel is given tensors on both devices")
        with DisableTorchFunction():
            return marked(launch(*arguments, **options), any(map(on_gpu, given)))

    return run


def pytest_configure():
    from triton.runtime.interpreter import GridExecutor

    GridExecutor.__call__ = on_the_cpu(GridExecutor.__call__)
    backward = torch.autograd.function.BackwardCFunction.apply

    def checked_backward(context, *gradients):
        with Simulation():
            return backward(
                context, *marked(gradients, any(map(on_gpu, tensors_in(context.saved_tensors))))
            )

    torch.autograd.function.BackwardCFunction.apply = checked_backward
    vars(torch.cuda).update(
        is_available=lambda: True,
        is_initialized=lambda: True,
        is_current_stream_capturing=lambda: False,
        device_count=lambda: 1,
        current_device=lambda: 0,
        device=lambda _: nullcontext(),
        synchronize=lambda *_: None,
        manual_seed_all=lambda _: None,
        mem_get_info=lambda: (MEMORY, MEMORY),
        get_device_properties=lambda _: SimpleNamespace(total_memory=MEMORY),
        get_device_capability=lambda *_: (7, 0),
        get_rng_state_all=list,
        set_device=lambda _: None,
        empty_cache=lambda: None,
    )
    torch.accelerator.current_accelerator = lambda **_: None
    Simulation().__enter__()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Training would take hours in Triton's interpreter, so Numba stands in unless a test is of Triton."""
    from fuzzytorch.edit import engines, soft
    from fuzzytorch.edit.kernels.soft_operator import _Soft
    from fuzzytorch.fuzzy.kernels import cpu, cuda

    with pytest.MonkeyPatch.context() as patch:
        for name in () if "triton" in item.name else ("forward", "backward"):
            patch.setattr(cuda, name, on_the_cpu(getattr(cpu, name)))
            patch.setattr(_Soft, name, staticmethod(on_the_cpu(getattr(_Soft, name))))
            patch.setattr(soft, "kernel_backend", lambda *_: "numba")
            patch.setattr(engines, "gpu_repays", lambda _: False)
        return (yield)
