"""The adapter to nutpie, on densities that are written in NumPy."""

import numpy as np
import pytest
from bayesverify.comparisons.backend.nuts import run_nuts
from bayesverify.comparisons.core.reasons import ReasonCode
from bayesverify.comparisons.core.sampler import NutsOptions, SamplerError
from numpy.testing import assert_allclose, assert_array_equal

OPTIONS = NutsOptions(
    centre=np.zeros(2),
    basis=np.ones(2),
    starts=np.array([[0.5, -0.5], [-1.0, 1.0]]),
    seeds=[1, 2],
    draws=100,
    tune=100,
    target_accept=0.8,
    max_tree_depth=8,
    max_evaluations=np.inf,
)


def evaluate_standard_normal(u):
    return -u @ u / 2, -u


@pytest.mark.parametrize("basis", [np.array([2.0, 0.01]), np.array([[2.0, 0], [-3, 0.5]])], ids=["diagonal", "dense"])
def test_draws_have_the_mean_and_covariance_of_the_centre_and_basis(basis):
    centre = np.array([100.0, -7])
    chains = run_nuts(evaluate_standard_normal, OPTIONS._replace(centre=centre, basis=basis, draws=3000))
    whitened = np.linalg.solve(np.diag(basis) if basis.ndim == 1 else basis, (chains.points - centre).reshape(-1, 2).T)
    assert_allclose(whitened.mean(axis=1), 0, atol=0.08)
    assert_allclose(np.cov(whitened), np.eye(2), atol=0.12)
    assert chains.points.shape == (2, 3000, 2) and not chains.diverging.any()


def test_each_chain_depends_on_its_own_seed():
    first, second = (run_nuts(evaluate_standard_normal, OPTIONS._replace(seeds=[1, seed])).points for seed in (2, 3))
    assert_array_equal(first[0], second[0])
    assert not np.array_equal(first[1], second[1])


def test_support_boundary_causes_divergences_and_is_not_crossed():
    chains = run_nuts(lambda u: (-u @ u / 2 if u[0] < 0.6 else -np.inf, -u), OPTIONS)
    assert chains.diverging.any() and chains.points[..., 0].max() < 0.6


def test_evaluation_limit_raises_sampler_error_without_further_evaluations():
    points = []

    def evaluate(u):
        points.append(u)
        return evaluate_standard_normal(u)

    with pytest.raises(SamplerError) as error:
        run_nuts(evaluate, OPTIONS._replace(max_evaluations=300))
    assert error.value.reason.code is ReasonCode.WORK_LIMIT and len(points) == 300


def test_exception_in_the_density_raises_sampler_error():
    with pytest.raises(SamplerError) as error:
        run_nuts(lambda u: 1 / 0, OPTIONS)
    assert error.value.reason.code is ReasonCode.SAMPLER_ERROR
