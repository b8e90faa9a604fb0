"""Turn what people type into float arrays, or say what is wrong with it. No model's maths lives here."""

import difflib
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg

type Array = NDArray[Any]  # of float64, unless it is a mask or an index

EPS = float(np.finfo(float).eps)
MAX_DENSE_SIDE = 30_000
_ASYMMETRY = 1e-8


class InputError(ValueError):
    """An argument is unusable. The message names it and gives the cause."""


def unknown_name(argument: str, kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name), names, n=1, cutoff=0.4)
    guess = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return InputError(f"{argument}: no {kind} is named {name!r}.{guess} Known: {listed or 'none'}.")


def numbers(name: str, value: object) -> Array:
    """`value` as a float64 array, which may share its memory and may hold NaN."""
    if value is None:
        raise InputError(f"{name} must be numbers, not None")
    if np.ma.is_masked(value):
        raise InputError(f"{name} has masked entries; remove them first")
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biufO":
            return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None
    kind = {"c": "complex numbers", "U": "text", "S": "text"}.get(array.dtype.kind, str(array.dtype))
    raise InputError(f"{name} must be real numbers, not {kind}")


def require(name: str, array: Array, valid: ArrayLike, rule: str) -> Array:
    """Return `array` if every entry is `valid`; otherwise name the first that is not."""
    if np.all(valid):
        return array
    index = tuple(int(i) for i in np.argwhere(~np.asarray(valid))[0])
    where = f"{name}{list(index)}" if index else "it"
    raise InputError(f"{name} must be {rule}, but {where} is {array[index]:g}")


def finite(name: str, value: object) -> Array:
    array = numbers(name, value)
    return require(name, array, np.isfinite(array), "finite (no NaN or infinity)")


def positive(name: str, array: Array) -> Array:
    return require(name, array, array > 0, "positive")


def non_negative(name: str, array: Array) -> Array:
    return require(name, array, array >= 0, "zero or more")


def whole(name: str, array: Array) -> Array:
    non_negative(name, array)
    require(name, array, array <= 2.0**53, "at most 2^53")
    return require(name, array, array == np.round(array), "whole numbers")


def scalar(name: str, value: object) -> float:
    array = finite(name, value)
    if array.size != 1:
        raise InputError(f"{name} must be one number, not an array of shape {array.shape}")
    return array.item()


def positive_scalar(name: str, value: object) -> float:
    return positive(name, np.asarray(scalar(name, value))).item()


def integer(name: str, value: object, minimum: int | None = None) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be an integer, not {value!r}")
    if minimum is not None and int(value) < minimum:
        raise InputError(f"{name} must be at least {minimum}, not {value}")
    return int(value)


def is_vector(array: Array) -> bool:
    return sum(length != 1 for length in array.shape) <= 1


def vector(name: str, value: object, size: int | None = None) -> Array:
    """A row, column or flat vector. With `size`, a scalar is repeated to that length."""
    array = finite(name, value)
    if not is_vector(array):
        raise InputError(f"{name} must be a vector, not an array of shape {array.shape}")
    if size is not None and array.ndim == 0:
        return np.full(size, array)
    if size is not None and array.size != size:
        raise InputError(f"{name} must have {size} entries, not {array.size}")
    return array.reshape(-1)


def batch_first(name: str, array: Array, batch_axis: int) -> Array:
    axis = integer("batch_axis", batch_axis)
    if not -array.ndim <= axis < array.ndim:
        raise InputError(f"batch_axis is {axis}, but {name} has shape {array.shape}")
    return np.moveaxis(array, axis, 0)


def observations(name: str, value: object, batch_axis: int | None = None) -> Array:
    """One data set of shape (n,), or with `batch_axis` many, of shape (batch, n)."""
    array = finite(name, value)
    if batch_axis is None:
        if not is_vector(array):
            raise InputError(
                f"{name} must be a vector, not an array of shape {array.shape} "
                "(a closed form takes many data sets through batch_axis=, where it has that argument)"
            )
        return array.reshape(-1)
    if array.ndim > 2:
        raise InputError(f"{name} must have at most two axes with batch_axis, not shape {array.shape}")
    array = batch_first(name, array, batch_axis)
    return array if array.ndim == 2 else array[:, None]


def probabilities(name: str, value: object, size: int) -> Array:
    array = non_negative(name, vector(name, value, size))
    if abs(array.sum() - 1) > 1e-9:
        raise InputError(f"{name} must add up to 1, not {array.sum():.12g}")
    return array


def require_dense_fits(name: str, side: int) -> None:
    if side > MAX_DENSE_SIDE:
        raise InputError(f"{name} would be a {side:,} x {side:,} matrix; the limit is {MAX_DENSE_SIDE:,} a side")


def covariance(name: str, value: object, size: int, *, definite: bool = False) -> tuple[Array, bool]:
    """A vector of variances or a matrix, and whether it is singular. A scalar is a common variance."""
    array = finite(name, value)
    if is_vector(array):
        array = non_negative(name, vector(name, array, size))
        singular = bool(np.any(array == 0))
    elif array.shape == (size, size):
        require_dense_fits(name, size)
        singular = _is_singular(name, array)
    else:
        raise InputError(
            f"{name} must be a scalar, {size} variances or a {size} x {size} matrix, not shape {array.shape}"
        )
    if definite and singular:
        raise InputError(f"{name} must be positive definite: it is singular, so the data have no density")
    return array, singular


def _is_singular(name: str, matrix: Array) -> bool:
    """Judged on the correlations, so that the units of the variables play no part."""
    variances = np.diag(matrix)
    if np.any(variances < 0):
        raise InputError(f"{name} is not positive semi-definite: it has the variance {variances.min():g}")
    if np.any(matrix[variances == 0]) or np.any(matrix[:, variances == 0]):
        raise InputError(f"{name} is not positive semi-definite: a zero variance has a nonzero covariance")
    sd = np.sqrt(np.where(variances > 0, variances, 1))
    correlation = matrix / sd / sd[:, None]
    asymmetry = np.abs(correlation - correlation.T)
    if asymmetry.max() > _ASYMMETRY:
        i, j = np.unravel_index(asymmetry.argmax(), asymmetry.shape)
        raise InputError(
            f"{name} is not symmetric: [{i}, {j}] is {matrix[i, j]:.12g} and [{j}, {i}] is {matrix[j, i]:.12g}"
        )
    size = len(matrix)
    if linalg.lapack.dpstrf(correlation, tol=64 * size * EPS)[2] == size:
        return False
    eigenvalues = linalg.eigvalsh(correlation)
    if eigenvalues[0] < -64 * size * EPS * eigenvalues[-1]:
        raise InputError(
            f"{name} is not positive semi-definite: its correlations have the eigenvalue {eigenvalues[0]:.3g}"
        )
    return True


def require_full_rank(matrix: Array) -> None:
    """Reject a design, given as itself or as its triangular factor, that leaves a direction unobserved."""
    rows, columns = matrix.shape
    norms = linalg.norm(matrix, axis=0)
    values = linalg.svdvals(matrix / np.where(norms > 0, norms, 1))
    rank = int(np.sum(values > 16 * max(columns, np.sqrt(rows)) * EPS * values.max(initial=0)))
    if rank < columns:
        raise InputError(
            f"design is rank-deficient (rank {rank}, {columns} columns), so a flat prior gives no "
            "proper posterior; drop a column or pass prior_cov"
        )
