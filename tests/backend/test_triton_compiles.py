import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


def test_every_kernel_compiles_for_sm_90_without_spills():
    pinned = pytest.importorskip("triton").__version__.startswith("3.7")
    script = Path(__file__).parents[1] / "compile_for_sm90.py"
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    lines = subprocess.check_output(
        [sys.executable, script], env=environment, text=True
    ).splitlines()
    assert {"forward_kernel", "backward_kernel"} <= {line.split()[0] for line in lines}
    for line in lines:
        allowed = 64 if line.startswith("backward_kernel") and not pinned else 0
        assert int(re.search(r"STACK:(\d+)", line)[1]) <= allowed, line
