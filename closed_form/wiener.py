"""The Wiener filter: y = g ⊛ x + e, for a stationary Gaussian signal x and noise e.

The Fourier basis diagonalises the circular convolution and both covariances. With G the transform of
the kernel and S_x, S_e the spectra, each frequency is a scalar problem:

    S_y = |G|² S_x + S_e        response H = S_x G* / S_y        error spectrum S_x S_e / S_y
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft

from . import inputs, validation
from .gaussian_linear import LOG_2PI
from .records import Estimates, GaussianPosterior
from .validation import Array, InputError

type Complex = NDArray[np.complex128]

_THREADED_FROM = 2**16


class _HalfGrid:
    """The non-redundant half of a real signal's FFT grid, on the trailing axes."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.size = shape, int(np.prod(shape))
        self.axes = tuple(range(-len(shape), 0))
        self.workers = -1 if self.size >= _THREADED_FROM else 1

    def half(self, psd: Array) -> Array:
        return psd[..., : self.shape[-1] // 2 + 1] if psd.ndim else psd

    def forward(self, x: Array) -> Complex:
        """Pads axis by axis, so a small kernel is not transformed along its rows of zeros."""
        spectrum = fft.rfft(x, self.shape[-1], workers=self.workers)
        for axis in self.axes[:-1]:
            spectrum = fft.fft(spectrum, self.shape[axis], axis, overwrite_x=True, workers=self.workers)
        return spectrum

    def backward(self, spectrum: Complex) -> Array:
        """Overwrites `spectrum`."""
        for axis in self.axes[:-1]:
            spectrum = fft.ifft(spectrum, axis=axis, overwrite_x=True, workers=self.workers)
        return fft.irfft(spectrum, self.shape[-1], overwrite_x=True, workers=self.workers)

    def total(self, values: Array) -> Array:
        """The sum over the full grid of a symmetric function."""
        mirrored = values[..., 1 : (self.shape[-1] + 1) // 2]
        return values.sum(self.axes) + mirrored.sum(self.axes)

    def log_density(self, x: Array, psd: Array) -> Array:
        """Of a stationary Gaussian process with zero mean."""
        periodogram = np.abs(self.forward(x)) ** 2 / self.size
        return -self.total(periodogram / psd + np.log(psd) + LOG_2PI) / 2


def _filter(G: Complex, S_x: Array, S_e: Array) -> tuple[Complex, Array, Array]:
    """H, S_y and the error spectrum. Overwrites G, and works in place: large images are memory-bound."""
    S_y = np.abs(G)
    S_y *= S_y
    S_y *= S_x
    S_y += S_e
    ratio = S_x / S_y
    H = np.conjugate(G, out=G)
    H *= ratio
    ratio *= S_e
    return H, S_y, ratio


def posterior(
    data: ArrayLike,
    *,
    kernel: ArrayLike,
    signal_psd: ArrayLike,
    noise_psd: ArrayLike,
    batch_axis: int | None = None,
) -> GaussianPosterior:
    """The posterior of `signal`, by the non-causal Wiener filter.

    Args:
        data: y, a signal or an image, or many of them along `batch_axis`.
        kernel: g, with as many axes. `kernel[0]` is lag 0, and the convolution is circular.
        signal_psd, noise_psd: S_x and S_e: a variance (white), or an array on the full FFT grid.

    >>> posterior([1, 2, 3], kernel=[1], signal_psd=1, noise_psd=1).mmse["signal"]
    array([0.5, 1. , 1.5])
    """
    y, g, S_x, S_e = inputs.wiener(data, kernel, signal_psd, noise_psd, batch_axis)
    grid = _HalfGrid(y.shape[-g.ndim :])
    H, S_y, error_psd = _filter(grid.forward(g), grid.half(S_x), grid.half(S_e))

    y = y.copy()  # the evidence is computed on demand, and the caller may have reused the array by then
    mean = np.empty_like(y)
    frames, estimates = (a.reshape(-1, *grid.shape) for a in (y, mean))
    step = max(1, _THREADED_FROM // grid.size)
    for start in range(0, len(frames), step):
        spectrum = grid.forward(frames[start : start + step])
        spectrum *= H
        estimates[start : start + step] = grid.backward(spectrum)
    bayes_mse = float(grid.total(error_psd))

    def sample(rng: np.random.Generator, size: int) -> Estimates:
        white = grid.forward(rng.standard_normal((size, *grid.shape)))
        return {"signal": mean + grid.backward(white * np.sqrt(error_psd))}

    def logpdf(signal: ArrayLike) -> Array:
        return grid.log_density(np.asarray(signal) - mean, error_psd)

    def cov() -> Array:
        validation.require_dense_fits("cov", grid.size)
        autocovariance = grid.backward(error_psd.astype(complex))
        positions = np.indices(grid.shape).reshape(g.ndim, -1)
        return np.array([np.roll(autocovariance, shift, grid.axes).ravel() for shift in positions.T])

    estimate = np.moveaxis(mean, 0, batch_axis or 0)
    return GaussianPosterior(
        "signal",
        estimate,
        np.broadcast_to(np.sqrt(bayes_mse / grid.size), estimate.shape),
        cov=cov,
        bayes_mse=bayes_mse,
        log_evidence=lambda: grid.log_density(y, S_y),
        logpdf=logpdf if S_x.min() > 0 else None,
        sample=sample,
        batched=batch_axis is not None,
    )


def frequency_response(
    shape: int | tuple[int, ...], *, kernel: ArrayLike, signal_psd: ArrayLike, noise_psd: ArrayLike
) -> Complex:
    """H on the full FFT grid of data of the given shape."""
    lengths = [validation.integer("shape", n, 1) for n in np.atleast_1d(shape).tolist()]
    y, g, S_x, S_e = inputs.wiener(np.broadcast_to(0.0, lengths), kernel, signal_psd, noise_psd)
    return _filter(fft.fftn(g, y.shape), S_x, S_e)[0]


def fir(autocorrelation: ArrayLike, cross_correlation: ArrayLike, *, first_lag: int = 0) -> Array:
    """The taps h of the best filter x̂[n] = Σ_k h[k] y[n - k], for k from `first_lag` on.

    Solves the Wiener-Hopf equations Σ_k R_yy[j - k] h[k] = R_xy[j] by Levinson recursion. They are
    Toeplitz, so `first_lag` only says which lags the cross-correlation and the taps stand for.

    Args:
        autocorrelation: R_yy[0], R_yy[1], ..., at least one value for each tap.
        cross_correlation: R_xy[j] = E x[n + j] y[n] for j = first_lag, first_lag + 1, ...: one for each tap.

    >>> fir([2, 1], [1, 1]).round(3)
    array([0.333, 0.333])
    """
    validation.integer("first_lag", first_lag)
    R_yy = validation.vector("autocorrelation", autocorrelation)
    R_xy = validation.vector("cross_correlation", cross_correlation)
    if not 0 < R_xy.size <= R_yy.size:
        raise InputError(
            f"cross_correlation has {R_xy.size} lags and autocorrelation {R_yy.size}: there must be "
            "at least one tap, and an autocorrelation value for each"
        )
    # SciPy's solve_toeplitz also solves indefinite systems, whose answer minimises nothing.
    # The recursion's prediction error shows them at no cost.
    taps, predictor, error = np.zeros(0), np.ones(1), R_yy[0]
    for order in range(R_xy.size):
        if order:
            reflection = -(predictor @ R_yy[order:0:-1]) / error
            predictor = np.append(predictor, 0)
            predictor = predictor + reflection * predictor[::-1]
            error *= 1 - reflection**2
        if not error > 4 * validation.EPS * abs(R_yy[0]):
            raise InputError(f"autocorrelation is not positive definite from lag {order} on")
        innovation = R_xy[order] - taps @ R_yy[order:0:-1]
        taps = np.append(taps, 0) + innovation / error * predictor[::-1]
    return taps
