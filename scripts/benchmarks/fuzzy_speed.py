"""The fused kernels against the same model written by hand in plain torch."""

import tempfile

import numpy as np
import pandas as pd
import torch
from harness import HEADER, best_time, in_new_process, main, race, report, seconds
from torch import nn

import fuzzytorch as ft


class ByHand(nn.Module):
    """Gaussian sets and projection as a torch user would write them, with `model`'s values."""

    def __init__(self, model):
        super().__init__()
        like, columns = model.fuzzifier.shifts, model.fuzzifier.columns()
        self.centres = nn.Parameter(like.new_tensor([[s.centre for s in c.sets] for c in columns]))
        widths = like.new_tensor([[s.left_width for s in c.sets] for c in columns])
        self.log_widths = nn.Parameter(widths.log())
        self.centroids = nn.Parameter(model.projection.centroids.detach().clone())
        self.log_temperature = nn.Parameter(model.projection.log_temperature.detach().clone())

    def grades(self, x):
        x = x.clamp(self.centres[:, 0], self.centres[:, -1])
        z = (x[:, :, None] - self.centres) * (-self.log_widths).exp()
        return torch.exp(-0.5 * z * z).flatten(1)

    def forward(self, x):
        weight = nn.functional.normalize(self.centroids, dim=2) / self.log_temperature.exp()
        scores = self.grades(x) @ weight.flatten(0, 1).T
        return scores if weight.shape[1] == 1 else scores.unflatten(1, weight.shape[:2]).amax(2)


def problem(rows, columns, classes=8, prototypes=1, dtype=torch.float32, device="cpu", **options):
    torch.manual_seed(0)
    torch.compiler.reset()
    x = torch.randn(rows, columns, dtype=dtype, device=device)
    fuzzifier = ft.fuzzy.Fuzzifier(columns, **options)
    return ft.fuzzy.FuzzyProjection(fuzzifier, classes, prototypes).to(device, dtype), x


def at_best_chunk(model, x, expected, cells):
    times = []
    for size in sorted({min(len(x), max(1, count // x.shape[1])) for count in cells}):
        size = len(x) // -(-len(x) // size)
        parts = x[: len(x) // size * size].split(size)  # equal chunks: one compiled shape

        def run(parts=parts):
            return torch.cat([model(part) for part in parts])

        result = run()
        torch.testing.assert_close(result, expected[: len(result)], rtol=1e-3, atol=1e-3)
        times.append(best_time(run, 0.3, 2) * len(x) / len(result))
    return min(times)


@torch.no_grad()
def inference(device):
    """Inference through the module"""
    print(HEADER)
    cells = (1 << 15, 1 << 17, 1 << 19, 1 << 21) if device == "cpu" else (1 << 22, 1 << 25, 1 << 28)
    for rows, columns in [(1_000_000, 32), (100_000, 768)] + [(20_000_000, 32)] * (
        device == "cuda"
    ):
        model, x = problem(rows, columns, device=device)
        peer, expected, work = ByHand(model), model(x), f"{rows:,} x {columns}"
        ours = best_time(lambda: model(x))
        compiled = at_best_chunk(torch.compile(peer, dynamic=False), x, expected, cells)
        report(
            f"{work} ({rows / ours / 1e6:,.1f}M rows/s)",
            ours,
            {"torch.compile, best chunk": compiled},
            3 if device == "cpu" else 2,
        )
        if rows <= 1_000_000:
            report(work, ours, {"eager, whole": best_time(lambda: peer(x))}, 10)
        report(work, ours, {"eager, best chunk": at_best_chunk(peer, x, expected, cells)}, None)
    for columns in (3, 32, 768):
        model, x = problem(1, columns, device=device)
        peer = ByHand(model)
        report(f"1 x {columns}", best_time(lambda: model(x)), {"eager": best_time(lambda: peer(x))})


@torch.no_grad()
def other_shapes(device):
    """Inference at other sizes, types and shapes"""
    print(HEADER)
    mixed = {"shape": list(ft.fuzzy.SHAPES) * 3, "sets": [2, 3, 7] * 9}
    letters = ft.fuzzy.Categories(tuple("abcdefgh"))
    coded = {"sets": dict.fromkeys(range(10), letters)}
    for work, size, options in [
        ("1,000 x 32", (1000, 32), {}),
        ("2,000,000 x 3, 2 classes", (2_000_000, 3, 2), {}),
        ("4,000 x 5,000", (4000, 5000), {}),
        ("40,000 x 32, 1,000 classes", (40_000, 32, 1000), {}),
        ("100,000 x 16, 26 classes of 16 prototypes", (100_000, 16, 26, 16), {}),
        ("300,000 x 32, float64", (300_000, 32), {"dtype": torch.float64}),
        ("200,000 x 27, nine shapes", (200_000, 27), mixed),
        ("200,000 x 20, half of them categorical", (200_000, 20), coded),
    ]:
        model, x = problem(*size, device=device, **options)
        if options is coded:
            x[:, :10].random_(8)
        if "sets" in options:
            peer = problem(*size, device=device, backend="torch", **options)[0]
        else:
            peer = ByHand(model)
        cells, expected = (1 << 15, 1 << 19) if device == "cpu" else (1 << 28,), model(x)
        peers = {
            "eager, best chunk": at_best_chunk(peer, x, expected, cells),
            "torch.compile, best chunk": at_best_chunk(
                torch.compile(peer, dynamic=False), x, expected, cells
            ),
        }
        report(work, best_time(lambda: model(x)), peers)


@torch.no_grad()
def parts(device):
    """Fuzzy vectors and direction cosines by themselves"""
    print(HEADER)
    for rows in (1, 200_000):
        model, x = problem(rows, 32, device=device)
        peer = ByHand(model)
        compiled = torch.compile(peer.grades, dynamic=False)
        compiled(x)
        peers = {"eager": lambda: peer.grades(x), "torch.compile": lambda: compiled(x)}
        race(f"`Fuzzifier`, {rows:,} x 32", lambda: model.fuzzifier(x), peers, tolerance=1e-4)
    unit = nn.functional.normalize
    for n, m in [(100, 100), (100_000, 8), (4000, 4000)]:
        a, b = torch.rand(n, 160, device=device), torch.rand(m, 160, device=device)
        race(
            f"`direction_cosine`, {n:,} x {m:,} of 160",
            lambda: ft.fuzzy.direction_cosine(a, b),
            {"eager": lambda: unit(a) @ unit(b).T},
            tolerance=1e-5,
        )


def training_step(device):
    """One training step (forward, loss, backward, Adam) at batch 4,096"""
    print(HEADER)
    for columns, classes in [(32, 8), (768, 8), (32, 1000)]:
        model, x = problem(4096, columns, classes, device=device)
        peer, y = ByHand(model), torch.randint(classes, (4096,), device=device)
        work = f"4,096 x {columns}" + f", {classes:,} classes" * (classes > 8)
        target = 2 if classes == 8 else 1
        torch.testing.assert_close(model(x), peer(x), rtol=1e-3, atol=1e-3)

        def step_time(module, wrap=lambda loss: loss, x=x, y=y):
            optimiser = torch.optim.Adam(module.parameters(), 1e-4, fused=True)
            loss = wrap(lambda: nn.functional.cross_entropy(module(x), y))

            def step():
                optimiser.zero_grad()
                loss().backward()
                optimiser.step()

            step()
            return best_time(step)

        eager_loss = {"torch.compile": step_time(torch.compile(peer))}
        report(f"{work}, the loss eager in both", step_time(model), eager_loss, target)
        compiled_loss = {"torch.compile": step_time(peer, torch.compile)}
        report(
            f"{work}, model and loss compiled in both",
            step_time(model, torch.compile),
            compiled_loss,
            target,
        )


def estimator(device):
    """`predict` through the estimator, from NumPy and pandas to labels"""
    print(HEADER)
    random = np.random.default_rng(0)
    X, y = random.standard_normal((1_000_000, 32), np.float32), random.integers(8, size=1_000_000)
    X[:, :8] += np.eye(8, dtype=np.float32)[y]
    model = ft.FuzzyProjectionClassifier(learn=False, device=device).fit(X[:5000], y[:5000])
    compiled = torch.compile(ByHand(model.module_), dynamic=False)

    @torch.no_grad()
    def by_hand(data):
        x = (
            torch.tensor(np.asarray(data), dtype=torch.float32)
            if data is not X
            else torch.from_numpy(X)
        )
        parts = x.contiguous().split(4000 if device == "cpu" else len(x))
        return model.classes_[
            torch.cat([compiled(part.to(device)) for part in parts]).argmax(1).cpu()
        ]

    for work, data in [
        ("1,000,000 x 32, float32 array", X),
        ("1,000,000 x 32, float64 DataFrame", pd.DataFrame(X, dtype=float)),
        ("1 x 32", X[:1]),
    ]:
        assert (model.predict(data) == by_hand(data)).mean() > 0.9999
        peer = best_time(lambda: by_hand(data))
        report(work, best_time(lambda: model.predict(data)), {"torch.compile": peer})


MEMORY = """
import torch, harness, fuzzy_speed
model, x = fuzzy_speed.problem(10_000_000, 32, prototypes=4)
with torch.no_grad():
    model(x[:9])
    print(harness.extra_memory(lambda: model(x)) - len(x) * 8 * 4)
"""
FIRST_CALL = """
import harness, fuzzy_speed
model, x = fuzzy_speed.problem(100, 32)
print(harness.timed(lambda: model(x).sum().backward())[1])
"""


def memory_and_start(device):
    """Memory and first calls (CPU)"""
    print(
        f"- Beyond input and output at 10M x 32: {in_new_process(MEMORY) / 1e6:.0f} MB (target 100)"
    )
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (seconds(in_new_process(FIRST_CALL, NUMBA_CACHE_DIR=cache)) for _ in range(2))
    print(
        f"- First forward and backward: {cold} compiling (target 10 s), {warm} from the disk cache"
    )


SECTIONS = inference, training_step, other_shapes, parts, estimator, memory_and_start
if __name__ == "__main__":
    main(__doc__, *SECTIONS)
