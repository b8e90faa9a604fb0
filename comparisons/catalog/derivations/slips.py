"""Common slips. `compare` must confirm the right formula and refute the slip."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.linalg import inv
from scipy import optimize, stats

from ...core.verdict import Verdict
from ..registration import import_half
from .problems import BlurProblem, LinearProblem
from .statement import (
    Inequality,
    decide_verdict,
    define_statement,
)

_QUANTILE_COUNT = 200_000  # equally probable values that represent the posterior in an expected loss


def _compare_formulas(
    model_name: str, inputs: dict[str, Any], right: dict[str, Any], slip: dict[str, Any]
) -> Iterator[Inequality]:
    from ...api.compare import compare
    from ...core.check import list_decisive_checks

    model = import_half("models", model_name).model(**inputs)
    for label, claim, expected in (
        ("right formula", right, Verdict.AGREE),
        ("slip is refuted", slip, Verdict.DISAGREE),
    ):
        result = compare(model, sample=False, **claim)
        row = max(list_decisive_checks(result.checks), key=lambda row: (not row.verdict, abs(row.get_worst(row.error))))
        verdict = decide_verdict(result.verdict is expected, is_conclusive=result.verdict is not Verdict.INCONCLUSIVE)
        error, resolution = abs(row.get_worst(row.error)), row.get_worst(row.resolution)
        yield Inequality(
            f"{label} (error in sd)", error, "≤" if expected else ">", resolution, verdict, row.method, row.hint
        )


def _compare_linear_estimates(problem: LinearProblem, right: Any, slip: Any, **changes: Any) -> Iterator[Inequality]:
    return _compare_formulas(
        "gaussian_linear", problem.inputs | changes, {"mmse": {"theta": right}}, {"mmse": {"theta": slip}}
    )


@define_statement(
    "slip-lost-transpose",
    r"(A^T \Sigma^{-1} A + \Sigma_p^{-1})^{-1} A^T \Sigma^{-1} y, \quad \mathrm{not} \quad (A \Sigma^{-1} A + \Sigma_p^{-1})^{-1} A^T \Sigma^{-1} y",
)
def check_slip_lost_transpose(rng: np.random.Generator) -> Iterator[Inequality]:
    """A Σ⁻¹ A without its transpose. With a square A the shapes still fit."""
    problem = LinearProblem.draw(rng, 4, 4)
    A, precision = problem.H, inv(problem.R_w)
    right, slip = (
        inv(first @ precision @ A + inv(problem.R_theta)) @ A.T @ precision @ problem.x for first in (A.T, A)
    )
    return _compare_linear_estimates(problem, right, slip, prior_mean=0)


@define_statement(
    "slip-extra-transpose",
    r"C = R - R H^T (H R H^T + R_w)^{-1} H R, \quad \mathrm{not} \quad R - R H^T (H R H^T + R_w)^{-1} H^T R",
)
def check_slip_extra_transpose(rng: np.random.Generator) -> Iterator[Inequality]:
    """Hᵀ R for H R at the end of the gain form of the covariance. The mean is unchanged, so only the density shows
    it."""
    problem = LinearProblem.draw(rng, 4, 4)
    H, R, mean = problem.H, problem.R_theta, problem.compute_posterior().mean
    gain = R @ H.T @ inv(H @ R @ H.T + problem.R_w)

    def create_claim(last: np.ndarray) -> dict[str, Any]:
        precision = inv(R - gain @ last @ R)
        return {"logpdf": lambda theta: -(theta - mean) @ precision @ (theta - mean) / 2}

    return _compare_formulas("gaussian_linear", problem.inputs, create_claim(H), create_claim(H.T))


@define_statement(
    "slip-variance-for-precision",
    r"\Sigma = \sigma^2 I \;\Rightarrow\; \Sigma^{-1} = \sigma^{-2} I, \quad \mathrm{not} \quad \Sigma^{-1} = \sigma^2 I",
)
def check_slip_variance_for_precision(rng: np.random.Generator) -> Iterator[Inequality]:
    """Weighting the data by the noise variance where its inverse belongs. Under a flat prior it would cancel."""
    problem, variance = LinearProblem.draw(rng), rng.uniform(2, 4)
    A = problem.H
    right, slip = (inv(w * A.T @ A + inv(problem.R_theta)) @ (w * A.T @ problem.x) for w in (1 / variance, variance))
    return _compare_linear_estimates(problem, right, slip, prior_mean=0, noise_cov=variance)


@define_statement(
    "slip-variances-for-shrinkage",
    r"\hat s = U \Sigma_s (\Sigma_s + \Sigma_w)^{-1} U^T x, \quad \mathrm{not} \quad U \Sigma_s U^T x",
)
def check_slip_variances_for_shrinkage(rng: np.random.Generator) -> Iterator[Inequality]:
    """Rescaling the rotated data by the signal's variances instead of by the shrinkage factors."""
    U, (signal, noise), x = (
        stats.ortho_group.rvs(4, random_state=rng),
        rng.uniform(1, 4, (2, 4)),
        rng.normal(size=4),
    )
    inputs = {"data": x, "signal_cov": (U * signal) @ U.T, "noise_cov": (U * noise) @ U.T}
    right, slip = ({"mmse": {"signal": U @ (factors * (U.T @ x))}} for factors in (signal / (signal + noise), signal))
    return _compare_formulas("signal_in_noise", inputs, right, slip)


@define_statement(
    "slip-squared-l1-loss",
    r"\mathrm{MMAE} = \arg\min_\phi E\, \|\phi - \theta\|_1, \quad \mathrm{not} \quad \arg\min_\phi E\, \|\phi - \theta\|_1^2",
)
def check_slip_squared_l1_loss(rng: np.random.Generator) -> Iterator[Inequality]:
    """Squaring the absolute loss. In one dimension its minimiser is then the mean, not the median."""
    inputs: dict[str, Any] = {"counts": rng.poisson(1, 3), "prior_shape": rng.uniform(1.5, 3), "prior_rate": 1}
    posterior = stats.gamma(inputs["prior_shape"] + np.sum(inputs["counts"]), scale=1 / 4)
    values = posterior.ppf((np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT)
    minimiser = optimize.minimize_scalar(lambda estimate: np.mean(np.abs(estimate - values) ** 2)).x
    return _compare_formulas(
        "gamma_poisson", inputs, {"mmae": {"rate": posterior.median()}}, {"mmae": {"rate": minimiser}}
    )


@define_statement("slip-dropped-prior-mean", r"\hat\theta = \mu + K (x - H\mu), \quad \mathrm{not} \quad K x")
def check_slip_dropped_prior_mean(rng: np.random.Generator) -> Iterator[Inequality]:
    """Using the zero-mean estimator when the prior mean is not zero."""
    problem = LinearProblem.draw(rng)
    H, R = problem.H, problem.R_theta
    gain = R @ H.T @ inv(H @ R @ H.T + problem.R_w)
    return _compare_linear_estimates(problem, problem.mu + gain @ (problem.x - H @ problem.mu), gain @ problem.x)


@define_statement(
    "slip-rate-for-scale",
    r"\lambda \mid k \sim \mathrm{Gamma}(a,\ \mathrm{scale} = 1 / b), \quad \mathrm{not} \quad \mathrm{scale} = b",
)
def check_slip_rate_for_scale(rng: np.random.Generator) -> Iterator[Inequality]:
    """Giving SciPy's gamma a rate where it takes a scale."""
    shape, rate, counts = rng.uniform(1.5, 3), rng.uniform(0.5, 2), rng.poisson(2, 4)
    right, slip = (
        {"claim": {"rate": stats.gamma(shape + counts.sum(), scale=scale)}} for scale in (1 / (rate + 4), rate + 4)
    )
    return _compare_formulas("gamma_poisson", {"counts": counts, "prior_shape": shape, "prior_rate": rate}, right, slip)


@define_statement("slip-lost-conjugate", r"H = S_{xx}\, G^* / S_{yy}, \quad \mathrm{not} \quad S_{xx}\, G / S_{yy}")
def check_slip_lost_conjugate(rng: np.random.Generator) -> Iterator[Inequality]:
    """G for its conjugate in the Wiener numerator, which doubles the blur's delay instead of undoing it."""
    problem = BlurProblem.draw(rng)
    weighted = problem.S_x * np.fft.fft(problem.y) / (np.abs(problem.G) ** 2 * problem.S_x + problem.noise_var)
    right, slip = ({"mmse": {"signal": np.fft.ifft(G * weighted).real}} for G in (problem.G.conj(), problem.G))
    return _compare_formulas("wiener", {"data": problem.y, **problem.filter_inputs}, right, slip)
