"""Processes with little memory, no cache folder, a full disk, or checks on every access."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it sets Linux resource limits")


def run(code, folder=None, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


PAST_THE_LIMITS = """
import resource, numpy as np, pandas as pd, fuzzytorch as ft
edit, Fuzzy, Svm = ft.edit, ft.FuzzyProjectionClassifier, ft.SupportVectorClassifier
edit.within(list("abcde"), None, 1)
resource.setrlimit(resource.RLIMIT_AS, (int(open("/proc/self/statm").read().split()[0]) * 4096 + 10**9,) * 2)
n = np.arange(200_000)
for job in [
    lambda: edit.cdist(["a"] * 10**5, ["b"] * 10**5),
    lambda: edit.topk(["a"] * 10**5, ["b"] * 10**5, 10**5),
    lambda: edit.within(["a"] * 10**6, None, 1),
    lambda: edit.encode(["a" * 10_000_001]),
    lambda: Fuzzy(device="cpu").fit(pd.DataFrame({"code": "c" + pd.Series(n).astype(str)}), n % 2),
    lambda: Fuzzy(device="cpu").fit(n[:, None], n),
    lambda: Svm(kernel="rbf", device="cpu").fit(n[:, None], n % 2),
    lambda: Svm(device="cpu").fit(n[:, None], n % 9000),
]:
    try:
        job()
    except (ValueError, MemoryError) as error:
        print(error)
"""


def test_jobs_past_a_limit_are_refused_under_a_memory_cap():
    hints = [
        "topk or within",
        "lower k",
        "lower the radius",
        "10,000,000",
        "100,000",
        "10,000",
        "100,000 rows",
        "9,000 classes",
    ]
    lines = run(PAST_THE_LIMITS, CUDA_VISIBLE_DEVICES="").splitlines()
    assert len(lines) == len(hints) and all(hint in line for hint, line in zip(hints, lines)), lines


NO_CACHE = """
import numba.core.caching as caching, fuzzytorch as ft
def refuse(self):
    raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse  # file modes would not stop a test run as root
print(len(ft.edit.encode(["abab"]).alphabet), ft.edit.kernels.scan.number_symbols.stats.cache_path)
"""


def test_no_writable_cache():
    assert run(NO_CACHE).split() == ["2", "None"]


FULL_DISK = """
import resource, signal
from fuzzytorch.cli.main import main
main("search words.txt --out out.csv".split())
before = open("out.csv").read()
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
print(main("search words.txt -k 50 --out out.csv".split()), open("out.csv").read() == before)
"""


def test_a_full_disk_leaves_the_earlier_result(tmp_path):
    (tmp_path / "words.txt").write_text("\n".join(map(str, range(99))))
    assert run(FULL_DISK, tmp_path).split() == ["1", "True"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.csv", "words.txt"]


OUT_OF_BOUNDS = """
import numba, numpy as np
from fuzzytorch.backend.lanes import lanewise
copy = lanewise(lambda array, at: array.store(0, array.load(at, 8)))
kernel = numba.njit(lambda array, at: copy(array, at))
kernel(np.zeros(10), 2)
try:
    kernel(np.zeros(10), 3)
except IndexError as error:
    print(error)
"""


def test_bounds_checks_see_vector_loads():
    assert "out of bounds" in run(OUT_OF_BOUNDS, NUMBA_BOUNDSCHECK="1")
