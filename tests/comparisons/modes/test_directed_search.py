"""Start points at roots and oscillations whose positions are known."""

import numpy as np
import pytest
from bayesverify.comparisons.modes.directed_search import find_feature_points, find_roots, scan_oscillations
from bayesverify.comparisons.modes.mode import Mode, ModeSearchResult
from numpy.testing import assert_allclose

from ..numpy_density import NumpyDensity

ORIGIN = Mode(np.zeros(3), 0.0, np.eye(3))
SPIKE = np.array([2.0, -1.0, 0.5])
TIMES = np.arange(200)


def create_search(*modes, starts=None):
    return ModeSearchResult(modes, starts, noise=1e-15, start_count=32, is_saturated=True)


def compute_spike_offsets(points):
    return [points - SPIKE]


def create_spike_density(rise):
    return NumpyDensity(
        lambda x: -np.sum(x**2, axis=-1) / 2 + rise * np.exp(-1e8 * np.sum((x - SPIKE) ** 2, axis=-1)), 3
    )


def test_root_of_an_affine_function_is_nearest_in_the_metric_of_the_mode():
    basis, normal = np.array([[2.0, 0, 0], [1, 1, 0], [0, -1, 0.1]]), np.array([1.0, 2, -1])
    roots = find_roots(lambda points: [points @ normal - 4], Mode(np.zeros(3), 0.0, basis), 100)
    direction = basis @ basis.T @ normal
    assert_allclose(roots, [4 * direction / (normal @ direction)], atol=1e-9)


def test_root_of_a_nonlinear_function_converges():
    assert_allclose(find_roots(lambda x: [np.exp(x[:, 0]) - 2], ORIGIN, 100), [[np.log(2), 0, 0]], atol=1e-9)


def test_each_row_of_a_matrix_of_functions_has_a_common_root():
    centres = np.array([SPIKE, -2 * SPIKE])
    roots = find_roots(lambda points: [points[:, None] - centres], ORIGIN, 100)
    assert np.linalg.norm(roots[:, None] - centres, axis=-1).min(axis=0).max() < 1e-9


@pytest.mark.parametrize("functions", [lambda points: [], lambda points: [np.ones(len(points))]])
def test_absent_or_constant_functions_have_no_roots(functions):
    assert find_roots(functions, ORIGIN, 100).shape == (0, 3)


def test_spike_is_a_feature_point():
    points = find_feature_points(create_spike_density(20), compute_spike_offsets, create_search(ORIGIN), ORIGIN)
    assert_allclose(points, [SPIKE], atol=1e-6)


def test_root_without_a_local_maximum_is_no_feature_point():
    assert not len(find_feature_points(create_spike_density(0), compute_spike_offsets, create_search(ORIGIN), ORIGIN))


def test_known_mode_is_no_feature_point():
    density = create_spike_density(20)
    search = create_search(ORIGIN, Mode(SPIKE, density.log_density(SPIKE).item(), 1e-5 * np.eye(3)))
    assert not len(find_feature_points(density, compute_spike_offsets, search, ORIGIN))


def test_feature_point_lies_on_the_higher_side_of_a_jump():
    density = NumpyDensity(lambda x: -np.sum(x**2, axis=-1) / 2 + 9 * (x[..., 0] > 3), 3)
    (point,) = find_feature_points(density, lambda x: [x[:, 0] - 3], create_search(ORIGIN), ORIGIN)
    assert 3 < point[0] < 3 + 1e-5


def scan_tone(frequency, times=TIMES, operation_count=100):
    def compute_log_density(x):
        return -np.sum((np.cos(x * times) - np.cos(frequency * times)) ** 2, axis=-1)

    density = NumpyDensity(compute_log_density, 1, operation_count=operation_count)
    search = create_search(Mode(np.ones(1), 0.0, 1e-3 * np.eye(1)), starts=np.linspace(0.5, 2.5, 32)[:, None])
    return density, scan_oscillations(density, lambda points: [points * times], search)


@pytest.mark.parametrize("frequency", [0.3, 1.2345, 2.7])
def test_scan_reaches_the_main_lobe_of_a_tone(frequency):
    density, peaks = scan_tone(frequency)
    assert abs(peaks[density.log_density(peaks).argmax(), 0] - frequency) < 1 / len(TIMES)


def test_coordinate_with_few_cycles_is_not_scanned():
    assert scan_tone(1.0, times=np.arange(3))[1].shape == (0, 1)


def test_scan_that_exceeds_the_work_limit_gives_none():
    assert scan_tone(1.0, operation_count=10**9)[1] is None
