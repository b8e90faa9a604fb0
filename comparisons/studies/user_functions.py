"""The adapter through which a study calls each function of the user."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ...closed_form.validation import InputError, unknown_name

_GENERATOR_NAME = "rng"
_VARIADIC_KINDS = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)


class UserFunctionError(InputError):
    """A user's function raised an exception or called `sys.exit`."""


def call_user_function(argument: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Return `function(*args, **kwargs)`, or raise UserFunctionError that names `argument`."""
    try:
        return function(*args, **kwargs)
    except (Exception, SystemExit) as error:
        raise UserFunctionError(f"{argument} raised {type(error).__name__}: {error}") from error


def get_parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Annotations may name what is imported only for type checking. A builtin without a signature takes one value."""
    try:
        return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    except ValueError:
        return {"data": inspect.Parameter("data", inspect.Parameter.POSITIONAL_ONLY)}


def list_required_parameters(function: Callable[..., Any]) -> list[str]:
    return [
        name
        for name, parameter in get_parameters(function).items()
        if parameter.default is parameter.empty and parameter.kind not in _VARIADIC_KINDS
    ]


def _copy_array(value: Any) -> Any:
    """A 0-d array becomes a scalar."""
    return np.array(value)[()] if isinstance(value, np.ndarray | np.generic) else value


class DataFunction:
    """A user's function of the observed variables, called with a dict. It receives copies, which it may modify.

    Values are passed by name. The only observed variable also goes to a first parameter of any other name.

    Args:
        argument: The function's name in error messages.
        accepts_generator: Whether a parameter named "rng" receives the entry of that name.
    """

    def __init__(
        self, argument: str, function: Any, observed_names: Iterable[str], *, accepts_generator: bool = False
    ) -> None:
        if not callable(function):
            raise InputError(f"{argument} must be a function of the observed variables, not {type(function).__name__}")
        self.argument, self.function = argument, function
        observed, parameters = list(observed_names), get_parameters(function)
        keywords = [name for name, parameter in parameters.items() if parameter.kind is not parameter.POSITIONAL_ONLY]
        accepts_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        self._keywords = [name for name in observed if accepts_any or name in keywords]
        self._positional: list[str] = []
        is_only_variable_unbound = len(observed) == 1 and not self._keywords
        if accepts_generator and _GENERATOR_NAME in keywords:
            self._keywords.append(_GENERATOR_NAME)
        required = list_required_parameters(function)
        if missing := [name for name in required if name not in self._keywords]:
            if not (is_only_variable_unbound and missing == required[:1]):
                raise unknown_name(f"{argument}'s parameter", "observed variable", missing[0], observed)
            self._positional = observed

    def __call__(self, values: Mapping[str, Any]) -> Any:
        args = [_copy_array(values[name]) for name in self._positional]
        kwargs = {name: _copy_array(values[name]) for name in self._keywords}
        return call_user_function(self.argument, self.function, *args, **kwargs)
