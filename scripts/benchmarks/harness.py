"""Timing and reporting that every benchmark shares."""

import argparse
import compileall
import math
import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

import fuzzytorch

HEADER = (
    "| Work | fuzzytorch | Fastest peer | Peer's time | Ratio | Target |\n|---|--:|---|--:|--:|--:|"
)


def best_time(call, budget=1.0, least=3):
    """The least time of repeated calls, after one that is not counted unless it is long."""
    times, started = [], time.perf_counter()
    while len(times) <= least or time.perf_counter() - started < budget:
        before = time.perf_counter()
        call()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - before)
        if len(times) == 1:  # compiling must not use up the budget
            started = time.perf_counter()
        if len(times) == 2 and times[-1] > budget:
            break
    return min(times)


def timed(call):
    before = time.perf_counter()
    result = call()
    return result, time.perf_counter() - before


def seconds(value):
    unit, factor = ("s", 1) if value >= 1 else ("ms", 1e3) if value >= 1e-3 else ("µs", 1e6)
    return f"{value * factor:.3g} {unit}" if value < 1000 else f"{value:.0f} s"


def report(work, ours, peers, target=1.0):
    """Print one row, against the fastest of `peers` (name: seconds), and return the ratio."""
    name = min(peers, key=peers.get)
    ratio = peers[name] / ours
    verdict = "" if target is None else f"{target:g}x" + ("" if ratio >= target else " **missed**")
    cells = work, seconds(ours), name, seconds(peers[name]), f"{ratio:.1f}x", verdict
    print("| " + " | ".join(cells) + " |", flush=True)
    return ratio


def race(work, ours, peers, target=1.0, cells=None, tolerance=0.0):
    """Check that every peer gives our result, then time them all. A hopeless peer runs once."""
    expected, times = np.asarray(ours()), {}
    own = best_time(ours, 0.5)
    for name, peer in peers.items():
        result, times[name] = timed(peer)
        np.testing.assert_allclose(
            result, expected, tolerance, tolerance, err_msg=f"{work}: {name}"
        )
        if times[name] < 3 * min(times.values()):
            times[name] = min(times[name], best_time(peer, 0.5, 2))
    return report(
        work + (f" ({cells / own / 1e9:,.0f} GCUPS)" if cells else ""), own, times, target
    )


def markdown(frame, style):
    print("| " + " | ".join(frame.columns) + " |\n" + "|---" * frame.shape[1] + "|")
    for row in frame.itertuples(index=False):
        print(
            "| "
            + " | ".join(
                f"{cell:{style}}" if isinstance(cell, float) else str(cell) for cell in row
            )
            + " |"
        )


def command_time(*arguments):
    """The best time of a whole Python process."""
    compileall.compile_dir(Path(fuzzytorch.__file__).parent, quiet=1)  # as installing it does
    command = [sys.executable, *map(str, arguments)]
    return best_time(lambda: subprocess.run(command, check=True, capture_output=True), 1.0, 2)


def geometric_mean(ratios):
    return math.exp(sum(map(math.log, ratios)) / len(ratios))


def in_new_process(code, **environment):
    """The number that `code` prints last."""
    command, env = [sys.executable, "-c", code], os.environ | environment
    done = subprocess.run(
        command, env=env, cwd=Path(__file__).parent, stdout=subprocess.PIPE, check=True
    )
    return float(done.stdout.split()[-1])


def _memory(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def peak_memory():
    return _memory("VmHWM")


def extra_memory(call):
    """How far resident memory rises during `call`, in bytes (Linux only)."""
    Path("/proc/self/clear_refs").write_text("5")
    before = _memory("VmRSS")
    call()
    return max(peak_memory() - before, 0)


def hardware(device):
    if device == "cuda":
        return f"{torch.cuda.get_device_name()}, torch {torch.__version__}"
    from llvmlite.binding import get_host_cpu_name

    name = os.environ.get("NUMBA_CPU_NAME") or get_host_cpu_name()
    return f"{platform.machine()} ({name}), {torch.get_num_threads()} threads, torch {torch.__version__}"


def main(description, *sections, device="cpu"):
    """Run the sections named on the command line, or all; each takes the device."""
    known = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(known))
    parser.add_argument("--device", default=device, choices=["cpu", "cuda"])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device")
    torch.set_num_threads(arguments.threads)
    print(hardware(arguments.device))
    for name in arguments.sections or known:
        print(f"\n### {known[name].__doc__}\n")
        known[name](arguments.device)
