"""Adapts a user's log density to a function of batches of named values."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_origin

import numpy as np

from ....closed_form.validation import Array, InputError
from ..specification import ClaimSpecification
from .precision import get_machine_epsilon

type Convention = Callable[[Callable[..., Any], Mapping[str, Any]], Any]

# What a formula raises where it is undefined: math.log(0), math.exp(1000), an index beyond a table.
_DOMAIN_ERRORS = (ValueError, ArithmeticError, IndexError)


def _call_by_name(function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    return function(**values)


def _call_with_dict(function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    return function(dict(values))


def _call_with_value(function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    return function(*values.values())


def _get_signature(function: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    except ValueError, TypeError:  # some compiled functions have none
        return None


def _can_bind(signature: inspect.Signature, convention: Convention, names: Sequence[str]) -> bool:
    try:
        convention(signature.bind, dict.fromkeys(names))
    except TypeError:
        return False
    return True


def has_named_parameters(function: Callable[..., Any], names: Sequence[str]) -> bool:
    """Whether `function` declares a parameter for each of `names`, and needs no other argument."""
    signature = _get_signature(function)
    if signature is None:
        return False
    return set(names) <= set(signature.parameters) and _can_bind(signature, _call_by_name, names)


def _list_conventions(function: Callable[..., Any], names: Sequence[str]) -> list[Convention]:
    """The calling conventions that the signature allows.

    Several remain only where it says too little: `lambda x` may take the only variable or a dict that holds it.
    """
    if has_named_parameters(function, names):
        return [_call_by_name]
    conventions: list[Convention] = [_call_by_name, _call_with_dict]
    if len(names) == 1:
        conventions.append(_call_with_value)
    if (signature := _get_signature(function)) is None:
        return conventions
    conventions = [convention for convention in conventions if _can_bind(signature, convention, names)]
    if _call_with_dict in conventions:
        annotation = next(iter(signature.parameters.values())).annotation
        annotation = get_origin(annotation) or annotation
        if isinstance(annotation, type) and issubclass(annotation, Mapping):
            return [_call_with_dict]
    return conventions


class LogDensityAdapter:
    """A user's function of the free variables: by name, as one dict, or the only variable as its argument.

    A call records the precision of the returned values in `specification.density_epsilon`.

    Args:
        argument: The function's name in error messages.
        names: The free variables.
        specification: If its `vectorized` is set, the function takes all points at once, along a leading axis.
    """

    def __init__(self, argument: str, function: Any, names: Sequence[str], specification: ClaimSpecification) -> None:
        if not callable(function):
            raise InputError(f"{argument} must be a function of the free variables, not {type(function).__name__}")
        self._argument, self._function, self._specification = argument, function, specification
        self._failure = f"{argument} failed when called with {', '.join(names)}"
        self._conventions = _list_conventions(function, names)
        self._has_returned = False
        if names and not self._conventions:
            raise InputError(
                f"{self._failure}: its parameters are {_get_signature(function)}, "
                "but it must take the free variables by name or as one dict"
            )

    def __call__(self, values: Mapping[str, Any]) -> Array:
        """The log density at each of n points, given values with a leading axis of length n. NaN where undefined."""
        count = len(next(iter(values.values())))
        if self._specification.vectorized:
            results = [self._call_function(values)]
        else:
            points = (dict(zip(values, point, strict=True)) for point in zip(*values.values(), strict=True))
            results = [self._call_function(point) for point in points]
        self._specification.density_epsilon = max(
            self._specification.density_epsilon,
            *map(get_machine_epsilon, {result.dtype: result for result in results}.values()),
        )
        for result in results:
            if result.size * len(results) != count:
                raise InputError(
                    f"{self._argument} must return one number for each point, but returned shape {result.shape} "
                    f"for {count // len(results)}; sum its terms over the elements of each variable"
                )
        return np.concatenate([result.ravel() for result in results], dtype=float)

    def _call_function(self, values: Mapping[str, Any]) -> Array:
        """The first call, which is at a mode, must succeed. It fixes the convention if the signature did not."""
        errors = []
        for convention in self._conventions:
            try:
                result = convention(self._function, values)
            except Exception as error:
                if self._has_returned and isinstance(error, _DOMAIN_ERRORS) and not self._specification.vectorized:
                    return np.array(np.nan)
                errors.append(error)
                continue
            self._conventions, self._has_returned = [convention], True
            array = np.asarray(result)
            if array.dtype.kind not in "iuf":
                raise InputError(f"{self._argument} must return a real number, not {result!r}")
            return array
        raise InputError(f"{self._failure}: {'; '.join(map(repr, errors))}") from errors[-1]
