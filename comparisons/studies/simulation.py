"""Draws of the true values and the data from their joint distribution."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...closed_form import validation as valid
from ...closed_form.validation import InputError
from .model_factory import Data, ModelFactory
from .user_functions import call_user_function, get_parameters

type Simulator = Callable[[np.random.Generator], Mapping[str, Any]]

_OVERFLOW_CAUSE = "a very vague prior gives values beyond floating point"
# Each rebuilt model costs milliseconds, and a dependence on the data shows on almost any data set.
_REBUILD_COUNT = 8
# A transform that excludes a tenth of the prior is missed with probability 0.001.
_TRANSFORM_TEST_COUNT = 64


class Simulation(NamedTuple):
    truth: Data
    data: Data


@dataclass(frozen=True)
class JointSampler:
    """Simulates from the user's `simulator`, or else from the model for the example data.

    Attributes:
        remedy: The end of the error message if the model cannot be simulated.
    """

    factory: ModelFactory
    simulator: Simulator | None
    remedy: str

    def simulate(self, rng: np.random.Generator, count: int, names: Iterable[str]) -> list[Simulation]:
        """Each truth holds the free variables and Deterministics in `names`."""
        truth_names = list(dict.fromkeys(names))
        if self.simulator is None:
            return self._simulate_model(rng, count, truth_names)
        return [
            self._read_simulation(call_user_function("simulator", self.simulator, rng), truth_names)
            for _ in range(count)
        ]

    def _simulate_model(self, rng: np.random.Generator, count: int, truth_names: list[str]) -> list[Simulation]:
        model, data_names, remedy = self.factory.base, list(self.factory.example), self.remedy
        if potentials := list(model.structure.graphs.roles["potential"]):
            raise InputError(f"model has the Potential {potentials[0]!r}, which a simulation would ignore; {remedy}")
        if unknown := [name for name in data_names if name not in model.observed]:
            raise InputError(
                f"model's parameter {unknown[0]} is no observed variable, so it cannot be simulated; {remedy}"
            )
        try:
            draws = model.simulate(rng, count, [*dict.fromkeys([*model.free, *truth_names]), *data_names])
        except NotImplementedError as error:
            raise InputError(f"model cannot be simulated (a flat prior has no draws): {error}; {remedy}") from None
        except (ValueError, ArithmeticError) as error:
            raise InputError(f"model cannot be simulated ({_OVERFLOW_CAUSE}): {error}; {remedy}") from None
        if overflowed := [name for name in [*model.free, *data_names] if not np.isfinite(draws[name]).all()]:
            raise InputError(f"model cannot be simulated ({_OVERFLOW_CAUSE}): {overflowed[0]} overflows; {remedy}")
        return [
            Simulation(
                {name: draws[name][index] for name in truth_names}, {name: draws[name][index] for name in data_names}
            )
            for index in range(count)
        ]

    def _read_simulation(self, returned: Any, truth_names: list[str]) -> Simulation:
        factory, drawn = self.factory, _require_mapping(returned)
        if missing := [name for name in [*factory.base.free, *factory.example] if name not in drawn]:
            raise InputError(f"simulator must return a dict of all free and observed variables; it lacks {missing[0]}")
        data = factory.read_data({name: drawn[name] for name in factory.example}, "simulator's result")
        truth = {}
        for name, variable in factory.base.free.items():
            value = valid.finite(f"simulator's {name}", drawn[name])
            if value.size != np.prod(variable.shape):
                raise InputError(f"simulator's {name} has shape {value.shape}, but the model's has {variable.shape}")
            truth[name] = value.reshape(variable.shape)
        if deterministics := [name for name in truth_names if name not in truth]:
            model = factory.get_model(data)
            truth |= model.evaluate_quantities(model.unconstrain(model.flatten(truth)[None])[0], deterministics)
        return Simulation(truth, data)

    def find_mismatch(self, simulations: Sequence[Simulation]) -> str:
        """Why `simulations` are not draws from the models that are fitted to them, or "" if they are."""
        if self.simulator is not None:
            return ""
        if self.factory.has_builder:
            datasets = [self.factory.example, *(data for _, data in simulations[:_REBUILD_COUNT])]
            return next(filter(None, map(self._find_builder_mismatch, datasets)), "")
        model = self.factory.base
        truths = np.array([model.flatten(truth) for truth, _ in simulations[:_TRANSFORM_TEST_COUNT]])
        has_underflow = np.any(truths == 0)
        if np.isnan(model.unconstrain(truths)).any() and not has_underflow:
            return "a transform, such as an ordering, restricts the prior in a way that a simulation ignores"
        return ""

    def _find_builder_mismatch(self, data: Data) -> str:
        try:
            model, base = self.factory.get_model(data), self.factory.base
        except InputError as error:
            return f"the model cannot be built for its own simulations ({error})"
        if not all(np.array_equal(np.ravel(model.observed.get(name, np.nan)), np.ravel(data[name])) for name in data):
            return "the model observes a transformation of its data, so its simulations are on another scale"
        indices = base.structure.generative
        if model.structure.generative != indices or not all(
            np.array_equal(model.parameters[index], base.parameters[index]) for index in indices
        ):
            return "the model's prior or likelihood changes with the data, as with a lagged regressor"
        return ""


def _require_mapping(returned: Any) -> Mapping[str, Any]:
    if not hasattr(returned, "keys"):
        raise InputError(
            f"simulator must return a dict of all free and observed variables, not {type(returned).__name__}"
        )
    return dict(returned)


def create_joint_sampler(model: Any, example: Any, simulator: Simulator | None, remedy: str) -> JointSampler:
    """A builder without `example` takes its example data from `simulator`."""
    if simulator is not None and not callable(simulator):
        raise InputError("simulator must be a function from a NumPy Generator to a dict of all variables")
    if example is None and simulator is not None and callable(model):
        drawn = _require_mapping(call_user_function("simulator", simulator, np.random.default_rng(0)))
        example = {name: value for name, value in drawn.items() if name in get_parameters(model)} or None
    return JointSampler(ModelFactory(model, example), simulator, remedy)
