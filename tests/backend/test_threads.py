import multiprocessing

import pytest
import torch

from fuzzytorch.backend.choice import resolve_backend, resolve_device
from fuzzytorch.backend.threads import share
from fuzzytorch.fuzzy import Fuzzifier, FuzzyProjection


@pytest.mark.parametrize("repeatable", [False, True])
@pytest.mark.parametrize("total", [1, 63, 64, 1000])
def test_pieces_cover_the_range_once(threads, total, repeatable):
    threads(3)
    parts = share(list, total, 1.0, multiple=8, repeatable=repeatable)
    pieces = sorted(piece for part in parts for piece in part)
    assert [i for start, stop in pieces for i in range(start, stop)] == list(range(total))
    assert all(start % 8 == 0 for start, _ in pieces)


def test_an_error_in_any_thread_reaches_the_caller(threads):
    threads(2)
    with pytest.raises(ZeroDivisionError):
        share(lambda pieces: [1 / (start - 50) for start, _ in pieces], 100, 10.0)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_kernels_leave_the_thread_count_alone_and_survive_a_fork(threads):
    threads(2)
    model, x = FuzzyProjection(Fuzzifier(8), 3).requires_grad_(False), torch.randn(20_000, 8)
    expected = model(x).numpy()
    assert torch.get_num_threads() == 2

    def child():
        torch.set_num_threads(1)  # as a DataLoader worker does
        raise SystemExit(int((model(x).numpy() != expected).any()))

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_what_is_asked_for_by_name_runs_or_raises():
    with pytest.raises(ValueError, match="CUDA devices"):
        resolve_device("cuda:99")
    with pytest.raises(ValueError, match="'gpu'"):
        resolve_device("gpu")
    with pytest.raises(ValueError, match="needs CPU tensors"):
        resolve_backend("numba", torch.device("cuda"))
