"""The Gaussian linear model, and the best linear estimator of any model."""

from collections.abc import Iterator

import numpy as np
from numpy.linalg import inv
from scipy import optimize, stats

from ....closed_form import gaussian_linear, signal_in_noise
from .problems import SIMULATION_COUNT, LinearProblem
from .statement import (
    ROUNDING_TOLERANCE,
    Inequality,
    check_above,
    check_below,
    check_equal,
    check_positive_mean,
    check_zero_mean,
    compute_relative_difference,
    define_statement,
)

_ZERO_TOLERANCE = 1e-12  # absolute, for a result that is 0 without cancellation
_MIN_INTERCEPT = 1e-4  # far above rounding error
_MAX_CONVERGENCE_RATIO = 2e-3  # the difference is proportional to 1 / variance, which gives 1e-3
_OPTIMISER_TOLERANCE = 1e-7  # `least_squares` stops at a relative step of 1e-8
_MIN_EXTRA_VARIANCE = 1e-6  # relative, and far above rounding error
_BATCH_COUNT = 200  # enough for the mean over the batches to be nearly normal


@define_statement(
    "map-zeroes-the-gradient",
    r"\nabla \log p(\hat\theta \mid x) = 0, \quad -\nabla^2 \log p(\theta \mid x) = H^T R_w^{-1} H + R_\theta^{-1} = C^{-1}",
)
def check_map_zeroes_the_gradient(rng: np.random.Generator) -> Iterator[Inequality]:
    """The gradient of the log posterior is zero at the estimate. Its negative Hessian is the posterior precision, at any θ and for any
    data."""
    problem, steps = LinearProblem.draw(rng), np.eye(3)  # differences of a quadratic are exact at any step
    posterior = problem.compute_posterior()

    def compute_gradient(theta: np.ndarray, x: np.ndarray) -> np.ndarray:
        return (
            np.array(
                [
                    problem.compute_log_joint(theta + step, x) - problem.compute_log_joint(theta - step, x)
                    for step in steps
                ]
            )
            / 2
        )

    yield check_below(
        "gradient at the MAP", np.abs(compute_gradient(posterior.map["theta"], problem.x)), ROUNDING_TOLERANCE
    )
    for label, x in (("these data", problem.x), ("other data", rng.normal(0, 9, 6))):
        theta = rng.normal(size=3)
        yield check_equal(
            f"negative Hessian = precision, {label}",
            [compute_gradient(theta, x) - compute_gradient(theta + step, x) for step in steps],
            inv(posterior.cov),
        )


@define_statement(
    "gain-form-equals-information-form",
    r"R_\theta H^T (H R_\theta H^T + R_w)^{-1} = (H^T R_w^{-1} H + R_\theta^{-1})^{-1} H^T R_w^{-1}",
    r"R_\theta - R_\theta H^T (H R_\theta H^T + R_w)^{-1} H R_\theta = (H^T R_w^{-1} H + R_\theta^{-1})^{-1}",
)
def check_gain_form_equals_information_form(rng: np.random.Generator) -> Iterator[Inequality]:
    """One form inverts a matrix of the data's size and the other one of the parameter's. They agree on mean and
    covariance."""
    for n, p in ((6, 3), (2, 5)):
        problem = LinearProblem.draw(rng, n, p)
        H, R, R_w = problem.H, problem.R_theta, problem.R_w
        gain, cov = R @ H.T @ inv(H @ R @ H.T + R_w), inv(H.T @ inv(R_w) @ H + inv(R))
        yield check_equal(f"{n} x {p}: the two gains", gain, cov @ H.T @ inv(R_w))
        yield check_equal(f"{n} x {p}: the two covariances", R - gain @ H @ R, cov)
        posteriors = [problem.compute_posterior(form=form) for form in ("gain", "information")]
        yield check_equal(
            f"{n} x {p}: both solvers' means",
            [s.mean for s in posteriors],
            [problem.mu + gain @ (problem.x - H @ problem.mu)] * 2,
        )
        yield check_equal(f"{n} x {p}: both solvers' covariances", [s.cov for s in posteriors], [cov] * 2)


@define_statement(
    "estimator-is-affine", r"\hat\theta(a x_1 + (1 - a) x_2) = a\, \hat\theta(x_1) + (1 - a)\, \hat\theta(x_2)"
)
def check_estimator_is_affine(rng: np.random.Generator) -> Iterator[Inequality]:
    """The estimate is affine in the data. It is linear only if the prior mean is zero."""
    problem, other, a = LinearProblem.draw(rng), rng.normal(size=6), rng.normal()
    mixed = problem.compute_posterior(data=a * problem.x + (1 - a) * other).mean
    yield check_equal(
        "a mix of data sets",
        mixed,
        a * problem.compute_posterior().mean + (1 - a) * problem.compute_posterior(data=other).mean,
    )
    yield check_above(
        "the estimate at x = 0", np.abs(problem.compute_posterior(data=0 * other).mean).max(), _MIN_INTERCEPT
    )
    yield check_below(
        "the same with μ = 0", np.abs(problem.compute_posterior(data=0 * other, prior_mean=0).mean), _ZERO_TOLERANCE
    )


@define_statement("shifting-by-the-prior-mean", r"\hat\theta_\mu(x) = \mu + \hat\theta_0(x - H\mu)")
def check_shifting_by_the_prior_mean(rng: np.random.Generator) -> Iterator[Inequality]:
    """Subtract the prior's prediction from the data, use the zero-mean estimator, and add the prior mean back."""
    problem = LinearProblem.draw(rng)
    centred = problem.compute_posterior(data=problem.x - problem.H @ problem.mu, prior_mean=0)
    yield check_equal("mean", problem.mu + centred.mean, problem.compute_posterior().mean)
    yield check_equal("covariance", centred.cov, problem.compute_posterior().cov)


@define_statement(
    "wide-prior-gives-least-squares",
    r"R_\theta = \sigma^2 I,\ \sigma^2 \to \infty: \quad \hat\theta \to (H^T R_w^{-1} H)^{-1} H^T R_w^{-1} x",
)
def check_wide_prior_gives_least_squares(rng: np.random.Generator) -> Iterator[Inequality]:
    """A widening prior tends to generalised least squares, which maximises the likelihood and is unbiased with the
    least variance."""
    problem = LinearProblem.draw(rng, n=8)
    H, R_w = problem.H, problem.R_w
    flat = problem.compute_posterior(prior_mean=None, prior_cov=None)
    differences = np.array(
        [
            compute_relative_difference(problem.compute_posterior(prior_cov=variance).mean, flat.mean)
            for variance in (1e2, 1e5, 1e8)
        ]
    )
    yield check_below(
        "difference's ratio for each 1,000-fold wider prior", differences[1:] / differences[:-1], _MAX_CONVERGENCE_RATIO
    )
    whitener = inv(np.linalg.cholesky(R_w))
    maximum_likelihood = optimize.least_squares(
        lambda t: whitener @ (problem.x - H @ t), np.zeros(3), jac=lambda _: -whitener @ H, method="lm"
    ).x
    yield check_equal("the maximum of the likelihood", maximum_likelihood, flat.mean, _OPTIMISER_TOLERANCE)

    operator = problem.compute_posterior(data=np.eye(8), prior_mean=None, prior_cov=None, batch_axis=1).mean
    yield check_equal("unbiased: B H = I", operator @ H, np.eye(3))
    yield check_equal("its covariance is the Cramér-Rao bound", operator @ R_w @ operator.T, inv(H.T @ inv(R_w) @ H))
    ordinary = np.linalg.pinv(H)
    yield check_above(
        "ordinary least squares' extra variance",
        np.trace(ordinary @ R_w @ ordinary.T) / np.trace(flat.cov) - 1,
        _MIN_EXTRA_VARIANCE,
    )


@define_statement("lmmse-from-moments", r"B = E[\theta x^T]\, E[x x^T]^{-1} = R_\theta H^T (H R_\theta H^T + R_w)^{-1}")
def check_lmmse_from_moments(rng: np.random.Generator) -> Iterator[Inequality]:
    """The best linear estimator needs only second moments. From simulated ones it is the Gaussian model's gain."""
    problem = LinearProblem.draw(rng)
    gain = problem.compute_posterior(data=np.eye(6), prior_mean=0, batch_axis=1).mean
    batches = np.array_split(np.hstack(problem.simulate(rng)), _BATCH_COUNT)
    fitted = np.array(
        [
            gaussian_linear.lmmse_matrix(moments[:3, 3:], moments[3:, 3:])
            for moments in map(np.cov, map(np.transpose, batches))
        ]
    )
    yield check_zero_mean("simulated B − gain", fitted - gain)
    H, R = problem.H, problem.R_theta
    yield check_equal(
        "B from the exact moments", gaussian_linear.lmmse_matrix(R @ H.T, H @ R @ H.T + problem.R_w), gain
    )


@define_statement(
    "lmmse-beyond-the-gaussian",
    r"\theta = \pm 1: \quad \hat\theta_{\mathrm{LMMSE}} = \dfrac{x}{1 + \sigma^2}, \quad \hat\theta_{\mathrm{MMSE}} = \tanh \dfrac{x}{\sigma^2}",
)
def check_lmmse_beyond_the_gaussian(rng: np.random.Generator) -> Iterator[Inequality]:
    """With a non-Gaussian prior the LMMSE is still the best linear estimator, and the MMSE has a lower risk."""
    variance, truths = rng.uniform(0.3, 1), rng.choice([-1.0, 1.0], SIMULATION_COUNT)
    x = truths + rng.normal(0, np.sqrt(variance), SIMULATION_COUNT)
    slope = gaussian_linear.lmmse_matrix(1, 1 + variance).item()
    loss = (slope * x - truths) ** 2
    yield check_zero_mean("its error is orthogonal to the data", (slope * x - truths) * x)
    for factor in (0.9, 1.1):
        yield check_positive_mean(
            f"lower loss than {factor} times its slope", (factor * slope * x - truths) ** 2 - loss
        )
    yield check_positive_mean("the MMSE has a lower loss", loss - (np.tanh(x / variance) - truths) ** 2)


@define_statement(
    "rotate-shrink-rotate-back",
    r"\hat s = R_s (R_s + R_w)^{-1} x = U\, \mathrm{diag}\left(\dfrac{\lambda^s_i}{\lambda^s_i + \lambda^w_i}\right) U^T x",
)
def check_rotate_shrink_rotate_back(rng: np.random.Generator) -> Iterator[Inequality]:
    """In a shared eigenbasis the components are independent, and each is shrunk to the fraction of its variance that
    is signal."""
    U, (signal, noise), x = (
        stats.ortho_group.rvs(5, random_state=rng),
        rng.uniform(0.2, 4, (2, 5)),
        rng.normal(size=5),
    )
    R_s, R_w = (U * signal) @ U.T, (U * noise) @ U.T
    basis = signal_in_noise.shared_eigenbasis(signal_cov=R_s, noise_cov=R_w)
    yield check_equal("the three steps", basis.estimate(x), R_s @ inv(R_s + R_w) @ x)
    yield check_equal(
        "the general solver",
        signal_in_noise.posterior(x, signal_cov=R_s, noise_cov=R_w).mean,
        basis.estimate(x),
    )
    yield check_equal("shrinkage factors", np.sort(basis.shrinkage), np.sort(signal / (signal + noise)))
    yield check_equal(
        "Uᵀ s has a diagonal covariance", basis.basis.T @ R_s @ basis.basis, np.diag(basis.signal_variances)
    )
    yield check_equal("and so has Uᵀ w", basis.basis.T @ R_w @ basis.basis, np.diag(basis.noise_variances))
