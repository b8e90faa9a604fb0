"""The built-in models and their cases, collected from the modules of `built_in`."""

from importlib import import_module
from pkgutil import iter_modules

from . import built_in
from .case import Case
from .registration import BuiltInModel


def _find_models() -> list[BuiltInModel]:
    modules = [import_module(f".{module.name}", built_in.__name__) for module in iter_modules(built_in.__path__)]
    return sorted((module.MODEL for module in modules), key=lambda model: (model.sort_key, model.name))


MODELS: dict[str, BuiltInModel] = {model.name: model for model in _find_models()}
CASES: list[Case] = [case for model in MODELS.values() for case in model.create_cases()]
