"""The precision of a model's numbers, and the rounding error of what is computed from them once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.scalar.math import GammaLn
from scipy import linalg

from ...closed_form.validation import EPS, Array
from .interpreter import Program

# A 16-bit sample or a short binary fraction leaves the last 8 bits of a float32 significand zero.
_LOW_SIGNIFICAND_BITS = 0xFF
# A rounded value passes for a literal with a probability of about 1%, so a few values decide for an array.
_INSPECTED_VALUE_COUNT = 16
_GAMMALN_ERROR_ULPS = 2
_CHOLESKY_ERROR_ULPS = 4


def is_single_precision(values: Array) -> bool:
    """Whether `values` is a float32 array, or holds numbers that were rounded to float32.

    PyMC casts observed data to float64, so the values must show it: all are float32 numbers, and one is neither an
    integer, a short binary fraction nor a short decimal. 1.10000002384 is such a value; 0.5 and 1000000.5 are not.
    """
    if values.dtype.kind != "f":
        return False
    if values.dtype.itemsize < np.dtype(float).itemsize and values.size > 1:
        return True
    with np.errstate(over="ignore"):
        single = values.astype(np.float32).ravel()
    if not np.array_equal(single, values.ravel()):
        return False
    has_long_significand = (single.view(np.uint32) & _LOW_SIGNIFICAND_BITS) != 0
    candidates = single[has_long_significand & (single != np.round(single))][:_INSPECTED_VALUE_COUNT]
    return any(float(str(value)) != float(value) for value in candidates)


def _is_cholesky_factor(matrix: Array) -> bool:
    is_square = matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1]
    return is_square and bool(np.diag(matrix).all()) and not np.triu(matrix, 1).any()


def estimate_constant_rounding(hoist: Program, numbers: Sequence[Array]) -> float:
    """The absolute error of the log density that is due to the results of `hoist(*numbers)`.

    It is the same at every point, so perturbing a point does not reveal it. Normalising constants are differences of
    large log-gammas, each with an error proportional to its size. A computed Cholesky factor L is that of a perturbed
    matrix, which moves the log density by about eps ‖L⁻¹‖² (Frobenius norm) once the rows of L have unit length
    (Higham, Accuracy and Stability of Numerical Algorithms, chapter 10).
    """
    errors = [0.0]

    def record_gammaln(op: Any, result: Array) -> None:
        if isinstance(getattr(op, "scalar_op", None), GammaLn):
            errors.append(_GAMMALN_ERROR_ULPS * np.abs(result).sum(where=np.isfinite(result)))

    for matrix in map(np.squeeze, hoist(*numbers, watch=record_gammaln)):
        if _is_cholesky_factor(matrix):
            unit_rows = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
            inverse = linalg.solve_triangular(unit_rows, np.eye(len(matrix)), lower=True, check_finite=False)
            errors.append(_CHOLESKY_ERROR_ULPS * np.sum(inverse**2))
    return EPS * float(np.sum(errors))
