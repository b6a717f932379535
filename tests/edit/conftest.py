import pytest

from fuzzytorch.edit.kernels import cpu_small, cpu_stream


@pytest.fixture
def sorted_routes(monkeypatch):
    """Small jobs go the way that large ones do."""
    monkeypatch.setattr(cpu_small, "MOST_STRINGS", 0)
    monkeypatch.setattr(cpu_stream, "suits", lambda _: False)


@pytest.fixture(params=["as chosen", "sorted"])
def either_route(request):
    if request.param == "sorted":
        request.getfixturevalue("sorted_routes")
