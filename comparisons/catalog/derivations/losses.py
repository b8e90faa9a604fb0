"""The Bayes estimator of each loss."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import optimize, stats

from ....closed_form import beta_binomial, gamma_poisson
from .problems import SIMULATION_COUNT, LinearProblem
from .statement import (
    ROUNDING_TOLERANCE,
    Inequality,
    check_above,
    check_below,
    check_equal,
    check_positive_mean,
    check_zero_mean,
    define_statement,
)

_ROOT_TOLERANCE = 1e-14  # far below ROUNDING_TOLERANCE
_MIN_WINDOW_OFFSET = 1e-3  # in sd; far above rounding error, so that the ratios that follow are meaningful
_MAX_CONVERGENCE_RATIO = 0.02  # the offset is proportional to ε², which gives 0.01
_MIN_SKEW_DIFFERENCE = 0.02  # in sd; visible in a plot, and far above rounding error


def _find_mmue(distribution: Any, mode: float, epsilon: float) -> float:
    """The centre of the best window of a unimodal density, which is equal at the two ends of that window."""
    return float(
        optimize.brentq(
            lambda c: distribution.pdf(c + epsilon) - distribution.pdf(c - epsilon),
            mode - epsilon,
            mode + epsilon,
            xtol=_ROOT_TOLERANCE,
        )
    )


@define_statement(
    "each-loss-has-its-estimator",
    r"R(\hat\theta) = E_x\, E_{\theta \mid x}\, c(\hat\theta(x), \theta) \;\Rightarrow\; \hat\theta(x) = \arg\min_\phi E_{\theta \mid x}\, c(\phi, \theta)",
)
def check_each_loss_has_its_estimator(rng: np.random.Generator) -> Iterator[Inequality]:
    """Minimising the posterior expected loss minimises the Bayes risk: mean, median and MMUE each have the least
    risk under their own loss."""
    shape, rate, epsilon = rng.uniform(1.2, 2), rng.uniform(0.5, 1), rng.uniform(0.15, 0.3)
    truths = rng.gamma(shape, 1 / rate, 2 * SIMULATION_COUNT)
    counts, inverse = np.unique(rng.poisson(truths), return_inverse=True)
    posterior = gamma_poisson.posterior(counts, prior_shape=shape, prior_rate=rate, batch_axis=0)
    windows = [
        _find_mmue(stats.gamma(shape + k, scale=1 / (rate + 1)), mode, epsilon)
        for k, mode in zip(counts, posterior.map["rate"], strict=True)
    ]
    estimates = {"mean": posterior.mmse["rate"], "median": posterior.mmae["rate"], "MMUE": np.array(windows)}
    errors = {name: np.abs(values[inverse] - truths) for name, values in estimates.items()}
    losses: dict[str, tuple[str, Any]] = {
        "mean": ("squared", np.square),
        "median": ("absolute", np.abs),
        "MMUE": ("uniform", lambda e: np.where(e > epsilon, 1.0, 0.0)),
    }
    for optimal_name, (label, loss) in losses.items():
        for other_name in [name for name in errors if name != optimal_name]:
            yield check_positive_mean(
                f"{label} loss: {optimal_name} below {other_name}",
                loss(errors[other_name]) - loss(errors[optimal_name]),
            )


@define_statement(
    "mmue-tends-to-map",
    r"\arg\max_\phi P(|\theta - \phi| \leq \epsilon \mid x) \;\to\; \arg\max_\theta p(\theta \mid x) \quad \mathrm{as}\; \epsilon \to 0",
)
def check_mmue_tends_to_map(rng: np.random.Generator) -> Iterator[Inequality]:
    """As the window shrinks, its best centre tends to the mode."""
    posterior = gamma_poisson.posterior(rng.poisson(1, 3), prior_shape=rng.uniform(2.5, 4), prior_rate=1)
    mode, sd = float(posterior.map["rate"]), float(posterior.sd["rate"])
    differences = np.array(
        [abs(_find_mmue(posterior.marginals["rate"], mode, sd * width) - mode) / sd for width in (0.5, 0.05, 0.005)]
    )
    yield check_above("difference at ε = 0.5 sd", differences[0], _MIN_WINDOW_OFFSET)
    yield check_below(
        "its ratio for each tenfold smaller ε", differences[1:] / differences[:-1], _MAX_CONVERGENCE_RATIO
    )


@define_statement(
    "symmetry-and-skew",
    r"p(m + t \mid x) = p(m - t \mid x),\ \mathrm{unimodal} \;\Rightarrow\; \mathrm{MMSE} = \mathrm{MMAE} = \mathrm{MMUE} = m",
)
def check_symmetry_and_skew(rng: np.random.Generator) -> Iterator[Inequality]:
    """The three estimators coincide on a symmetric unimodal posterior, and differ on a skewed one."""
    half, prior = rng.integers(2, 9), rng.uniform(1.2, 2)
    for label, successes in (("symmetric", half), ("skewed", 0)):
        posterior = beta_binomial.posterior(successes, 2 * half, prior_alpha=prior, prior_beta=prior)
        window = _find_mmue(posterior.marginals["p"], float(posterior.map["p"]), 0.1 * float(posterior.sd["p"]))
        differences = np.abs(np.diff([window, posterior.mmae["p"], posterior.mmse["p"]])) / posterior.sd["p"]
        yield (
            check_below(f"{label}: largest difference in sd", differences, ROUNDING_TOLERANCE)
            if successes
            else check_above(f"{label}: least difference in sd", differences, _MIN_SKEW_DIFFERENCE)
        )


@define_statement(
    "mmse-is-unbiased-over-the-prior",
    r"E_{x, \theta}[\hat\theta - \theta] = 0, \quad E_{x \mid \theta}[\hat\theta - \theta] = -C R_\theta^{-1} (\theta - \mu)",
)
def check_mmse_is_unbiased_over_the_prior(rng: np.random.Generator) -> Iterator[Inequality]:
    """The MMSE error averages to zero over the prior. For a fixed θ it is biased toward the prior mean."""
    problem = LinearProblem.draw(rng)
    thetas, data = problem.simulate(rng)
    yield check_zero_mean("bias over the prior", problem.compute_posterior(data=data, batch_axis=0).mean - thetas)

    offset = 3 * rng.choice([-1, 1], 3)
    fixed = problem.mu + offset
    data = problem.simulate_data(rng, np.tile(fixed, (SIMULATION_COUNT, 1)))
    errors = problem.compute_posterior(data=data, batch_axis=0).mean - fixed
    expected_bias = -problem.compute_posterior().cov @ np.linalg.solve(problem.R_theta, offset)
    yield check_positive_mean("bias at a fixed θ", errors @ expected_bias)
    yield check_zero_mean("that bias minus its formula", errors - expected_bias)


@define_statement(
    "bayes-mse-is-the-expected-trace",
    r"E\, \| \hat\theta - \theta \|^2 = E_x\, \mathrm{tr}\, \mathrm{Cov}(\theta \mid x)",
)
def check_bayes_mse_is_the_expected_trace(rng: np.random.Generator) -> Iterator[Inequality]:
    """The MMSE's Bayes risk is the trace of the posterior covariance, averaged over the data."""
    problem = LinearProblem.draw(rng)
    thetas, data = problem.simulate(rng)
    posterior = problem.compute_posterior(data=data, batch_axis=0)
    yield check_zero_mean(
        "Gaussian: squared error − trace", np.sum((posterior.mean - thetas) ** 2, axis=1) - np.trace(posterior.cov)
    )
    yield check_equal("bayes_mse is that trace", posterior.bayes_mse, np.trace(posterior.cov))
    rates = rng.gamma(3, 1, SIMULATION_COUNT // 4)
    poisson_posterior = gamma_poisson.posterior(rng.poisson(rates), prior_shape=3, prior_rate=1, batch_axis=0)
    yield check_zero_mean(
        "Poisson, whose variance depends on x",
        (poisson_posterior.mmse["rate"] - rates) ** 2 - poisson_posterior.sd["rate"] ** 2,
    )
