"""The mode search on densities whose maxima are known."""

import numpy as np
import pytest
from bayesverify.comparisons.modes.search import extrapolate_points, find_modes_from_points
from hypothesis import given
from hypothesis import strategies as st

from ..numpy_density import NumpyDensity, absolute, search_density

DATA = np.random.default_rng(0)
DESIGN = DATA.standard_normal((30, 4))
RESPONSE = DESIGN @ [1, -2, 0, 0.5] + DATA.standard_t(3, 30)
GROUP_MEANS = np.array([-4.0, 3, 0.5, 6, -2, 1])


def log_normal(x, mean=0.0, sd=1.0):
    return np.sum(-(((x - mean) / sd) ** 2) / 2 - np.log(sd + 0 * x), axis=-1)


def log_mixture(*terms):
    largest = np.max(np.real(terms), axis=0)
    return largest + np.log(np.exp(terms - largest).sum(axis=0))


def log_hierarchy(x):
    scale, effects = x[..., :1], x[..., 1:]
    return log_normal(scale, sd=5.0) + log_normal(effects, sd=scale) + log_normal(effects, GROUP_MEANS)


UNIMODAL = {
    "student-t regression": NumpyDensity(lambda b: -2.5 * np.log1p((RESPONSE - b @ DESIGN.T) ** 2 / 4).sum(-1), 4),
    "laplace regression": NumpyDensity(lambda b: -absolute(RESPONSE - b @ DESIGN.T).sum(-1), 4),
    "hierarchy": NumpyDensity(log_hierarchy, 7, positive=[0]),
    "curved ridge": NumpyDensity(lambda x: -(x[..., 0] ** 2) / 2 - 50 * (x[..., 1] - x[..., 0] ** 2) ** 2, 2),
    "truncated": NumpyDensity(lambda x: log_normal(x, -1.0), 3, support=lambda x: (x > 0).all(-1)),
    "ordered": NumpyDensity(
        lambda x: log_normal(x, np.array([2, 0, -1])), 3, support=lambda x: (np.diff(x) > 0).all(-1)
    ),
    "excluded disc": NumpyDensity(lambda x: log_normal(x, 0.4), 2, support=lambda x: (x**2).sum(-1) > 1),
    "excluded orthant": NumpyDensity(lambda x: log_normal(x, -0.5), 3, support=lambda x: (x < 0).any(-1)),
    "constant": NumpyDensity(lambda x: 0 * x[..., 0], 2, support=lambda x: (np.abs(x) < 2).all(-1)),
    "discrete tie": NumpyDensity(lambda k: log_normal(k, 3.5), 3, discrete_limits=[(0, 9)] * 3),
}


@pytest.mark.parametrize("name", UNIMODAL)
def test_search_of_unimodal_density_saturates(name):
    for seed in range(2):
        result = search_density(UNIMODAL[name], seed)
        assert result.is_saturated
        assert result.start_count >= 16


@given(seed=st.integers(0, 10**6), size=st.integers(2, 5))
def test_proved_unimodal_gaussian_gives_mean_and_covariance(seed, size):
    rng = np.random.default_rng(seed)
    scales = 10.0 ** rng.uniform(-4, 4, size)
    root = scales[:, None] * (np.eye(size) + np.tril(rng.standard_normal((size, size)), -1))
    mean, inverse = 10 * scales * rng.standard_normal(size), np.linalg.inv(root)
    with np.errstate(all="ignore"):
        density = NumpyDensity(lambda x: log_normal((x - mean) @ inverse.T), size)
        (mode,) = search_density(density, seed, is_unimodal=True).modes
    whitened = inverse @ mode.basis
    np.testing.assert_allclose(inverse @ (mode.point - mean), 0, atol=1e-3)
    np.testing.assert_allclose(whitened @ whitened.T, np.eye(size), atol=1e-3)


@pytest.mark.parametrize("size", [1, 3])
def test_mixture_modes_are_ordered_by_mass(size):
    def log_density(x):
        return log_mixture(np.log(0.3) + log_normal(x, 3.0, 0.4), np.log(0.7) + log_normal(x, -3.0))

    result = search_density(NumpyDensity(log_density, size))
    heavy, light = result.modes
    assert result.is_saturated
    np.testing.assert_allclose([heavy.point, light.point], np.outer([-3, 3], np.ones(size)), atol=0.2)
    assert heavy.log_mass - light.log_mass == pytest.approx(np.log(7 / 3), abs=0.2)
    assert min(heavy.hit_count, light.hit_count) > 2


def test_several_maxima_increase_start_count():
    bimodal = NumpyDensity(lambda x: log_mixture(log_normal(x, 3.0), log_normal(x, -3.0)), 2)
    assert search_density(bimodal).start_count > 2 * search_density(NumpyDensity(log_normal, 2)).start_count


def test_maxima_on_both_sides_of_excluded_slab_are_distinct():
    density = NumpyDensity(lambda x: log_normal(x, 0.02), 2, support=lambda x: np.abs(x[..., 0]) > 0.1)
    points = sorted(mode.point.tolist() for mode in search_density(density).modes)
    np.testing.assert_allclose(points, [[-0.1, 0.02], [0.1, 0.02]], atol=0.05)  # the accuracy of a search, in widths


@pytest.mark.parametrize("size", [1, 2])
def test_search_with_many_maxima_does_not_saturate(size):
    density = NumpyDensity(lambda x: log_normal(x) + 3 * np.cos(200 * x).sum(-1), size)
    assert not search_density(density, spread=1.0).is_saturated


def test_search_of_markov_chain_with_many_local_optima_does_not_saturate():
    observed = np.random.default_rng(1).standard_normal(40)

    def log_density(states):
        return log_normal(2 * states - 1, observed) - 3.5 * (np.diff(states) ** 2).sum(-1)

    assert not search_density(NumpyDensity(log_density, 40, discrete_limits=[(0, 1)] * 40)).is_saturated


def test_work_limit_is_reported_as_too_few_starts():
    result = search_density(NumpyDensity(log_normal, 3, operation_count=10**6))
    assert result.start_count < 16
    assert not result.is_saturated
    np.testing.assert_allclose(result.modes[0].point, 0, atol=1e-6)


@pytest.mark.parametrize("spike_sds", [[1e-6], [1e-6, 1e-6, 1e-6], [1e-6, 1, 1]])
def test_narrow_peak_is_found_from_a_point_on_it(spike_sds):
    sds = np.array(spike_sds)
    centre = np.full(len(sds), 0.731)
    density = NumpyDensity(lambda x: log_mixture(log_normal(x), np.log(3) + log_normal(x, centre, sds)), len(sds))
    known = search_density(density, is_unimodal=True)
    spike, slab = find_modes_from_points(density, known, (centre + sds / 2)[None]).modes
    assert slab.point is known.modes[0].point
    np.testing.assert_allclose((spike.point - centre) / sds, 0, atol=0.5)
    assert spike.log_mass - slab.log_mass == pytest.approx(np.log(3), abs=0.3)


@pytest.mark.parametrize("size", [1, 2])
def test_points_that_lead_to_known_mode_add_hits(size):
    density = NumpyDensity(log_normal, size)
    known = search_density(density)
    (mode,) = find_modes_from_points(density, known, np.outer([2, -3, np.nan], np.ones(size))).modes
    assert mode.hit_count == known.modes[0].hit_count + 2


def test_extrapolation_of_true_mean_leads_to_distant_mode():
    density = NumpyDensity(lambda x: log_mixture(log_normal(x), np.log(1e-3) + log_normal(x, 3000.0)), 3)
    known = search_density(density, is_unimodal=True)
    points = extrapolate_points(density, known, np.full((1, 3), 3.0))
    np.testing.assert_allclose(find_modes_from_points(density, known, points).modes[1].point, 3000)
