"""Random inputs for the statements."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, stats

from ....closed_form import GaussianPosterior, gaussian_linear
from ....closed_form.validation import Array

SIMULATION_COUNT = 200_000  # enough for the smallest difference in risk to be significant


def _draw_covariance(rng: np.random.Generator, size: int) -> Array:
    """A covariance with eigenvalues from 0.3 to 3, in random directions."""
    basis = stats.ortho_group.rvs(size, random_state=rng)
    return (basis * np.geomspace(0.3, 3, size)) @ basis.T


@dataclass(frozen=True)
class LinearProblem:
    """x = H θ + w, with θ ~ N(mu, R_theta) and w ~ N(0, R_w)."""

    H: Array
    mu: Array
    R_theta: Array
    R_w: Array
    x: Array

    @classmethod
    def draw(cls, rng: np.random.Generator, n: int = 6, p: int = 3) -> LinearProblem:
        return cls(
            rng.normal(size=(n, p)),
            rng.normal(2, 1, p),
            _draw_covariance(rng, p),
            _draw_covariance(rng, n),
            rng.normal(0, 3, n),
        )

    @property
    def inputs(self) -> dict[str, Any]:
        return {
            "design": self.H,
            "data": self.x,
            "noise_cov": self.R_w,
            "prior_mean": self.mu,
            "prior_cov": self.R_theta,
        }

    def compute_posterior(self, **overrides: Any) -> GaussianPosterior:
        return gaussian_linear.posterior(**self.inputs | overrides)

    def compute_log_joint(self, theta: Array, x: Array) -> float:
        likelihood = stats.multivariate_normal.logpdf(x, self.H @ theta, self.R_w)
        return float(likelihood + stats.multivariate_normal.logpdf(theta, self.mu, self.R_theta))

    def simulate_data(self, rng: np.random.Generator, thetas: Array) -> Array:
        return thetas @ self.H.T + rng.multivariate_normal(np.zeros(len(self.H)), self.R_w, len(thetas))

    def simulate(self, rng: np.random.Generator) -> tuple[Array, Array]:
        thetas = rng.multivariate_normal(self.mu, self.R_theta, SIMULATION_COUNT)
        return thetas, self.simulate_data(rng, thetas)


@dataclass(frozen=True)
class BlurProblem:
    """y is the circular convolution of `kernel` with an autoregression x, plus white noise."""

    kernel: Array
    pole: float
    noise_var: float
    y: Array

    @classmethod
    def draw(cls, rng: np.random.Generator, size: int = 15) -> BlurProblem:
        kernel = np.array([1, rng.uniform(0.3, 0.8), rng.uniform(-0.3, 0.2)])
        return cls(kernel, rng.uniform(0.4, 0.8), rng.uniform(0.2, 0.6), rng.normal(0, 2, size))

    @property
    def G(self) -> Any:
        return np.fft.fft(self.kernel, len(self.y))

    @property
    def S_x(self) -> Array:
        """The power spectrum of a first-order autoregression."""
        return 1 / np.abs(np.fft.fft([1, -self.pole], len(self.y))) ** 2

    @property
    def filter_inputs(self) -> dict[str, Any]:
        return {"kernel": self.kernel, "signal_psd": self.S_x, "noise_psd": self.noise_var}

    def compute_moments(self) -> tuple[Array, Array]:
        """The matrices E x yᵀ and E y yᵀ, built in the time domain."""
        A = linalg.circulant(np.pad(self.kernel, (0, len(self.y) - len(self.kernel))))
        signal_cov = linalg.circulant(np.fft.ifft(self.S_x).real)
        return signal_cov @ A.T, A @ signal_cov @ A.T + self.noise_var * np.eye(len(self.y))
