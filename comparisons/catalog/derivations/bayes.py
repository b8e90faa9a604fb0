"""Bayes' rule, conjugacy and sufficiency."""

from collections.abc import Iterator

import numpy as np
from scipy import integrate, stats

from ....closed_form import beta_binomial, gamma_poisson, laplace_prior
from .problems import LinearProblem
from .statement import (
    Inequality,
    check_above,
    check_equal,
    compute_relative_difference,
    define_statement,
)

_MAX_RATE = 60  # the posterior's mass beyond this is below rounding error
_QUADRATURE_TOLERANCE = 1e-12  # relative, and far below the tolerance of `check_equal`
_GRID_TOLERANCE = 1e-4  # the error of a sum over 4,001 points of a density with a kink
_MIN_SHIFT_EFFECT = 0.1  # shifting the data by 1 moves the posterior by about 2 sd, and changes it by far more


@define_statement(
    "bayes-rule",
    r"p(\theta \mid x) = \dfrac{p(x \mid \theta)\, p(\theta)}{p(x)}, \quad p(x) = \int p(x \mid \theta)\, p(\theta)\, d\theta",
)
def check_bayes_rule(rng: np.random.Generator) -> Iterator[Inequality]:
    """The posterior is likelihood times prior over the evidence, and the evidence is their integral."""
    shape, rate, counts = rng.uniform(2, 5), rng.uniform(0.5, 2), rng.poisson(3, 5)
    posterior = gamma_poisson.posterior(counts, prior_shape=shape, prior_rate=rate)

    def compute_joint(value: float) -> float:
        return float(stats.poisson.pmf(counts, value).prod() * stats.gamma.pdf(value, shape, scale=1 / rate))

    evidence = integrate.quad(compute_joint, 0, _MAX_RATE, epsabs=0, epsrel=_QUADRATURE_TOLERANCE, points=[2, 5])[0]
    points = rng.uniform(1, 5, 8)
    yield check_equal("evidence = integral", np.exp(posterior.log_evidence or 0), evidence)
    yield check_equal(
        "posterior = joint / evidence",
        posterior.marginals["rate"].pdf(points),
        [compute_joint(v) / evidence for v in points],
    )


@define_statement("conjugacy", r"p(\theta \mid x_1, x_2) \propto p(x_2 \mid \theta)\, p(\theta \mid x_1)")
def check_conjugacy(rng: np.random.Generator) -> Iterator[Inequality]:
    """A conjugate posterior is in the prior's family, so it can be the next prior: step by step equals one batch."""
    trials = rng.integers(3, 12, 5)
    successes, (a, b) = rng.binomial(trials, 0.3), rng.uniform(0.5, 3, 2)
    batch = beta_binomial.posterior(successes, trials, prior_alpha=a, prior_beta=b)
    for k, n in zip(successes, trials, strict=True):
        a, b = beta_binomial.posterior(k, n, prior_alpha=a, prior_beta=b).marginals["p"].args
    yield check_equal("beta parameters", (a, b), batch.marginals["p"].args)

    problem = LinearProblem.draw(rng)
    mean, cov = problem.mu, problem.R_theta
    for row, value in zip(problem.H, problem.x, strict=True):
        step = problem.compute_posterior(design=[row], data=[value], noise_cov=0.5, prior_mean=mean, prior_cov=cov)
        mean, cov = step.mean, step.cov
    yield check_equal("Gaussian mean", mean, problem.compute_posterior(noise_cov=0.5).mean)
    yield check_equal("Gaussian covariance", cov, problem.compute_posterior(noise_cov=0.5).cov)


@define_statement("sufficiency", r"T(x_1) = T(x_2) \;\Rightarrow\; p(\theta \mid x_1) = p(\theta \mid x_2)")
def check_sufficiency(rng: np.random.Generator) -> Iterator[Inequality]:
    """Data with the same sufficient statistic give the same posterior, whatever the prior."""
    grid, first, other = np.linspace(-8, 8, 4001), rng.normal(1, 1, 6), rng.normal(0, 3, 6)

    def compute_grid_posterior(data: np.ndarray) -> np.ndarray:
        joint = stats.norm.pdf(data[:, None], grid).prod(axis=0) * stats.laplace.pdf(grid)
        return joint / joint.sum()

    same_mean = other - other.mean() + first.mean()
    yield check_equal("equal means, equal posteriors", compute_grid_posterior(same_mean), compute_grid_posterior(first))
    yield check_above(
        "another mean, another posterior",
        compute_relative_difference(compute_grid_posterior(first + 1), compute_grid_posterior(first)),
        _MIN_SHIFT_EFFECT,
    )
    closed_form = laplace_prior.posterior(same_mean, noise_var=1, prior_scale=1)
    yield check_equal(
        "the closed form's sd",
        closed_form.sd["theta"],
        np.sqrt(np.cov(grid, aweights=compute_grid_posterior(first), ddof=0)),
        _GRID_TOLERANCE,
    )
