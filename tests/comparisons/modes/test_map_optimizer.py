"""MAP refinement against maxima that are known in closed form."""

import numpy as np
import pytest
from bayesverify.comparisons.modes.boundary import solve_quadratic_program
from bayesverify.comparisons.modes.map_optimizer import MapOptimizer, approach_point
from hypothesis import given
from hypothesis import strategies as st

from ..numpy_density import NumpyDensity, absolute, search_density


def create_gaussian(mean, support):
    return NumpyDensity(lambda x: -np.sum((x - mean) ** 2, axis=-1) / 2, len(mean), support=support)


def find_best_optimum(density, seed=0):
    search = search_density(density, seed, spread=1.5, is_unimodal=True)
    return max(MapOptimizer(density, search).find_optima(np.random.default_rng(seed)), key=lambda o: o.log_density)


CONSTRAINED = {
    "uniform bounds": (
        NumpyDensity(
            lambda x: -6 * np.log(x[..., 1] - x[..., 0]), 2, support=lambda x: (x * [-1, 1] > [1, 0.8]).all(-1)
        ),
        [-1, 0.8],
    ),
    "orthant": (create_gaussian([-1, 2, -0.5, -3], lambda x: (x > 0).all(-1)), [0, 2, 0, 0]),
    "half-plane": (create_gaussian([1, 2], lambda x: x.sum(-1) < 1), [0, 1]),
    "isotonic": (create_gaussian([1, 3, 2, -2], lambda x: (np.diff(x) > 0).all(-1)), [1, 1, 1, 1]),
    "oblique vertex": (create_gaussian([0.2, 3], lambda x: x[..., 1] + 3 * np.abs(x[..., 0]) < 1), [0, 1]),
    "linear objective": (
        NumpyDensity(lambda x: x @ [1, 2], 2, support=lambda x: (x > -1).all(-1) & (x.sum(-1) < 1)),
        [-1, 2],
    ),
    "ball": (create_gaussian([2, 4, 4], lambda x: (x**2).sum(-1) < 2.25), [0.5, 1, 1]),
    "excluded disc": (create_gaussian([0.3, 0.4], lambda x: (x**2).sum(-1) > 1), [0.6, 0.8]),
    "half-disc": (create_gaussian([3, -2], lambda x: ((x**2).sum(-1) < 1) & (x[..., 1] > 0)), [1, 0]),
    "finite penalty": (
        NumpyDensity(lambda x: np.where(x.real.sum(-1) < 1, 0, -1e9) - np.sum((x - [1, 2]) ** 2, axis=-1) / 2, 2),
        [0, 1],
    ),
    "transformed": (
        NumpyDensity(lambda x: np.log(x) @ [2, 6], 2, support=lambda x: x.sum(-1) < 1, positive=[0, 1]),
        [0.25, 0.75],
    ),
}


@pytest.mark.parametrize("name", CONSTRAINED)
def test_maximum_on_support_boundary_converges(name):
    density, expected = CONSTRAINED[name]
    for seed in range(2):
        optimum = find_best_optimum(density, seed)
        np.testing.assert_allclose(optimum.constrained, expected, atol=1e-7)
        assert optimum.is_isolated
        assert np.abs(optimum.step).max() < 1e-7


def test_constant_face_is_not_isolated():
    optimum = find_best_optimum(NumpyDensity(lambda x: x.sum(-1), 2, support=lambda x: np.abs(x).sum(-1) < 1))
    assert optimum.log_density == pytest.approx(1)
    assert not optimum.is_isolated


def test_lasso_maximum_is_soft_threshold():
    observed = np.array([3, 0.4, -2])
    density = NumpyDensity(lambda x: -np.sum((x - observed) ** 2 / 2 + absolute(x), axis=-1), 3)
    np.testing.assert_allclose(find_best_optimum(density).constrained, [2, 0, -1], atol=1e-8)


def test_maximum_excludes_jacobian():
    density = NumpyDensity(lambda x: np.sum([3, 5] * np.log(x) - 2 * x, axis=-1), 2, positive=[0, 1])
    np.testing.assert_allclose(find_best_optimum(density).constrained, [1.5, 2.5], rtol=1e-9)


@pytest.mark.parametrize(("shape", "expected"), [(0.5, np.inf), (1, 0)])
def test_limit_of_gamma_density_at_zero(shape, expected):
    density = NumpyDensity(lambda x: (shape - 1) * np.log(x[..., 0]) - x[..., 0], 1, positive=[0])
    assert approach_point(density, np.zeros(1), np.ones(1))[0] == pytest.approx(expected, abs=1e-9)


@given(seed=st.integers(0, 10**6), size=st.integers(2, 5), constraint_count=st.integers(1, 8))
def test_quadratic_program_satisfies_optimality_conditions(seed, size, constraint_count):
    rng = np.random.default_rng(seed)
    gradient, root = 3 * rng.standard_normal(size), np.eye(size) + np.tril(rng.standard_normal((size, size)), -1)
    normals, slacks = rng.standard_normal((constraint_count, size)), rng.random(constraint_count)
    step, is_active = solve_quadratic_program(gradient, root, normals, slacks)
    residual = gradient - np.linalg.solve(root @ root.T, step)
    multipliers = np.linalg.lstsq(normals[is_active].T, residual)[0]
    assert np.all(normals @ step < slacks + 1e-9) and np.all(multipliers > -1e-9)
    np.testing.assert_allclose(normals[is_active] @ step, slacks[is_active], atol=1e-9)
    np.testing.assert_allclose(multipliers @ normals[is_active], residual, atol=1e-8)
