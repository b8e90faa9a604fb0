"""Posteriors and Bayes estimators in closed form, in NumPy and SciPy alone.

Each module that defines `posterior` is a model, and is an attribute of this package.
"""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

from .records import GaussianPosterior, Posterior
from .validation import InputError

__all__ = ["GaussianPosterior", "InputError", "Posterior"]
__all__ += [name for _, name, _ in iter_modules(__path__) if hasattr(import_module(f".{name}", __name__), "posterior")]

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
