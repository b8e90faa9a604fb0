"""Quadrature on NumPy densities: each result is within its reported uncertainty, and that uncertainty is small."""

from dataclasses import dataclass

import numpy as np
import pytest
from bayesverify.comparisons.numerics.axes import create_axes
from bayesverify.comparisons.reference.quadrature.discs import find_best_disc
from bayesverify.comparisons.reference.quadrature.grid import build_grid
from bayesverify.comparisons.reference.quadrature.marginals import get_marginal
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, special, stats

TOLERANCE = 1e-6  # the default of `compare`, in posterior sd
NOISE = 1e-15
TAIL_PROBABILITIES = np.array([1e-4, 0.01, 0.3, 0.99, 1 - 1e-4])


@dataclass
class NumpyDensity:
    """The part of LogDensity that a grid uses. `function` takes one array per coordinate."""

    function: object
    continuous_count: int
    coordinate_count: int
    operation_count: int = 50
    evaluation_count: int = 0

    def log_density(self, points, *, jacobian=True):
        self.evaluation_count += points.size // self.coordinate_count
        values = self.function(*np.moveaxis(points, -1, 0))
        return np.where(np.isfinite(values), values, -np.inf)


def create_problem(function, centre, basis=1.0, discrete_limits=(), is_transformed=False):
    centres = np.atleast_2d(centre).astype(float)
    continuous_count = centres.shape[1] - len(discrete_limits)
    basis = basis * np.eye(continuous_count) if np.ndim(basis) == 0 else basis
    limits = np.transpose([(-np.inf, np.inf)] * continuous_count + list(discrete_limits))
    density = NumpyDensity(function, continuous_count, centres.shape[1])
    bases, is_transformed = np.array([basis] * len(centres)), np.full(continuous_count, is_transformed)
    return density, create_axes(centres, bases, centres, limits, is_transformed, density.operation_count)


def integrate_problem(density, axes, *elements, is_discrete=False):
    def evaluate(points):
        return np.stack([element(*points.T) for element in elements], axis=1)

    return build_grid(density, evaluate, len(elements), axes, NOISE, np.broadcast_to(is_discrete, len(elements)))


def compute_marginal(function, centre, element=lambda x, *_: x, *, is_discrete=False, **options):
    grid = integrate_problem(*create_problem(function, centre, **options), element, is_discrete=is_discrete)
    return get_marginal(grid, 0)


def add_jump_edges(axes, position):
    axis = axes.axes[0]
    return axes.with_axis(0, axis.with_edges(axis.to_t(position) + np.array([-5e-14, 5e-14])))


def assert_covers(summary, expected, max_uncertainty=np.inf):
    assert abs(summary.value - expected) <= summary.uncertainty <= max_uncertainty, (summary, expected)


def assert_normalised(grid, max_error=TOLERANCE):
    assert abs(grid.log_evidence) <= grid.log_evidence_error <= max_error


def assert_cdf_covers(marginal, values, expected, max_uncertainty=np.inf):
    probabilities, uncertainties = marginal.cdf(values)
    assert np.all(np.abs(probabilities - expected) <= uncertainties), (probabilities - expected, uncertainties)
    assert np.all(uncertainties <= max_uncertainty), uncertainties / max_uncertainty


def compute_cdf_tolerance(probabilities):
    """The change in probability when a normal score moves by TOLERANCE."""
    return TOLERANCE * stats.norm.pdf(stats.norm.ppf(probabilities))


def compute_standard_log_density(*coordinates):
    return sum(stats.norm.logpdf(x) for x in coordinates)


def create_direct_marginal(distribution):
    return compute_marginal(distribution.logpdf, distribution.ppf(0.4), basis=0.7 * distribution.std())


def create_log_marginal(distribution):
    centre = np.log(distribution.ppf(0.6))
    return compute_marginal(lambda y: distribution.logpdf(np.exp(y)) + y, centre, np.exp, is_transformed=True)


def create_logit_marginal(a, b):
    def compute_log_density(y):
        return a * special.log_expit(y) + b * special.log_expit(-y) - special.betaln(a, b)

    return compute_marginal(compute_log_density, np.log(a / b), special.expit, is_transformed=True)


UNIVARIATE = {
    "skewed": (stats.gumbel_r(3, 0.2), create_direct_marginal),
    "log-normal": (stats.lognorm(1.5), create_log_marginal),
    "heavy tails": (stats.t(2.5, 1, 30), create_direct_marginal),
    "heavy tail, transformed": (stats.invgamma(2.5), create_log_marginal),
    "pole, log transform": (stats.gamma(0.3), create_log_marginal),
    "strong pole, log transform": (stats.gamma(0.1), create_log_marginal),
    "two poles, logit transform": (stats.beta(0.5, 0.7), lambda beta: create_logit_marginal(*beta.args)),
    "kink": (stats.laplace_asymmetric(2, 0.3), create_direct_marginal),
    "three kinks": (stats.triang(0.3, -1, 4), create_direct_marginal),
    "jump": (stats.expon(0.7, 2), create_direct_marginal),
    "two jumps": (stats.uniform(-0.3, 1.9), create_direct_marginal),
}


@pytest.fixture(scope="module", params=UNIVARIATE)
def univariate(request):
    distribution, create_marginal = UNIVARIATE[request.param]
    return distribution, create_marginal(distribution)


def test_log_evidence_of_a_normalised_density_is_zero(univariate):
    assert_normalised(univariate[1].grid)


@pytest.mark.parametrize("name", ["mean", "sd", "median"])
def test_summaries_match_the_closed_form(univariate, name):
    distribution, marginal = univariate
    summary = marginal.median(0.0) if name == "median" else getattr(marginal, name)()
    assert_covers(summary, getattr(distribution, "std" if name == "sd" else name)(), TOLERANCE * marginal.scale)


def test_scale_is_the_smaller_of_sd_and_normalised_iqr(univariate):
    distribution, marginal = univariate
    expected = min(distribution.std(), np.subtract(*distribution.ppf([0.75, 0.25])) / 1.349)
    assert marginal.scale == pytest.approx(expected, rel=0.03)


def test_cdf_resolves_the_tails(univariate):
    distribution, marginal = univariate
    values = distribution.ppf(TAIL_PROBABILITIES)
    assert_cdf_covers(marginal, values, distribution.cdf(values), compute_cdf_tolerance(TAIL_PROBABILITIES))


@given(
    family=st.sampled_from([stats.gamma, stats.lognorm, stats.laplace_asymmetric, stats.skewnorm, stats.weibull_min]),
    shape=st.floats(1, 3),
    location=st.floats(-5, 5),
    log_scale=st.floats(-12, 12),
    centre_probability=st.floats(0.05, 0.95),
    log_width_error=st.floats(-1.5, 1.5),
)
def test_uncertainties_cover_the_errors_for_any_scale_and_initial_axis(
    family, shape, location, log_scale, centre_probability, log_width_error
):
    distribution = family(shape, location * np.exp(log_scale), np.exp(log_scale))
    iqr = np.subtract(*distribution.ppf([0.75, 0.25]))
    centre, width = distribution.ppf(centre_probability), iqr * np.exp(log_width_error)
    marginal = compute_marginal(distribution.logpdf, centre, basis=width)
    assert_normalised(marginal.grid)
    assert_covers(marginal.mean(), distribution.mean(), TOLERANCE * iqr)
    assert_covers(marginal.sd(), distribution.std(), TOLERANCE * distribution.std())
    assert_covers(marginal.median(centre), distribution.median(), TOLERANCE * iqr)
    values = distribution.ppf(TAIL_PROBABILITIES)
    assert_cdf_covers(marginal, values, distribution.cdf(values))


@pytest.mark.parametrize("shape", [0.3, 0.5, 0.8])
@pytest.mark.parametrize("centre", [0.11, 0.5, 1.3])
def test_uncertainties_cover_the_errors_at_a_pole_without_a_transform(shape, centre):
    marginal = compute_marginal(stats.gamma(shape).logpdf, centre)
    assert_normalised(marginal.grid, 0.01)
    assert_covers(marginal.mean(), shape, 0.01)


def test_edges_around_a_jump_save_refinement():
    plain_density, axes = create_problem(stats.expon(0.7).logpdf, 1.5)
    density = NumpyDensity(plain_density.function, 1, 1)
    integrate_problem(plain_density, axes)
    assert_normalised(integrate_problem(density, add_jump_edges(axes, 0.7)), 1e-9)
    assert density.evaluation_count < plain_density.evaluation_count / 2


def test_a_distant_narrow_mode_is_weighed():
    def compute_log_density(x):
        return np.logaddexp(np.log(0.7) + stats.norm.logpdf(x), np.log(0.3) + stats.norm.logpdf(x, 1e4))

    assert_covers(compute_marginal(compute_log_density, [[0], [1e4]]).mean(), 3000, 1e-3)


@pytest.mark.parametrize(("degrees", "has_mean"), [(0.7, False), (1, False), (1.5, True), (2, True)])
def test_a_divergent_moment_has_infinite_uncertainty(degrees, has_mean):
    marginal = compute_marginal(stats.t(degrees).logpdf, 0.2)
    assert np.isfinite(marginal.mean().uncertainty) == has_mean
    assert marginal.sd().uncertainty == np.inf
    assert_covers(marginal.median(1.0), 0, TOLERANCE)


@pytest.mark.parametrize("function", [np.zeros_like, lambda x: -np.log1p(x**2) / 2, special.log_expit])
def test_an_improper_density_is_divergent(function):
    assert integrate_problem(*create_problem(function, 0)).is_divergent


def test_a_wide_density_is_not_divergent_when_the_budget_ends_before_its_tails():
    density, axes = create_problem(lambda x, y: compute_standard_log_density(x / 1e3, y), [0, 0])
    density.operation_count = 3e5
    assert integrate_problem(density, axes) is None


def test_a_density_that_is_zero_at_every_node_gives_no_grid():
    assert integrate_problem(*create_problem(lambda x: np.full_like(x, -np.inf), 0)) is None


@pytest.mark.parametrize("dimension", [1, 2])
@pytest.mark.parametrize("has_edges", [False, True])
@pytest.mark.parametrize("probability", [0.3, 4e-7, 1 - 4e-7])
def test_an_indicator_has_relative_accuracy(dimension, has_edges, probability):
    threshold = stats.norm.isf(probability)
    density, axes = create_problem(compute_standard_log_density, np.full(dimension, 0.1))
    axes = add_jump_edges(axes, threshold) if has_edges else axes
    marginal = get_marginal(integrate_problem(density, axes, lambda x, *_: x > threshold, is_discrete=True), 0)
    sd = np.sqrt(stats.norm.sf(threshold) * stats.norm.cdf(threshold))
    assert_covers(marginal.mean(), stats.norm.sf(threshold), TOLERANCE * sd**2)
    assert_covers(marginal.sd(), sd, TOLERANCE * sd)
    assert marginal.scale == pytest.approx(sd)


def test_a_step_function_has_the_cdf_of_its_steps():
    marginal = compute_marginal(stats.norm(0.3, 1.2).logpdf, 0.3, np.floor, is_discrete=True)
    values = np.arange(-3.0, 4)
    assert_cdf_covers(marginal, values, stats.norm.cdf(values + 1, 0.3, 1.2), 1e-8)


def test_the_scale_of_an_unbounded_step_function_does_not_grow_with_the_grid():
    assert compute_marginal(stats.norm(0.3, 1.2).logpdf, 0.3, np.floor, is_discrete=True).scale < 1.3


def test_the_scale_of_an_almost_certain_value_is_a_millionth_of_the_range():
    marginal = compute_marginal(lambda k: -200 * k, 0, discrete_limits=[(0, 3)], is_discrete=True)
    assert marginal.scale == pytest.approx(3e-6)


@pytest.mark.parametrize("dimension", [1, 2])
def test_cdf_uncertainty_covers_a_minimum_between_nodes(dimension):
    def compute_squared_distance(*coordinates):
        return sum(x**2 for x in coordinates)

    marginal = compute_marginal(compute_standard_log_density, np.full(dimension, 0.37), compute_squared_distance)
    probabilities = np.append(np.geomspace(1e-6, 0.1, 11), [0.5, 0.9])
    assert_cdf_covers(marginal, stats.chi2.ppf(probabilities, dimension), probabilities, 0.3)


def test_the_median_of_a_clipped_variable_is_its_point_mass():
    marginal = compute_marginal(stats.norm(-0.4).logpdf, -0.4, lambda x: np.maximum(x, 0))
    assert_covers(marginal.median(1.0), 0, TOLERANCE)


@pytest.mark.parametrize(("threshold", "expected"), [(-1, True), (-20, False)])
def test_nan_counts_only_where_there_is_mass(threshold, expected):
    assert compute_marginal(stats.norm.logpdf, 0, lambda x: np.sqrt(x - threshold)).has_nan == expected


@pytest.mark.parametrize("correlation", [0.5, -0.85, 0.9999])
def test_a_correlated_normal_has_its_marginals(correlation):
    covariance = np.array([[4, 6 * correlation], [6 * correlation, 9]])
    normal = stats.multivariate_normal([1, -2], covariance)
    problem = create_problem(lambda *x: normal.logpdf(np.stack(x, axis=-1)), [1, -2], np.linalg.cholesky(covariance))
    grid = integrate_problem(*problem, lambda x, y: x, lambda x, y: y)
    assert_normalised(grid)
    for element, expected in enumerate([stats.norm(1, 2), stats.norm(-2, 3)]):
        marginal, tolerances = get_marginal(grid, element), compute_cdf_tolerance(TAIL_PROBABILITIES)
        assert_covers(marginal.mean(), expected.mean(), TOLERANCE)
        assert_covers(marginal.sd(), expected.std(), TOLERANCE)
        assert_covers(marginal.median(0.0), expected.mean(), TOLERANCE)
        assert_cdf_covers(marginal, expected.ppf(TAIL_PROBABILITIES), TAIL_PROBABILITIES, tolerances)


def test_a_curved_skewed_density_matches_cubature():
    def compute_log_density(x, y):
        return 2 * x - np.exp(x) - (y - np.sin(x) - x / 2) ** 2 / (1 + special.expit(x))

    def compute_integrands(points):
        x, y = points.T
        return np.exp(compute_log_density(x, y))[:, None] * np.stack([np.ones_like(x), y, y**2], axis=1)

    total, first, second = integrate.cubature(compute_integrands, [-25, -22], [5, 14], rtol=1e-13).estimate
    marginal = compute_marginal(compute_log_density, [0.7, 1], lambda x, y: y)
    assert abs(marginal.grid.log_evidence - np.log(total)) <= marginal.grid.log_evidence_error <= TOLERANCE
    assert_covers(marginal.mean(), first / total, TOLERANCE)
    assert_covers(marginal.sd(), np.sqrt(second / total - (first / total) ** 2), TOLERANCE)


def test_a_jump_and_a_kink_along_the_axes_converge():
    marginal = compute_marginal(lambda x, y: stats.expon.logpdf(x) + stats.laplace.logpdf(y), [0.6, 0.2], np.add)
    assert_normalised(marginal.grid)
    assert_covers(marginal.mean(), 1, TOLERANCE)


def test_an_oblique_jump_ends_early_without_a_false_claim_of_accuracy():
    density, axes = create_problem(
        lambda x, y: np.where(x + y > 0, np.log(2) + compute_standard_log_density(x, y), -np.inf), [0.5, 0.3]
    )
    grid = integrate_problem(density, axes, lambda x, y: x, lambda x, y: y)
    assert density.evaluation_count < 1e6
    assert grid is None or abs(grid.log_evidence) <= grid.log_evidence_error


def test_an_oblique_indicator_leaves_the_other_elements_accurate():
    problem = create_problem(compute_standard_log_density, [0.1, 0.2])
    grid = integrate_problem(*problem, lambda x, y: x, lambda x, y: x - y > 1, is_discrete=[False, True])
    assert_covers(get_marginal(grid, 0).mean(), 0, TOLERANCE)
    assert_covers(get_marginal(grid, 1).mean(), stats.norm.sf(0.5**0.5), 0.1)


def test_a_mixture_over_a_discrete_label_has_both_marginals():
    weights, means = np.array([0.2, 0.5, 0.3]), np.array([-2.0, 0.5, 4])

    def compute_log_density(x, label):
        return np.log(weights[label.astype(int)]) + stats.norm.logpdf(x, means[label.astype(int)])

    problem = create_problem(compute_log_density, [0.5, 1], discrete_limits=[(0, 2)])
    grid = integrate_problem(*problem, lambda x, label: x, lambda x, label: label, is_discrete=[False, True])
    median = optimize.brentq(lambda x: weights @ stats.norm.cdf(x, means) - 0.5, -5, 5, xtol=1e-15)
    assert_covers(get_marginal(grid, 0).median(0.0), median, TOLERANCE)
    assert_covers(get_marginal(grid, 1).mean(), 1.1, TOLERANCE)
    assert_array_equal(grid.find_highest_points()[:, 1], [1, 2, 0])
    assert not grid.is_enumeration


@pytest.mark.parametrize(
    ("distribution", "is_enumeration"),
    [(stats.randint(0, 100_001), True), (stats.nbinom(2, 0.05), False), (stats.zipf(9), False)],
)
def test_a_discrete_distribution_has_its_moments(distribution, is_enumeration):
    limits, median = [distribution.support()], distribution.median()
    marginal = compute_marginal(distribution.logpmf, median, discrete_limits=limits, is_discrete=True)
    assert_covers(marginal.mean(), distribution.mean(), TOLERANCE * distribution.std())
    assert_covers(marginal.sd(), distribution.std(), TOLERANCE * distribution.std())
    assert_covers(marginal.median(0.0), median, TOLERANCE)
    assert marginal.grid.is_enumeration == is_enumeration


def test_a_divergent_discrete_variance_has_infinite_uncertainty():
    marginal = compute_marginal(lambda k: -2.8 * np.log(k), 1, discrete_limits=[(1, np.inf)], is_discrete=True)
    assert marginal.sd().uncertainty == np.inf
    assert_covers(marginal.mean(), special.zeta(1.8) / special.zeta(2.8), 0.1)


@pytest.mark.parametrize(("near", "expected"), [(1.3, 1.3), (0.0, 1), (7.0, 2)])
def test_a_tied_median_is_the_one_nearest_to_the_claim(near, expected):
    marginal = compute_marginal(np.zeros_like, 1, discrete_limits=[(0, 3)], is_discrete=True)
    assert_covers(marginal.median(near), expected, TOLERANCE)


def test_a_median_between_two_separate_modes_has_a_constant_loss():
    marginal = compute_marginal(lambda x: stats.norm.logpdf(np.abs(x), 20), [[-20], [20]])
    assert marginal.is_loss_constant(marginal.median(3.0))


def test_a_unique_median_has_no_constant_loss():
    marginal = compute_marginal(stats.norm.logpdf, 0)
    assert not marginal.is_loss_constant(marginal.median(3.0))


@pytest.mark.parametrize("epsilon", [0.05, 1.5])
def test_the_best_window_of_a_gamma_has_equal_densities_at_its_ends(epsilon):
    marginal, expected = create_log_marginal(stats.gamma(3)), epsilon / np.tanh(epsilon / 2)
    assert_covers(marginal.window_centre(epsilon, 0.0), expected, TOLERANCE)
    assert marginal.estimate_window_centre(epsilon) == pytest.approx(expected, abs=0.3)


def compute_von_mises_marginal(locations, weights, concentration):
    def compute_log_density(x):
        log_density = special.logsumexp(concentration * np.cos(x[:, None] - locations), b=weights, axis=1)
        return np.where(np.abs(x) <= np.pi, log_density, -np.inf)

    return compute_marginal(compute_log_density, np.reshape(locations, (-1, 1)), basis=concentration**-0.5)


@pytest.mark.parametrize(("location", "concentration"), [(3.0, 2), (-3.1, 400), (0.4, 0.5)])
def test_circular_summaries_of_a_von_mises_are_its_location(location, concentration):
    marginal = compute_von_mises_marginal([location, location - 2 * np.pi * np.sign(location)], None, concentration)
    assert_covers(marginal.circular_mean(), location, TOLERANCE * marginal.circular_scale)
    assert_covers(marginal.circular_median(location + 1), location, TOLERANCE * marginal.circular_scale)


def test_circular_scale_does_not_depend_on_the_cut():
    marginal = compute_von_mises_marginal([3.14, 3.14 - 2 * np.pi], None, 400)
    assert marginal.circular_scale == pytest.approx(0.05, rel=0.03)


def test_circular_median_is_the_global_minimum_among_several():
    locations, weights = np.array([-2.0, 0.1, 2.2]), np.array([0.33, 0.32, 0.35])
    angles = np.linspace(-np.pi, np.pi, 4000, endpoint=False)
    masses = np.exp(30 * np.cos(angles[:, None] - locations)) @ weights
    losses = np.fft.ifft(np.fft.fft(masses) * np.fft.fft(np.pi - np.abs(angles))).real
    summary = compute_von_mises_marginal(locations, weights, 30).circular_median(0.1)
    assert summary.value == pytest.approx(angles[losses.argmin()], abs=2e-3)
    assert summary.uncertainty < TOLERANCE


def test_a_uniform_angle_has_no_circular_mean_or_median():
    marginal = compute_marginal(stats.uniform(-np.pi, 2 * np.pi).logpdf, 0.3)
    assert marginal.circular_mean().uncertainty == marginal.circular_median(1.0).uncertainty == np.inf


def test_circular_median_of_a_discrete_angle_crosses_the_cut():
    angles = np.array([-3.0, -2.5, 2.0])
    marginal = compute_marginal(
        np.zeros_like, 0, lambda k: angles[k.astype(int)], discrete_limits=[(0, 2)], is_discrete=True
    )
    assert_covers(marginal.circular_median(-2.5), -3, TOLERANCE)


def test_the_best_disc_of_a_skewed_density_maximises_its_mass():
    def compute_log_density(points):
        return stats.gumbel_r.logpdf(points[:, 0]) + stats.norm.logpdf(points[:, 1], 2)

    def compute_slope(centre):
        def compute_flux(angle):
            return np.cos(angle) * stats.gumbel_r.pdf(centre + np.cos(angle)) * stats.norm.pdf(np.sin(angle))

        return integrate.fixed_quad(compute_flux, 0, np.pi, n=80)[0]

    expected = [optimize.brentq(compute_slope, -1, 1, xtol=1e-15), 2]
    centre, uncertainty = find_best_disc(compute_log_density, 1.0, np.array([[0.0, 1.8]]), np.ones(2), np.zeros(2))
    assert_allclose(centre, expected, rtol=0, atol=uncertainty.min())
    assert uncertainty.max() < TOLERANCE
