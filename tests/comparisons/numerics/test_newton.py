"""Newton's method against closed-form derivatives and maxima."""

import numpy as np
from bayesverify.comparisons.numerics.newton import (
    compute_inverse_root,
    estimate_derivatives,
    maximize_batch,
    refine_newton,
    shift_points,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from ..numpy_density import NumpyDensity

ROSENBROCK = NumpyDensity(lambda x: -100 * (x[..., 1] - x[..., 0] ** 2) ** 2 - (1 - x[..., 0]) ** 2, 2)


def test_shift_leaves_discrete_coordinates_unchanged():
    assert shift_points(np.array([1.0, 2, 7]), np.eye(2)).tolist() == [[2, 2, 7], [1, 3, 7]]


def test_derivatives_are_in_units_of_basis():
    point, basis = np.array([-0.7, 1.3]), np.array([[0.1, 0], [0.3, 0.05]])
    model = estimate_derivatives(ROSENBROCK, point[None], basis[None], 1e-4)
    np.testing.assert_allclose(model.gradient[0], -optimize.rosen_der(point) @ basis)
    np.testing.assert_allclose(model.negative_hessian[0], basis.T @ optimize.rosen_hess(point) @ basis, rtol=1e-7)


def test_hessian_at_support_boundary_is_one_sided():
    density = NumpyDensity(lambda x: -1.5 * x[..., 0] ** 2, 1, support=lambda x: x[..., 0] >= 1)
    model = estimate_derivatives(density, np.ones((1, 1)), np.ones((1, 1, 1)), 1e-3)
    np.testing.assert_allclose(model.negative_hessian, 3)


@given(seed=st.integers(0, 10**6), size=st.integers(1, 6))
def test_inverse_root_whitens_badly_scaled_matrix(seed, size):
    rng = np.random.default_rng(seed)
    factor = 10.0 ** rng.uniform(-8, 8, (size, 1)) * rng.standard_normal((size, size + 3))
    (root,) = compute_inverse_root((factor @ factor.T)[None], 1e-12)
    np.testing.assert_allclose(root.T @ factor @ factor.T @ root, np.eye(size), atol=1e-9)


def test_batch_reaches_maximum_from_every_start():
    starts = 2 * np.random.default_rng(0).standard_normal((12, 2))
    _, log_densities, _ = maximize_batch(ROSENBROCK, starts, np.eye(2))
    np.testing.assert_allclose(log_densities, 0, atol=1e-2)


def test_batch_ascends_only_within_span_of_basis():
    points, _, bases = maximize_batch(ROSENBROCK, np.array([[3.0, 0]]), np.array([[0.0], [1]]))
    np.testing.assert_allclose(points, [[3, 9]])
    np.testing.assert_allclose(np.abs(bases), [[[0], [200**-0.5]]])


def test_refinement_reaches_floating_point_precision():
    result = refine_newton(ROSENBROCK, np.array([0.8, 0.5]), 0.1 * np.eye(2), 1e-15, jacobian=True)
    np.testing.assert_allclose(result.point, 1, rtol=1e-11)
