"""Compiles every kernel that the launchers ask for, without a GPU, and prints what each uses."""

import re
import subprocess
import tempfile

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from fuzzytorch.backend import choice

compiled, launch = set(), JITFunction.run


class H100:
    """As much of a driver as compiling needs, so that arguments are specialised as in a real launch."""

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)


def compile_instead(kernel, *arguments, grid, warmup, **named):
    binary = launch(kernel, *arguments, grid=grid, warmup=True, **named)
    if binary.hash in compiled:
        return
    compiled.add(binary.hash)
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(binary.asm["cubin"])
        file.flush()
        usage = subprocess.check_output(
            [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True
        )
    shown = [getattr(value, "__name__", value) for value in binary.src.constants.values()]
    print(kernel.__name__, re.search(r"REG:\d+ STACK:\d+", usage)[0], *shown, flush=True)


def fuzzy_work():
    from fuzzytorch.fuzzy import SHAPES, Categories, Fuzzifier, FuzzyProjection

    x = torch.zeros(8, len(SHAPES) + 1, requires_grad=True)
    every_shape = Fuzzifier(
        x.shape[1], {0: Categories(("a", "b"))}, ["s", *SHAPES], backend="triton"
    )
    FuzzyProjection(every_shape, 8)(x).sum().backward()
    for dtype, classes in [(torch.float32, 100), (torch.float64, 8)]:
        layer = Fuzzifier(x.shape[1], backend="triton").to(dtype)
        FuzzyProjection(layer, classes)(x.double()).sum().backward()
    for dtype, classes in [(torch.float32, 8), (torch.float32, 2), (torch.float64, 8)]:
        many_rows = torch.zeros(100_000, 2)
        FuzzyProjection(Fuzzifier(2, backend="triton"), classes).to(dtype)(many_rows)
    # A size or stride of 1 becomes a constant.
    Fuzzifier(1, sets=1, backend="triton")(torch.zeros(1, 1)).sum().backward()


def edit_work():
    from fuzzytorch.edit import Attributed, Costs, SoftEditDistance, cdist, paired

    for symbols in (4, 26, 3000):
        strings = [[i % symbols for i in range(n)] for n in (20, 100, 150, 3000)]
        cdist(strings, strings, backend="triton")
    for costs in (Costs(0.5), Costs(transpose=1)):
        cdist(["ab"], ["ba"], costs=costs, backend="triton")
    cdist(strings, strings, costs=Costs(0.5), backend="triton")
    segments = [Attributed("a", [[1, 2]], (None, 360))]
    paired(["a"], ["a"], backend="triton")
    paired(["a"], ["a"], costs=Costs(0.5), dtype=torch.float64, backend="triton")
    cdist(segments, segments, backend="triton")
    SoftEditDistance(backend="triton")(["ab"], ["b"]).sum().backward()
    SoftEditDistance(periods=(None, 360), backend="triton").double()(
        segments, segments
    ).sum().backward()


if __name__ == "__main__":
    JITFunction.run = compile_instead
    triton.runtime.driver.set_active(H100())
    choice.interpreting_triton = lambda: True  # accept CPU tensors
    for work in (edit_work, fuzzy_work):
        work()
