"""Plots of a linear estimator's gain along each eigenvector or at each frequency."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ...closed_form import signal_in_noise, wiener
from .style import GREY, STYLES, format_axes

_BLUE, _ORANGE = STYLES["mmse"].colour, STYLES["mmae"].colour
_FIGURE_SIZE = (12.6, 3.8)  # inches, as wide as the plots of a result
_MIN_GAIN = 1e-6  # keeps the inverse finite at a zero of the blur


def plot_shrinkage(*, signal_cov: ArrayLike, noise_cov: ArrayLike) -> Figure:
    """The variances along the shared eigenbasis, and the factor by which the estimator shrinks each direction."""
    basis = signal_in_noise.shared_eigenbasis(signal_cov=signal_cov, noise_cov=noise_cov)
    figure, (left, right) = plt.subplots(1, 2, figsize=_FIGURE_SIZE, layout="constrained")
    left.semilogy(basis.signal_variances, "o", color=_BLUE, label="signal")
    left.semilogy(basis.noise_variances, "--", color=_ORANGE, label="noise")
    format_axes(
        left, "Variance in each direction", "index of the eigenvector", "variance", legend_columns=2, integer_ticks=True
    )
    right.bar(np.arange(len(basis.shrinkage)), basis.shrinkage, color=_BLUE)
    right.set_ylim(0, 1)
    format_axes(right, "Shrinkage factors", "index of the eigenvector", "signal / (signal + noise)", integer_ticks=True)
    return figure


def plot_frequency_response(
    shape: int | tuple[int, ...], *, kernel: ArrayLike, signal_psd: ArrayLike, noise_psd: ArrayLike
) -> Figure:
    """The Wiener filter beside the blur and its naive inverse. For an image, along the last axis."""
    response = wiener.frequency_response(shape, kernel=kernel, signal_psd=signal_psd, noise_psd=noise_psd)
    taps = np.asarray(kernel, dtype=float)
    taps = taps.ravel() if response.ndim == 1 or taps.size == 1 else taps.sum(axis=tuple(range(taps.ndim - 1)))
    frequencies = np.fft.rfftfreq(response.shape[-1])
    H, G = response[(0,) * (response.ndim - 1)][: len(frequencies)], np.fft.rfft(taps, response.shape[-1])
    figure, (left, right) = plt.subplots(1, 2, figsize=_FIGURE_SIZE, layout="constrained")
    left.semilogy(frequencies, np.abs(G), ":", color=GREY, label="blur |G|")
    left.semilogy(frequencies, 1 / np.maximum(np.abs(G), _MIN_GAIN), "--", color=_ORANGE, label="naive inverse 1 / |G|")
    left.semilogy(frequencies, np.abs(H), color=_BLUE, label="Wiener |H|")
    format_axes(left, "Frequency response", "frequency (cycles per sample)", "gain", legend_columns=3)
    right.plot(frequencies, (H * G).real, color=_BLUE)
    right.set_ylim(0, 1.02)
    format_axes(right, "The fraction of the signal that is restored", "frequency (cycles per sample)", "H G")
    return figure
