"""The registration of a built-in model, and the cases that it yields."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from ...closed_form import Posterior
from .case import Case, get_source

type Inputs = dict[str, Any]


def import_half(package: str, name: str) -> ModuleType:
    """Import the module `name` of "closed_form" or "models". The latter imports PyMC, so call this late."""
    return import_module(f"bayesverify.{package}.{name}")


def get_source_without_imports(module: ModuleType) -> str:
    return re.sub(r"(?m)(^(from|import) .*\n+)+", "", get_source(module))


@dataclass(frozen=True)
class Example:
    """Fixed inputs for both halves of a model.

    Attributes:
        name: The case's name on the command line.
        figures: For the report: functions that each return a Matplotlib figure.
    """

    name: str
    description: str
    inputs: Mapping[str, Any]
    figures: Sequence[Callable[[], Any]] = ()


@dataclass(frozen=True)
class BuiltInModel:
    """All that the command line, the report, the tests and the benchmarks know about one built-in model.

    Attributes:
        name: Of its module in `closed_form` and in `models`.
        sort_key: Models are listed in increasing order of this number.
        formulas: For the report: the model and its estimators, as lines of TeX.
        examples: Each becomes a case. Prefer skewed posteriors, on which the estimators differ.
        draw_inputs: Draws hyperparameters at random, and data from the model itself.
        extra_cases: Cases on the same topic that are not a call of both halves with the same inputs.
    """

    name: str
    sort_key: int
    formulas: Sequence[str]
    examples: Sequence[Example]
    draw_inputs: Callable[[np.random.Generator], Inputs]
    extra_cases: Sequence[Case] = ()

    def build_model(self, inputs: Mapping[str, Any]) -> Any:
        return import_half("models", self.name).model(**inputs)

    def compute_posterior(self, inputs: Mapping[str, Any]) -> Posterior:
        return import_half("closed_form", self.name).posterior(**inputs)

    def create_cases(self) -> list[Case]:
        return [*(BuiltInCase(self, example) for example in self.examples), *self.extra_cases]


class BuiltInCase(Case):
    """A closed form against the PyMC model of the same name, on the inputs of one example."""

    def __init__(self, built_in: BuiltInModel, example: Example) -> None:
        self._model_name = built_in.name
        super().__init__(
            example.name,
            lambda: built_in.build_model(example.inputs),
            lambda: built_in.compute_posterior(example.inputs),
            description=example.description,
            formulas=built_in.formulas,
            figures=example.figures,
        )

    @property
    def group(self) -> str:
        return self._model_name

    def get_sources(self) -> dict[str, str]:
        return {
            f"{package}/{self._model_name}.py": get_source_without_imports(import_half(package, self._model_name))
            for package in ("closed_form", "models")
        }
