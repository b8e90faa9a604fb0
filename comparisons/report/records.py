"""Rows as JSON records and as a data frame."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.check import Check

if TYPE_CHECKING:
    import pandas as pd


def to_json_numbers(values: Any) -> Any:
    """Strict JSON has no NaN or infinity, so they are null."""
    array = np.asarray(values, dtype=float)
    return np.where(np.isfinite(array), array, None).tolist()  # type: ignore[call-overload]


def _describe(check: Check) -> dict[str, Any]:
    return {
        "variable": check.variable,
        "estimator": check.estimator,
        "aspect": check.key.aspect,
        "method": check.method,
        "verdict": str(check.verdict),
        "required": check.required,
        "cause": check.cause and str(check.cause),
        "reason": check.reason,
        "hint": check.hint,
        "basis": check.basis and check.basis.support.label,
        "basis_detail": check.basis and str(check.basis),
    }


def _get_arrays(check: Check) -> dict[str, Any]:
    names = ("claimed", "found", "error", "resolution", "uncertainty", "tolerance")
    return {name: getattr(check, name) for name in names} | dict(check.diagnostics)


def create_record(check: Check) -> dict[str, Any]:
    arrays = {name: to_json_numbers(values) for name, values in _get_arrays(check).items()}
    return _describe(check) | {"worst": check.get_element_name(check.worst)} | arrays


def create_dataframe(checks: Sequence[Check]) -> pd.DataFrame:
    """One line for each element. The verdict in each line is that of its whole check."""
    import pandas as pd

    frames = [
        pd.DataFrame(
            {"element": [check.get_element_name(index) for index in range(check.claimed.size)]}
            | _describe(check)
            | {name: np.ravel(values) for name, values in _get_arrays(check).items()}
        )
        for check in checks
    ]
    table = pd.concat(frames, ignore_index=True)
    last = ["required", "cause", "reason", "hint", "basis", "basis_detail"]
    return table[[column for column in table if column not in last] + last]
