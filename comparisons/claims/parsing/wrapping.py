"""The distribution of an angle: a distribution on the real line, wrapped onto an interval of length 2π."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from ....closed_form.validation import EPS, Array
from ..specification import Marginal

_PERIOD = 2 * np.pi
_MAX_TURN_COUNT = 200  # on each side of the median; the mass beyond is uniform on the circle to about 1e-8
_VON_MISES_EXTENT = 12.0  # times 1 / √kappa; the mass beyond is under 1e-12
_VON_MISES_NODE_COUNT = 32  # integrates a normal density over 12 sd to rounding


def restrict_von_mises(marginal: Marginal, kappa: Array, loc: Array, scale: Array) -> Marginal:
    """The period about `loc` of SciPy's von Mises distribution, whose own density is periodic.

    The cdf is a Gauss-Legendre integral of the density from `loc`. SciPy's is a normal approximation for kappa ≥ 50,
    with errors above 1e-6.
    """
    nodes, weights = special.roots_sh_legendre(_VON_MISES_NODE_COUNT)
    extent = _VON_MISES_EXTENT / np.maximum(np.sqrt(kappa), _VON_MISES_EXTENT / np.pi)

    def compute_cdf(values: Array) -> Array:
        angles = np.clip((values - loc) / scale, -extent, extent)
        integrand = np.exp(kappa[:, None] * special.cosm1(angles[..., None] * nodes))
        return np.clip(0.5 + angles * (integrand @ weights) / (_PERIOD * special.i0e(kappa)), 0, 1)

    def compute_logpdf(values: Array) -> Array:
        angles = (values - loc) / scale
        return np.where((angles >= -np.pi) & (angles < np.pi), marginal.logpdf(values), -np.inf)

    return replace(marginal, cdf=compute_cdf, logpdf=compute_logpdf)


def _invert_cdf(cdf: Callable[[Array], Array], probabilities: Array, lower: float) -> Array:
    """The roots of cdf(x) = probabilities in [lower, lower + 2π]. `cdf` needs the shape of `probabilities`."""

    def compute_residuals(angles: Array, indices: Array) -> Array:
        indices = indices.astype(int)  # the solver passes only the elements that have not converged
        values = np.full(probabilities.shape, lower)
        values.flat[indices] = angles
        return (cdf(values) - probabilities).ravel()[indices]

    roots = elementwise.find_root(
        compute_residuals, (lower, lower + _PERIOD), args=(np.arange(probabilities.size),), tolerances={"xatol": EPS}
    ).x.reshape(probabilities.shape)
    return np.select([probabilities <= 0, probabilities >= 1], [lower, lower + _PERIOD], roots)


def wrap_marginal(marginal: Marginal, lower: float) -> Marginal:
    """The distribution of a continuous variable modulo 2π, on [lower, lower + 2π].

    The density is Σₖ f(x + 2πk), and the cdf Σₖ F(x + 2πk) - F(lower + 2πk) (Mardia and Jupp 2000, chapter 3).
    """
    low, median, high = np.floor((marginal.quantile(np.array([[EPS], [0.5], [1 - EPS]])) - lower) / _PERIOD)
    turn_count = int(np.fmin(np.max([median - low, high - median]), _MAX_TURN_COUNT))
    shifts = _PERIOD * (median + np.arange(-turn_count, turn_count + 1)[:, None])  # (turn, element)
    cdf_at_lower = marginal.cdf(lower + shifts)
    remainder = np.zeros(median.shape)
    if turn_count == _MAX_TURN_COUNT:
        remainder = np.maximum(1 - np.sum(marginal.cdf(lower + _PERIOD + shifts) - cdf_at_lower, axis=0), 0)
    log_uniform = np.log(remainder / _PERIOD, where=remainder > 0, out=np.full(median.shape, -np.inf))

    def compute_cdf(values: Array) -> Array:
        fractions = np.clip((values - lower) / _PERIOD, 0, 1)
        turns = marginal.cdf(np.clip(values, lower, lower + _PERIOD)[..., None, :] + shifts) - cdf_at_lower
        return np.where(fractions == 1, 1, turns.sum(axis=-2) + remainder * fractions)

    def compute_logpdf(values: Array) -> Array:
        log_density = special.logsumexp(marginal.logpdf(values[..., None, :] + shifts), axis=-2)
        is_inside = (values >= lower) & (values <= lower + _PERIOD)
        return np.where(is_inside, np.logaddexp(log_density, log_uniform), -np.inf)

    def compute_quantile(probabilities: Array) -> Array:
        return _invert_cdf(compute_cdf, probabilities * np.ones(median.shape), float(lower))

    return replace(marginal, cdf=compute_cdf, quantile=compute_quantile, logpdf=compute_logpdf)
