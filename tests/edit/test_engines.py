import pytest
import torch

from fuzzytorch.backend import choice
from fuzzytorch.edit import cdist, selection
from fuzzytorch.edit.engines import triton_device
from fuzzytorch.edit.problem import Problem


@pytest.fixture
def chosen(monkeypatch, threads):
    """Where `device="auto"` would send a job, given a GPU."""
    pytest.importorskip("triton")
    threads(4)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)

    def choose(a, b, running=True, paired=False, **options):
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: running)
        return str(triton_device(Problem(a, b, paired), paired, **options) or "cpu")

    return choose


def test_a_gpu_takes_only_what_it_would_finish_sooner(chosen):
    reads, words = ["acgt" * 50] * 2000, ["word"] * 30_000
    assert chosen(reads, reads) == "cuda"
    assert chosen(reads, reads, running=False) == "cpu"
    assert chosen(reads * 10, reads * 10, running=False) == "cuda"
    assert chosen(reads, reads, paired=True) == "cpu"
    assert chosen(words, words) == "cuda"
    assert chosen(words, words, results=len(words) ** 2) == "cpu"
    straggling = [*reads, "a" * 100_000]
    assert chosen(straggling, straggling) == "cpu"


@pytest.mark.parametrize("width", [5, 47, 48, 49, 1000, 1003])
@pytest.mark.parametrize("values", [2, 50, 10_000])
def test_the_nearest_in_a_block_break_ties_by_index(width, values):
    block = torch.randint(values, (40, width), dtype=torch.int32)
    expected = [part[:, :3] for part in block.sort(stable=True)]
    torch.testing.assert_close([*selection.nearest([(0, block)], 3)], expected)


def test_without_a_c_compiler_slower_code_runs_and_says_so(chosen, monkeypatch):
    monkeypatch.setattr(choice, "interpreting_triton", lambda: False)
    monkeypatch.setattr(choice, "_triton_starts", choice._triton_starts.__wrapped__)
    monkeypatch.setattr("triton.runtime.driver", None)
    reads = ["acgt" * 50] * 2000
    with pytest.warns(UserWarning, match="C compiler"):
        assert chosen(reads, reads) == "cpu"
        assert choice.resolve_backend("auto", torch.device("cuda")) == "torch"


def test_the_choice_of_back_end_does_not_break_a_compiled_graph():
    pytest.importorskip("triton")
    work = torch.compile(
        lambda x: x + len(choice.resolve_backend("auto", torch.device("cuda"))),
        fullgraph=True,
        backend="eager",
    )
    assert work(torch.zeros(())) == len("triton")


@pytest.mark.parametrize("costs", [None, (2, 1, 2)])
def test_gpu_blocks_of_uneven_rows_cover_the_matrix(monkeypatch, costs):
    cuda = pytest.importorskip("fuzzytorch.edit.kernels.cuda")
    monkeypatch.setattr(cuda, "GPU_THREADS", 1)
    monkeypatch.setattr(cuda, "SECONDS_A_LAUNCH", 0)
    a, b = ["ab", "", "abcabcab", "c", "ba"], ["cab", "b"]
    assert torch.equal(*(cdist(a, b, costs=costs, backend=name) for name in ("triton", "numba")))
