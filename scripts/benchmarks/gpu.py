"""The CUDA tests and benchmarks; needs neither Hydra nor RapidFuzz. `--device cpu` rehearses it, smaller."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

sys.path.insert(0, str(ROOT := Path(__file__).parents[2]))

import fuzzy_speed
import soft_speed
import torch
from harness import HEADER, best_time, main, report

import fuzzytorch as ft

TESTS = "fuzzy edit svm test_cuda.py test_invariance.py persistence/test_every_kind.py"
XDIST = find_spec("xdist") is not None
# StringZilla's published GCUPS on an H100, at lengths of 100 and 1,000.
PUBLISHED = {"unit costs": (4075, 6022), "cost table": (397, 701)}


def tests(device):
    """Tests"""
    chosen = "triton or cuda or every_release" if device == "cuda" else "every_release"
    options = ["-q", "--tb=short", "-k", chosen, *["-n", "logical", "--maxprocesses=8"] * XDIST]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *(f"tests/{name}" for name in TESTS.split())],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    print(done.stdout[-6000:] + done.stderr if done.returncode else done.stdout.splitlines()[-1])
    if done.returncode:
        sys.exit("The tests failed, so timings would mean nothing.")


def edit_distance(device):
    """Edit distance, against published H100 figures (the target is twice them)"""
    print(HEADER)
    table = ft.edit.Costs(0.7, 0.9, torch.rand(4, 4), alphabet=range(4))
    for (name, published), costs, most in zip(PUBLISHED.items(), (None, table), (1e6, 4e5)):
        for length, rate in zip((100, 1000), published):
            count = int(most / length / (1 if device == "cuda" else 10))
            tokens = ft.edit.encode(torch.randint(4, (count, length), device=device))
            found = ft.edit.cdist(tokens, tokens, costs=costs, device=device)
            torch.testing.assert_close(
                found[:4],
                ft.edit.cdist(tokens[:4], tokens, costs=costs, device="cpu"),
                rtol=0,
                atol=0,
            )
            time = best_time(lambda: ft.edit.cdist(tokens, tokens, costs=costs, device=device))
            cells = (count * length) ** 2
            report(
                f"{name}, {count:,} x {count:,} of {length} ({cells / time / 1e9:,.0f} GCUPS)",
                time,
                {"StringZilla, published": cells / rate / 1e9},
                2,
            )


def svm(device):
    """The SVM on 1,000,000 x 100"""
    print(HEADER)
    x = torch.randn(1_000_000 if device == "cuda" else 50_000, 100, device=device)
    y = x[:, :25].sum(1) / 5 + torch.randn_like(x[:, 0]) / 2 > 0.2
    assert ft.svm.solve(x, y).gap.max() <= 1e-4
    report(f"{len(x):,} rows, C=1", best_time(lambda: ft.svm.solve(x, y)), {"the target": 0.25})


if __name__ == "__main__":
    sections = (
        tests,
        fuzzy_speed.inference,
        fuzzy_speed.training_step,
        edit_distance,
        soft_speed.soft_distance,
        svm,
    )
    main(__doc__, *sections, device="cuda")
