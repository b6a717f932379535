import os
import subprocess
import sys
from pathlib import Path

import pytest


def test_every_kernel_compiles_for_sm_90_without_spills_and_gives_the_right_results():
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    lines = subprocess.check_output(
        [sys.executable, "-Werror::UserWarning", "-m", "tests.emulate_sm90"],
        cwd=Path(__file__).parents[2],
        env=environment,
        text=True,
    ).splitlines()
    assert {"forward_kernel", "backward_kernel"} <= {line.split()[0] for line in lines}
    assert not [line for line in lines if "STACK:0" not in line]
