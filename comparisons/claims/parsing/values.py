"""Reads the names and the numbers in a claim."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ....closed_form import validation as valid
from ....closed_form.validation import Array, InputError
from ...core.space import ParameterSpace
from .labels import align_labels, get_value_shape


def read_name(argument: str, key: Any, space: ParameterSpace) -> str:
    """The variable that `key` denotes: its name, or the PyMC variable itself."""
    name = getattr(key, "name", key)
    if name not in space.names:
        raise valid.unknown_name(argument, "unobserved variable", name, space.names)
    return str(name)


def read_names(argument: str, values: Mapping[Any, Any], space: ParameterSpace) -> dict[str, Any]:
    """`values` with each key replaced by its variable's name."""
    named: dict[str, Any] = {}
    for key, value in values.items():
        if (name := read_name(argument, key, space)) in named:
            raise InputError(f"{argument} has two entries for {name}")
        named[name] = value
    return named


def has_same_layout(given: tuple[int, ...], expected: tuple[int, ...]) -> bool:
    """Whether two shapes are equal up to axes of length 1, as those of a column and a flat vector are."""
    return [length for length in given if length != 1] == [length for length in expected if length != 1]


def split_complex(argument: str, value: Any) -> Array:
    """Finite real and imaginary parts along a new last axis. A real `value` has the imaginary part 0."""
    try:
        is_complex = np.iscomplexobj(value)
    except ValueError:  # ragged, which `valid.finite` reports
        is_complex = False
    if is_complex:
        return np.stack([valid.finite(argument, np.real(value)), valid.finite(argument, np.imag(value))], axis=-1)
    real = valid.finite(argument, value)
    return np.stack([real, np.zeros_like(real)], axis=-1)


def read_value(argument: str, value: Any, name: str, space: ParameterSpace) -> Array:
    """A finite float64 copy of `value`, in the shape and the order of the variable `name`."""
    value = align_labels(argument, value, name, space)
    if name in space.complex_names:
        array = split_complex(argument, value)
        given_shape = array.shape[:-1]
    else:
        array = valid.finite(argument, value)
        given_shape = array.shape
    if not has_same_layout(given_shape, expected_shape := get_value_shape(name, space)):
        raise InputError(f"{argument} has shape {given_shape}, but {name} has shape {expected_shape}")
    return array.reshape((*expected_shape, 2) if name in space.complex_names else expected_shape).copy()
