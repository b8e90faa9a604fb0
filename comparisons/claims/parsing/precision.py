"""The floating-point precision in which a claim is given."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ....closed_form.validation import EPS


def get_machine_epsilon(value: Any) -> float:
    """The machine epsilon of the narrowest floating-point type in `value`, and at least that of float64.

    Args:
        value: A number, a NumPy, pandas or xarray object, or a list, tuple or dict of those.

    >>> get_machine_epsilon([1.0, np.float32(2)]) == 2.0**-23
    True
    """
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return max(map(get_machine_epsilon, value), default=EPS)
    if hasattr(value, "columns"):  # each column of a DataFrame has a dtype of its own
        return get_machine_epsilon([value[column].to_numpy() for column in value.columns])
    if not hasattr(value, "dtype"):
        return EPS
    array = np.asarray(value)
    if array.dtype.kind == "O" and array.ndim > 0:
        return get_machine_epsilon(array.tolist())
    return max(float(np.finfo(array.dtype).eps), EPS) if array.dtype.kind in "fc" else EPS
