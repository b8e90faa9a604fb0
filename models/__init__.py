"""The models of `closed_form` in PyMC: priors and likelihoods, and nothing that is derived from them.

Each module that defines `model` is a model, and is an attribute of this package.
"""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

__all__ = [name for _, name, _ in iter_modules(__path__) if hasattr(import_module(f".{name}", __name__), "model")]

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
