"""Hinge-loss support vector machines: an exact solver, and modules that train end to end."""

from fuzzytorch.svm.fitting import NotConvergedWarning, Solution, path, solve
from fuzzytorch.svm.module import KernelSVM, LinearSVM, hinge_loss
from fuzzytorch.svm.textbook import plane_from_support_vectors

__all__ = [
    "KernelSVM",
    "LinearSVM",
    "NotConvergedWarning",
    "Solution",
    "hinge_loss",
    "path",
    "plane_from_support_vectors",
    "solve",
]
