"""Pattern recognition you can read. Names load on first use, so importing this costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fuzzytorch import fuzzy
    from fuzzytorch.estimators.fuzzy import FuzzyProjectionClassifier
    from fuzzytorch.persistence.files import load, save

__version__ = "0.1.0"
__all__ = ["FuzzyProjectionClassifier", "fuzzy", "load", "save"]

_HOMES = {
    "FuzzyProjectionClassifier": "estimators.fuzzy",
    "load": "persistence.files",
    "save": "persistence.files",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'fuzzytorch' has no attribute {name!r}")
    module = import_module(f"fuzzytorch.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
