"""The model of a study for each data set: a fixed model with its data replaced, or the result of a builder."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...closed_form import validation as valid
from ...closed_form.validation import Array, InputError
from ..backend.model import CompiledModel, build_model
from ..modes.starts import draw_dispersed_points
from .data_statistics import PASS_A_BUILDER, require_no_recognized_statistic
from .user_functions import DataFunction, call_user_function, get_parameters, list_required_parameters

type Data = dict[str, Any]


def is_integer_array(value: Any) -> bool:
    return np.asarray(value).dtype.kind in "iu"


def _read_arrays(given: Any, names: Sequence[str], argument: str) -> Data:
    """Finite arrays from a dict, a DataFrame, or the bare value of the only variable. Integers keep their type."""
    if hasattr(given, "columns"):
        given = dict(given.items())
    if not isinstance(given, Mapping):
        if len(names) != 1:
            raise InputError(f"{argument} must be a dict with the keys {', '.join(names)}")
        given = {names[0]: given}
    arrays = {name: valid.finite(f"{argument}[{name!r}]", value) for name, value in given.items()}
    return {name: np.asarray(value) if is_integer_array(value) else arrays[name] for name, value in given.items()}


class ModelFactory:
    """Provides the model for each data set.

    Args:
        model: A PyMC model, a function without arguments that returns one, or a *builder*: a function of the
            observed variables that returns one.
        example: A data set for a builder.

    Attributes:
        example: The example data set, or the model's own data.
    """

    def __init__(self, model: Any, example: Any = None) -> None:
        self._builder: DataFunction | None = None
        parameters = list(get_parameters(model)) if callable(model) else []
        required = list_required_parameters(model) if callable(model) else []
        if required and example is None:
            raise InputError(f"model is a function of {', '.join(required)}; pass data= with one example data set")
        if parameters and example is not None:
            self.example = _read_arrays(example, required or parameters[:1], "data")
            self._builder = DataFunction("model", model, self.example)
            self._pymc_model = build_model(self._builder(self.example))
        else:
            self._pymc_model = build_model(call_user_function("model", model) if callable(model) else model)
            self.example = dict(self.base.observed)
            if self.example and set(self.example) <= set(parameters):
                self._builder = DataFunction("model", model, self.example)
        if not self.example:
            raise InputError("model has no observed variable, so there are no data to vary")
        if self._builder is None:
            require_no_recognized_statistic(self.base.parameters, self.base.structure.interval_bounds, self.example)

    def __getstate__(self) -> dict[str, Any]:
        """A compiled model cannot be pickled, so a worker compiles its own."""
        return {name: value for name, value in self.__dict__.items() if name != "base"}

    @property
    def has_builder(self) -> bool:
        return self._builder is not None

    @cached_property
    def base(self) -> CompiledModel:
        """The model for the example data."""
        return CompiledModel(self._pymc_model)

    @cached_property
    def prior_points(self) -> Array | None:
        """Shared starts of the mode search. None for a builder, whose transforms may depend on the data."""
        return None if self._builder else draw_dispersed_points(self.base, np.random.default_rng(0))

    def read_data(self, given: Any, argument: str) -> Data:
        """Convert a user's data set to the model's types and shapes, or raise InputError if that would change it."""
        data = _read_arrays(given, list(self.example), argument)
        if unknown := [name for name in data if name not in self.example]:
            raise valid.unknown_name(argument, "observed variable", unknown[0], self.example)
        if missing := [name for name in self.example if name not in data]:
            raise InputError(f"{argument} has no value for {', '.join(missing)}")
        for name in data.keys() & self.base.observed.keys():
            value, observed, label = data[name], self.base.observed[name], f"{argument}[{name!r}]"
            # A builder may discretise its argument, which then need not be whole.
            is_discrete = is_integer_array(observed) and np.array_equal(np.ravel(self.example[name]), observed.ravel())
            if is_discrete:
                valid.require(
                    label, value, value == np.round(value), "whole numbers, since the model's variable is discrete"
                )
            if np.squeeze(value).shape == np.squeeze(observed).shape:
                value = value.reshape(observed.shape)
            elif self._builder is None:
                raise InputError(
                    f"{label} has shape {value.shape}, but the model's has {observed.shape}. {PASS_A_BUILDER}"
                )
            keeps_integers = is_integer_array(observed) and is_integer_array(value)
            data[name] = value.astype(np.int64 if is_discrete or keeps_integers else float)
        return data

    def get_model(self, data: Data) -> CompiledModel:
        """Raises InputError if `data` are outside the builder's domain."""
        if self._builder is None:
            return self.base.with_data(data)
        model = CompiledModel(build_model(self._builder(data)))
        # PyMC replaces a variable with NaN observations by an observed part and a free part, under other names.
        has_imputed = self.base.observed.keys() - model.observed.keys() and model.free.keys() - self.base.free.keys()
        if has_imputed or not all(np.isfinite(value).all() for value in model.observed.values()):
            raise InputError("model transforms these data into NaN or infinite observations")
        return model

    def with_constant(self, index: int, value: Array) -> Self:
        """A copy, for use in this process, of a fixed model in which `base.parameters[index]` is `value`."""
        factory = copy.copy(self)
        factory.base, factory.prior_points = self.base.with_parameters({index: value}), self.prior_points
        return factory
