import numpy as np
import pandas as pd
import pytest
import torch

from fuzzytorch.backend.choice import HAS_TRITON
from fuzzytorch.cli.main import main


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session", params=["numba", "triton"])
def backend(request):
    if request.param == "triton" and not HAS_TRITON:
        pytest.skip("Triton is not installed")
    return request.param


@pytest.fixture(scope="session")
def device(backend):
    return "cuda" if backend == "triton" and torch.cuda.is_available() else "cpu"


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def people():
    """A small table with numbers, categories, gaps and subjects."""
    random = np.random.default_rng(0)
    mood = np.arange(120) % 3
    frame = pd.DataFrame(
        {
            "person": [f"p{i // 6}" for i in range(120)],
            "pulse": (60 + 20 * mood + random.normal(0, 6, 120)).round(2),
            "steps": random.integers(500, 20_000, 120).astype(float),
            "place": np.array(["café", "home", "work"])[(mood + (random.random(120) < 0.2)) % 3],
            "label": np.array(["calm", "glad", "angry"])[mood],
        }
    )
    frame.loc[[5, 17], "steps"], frame.loc[9, "place"] = np.nan, None
    return frame


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `fuzzytorch ...` in a scratch folder, checks its exit status, and returns its output."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        assert main([str(word) for word in words]) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run
