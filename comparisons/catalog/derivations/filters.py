"""The Wiener filter."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from ....closed_form import wiener
from .problems import BlurProblem
from .statement import (
    ROUNDING_TOLERANCE,
    Inequality,
    check_above,
    check_below,
    check_equal,
    define_statement,
)

_MIN_TRUNCATION_ERROR = 1e-5  # far above rounding error, so that the shortest filter differs from the limit
_MAX_ERROR_RATIO = 0.9  # the error falls geometrically with the length, at a rate that depends on the inputs


@define_statement("wiener-hopf-equations", r"\sum_k R_{yy}[j - k]\, h[k] = R_{xy}[j]")
def check_wiener_hopf_equations(rng: np.random.Generator) -> Iterator[Inequality]:
    """For stationary signals the normal equations of the best linear estimator are a convolution."""
    problem = BlurProblem.draw(rng)
    cross, auto = problem.compute_moments()
    h = np.fft.ifft(wiener.frequency_response(len(problem.y), **problem.filter_inputs)).real
    yield check_equal("the non-causal filter solves them", auto @ h, cross[:, 0])
    yield check_equal("and is the LMMSE matrix", linalg.circulant(h), cross @ np.linalg.inv(auto))
    taps = wiener.fir(auto[:5, 0], cross[:5, 0])
    yield check_equal("five causal taps solve them on their lags", auto[:5, :5] @ taps, cross[:5, 0])


@define_statement(
    "both-forms-of-the-response", r"H = \dfrac{S_{xy}}{S_{yy}} = \dfrac{S_{xx}\, G^*}{|G|^2 S_{xx} + S_{ee}}"
)
def check_both_forms_of_the_response(rng: np.random.Generator) -> Iterator[Inequality]:
    """The response is the cross-spectrum over the data's spectrum, and can be written with the blur and the two
    source spectra."""
    problem = BlurProblem.draw(rng)
    S_xy, S_yy = (np.fft.fft(matrix[:, 0]) for matrix in problem.compute_moments())
    from_sources = problem.S_x * problem.G.conj() / (np.abs(problem.G) ** 2 * problem.S_x + problem.noise_var)
    yield check_equal("the two forms", S_xy / S_yy, from_sources)
    yield check_equal(
        "the closed form", wiener.frequency_response(len(problem.y), **problem.filter_inputs), from_sources
    )


@define_statement("fourier-basis-diagonalises", r"F B F^{-1} = \mathrm{diag}(H)")
def check_fourier_basis_diagonalises(rng: np.random.Generator) -> Iterator[Inequality]:
    """In the Fourier basis the MMSE estimator's matrix is diagonal, and its diagonal is the Wiener response."""
    problem = BlurProblem.draw(rng)
    cross, auto = problem.compute_moments()
    B, F = cross @ np.linalg.inv(auto), linalg.dft(len(auto), scale="sqrtn")
    yield check_equal(
        "F B F⁻¹", F @ B @ F.conj().T, np.diag(wiener.frequency_response(len(auto), **problem.filter_inputs))
    )
    yield check_equal(
        "filtering by FFT is B y", wiener.posterior(problem.y, **problem.filter_inputs).mean, B @ problem.y
    )


@define_statement(
    "fir-tends-to-the-non-causal-filter", r"h_K[k] \to h[k] \quad \mathrm{as}\; K \to \infty, \quad |k| \leq K"
)
def check_fir_tends_to_the_non_causal_filter(rng: np.random.Generator) -> Iterator[Inequality]:
    """A two-sided FIR filter tends to the non-causal one as it grows."""
    problem = BlurProblem.draw(rng, size=512)
    cross, auto = problem.compute_moments()
    h = np.fft.ifft(wiener.frequency_response(len(problem.y), **problem.filter_inputs)).real
    differences = []
    for max_lag in (1, 6, 60):
        lags = np.arange(-max_lag, max_lag + 1)
        differences.append(np.abs(wiener.fir(auto[:, 0], cross[lags, 0], first_lag=-max_lag) - h[lags]).max())
    yield check_above("difference with 3 taps", differences[0], _MIN_TRUNCATION_ERROR)
    yield check_below("with 13 taps, relative to that", differences[1] / differences[0], _MAX_ERROR_RATIO)
    yield check_below("with 121 taps", differences[2], ROUNDING_TOLERANCE)
