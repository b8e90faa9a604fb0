"""Hints: the likely cause of a refutation."""

from collections.abc import Iterable

import numpy as np

from ..claims.sample_tests import DrawSet
from ..reference.posterior import Reference
from .alternatives import Alternative, list_alternatives
from .decision import Measurement

_MAX_ROUNDED_ERROR = 0.5  # sd; a value that is further off matches a rounding by chance
_SMALL_ERROR = 0.01  # sd; slips in a derivation are seldom smaller
_MIN_ERROR_RATIO = 3  # a matching alternative is at least this many times nearer to the claim than the right value
_DECIMAL_PLACES, _SIGNIFICANT_DIGITS = range(-12, 16), range(2, 12)
_PARSING_ERROR = 1e-14  # relative; between a typed decimal number and the result of rounding


def _is_rounded(measurement: Measurement) -> bool:
    claimed, found = measurement.claimed.ravel(), measurement.found
    if measurement.labels or not (claimed.any() and np.isfinite(claimed).all()):
        return False
    roundings = [np.round(found, places) for places in _DECIMAL_PLACES]
    roundings += [np.array([float(f"{value:.{digits}g}") for value in found]) for digits in _SIGNIFICANT_DIGITS]
    return any(
        np.allclose(each, claimed, rtol=_PARSING_ERROR, atol=0) for each in [*roundings, found.astype(np.float32)]
    )


def _find_match(measurement: Measurement, alternatives: Iterable[Alternative], error: float) -> str:
    for description, value, tolerance in alternatives:
        distance = np.abs(measurement.claimed.ravel() - value.ravel()) / measurement.scale
        if np.all(distance <= tolerance) and distance.max() < error / _MIN_ERROR_RATIO:
            return f"The claim matches {description}."
    return ""


def create_hint(measurement: Measurement, reference: Reference, draws: DrawSet | None) -> str:
    """Another estimator that the claim matches, or else the likely cause of a small error. Otherwise empty."""
    key, error = measurement.key, float(np.abs(measurement.error).max())
    if key.estimator != "posterior" and not measurement.labels:
        alternatives = list_alternatives(reference, key, measurement.claimed.ravel(), draws)
        if match := _find_match(measurement, alternatives, error):
            return match
    if not error < _MAX_ROUNDED_ERROR:
        return ""
    tolerance = 10 ** np.ceil(np.log10(error))
    if not measurement.is_sampled and _is_rounded(measurement):
        return f"The claim is the right value, rounded. If that is meant, pass tolerance={tolerance:g}."
    if error < _SMALL_ERROR:
        return (
            "An error this small often comes from a solver's stopping tolerance, rounding, float32 or an added jitter. "
            f"If that is meant, pass tolerance={tolerance:g}."
        )
    return ""
