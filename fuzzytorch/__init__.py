"""Pattern recognition you can read. Names load on first use, so importing this costs nothing."""

from typing import TYPE_CHECKING

from fuzzytorch.lazy import load_on_use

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

__getattr__, __dir__ = load_on_use(
    globals(),
    {
        "analysis.explanations": "explain",
        "analysis.individuals": "match_individuals",
        "analysis.matching": "match_groups",
        "estimators.edit": "EditNeighborsClassifier",
        "estimators.fuzzy": "FuzzyProjectionClassifier",
        "estimators.svm": "SupportVectorClassifier SupportVectorRegressor",
        "persistence.exporting": "export",
        "persistence.files": "load save",
        "training.cost_learning": "learn_costs",
        "training.error_rates": "CharErrorRate WordErrorRate",
    },
)
