"""Runs every CPU benchmark, for about an hour, and rewrites those parts of docs/performance.md.

Give the titles of some parts to redo only them.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "performance.md"
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "", "ATEN_CPU_CAPABILITY": "avx2"}
CORE = [
    "fuzzy_speed.py inference",
    "svm_speed.py other_fits",
    "edit_speed.py unit_costs cost_tables",
]
PARTS = {
    "Accuracy": (["accuracy.py tables emotion fit_time"], {}),
    "Strings and shapes": (["accuracy.py strings"], {}),
    "Fuzzy vectors": (["fuzzy_speed.py"], {}),
    "SVM": (["svm_speed.py dense other_fits sparse_data"], {}),
    "SVM kernels and prediction": (["svm_speed.py kernels prediction_and_memory"], {}),
    "Edit distance": (["edit_speed.py unit_costs other_work cost_tables", "soft_speed.py"], {}),
    "Edit distance at other sizes": (["edit_variety.py"], {}),
    "Commands and analysis": (["edit_speed.py command_and_memory", "workflow_speed.py"], {}),
    "Limits of the processor": (["limits.py"], {}),
    "One thread": ([f"{command} --threads 1" for command in CORE], {"OMP_NUM_THREADS": "1"}),
    "AVX2 only": (
        [
            *CORE,
            "fuzzy_speed.py training_step",
            "edit_speed.py other_work",
            "soft_speed.py soft_distance",
        ],
        AVX2,
    ),
}


def measure(title, cache):
    """torch.compile needs a `cache` for each part: it would reuse AVX-512 code under AVX2, wrongly."""
    commands, environment = PARTS[title]
    text = f"## {title}\n"
    for command in commands:
        done = subprocess.run(
            [sys.executable, *command.split()],
            cwd=HERE,
            env=os.environ | environment | {"TORCHINDUCTOR_CACHE_DIR": cache},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
        text += f"\n`{' '.join([*map('='.join, environment.items()), command])}` on {done.stdout}"
    return text + "\n"


if __name__ == "__main__":
    for title in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as cache:
            print(text := measure(title, cache), flush=True)
        page, count = re.subn(
            rf"^## {title}\n.*?(?=^## |\Z)", lambda _: text, PAGE.read_text(), flags=re.M | re.S
        )
        PAGE.write_text(page if count else page + text)
