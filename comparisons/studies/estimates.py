"""Run a user's estimators on a data set, and read what they return."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...closed_form import validation as valid
from ...closed_form.validation import InputError
from ..claims.parsing.arguments import read_estimates
from ..claims.parsing.precision import get_machine_epsilon
from ..core.space import ParameterSpace
from .model_factory import Data, ModelFactory
from .trial import Trial
from .user_functions import DataFunction, UserFunctionError

type Estimator = Callable[..., Any]


def contains_nonfinite(value: Any) -> bool:
    """Whether numbers in `value`, which may be nested dicts, are NaN or infinite. Other objects are not."""
    if isinstance(value, Mapping):
        return any(map(contains_nonfinite, value.values()))
    try:
        return not np.isfinite(valid.numbers("value", value)).all()
    except InputError:
        return False


class EstimatorSet:
    """The user's estimators. They run in this process, so they need not be picklable and can be debugged."""

    def __init__(self, functions: Mapping[str, Estimator], factory: ModelFactory) -> None:
        self._functions = {name: DataFunction(name, function, factory.example) for name, function in functions.items()}
        self._factory, self._base_space = factory, factory.base.space
        # An estimator must return on each data set every variable that it returns on any.
        self.required_variables: dict[str, list[str]] = {name: [] for name in functions}

    def list_variables(self) -> list[str]:
        """The variables of all estimators, or the free variables while no estimator has returned any."""
        names = dict.fromkeys(name for names in self.required_variables.values() for name in names)
        return list(names or self._factory.base.free)

    def register_variables(self, trial: Trial) -> bool:
        """Add the variables of `trial` to `required_variables`, and return whether any was new."""
        has_new = False
        for estimator, estimates in trial.estimates.items():
            required = self.required_variables[estimator]
            if new := [name for name in estimates if name not in required]:
                required += new
                has_new = True
        return has_new

    def _get_space(self, data: Data) -> ParameterSpace:
        is_resized = any(np.shape(data[name]) != np.shape(value) for name, value in self._factory.example.items())
        return self._factory.get_model(data).space if is_resized else self._base_space

    def create_trial(self, data: Data, index: int, *, for_risk: bool = False, strict: bool = False) -> Trial:
        """With `strict`, a result of the wrong type, name or shape raises InputError instead of being a failure."""
        space = self._get_space(data)
        estimates, machine_epsilons, errors = {}, {}, {}
        for name, function in self._functions.items():
            try:
                returned = function(data)
            except UserFunctionError as error:
                errors[name] = str(error)
                continue
            if returned is not None and not isinstance(returned, Mapping) and len(space.free) == 1:
                returned = {space.free[0]: returned}
            if isinstance(returned, Mapping) and contains_nonfinite(returned):
                errors[name] = f"{name} returned NaN or infinity"
                continue
            try:
                estimates[name] = read_estimates(f"{name}'s result", returned, space, is_map=name == "map")
            except InputError as error:
                if strict:
                    raise
                errors[name] = str(error)
                continue
            machine_epsilons[name] = dict.fromkeys(estimates[name], get_machine_epsilon(returned))
            for key, value in returned.items():
                if (variable := getattr(key, "name", key)) in estimates[name]:
                    machine_epsilons[name][variable] = get_machine_epsilon(value)
            if omitted := [variable for variable in self.required_variables[name] if variable not in estimates[name]]:
                errors[name] = f"{name} returned no estimate of {', '.join(omitted)}, but does for other data"
        return Trial(index, data, estimates, machine_epsilons, errors, for_risk)
