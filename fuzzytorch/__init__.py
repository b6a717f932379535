"""Pattern recognition you can read. Names load on first use, so importing this costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fuzzytorch import edit, fuzzy, svm
    from fuzzytorch.analysis.explanations import explain
    from fuzzytorch.analysis.individuals import match_individuals
    from fuzzytorch.analysis.matching import match_groups
    from fuzzytorch.estimators.edit import EditNeighborsClassifier
    from fuzzytorch.estimators.fuzzy import FuzzyProjectionClassifier
    from fuzzytorch.estimators.svm import SupportVectorClassifier, SupportVectorRegressor
    from fuzzytorch.persistence.exporting import export
    from fuzzytorch.persistence.files import load, save
    from fuzzytorch.training.cost_learning import learn_costs
    from fuzzytorch.training.error_rates import CharErrorRate, WordErrorRate

__version__ = "0.1.0"
__all__ = [
    "CharErrorRate",
    "EditNeighborsClassifier",
    "FuzzyProjectionClassifier",
    "SupportVectorClassifier",
    "SupportVectorRegressor",
    "WordErrorRate",
    "edit",
    "explain",
    "export",
    "fuzzy",
    "learn_costs",
    "load",
    "match_groups",
    "match_individuals",
    "save",
    "svm",
]

_HOMES = {
    "CharErrorRate": "training.error_rates",
    "EditNeighborsClassifier": "estimators.edit",
    "FuzzyProjectionClassifier": "estimators.fuzzy",
    "SupportVectorClassifier": "estimators.svm",
    "SupportVectorRegressor": "estimators.svm",
    "WordErrorRate": "training.error_rates",
    "explain": "analysis.explanations",
    "export": "persistence.exporting",
    "learn_costs": "training.cost_learning",
    "load": "persistence.files",
    "match_groups": "analysis.matching",
    "match_individuals": "analysis.individuals",
    "save": "persistence.files",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'fuzzytorch' has no attribute {name!r}")
    module = import_module(f"fuzzytorch.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
