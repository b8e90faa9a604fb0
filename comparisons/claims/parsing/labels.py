"""Matches the axes and labels of pandas and xarray values to those of a variable."""

import re
from collections.abc import Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from ....closed_form.validation import InputError
from ...core.space import ParameterSpace

_DEFAULT_DIM = re.compile(r"(.*_)?dim_?\d+")  # what xarray and ArviZ call an unnamed axis
_MAX_LISTED_LABELS = 5


class _Axis(NamedTuple):
    position: int
    length: int
    dim: Any  # None if unnamed
    labels: Any  # None if unlabelled; for a value a pandas Index, for a variable a list


def get_value_shape(name: str, space: ParameterSpace) -> tuple[int, ...]:
    """The shape of the variable as a user sees it: without the axis for the parts of a complex number."""
    return space.shape(name)[:-1] if name in space.complex_names else space.shape(name)


def _list_value_axes(value: Any) -> list[_Axis]:
    if hasattr(value, "dims"):
        dims = [None if _DEFAULT_DIM.fullmatch(str(dim)) else dim for dim in value.dims]
        indexes = [value.indexes.get(dim) for dim in value.dims]
    else:
        dims, indexes = [index.name for index in value.axes], value.axes
    indexes = [None if _is_default_range(index) else index for index in indexes]
    return [_Axis(position, *axis) for position, axis in enumerate(zip(value.shape, dims, indexes, strict=True))]


def _is_default_range(index: Any) -> bool:
    return (getattr(index, "start", None), getattr(index, "step", None)) == (0, 1)


def _list_variable_axes(name: str, space: ParameterSpace) -> list[_Axis]:
    shape = get_value_shape(name, space)
    dims, labels = ([*known.get(name, ()), *[None] * len(shape)] for known in (space.dims, space.labels))
    return [
        _Axis(position, length, dim, None if coordinates is None else list(coordinates))
        for position, (length, dim, coordinates) in enumerate(zip(shape, dims, labels, strict=False))
    ]


def _find_label_positions(given: _Axis, expected: _Axis) -> Any:
    """The position in `given` of each expected label. None unless both are labelled, with the same labels."""
    if given.labels is None or expected.labels is None or given.length != expected.length:
        return None
    if not given.labels.is_unique:
        return np.arange(given.length) if list(given.labels) == expected.labels else None
    positions = given.labels.get_indexer(expected.labels)
    return positions if np.array_equal(np.sort(positions), np.arange(given.length)) else None


def _order_axes(given: Sequence[_Axis], expected: Sequence[_Axis]) -> Sequence[_Axis]:
    """The order of `given` with the most matching dims, then the most matching labels, and otherwise its own."""
    if [axis.dim for axis in given] == [axis.dim for axis in expected] and all(axis.dim for axis in given):
        return given
    has_same_labels = [[_find_label_positions(axis, other) is not None for other in expected] for axis in given]

    def count_matches(order: Sequence[int]) -> tuple[int, int]:
        dims = [i for i, other in zip(order, expected, strict=True) if given[i].dim == other.dim is not None]
        labels = [i for position, i in enumerate(order) if has_same_labels[i][position]]
        return len(dims), len(labels)

    return [given[i] for i in max(permutations(range(len(given))), key=count_matches)]


def _describe_mismatch(given: _Axis, expected: _Axis) -> str:
    known, present = set(expected.labels), set(given.labels)
    groups = {
        "unknown": [label for label in given.labels if label not in known],
        "missing": [label for label in expected.labels if label not in present],
        "repeated": list(given.labels[given.labels.duplicated()]),
    }
    return "; ".join(f"{kind} {labels[:_MAX_LISTED_LABELS]}" for kind, labels in groups.items() if labels)


def align_labels(argument: str, value: Any, name: str, space: ParameterSpace, leading_count: int = 0) -> Any:
    """`value` with its axes and elements in the order of the variable `name`.

    An axis is read by position only if the value or the variable has no labels for it. A default RangeIndex and
    ArviZ's default coordinates 0, 1, ... are not labels. The shape is left for the caller to check.

    Args:
        leading_count: The number of leading axes that are not the variable's, such as chain and draw.

    Raises:
        InputError: If the labels or the dims of `value` contradict those of the variable.
    """
    is_xarray = hasattr(value, "dims") and hasattr(value, "indexes")
    if not (is_xarray or hasattr(value, "axes")) or not hasattr(value, "shape"):
        return value
    array = np.asarray(value)
    given, expected = _list_value_axes(value)[leading_count:], _list_variable_axes(name, space)
    if len(given) != len(expected):  # such as a DataFrame of one column for a vector
        given, expected = ([axis for axis in axes if axis.length != 1] for axes in (given, expected))
    if len(given) != len(expected):
        return array

    ordered, misnamed = _order_axes(given, expected), []
    for axis, target in zip(ordered, expected, strict=True):
        if (positions := _find_label_positions(axis, target)) is not None:
            array = np.take(array, positions, axis=axis.position)
            continue
        is_labelled = axis.labels is not None and not (is_xarray and list(axis.labels) == list(range(axis.length)))
        if is_labelled and target.labels is not None:
            raise InputError(
                f"{argument} has labels that do not match the coordinates of {name} along {target.dim!r}: "
                f"{_describe_mismatch(axis, target)}"
            )
        if is_xarray and None not in (axis.dim, target.dim) and axis.dim != target.dim:
            misnamed.append(axis.dim)
    if len(misnamed) > 1:  # a single axis has only one position left
        raise InputError(f"{argument} has the dims {misnamed}, but {name} has {[axis.dim for axis in expected]}")
    return np.moveaxis(array, [axis.position for axis in ordered], [axis.position for axis in given])
