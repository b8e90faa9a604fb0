"""Recognition of model constants that are common functions of the model's data."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...closed_form.validation import Array, InputError

type Formula = Callable[[Mapping[str, Array]], float]

PASS_A_BUILDER = "Pass a function from the observed variables to the model, with data= as an example"
_STATISTICS: dict[str, Callable[[Array], Any]] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
    "sum": np.sum,
    "range": np.ptp,
    "standard deviation": np.std,
    "variance": np.var,
    "sample standard deviation": lambda values: np.std(values, ddof=1) if values.size > 1 else np.nan,
    "sample variance": lambda values: np.var(values, ddof=1) if values.size > 1 else np.nan,
}
# A constant with up to this many significant digits may equal a statistic by chance.
_MAX_COINCIDENTAL_DIGITS = 3
_STATISTIC_RTOL = 1e-12  # allows for another order of summation
# A shorter run of equal values, or a run of at most 12 binary values, may occur by chance.
_MIN_RUN_LENGTH, _MIN_BINARY_RUN_LENGTH = 3, 13


def is_round(value: float, digit_count: int) -> bool:
    """Whether `value` has at most `digit_count` significant decimal digits."""
    return float(f"{value:.{digit_count}g}") == value


def _find_matching_statistic(value: float, data: Array) -> str | None:
    matches = (
        name for name, compute in _STATISTICS.items() if np.isclose(compute(data), value, rtol=_STATISTIC_RTOL, atol=0)
    )
    return next(matches, None)


def _contains_data_run(constant: Array, data: Array) -> bool:
    """Whether `constant` holds the middle half of `data` in consecutive entries, as a lagged regressor does."""
    length = max(_MIN_RUN_LENGTH, data.size // 2)
    if min(data.size, constant.size) < length:
        return False
    run = data.ravel()[(data.size - length) // 2 :][:length]
    if len(np.unique(run)) < (2 if length >= _MIN_BINARY_RUN_LENGTH else 3):
        return False
    for flat in (constant.ravel(), constant.T.ravel()):
        windows = sliding_window_view(flat, length)
        starts = np.flatnonzero(np.all(windows[:, :_MIN_RUN_LENGTH] == run[:_MIN_RUN_LENGTH], axis=1))
        if any(np.array_equal(windows[start], run) for start in starts):
            return True
    return False


def require_no_recognized_statistic(
    constants: Sequence[Array], bound_indices: Collection[int], observed: Mapping[str, Array]
) -> None:
    """Raise InputError if a constant is a copy or a common statistic of an observed variable.

    Args:
        bound_indices: Of the constants that only bound a transform. For those, a round match is no coincidence.
    """
    for (index, constant), (name, data) in product(enumerate(constants), observed.items()):
        if not data.size or np.iscomplexobj(constant):
            continue
        description = ""
        if constant.size == 1:
            value = float(constant.item())
            is_distinctive = (index in bound_indices and value != 0) or not is_round(value, _MAX_COINCIDENTAL_DIGITS)
            if is_distinctive and (statistic := _find_matching_statistic(value, data.astype(float))):
                description = f"the constant {value:.6g}, which is the {statistic} of {name}"
        elif _contains_data_run(constant, data):
            description = f"an array that repeats values of {name}"
        if description:
            raise InputError(f"model holds {description}, and would be stale for other data. {PASS_A_BUILDER}")


def _evaluate_formula(
    name: str,
    statistic: Callable[[Array], Any],
    rounding: Callable[[Any], Any],
    factor: float,
    offset: float,
    data: Mapping[str, Array],
) -> float:
    return float(factor * rounding(statistic(np.asarray(data[name], dtype=float))) + offset)


def generate_rounded_formulas(value: float, observed: Mapping[str, Array]) -> Iterator[Formula]:
    """Yield the functions a·r(s(y)) and r(s(y)) + b of a data set that equal `value` on `observed`.

    y is an observed variable, s a common statistic, and r one of floor, ceil and round.
    """
    names = [name for name, data in observed.items() if data.size]
    for name, statistic, rounding in product(names, _STATISTICS.values(), (np.floor, np.ceil, np.round)):
        formula = partial(_evaluate_formula, name, statistic, rounding)
        if not np.isfinite(rounded := formula(1, 0, observed)):
            continue
        yield partial(formula, 1, value - rounded)
        if rounded not in (0, value):
            yield partial(formula, value / rounded, 0)
