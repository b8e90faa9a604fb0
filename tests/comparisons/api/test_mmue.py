"""The centre of the ball with the most probability."""

import numpy as np
import pymc as pm
import pytest
from bayesverify.comparisons import compare
from scipy import optimize, stats

from .examples import build_coupled_model, build_gaussian_model, build_model, compute_verdict, is_decided_by_draws


def compute_gamma_mmue(epsilon):
    """The density of Gamma(5, rate 5) is equal at both ends of the window."""
    return epsilon / np.tanh(5 * epsilon / 4)


@pytest.mark.parametrize("epsilon", [0.01, 0.1, 0.6])
def test_mmue_of_a_scalar_is_checked(poisson_model, epsilon):
    claims = [{"rate": compute_gamma_mmue(epsilon) + error} for error in (0, 5e-6)]
    assert [compute_verdict(poisson_model, mmue=claim, epsilon=epsilon) for claim in claims] == ["agree", "disagree"]


@pytest.mark.parametrize(("centre", "expected"), [(0.3, "agree"), (0, "disagree"), (0.30001, "disagree")])
def test_best_window_of_a_decreasing_density_starts_at_the_boundary(centre, expected):
    assert compute_verdict(build_model(lambda: pm.Exponential("x", 1)), mmue={"x": centre}, epsilon=0.3) == expected


@pytest.mark.parametrize(("centre", "expected"), [(2.4, "agree"), (2.6, "agree"), (0, "disagree"), (2.3, "disagree")])
def test_any_window_that_covers_the_best_discrete_values_agrees(centre, expected):
    model = build_model(lambda: pm.Categorical("x", [0.35, 0.05, 0.3, 0.3]))
    assert compute_verdict(model, mmue={"x": centre}, epsilon=0.6) == expected


def test_mmue_of_a_gaussian_is_its_mean():
    verdicts = [compute_verdict(build_gaussian_model(), mmue={"x": [1, 2, last]}, epsilon=1) for last in (3, 3.00001)]
    assert verdicts == ["agree", "disagree"]


def test_ball_of_two_variables_is_a_disc():
    model = build_model(lambda: (pm.Gumbel("x", 0, 1), pm.Normal("y")))
    angles = np.linspace(0, 2 * np.pi, 400, endpoint=False)

    def compute_mass_derivative(centre):
        return np.cos(angles) @ (stats.gumbel_r.pdf(centre + np.cos(angles)) * stats.norm.pdf(np.sin(angles)))

    claims = [{"x": optimize.brentq(compute_mass_derivative, -1, 1) + error, "y": 0} for error in (0, 2e-5)]
    assert [compute_verdict(model, mmue=claim, epsilon=1) for claim in claims] == ["agree", "disagree"]


@pytest.mark.parametrize(("error", "expected"), [(0, "agree"), (0.15, "disagree")])
def test_mmue_is_checked_by_sampling(error, expected):
    result = compare(build_coupled_model(), mmue={"rate": compute_gamma_mmue(0.4) + error}, epsilon=0.4)
    assert result.verdict == expected and is_decided_by_draws(result)
