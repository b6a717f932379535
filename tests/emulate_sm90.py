"""Without a GPU: compiles every kernel, prints what each uses, and checks its PTX against the CPU's results."""

import os
import random
import re
import subprocess
import tempfile

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from fuzzytorch.backend import choice
from tests import ptx

compiled, launch = {}, JITFunction.run


class H100:
    """As much of a driver as compiling needs, so that arguments are specialised as in a real launch."""

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)


def describe(kernel, binary):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(binary.asm["cubin"])
        file.flush()
        usage = subprocess.check_output(
            [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True
        )
    shown = [getattr(value, "__name__", value) for value in binary.src.constants.values()]
    print(kernel.__name__, re.search(r"REG:\d+ STACK:\d+", usage)[0], *shown, flush=True)


def emulate(kernel, *arguments, grid, warmup, **named):
    binary = launch(kernel, *arguments, grid=grid, warmup=True, **named)
    if binary.hash not in compiled:
        describe(kernel, binary)
        compiled[binary.hash] = ptx.Kernel(binary.asm["ptx"])
    given = dict(zip(kernel.arg_names, arguments)) | named
    values = [given[name] for name, kind in binary.src.signature.items() if kind != "constexpr"]
    storages = [v.untyped_storage() for v in values if torch.is_tensor(v) and v.numel()]
    compiled[binary.hash].run(
        grid,
        [v.data_ptr() if torch.is_tensor(v) else v for v in values],
        [torch.empty(0, dtype=torch.uint8).set_(storage).numpy() for storage in storages],
    )


def check_module(module, owner, *inputs):
    """Its output and, unless gradients are off, those of all that learns. `owner` has the back end."""
    learning = [*module.parameters(), *(x for x in inputs if getattr(x, "requires_grad", False))]
    results = []
    for owner.backend in ("triton", "numba"):
        out = module(*inputs)
        total = (out * torch.linspace(-1, 2, out.numel()).view_as(out)).sum()
        results.append([out, *(torch.autograd.grad(total, learning) if out.requires_grad else ())])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


def fuzzy_work():
    from fuzzytorch.fuzzy import SHAPES, Categories, Fuzzifier, FuzzyProjection
    from fuzzytorch.fuzzy.kernels import cuda

    x = torch.randn(19, len(SHAPES) + 1)
    x[:, 0], x[3, 2] = torch.arange(len(x)) % 3, torch.nan
    layer = Fuzzifier(x.shape[1], {0: Categories(("a", "b"))}, ["s", *SHAPES])
    check_module(FuzzyProjection(layer, 8), layer, x.requires_grad_())
    for dtype, classes in [(torch.float32, 100), (torch.float64, 8)]:
        layer = Fuzzifier(x.shape[1]).to(dtype)
        check_module(FuzzyProjection(layer, classes), layer, x.double())
    # A size or stride of 1 becomes a constant.
    check_module(layer := Fuzzifier(1, sets=1), layer, torch.zeros(1, 1))
    cuda.FEW_ROWS = 0
    for dtype, classes in [(torch.float32, 8), (torch.float32, 2), (torch.float64, 8)]:
        model = FuzzyProjection(Fuzzifier(2), classes).to(dtype)
        with torch.no_grad():
            check_module(model, model.fuzzifier, torch.randn(400, 2))


def edit_work():
    from fuzzytorch.edit import Attributed, Costs, SoftEditDistance, cdist, encode, paired

    def strings(symbols, *lengths):
        return [random.choices(range(symbols), k=length) for length in lengths]

    def check(function, a, b, tolerance=0, **options):
        found, wanted = (function(a, b, backend=name, **options) for name in ("triton", "numba"))
        torch.testing.assert_close(found, wanted, rtol=tolerance, atol=0)

    for symbols in (4, 26, 600):
        b = strings(symbols, 0, 20, 100, 150, 600)
        check(cdist, encode([[], b[1][:3], b[4][250:262]]), encode(b))
    a, b = strings(3, 0, 1, 9, 12, 12), strings(3, 18, 0, 2, 11, 20)
    for costs in (Costs(0.5), Costs(transpose=1)):
        check(cdist, a, b, costs=costs)
    many = encode(strings(300, *[17] * 11))
    check(cdist, many, many, costs=Costs(0.5))
    check(paired, a, b)
    check(paired, a, b, costs=Costs(2**0.5), dtype=torch.float64)
    a, b = strings(3, 34, 0, 2), strings(3, 3, 2, 0)
    check_module(soft := SoftEditDistance(alphabet=2, temperature=0.5), soft, a, b)
    a, b = (
        [Attributed(s, torch.rand(len(s), 2) * torch.tensor([2, 360]), (None, 360)) for s in side]
        for side in (strings(3, 5, 0), strings(3, 10, 3))
    )
    check(cdist, a, b, 1e-5)
    check_module(soft := SoftEditDistance(periods=(None, 360)).double(), soft, a, b)


def pytest_sessionstart():
    """As a plugin, it takes the interpreter's place in any test."""
    os.environ["TRITON_INTERPRET"] = "0"
    JITFunction.run = emulate
    triton.runtime.driver.set_active(H100())
    choice.interpreting_triton = lambda: True  # accept CPU tensors


if __name__ == "__main__":
    pytest_sessionstart()
    random.seed(0)
    torch.manual_seed(0)
    for work in (edit_work, fuzzy_work):
        work()
