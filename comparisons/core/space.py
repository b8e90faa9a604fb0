"""The variables of a model or of a set of draws, and their positions in flat vectors."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...closed_form.validation import Array


@dataclass(frozen=True)
class FreeVariable:
    """The position of a free variable in a point (`coordinates`) and in a constrained vector (`constrained`)."""

    shape: tuple[int, ...]
    coordinate_shape: tuple[int, ...]
    coordinates: slice
    constrained: slice
    discrete: bool


@dataclass(frozen=True)
class ParameterSpace:
    """The variables about which a claim can be made.

    Attributes:
        names: The free variables and Deterministics, or the variables of the draws.
        shape: Maps a name to its shape. A complex variable has a last axis of length 2: real and imaginary part.
        free: The free variables. Empty without a model.
        dims, labels: For each variable, the names of its axes and the labels along each (None if unlabelled).
        complex_names: The variables with complex values.
        angles: For each variable that is an angle, the lower end of the interval of length 2π that holds its values.
        transformed_names: PyMC's names for the unconstrained values, such as "rate_log__", and the variable of each.
    """

    names: Sequence[str]
    shape: Callable[[str], tuple[int, ...]]
    free: Sequence[str] = ()
    dims: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    labels: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    complex_names: Collection[str] = ()
    angles: Mapping[str, float] = field(default_factory=dict)
    transformed_names: Mapping[str, str] = field(default_factory=dict)


def wrap_angle(angles: Array, lower: Array | float = -np.pi) -> Array:
    """Shift each angle by a multiple of 2π into [lower, lower + 2π). An angle in that interval is unchanged."""
    return angles - 2 * np.pi * np.floor((angles - lower) / (2 * np.pi))


def list_element_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """Such as ["theta[0]", "theta[1]"], in C order."""
    return [f"{name}{list(index) if index else ''}" for index in np.ndindex(shape)]
