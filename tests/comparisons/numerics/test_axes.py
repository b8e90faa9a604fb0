import numpy as np
import pytest
from bayesverify.comparisons.numerics import chebyshev
from bayesverify.comparisons.numerics.axes import ContinuousAxis, create_axes
from numpy.testing import assert_allclose, assert_array_equal

POSITIONS = np.linspace(-1, 1, 4001)[1:-1, None]


def create_discrete_axes(upper_limits, operation_count=10):
    centres = np.full((1, len(upper_limits)), 3.0)
    limits = np.array([np.zeros(len(upper_limits)), upper_limits])
    return create_axes(centres, np.zeros((1, 0, 0)), centres, limits, np.zeros(0, dtype=bool), operation_count)


@pytest.mark.parametrize("power", [0, 0.25, 0.5, 1])
def test_panel_error_covers_a_one_sided_singularity_at_any_position(power):
    values = np.where(chebyshev.NODES > POSITIONS, np.abs(chebyshev.NODES - POSITIONS) ** power, 0)
    integrals = (1 - POSITIONS[:, 0]) ** (power + 1) / (power + 1)
    assert np.all(np.abs(values @ chebyshev.WEIGHTS - integrals) <= chebyshev.estimate_panel_errors(values))


@pytest.mark.parametrize("power", [0.1, 0.5, 1])
def test_panel_error_covers_a_cusp_at_any_position(power):
    values = np.abs(chebyshev.NODES - POSITIONS) ** power
    integrals = ((1 - POSITIONS[:, 0]) ** (power + 1) + (1 + POSITIONS[:, 0]) ** (power + 1)) / (power + 1)
    assert np.all(np.abs(values @ chebyshev.WEIGHTS - integrals) <= chebyshev.estimate_panel_errors(values))


def test_weights_integrate_a_polynomial_over_an_axis_with_added_edges():
    axis = ContinuousAxis(2.0, 0.5, np.array([-1.0, 1.0]), False).with_edges(np.array([0.3, 0.3 + 1e-13, -1.0]))
    lower, upper = axis.to_values(np.array([-1.0, 1.0]))
    assert_allclose((axis.weights * axis.jacobian) @ axis.values**2, (upper**3 - lower**3) / 3, rtol=1e-13)


def test_added_edges_are_sorted_and_distinct():
    axis = ContinuousAxis(0.0, 1.0, np.array([-1.0, 1.0]), False).with_edges(np.array([1.0, 4.0, 0.5]))
    assert_array_equal(axis.edges, [-1, 0.5, 1, 4])


def test_the_shear_follows_the_regression_line_and_leaves_its_argument_unchanged():
    basis = np.linalg.cholesky([[1, 2.97], [2.97, 9]])
    centres, limits = np.array([[1.0, 5.0]]), np.array([[-np.inf] * 2, [np.inf] * 2])
    axes = create_axes(centres, basis[None], centres, limits, np.zeros(2, dtype=bool), 10)
    coordinates = np.array([[3.0, 5.0]])
    assert_allclose(axes.to_points(coordinates), [[3, 5 + 2 * 2.97]])
    assert_array_equal(coordinates, [[3, 5]])


def test_a_discrete_axis_covers_a_large_finite_support():
    axes = create_discrete_axes([100_000])
    assert axes.axes[0].is_complete
    assert axes.point_count == 100_001


@pytest.mark.parametrize(("upper_limit", "operation_count"), [(np.inf, 10), (1e15, 10), (100_000, 1e7)])
def test_a_support_beyond_the_limits_is_covered_around_its_mode(upper_limit, operation_count):
    (axis,) = create_discrete_axes([upper_limit], operation_count).axes
    assert not axis.is_complete
    assert axis.low < 3 < axis.high < 100


def test_the_smaller_supports_are_completed_first():
    assert [axis.is_complete for axis in create_discrete_axes([1e6, 100]).axes] == [False, True]
