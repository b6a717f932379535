"""Without a GPU, Triton kernels run in its interpreter; this must be set before Triton loads."""

import gc
import os
import shutil
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
gc.set_threshold(200_000)  # sweeping the libraries' objects would take a tenth of each compilation
os.environ["OMP_WAIT_POLICY"] = "passive"  # or a worker's idle threads spin on the others' cores
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def scalar_masks_in_the_interpreter():
    """Triton 3.9's gives a broadcast comparison its operands' type, and then refuses it as a mask."""
    if not (find_spec("triton") and os.environ.get("TRITON_INTERPRET")):
        return
    from triton.language import int1
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    splat = InterpreterBuilder.create_splat
    InterpreterBuilder.create_splat = lambda builder, kind, value: splat(
        builder, kind, TensorHandle(value.data, int1) if value.data.dtype == bool else value
    )


@pytest.fixture(scope="session", autouse=True)
def one_patching_a_launch_in_the_interpreter():
    """It patches Triton's language again at every inner call, which is slow."""
    if not (find_spec("triton") and os.environ.get("TRITON_INTERPRET")):
        return
    import triton.language as tl
    from triton.runtime import interpreter

    patch, launch, done = interpreter._patch_lang, interpreter.GridExecutor.__call__, set()

    @cache
    def languages(function):
        return frozenset(v for v in function.__globals__.values() if v is tl or v is tl.core)

    def patch_once(function):
        if languages(function) not in done:
            done.add(languages(function))
            return patch(function)

    def launch_afresh(*arguments, **options):
        done.clear()
        return launch(*arguments, **options)

    interpreter._patch_lang, interpreter.GridExecutor.__call__ = patch_once, launch_afresh


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("FUZZYTORCH_DATA", Path(__file__).parents[1] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real data is absent; FUZZYTORCH_DATA names its folder")
    return folder


@pytest.fixture(autouse=True)
def scratch_folder_for_the_manual(request):
    """Its examples write files, and the tutorial reads the emotion tables."""
    if request.path.suffix == ".md":
        folder = request.getfixturevalue("tmp_path")
        request.getfixturevalue("monkeypatch").chdir(folder)
        if request.path.name == "emotions.md":
            shutil.copytree(
                request.getfixturevalue("real_data") / "emotion", folder, dirs_exist_ok=True
            )
