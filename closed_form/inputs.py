"""Each model's arguments, checked once for both halves. These only reject and convert."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import validation as valid
from .validation import Array, InputError

MAX_SIGNAL_SAMPLES = 2**28


class Linear(NamedTuple):
    design: Array
    data: Array
    prior_mean: Array
    prior_cov: Array | None
    singular_prior: bool


def linear(
    design: ArrayLike,
    data: ArrayLike,
    prior_mean: ArrayLike | None,
    prior_cov: ArrayLike | None,
    batch_axis: int | None = None,
) -> Linear:
    x = valid.observations("data", data, batch_axis)
    n = x.shape[-1]
    matrix = valid.finite("design", design)
    if matrix.ndim < 2:
        matrix = matrix.reshape((1, -1) if n == 1 else (-1, 1))
    if matrix.ndim > 2 or matrix.size == 0:
        raise InputError(f"design must be a matrix with at least one entry, not shape {matrix.shape}")
    if len(matrix) != n:
        raise InputError(f"design has {len(matrix)} rows, but data has {n} observations")
    p = matrix.shape[1]
    valid.require_dense_fits("design's factorisation", min(n, p))
    if prior_cov is None:
        if prior_mean is not None:
            raise InputError("prior_mean needs prior_cov: without it the prior is flat and has no mean")
        return Linear(matrix, x, np.zeros(p), None, False)
    mean = valid.vector("prior_mean", 0.0 if prior_mean is None else prior_mean, p)
    cov, singular = valid.covariance("prior_cov", prior_cov, p)
    return Linear(matrix, x, mean, cov, singular)


def noise_cov(value: ArrayLike, size: int) -> Array:
    return valid.covariance("noise_cov", value, size, definite=True)[0]


def signal_data(data: ArrayLike, batch_axis: int | None = None) -> Array:
    x = valid.observations("data", data, batch_axis)
    if x.size == 0:
        raise InputError("data is empty")
    return x


def noise_prior(shape: float, scale: float, given: Linear) -> tuple[float, float]:
    """An inverse-gamma prior, or an improper limit of one that still leaves a proper posterior."""
    shape, scale = valid.scalar("prior_shape", shape), valid.scalar("prior_scale", scale)
    valid.non_negative("prior_scale", np.asarray(scale))
    if given.singular_prior:
        raise InputError("prior_cov must be positive definite when the noise variance is unknown")
    n, p = given.design.shape
    needed = (p if given.prior_cov is None else 0) - 2 * shape
    if n <= needed:
        raise InputError(
            f"data has {n} observations; with prior_shape {shape:g} and this prior on the coefficients, "
            f"a proper posterior needs more than {needed:g}"
        )
    return shape, scale


class Blurred(NamedTuple):
    data: Array
    kernel: Array
    signal_psd: Array
    noise_psd: Array


def wiener(
    data: ArrayLike,
    kernel: ArrayLike,
    signal_psd: ArrayLike,
    noise_psd: ArrayLike,
    batch_axis: int | None = None,
) -> Blurred:
    """The data come back with any batch axis first; the kernel's axes are the trailing ones."""
    y = valid.numbers("data", data)
    if not 0 < y.size <= MAX_SIGNAL_SAMPLES:
        raise InputError(f"data must have from 1 to {MAX_SIGNAL_SAMPLES:,} samples, not {y.size:,}")
    y, taps = valid.finite("data", y), valid.finite("kernel", kernel)
    if batch_axis is not None:
        y = valid.batch_first("data", y, batch_axis)
    elif valid.is_vector(y) and valid.is_vector(taps):
        y = y.reshape(-1)
    grid = y.shape if batch_axis is None else y.shape[1:]
    if not grid:
        raise InputError("data has no axis left besides batch_axis")
    if taps.size == 1 or (len(grid) == 1 and valid.is_vector(taps)):
        taps = taps.reshape((-1,) + (1,) * (len(grid) - 1))
    if taps.size == 0 or taps.ndim != len(grid):
        raise InputError(
            f"kernel of shape {taps.shape} does not fit data of shape {grid}: it needs as many axes "
            "and at least one tap (for a stack of signals, pass batch_axis=)"
        )
    if any(k > n for k, n in zip(taps.shape, grid, strict=True)):
        raise InputError(f"kernel of shape {taps.shape} is larger than data of shape {grid}")
    signal = valid.non_negative("signal_psd", _spectrum("signal_psd", signal_psd, grid))
    return Blurred(y, taps, signal, valid.positive("noise_psd", _spectrum("noise_psd", noise_psd, grid)))


def _spectrum(name: str, value: ArrayLike, grid: tuple[int, ...]) -> Array:
    psd = valid.finite(name, value)
    if psd.size == 1:
        return psd.reshape(())
    if len(grid) == 1 and valid.is_vector(psd):
        psd = psd.reshape(-1)
    if psd.shape != grid:
        raise InputError(f"{name} must be a scalar or lie on the data's full FFT grid {grid}, not {psd.shape}")
    gap = np.roll(np.flip(psd), 1, axis=tuple(range(psd.ndim)))
    gap -= psd
    if np.abs(gap, out=gap).max() > 1e-14 * psd.max() and np.any(gap > 1e-8 * psd + 1e-14 * psd.max()):
        raise InputError(f"{name} is not symmetric: a real signal has S[k] = S[-k], in the order of numpy.fft.fftfreq")
    return psd


def beta_binomial(
    successes: ArrayLike, trials: ArrayLike, alpha: float, beta: float, batch_axis: int | None = None
) -> tuple[Array, Array, float, float]:
    k = valid.whole("successes", valid.observations("successes", successes, batch_axis))
    n = valid.whole("trials", valid.finite("trials", trials))
    if n.ndim > 0:
        per_data_set = batch_axis is not None and n.ndim == np.ndim(successes)
        n = valid.observations("trials", n, batch_axis if per_data_set else None)
        if n.shape not in (k.shape, k.shape[-1:]):
            raise InputError(f"trials must be one number or match successes {k.shape}, not {n.shape}")
    n = np.broadcast_to(n, k.shape)
    valid.require("successes", k, k <= n, "at most trials")
    return k, n, valid.positive_scalar("prior_alpha", alpha), valid.positive_scalar("prior_beta", beta)


def gamma_poisson(
    counts: ArrayLike, shape: float, rate: float, batch_axis: int | None = None
) -> tuple[Array, float, float]:
    k = valid.whole("counts", valid.observations("counts", counts, batch_axis))
    return k, valid.positive_scalar("prior_shape", shape), valid.positive_scalar("prior_rate", rate)


def dirichlet_multinomial(counts: ArrayLike, alpha: ArrayLike) -> tuple[Array, Array]:
    k = valid.whole("counts", valid.vector("counts", counts))
    if k.size < 2:
        raise InputError(f"counts must have at least two categories, not {k.size}")
    return k, valid.positive("prior_alpha", valid.vector("prior_alpha", alpha, k.size))


def uniform_pareto(data: ArrayLike, shape: float, scale: float) -> tuple[Array, float, float]:
    x = valid.non_negative("data", valid.vector("data", data))
    return x, valid.positive_scalar("prior_shape", shape), valid.positive_scalar("prior_scale", scale)


def repeated_measurements(data: ArrayLike, noise_var: float) -> tuple[Array, float]:
    return signal_data(data), valid.positive_scalar("noise_var", noise_var)


def mixture_prior(weights: ArrayLike, means: ArrayLike, variances: ArrayLike) -> tuple[Array, Array, Array]:
    m = valid.vector("prior_means", means)
    v = valid.positive("prior_vars", valid.vector("prior_vars", variances, m.size))
    return valid.probabilities("prior_weights", weights, m.size), m, v


def constellation(symbols: ArrayLike, prior_probs: ArrayLike | None) -> tuple[Array, Array]:
    s = valid.vector("symbols", symbols)
    if s.size < 2 or np.any(np.diff(np.sort(s)) == 0):
        raise InputError("symbols must be at least two numbers, all different")
    probs = 1 / s.size if prior_probs is None else prior_probs
    return s, valid.probabilities("prior_probs", probs, s.size)
