"""Infinite masses and moments, on densities whose tails are known in closed form."""

import numpy as np
import pytest
from bayesverify.comparisons.modes.integrability import has_infinite_mass, has_infinite_moment
from bayesverify.comparisons.modes.mode import Mode

from ..numpy_density import NumpyDensity, search_density


def create_funnel(log_prior, centre=7.3, observed=(1.0,)):
    """u is the logarithm of the scale of the effects around `centre`, which are observed with unit noise."""

    def log_density(x):
        u, effects = x[..., :1], x[..., 1:] - centre
        return log_prior(x[..., 0]) - np.sum(u + (effects / np.exp(u)) ** 2 / 2 + (effects - observed) ** 2 / 2, -1)

    return NumpyDensity(log_density, 1 + len(observed))


def create_ridge(predict, size=2, prior_sd=np.inf, **options):
    def log_density(x):
        return -50 * (predict(*np.moveaxis(x, -1, 0)) - 2) ** 2 - np.sum((x * (1 / prior_sd)) ** 2, axis=-1) / 2

    return NumpyDensity(log_density, size, **options)


def log_uniform_likelihood(x):
    return -6 * np.log(x[..., 1] - x[..., 0])


def log_student(x, degrees):
    return -(degrees + x.shape[-1]) / 2 * np.log1p(np.sum(x**2, axis=-1) / degrees)


def log_cauchy_mixture(x):
    return np.log(0.999 * np.exp(-np.sum(x**2, axis=-1) / 2) + 0.001 * np.exp(log_student(x, 1)))


IMPROPER = {
    "constant": NumpyDensity(lambda x: 0 * x[..., 0], 1),
    "increasing": NumpyDensity(lambda x: x[..., 0], 1),
    "1 / x": NumpyDensity(lambda x: -np.log(x[..., 0]) - x[..., 0], 1, positive=[0]),
    "1 / r^3 in three dimensions": NumpyDensity(lambda x: -1.5 * np.log1p(np.sum(x**2, axis=-1)), 3),
    "a + b": create_ridge(lambda a, b: a + 0.7 * b),
    "a b": create_ridge(lambda a, b: a * b),
    "a b, positive": create_ridge(lambda a, b: a * b, positive=[0, 1]),
    "a / b": create_ridge(lambda a, b: a / b),
    "a + b^2": create_ridge(lambda a, b: a + b**2),
    "a + sin b": create_ridge(lambda a, b: a + np.sin(b)),
    "a b c": create_ridge(lambda a, b, c: a * b * c, 3),
    "constant funnel": create_funnel(lambda u: 0 * u),
    "constant funnel at zero": create_funnel(lambda u: 0 * u, 0.0, (9.0, -4.0, 1.0)),
    "growing funnel": create_funnel(lambda u: -0.5 * u),
}
PROPER = {
    "very wide": NumpyDensity(lambda x: -np.sum((x / 1e45) ** 2, axis=-1), 2),
    "gamma(0.001)": NumpyDensity(lambda x: -0.999 * np.log(x[..., 0]) - x[..., 0], 1, positive=[0]),
    "cauchy": NumpyDensity(lambda x: log_student(x, 1), 3),
    "vertex": NumpyDensity(log_uniform_likelihood, 2, support=lambda x: (x[..., 0] < -1) & (x[..., 1] > 1)),
    "a + b, wide prior": create_ridge(lambda a, b: a + 0.7 * b, prior_sd=1e8),
    "a b, wide prior": create_ridge(lambda a, b: a * b, prior_sd=1e10),
    "a + b^2, wide prior": create_ridge(lambda a, b: a + b**2, prior_sd=1e6),
    "a b, bounded": create_ridge(lambda a, b: a * b, support=lambda x: (np.abs(x) < 1e6).all(-1)),
    "circle": create_ridge(lambda a, b: a**2 + b**2),
    "funnel": create_funnel(lambda u: u - np.exp(u)),
    "funnel at zero": create_funnel(lambda u: u - np.exp(u), 0.0, (0.0, 0.0, 0.0)),
    "gamma(0.001) funnel": create_funnel(lambda u: 0.001 * (u - np.exp(u))),
}


@pytest.mark.parametrize("name", IMPROPER)
def test_improper_density_has_infinite_mass(name):
    for seed in range(3):
        assert has_infinite_mass(IMPROPER[name], search_density(IMPROPER[name], seed, is_unimodal=True).modes[0])


@pytest.mark.parametrize("name", PROPER)
def test_proper_density_has_finite_mass(name):
    for seed in range(3):
        assert not has_infinite_mass(PROPER[name], search_density(PROPER[name], seed, is_unimodal=True).modes[0])


@pytest.mark.parametrize("log_scale", [0, -7, -15, -20, -27.5, -30])
@pytest.mark.parametrize(("offset", "width"), [(0, 1), (1.5, 1), (0, 0.01)])
def test_constant_funnel_is_recognised_from_any_point_in_it(log_scale, offset, width):
    """The mass per decade is constant, so rounding error decides at which scale the search ends."""
    density, scale = IMPROPER["constant funnel"], np.exp(log_scale)
    point = np.array([log_scale, 7.3 + offset * scale])
    assert has_infinite_mass(density, Mode(point, density.log_density(point).item(), np.diag([2, width * scale])))


def test_scale_of_funnel_is_found_among_many_coordinates():
    funnel = create_funnel(lambda u: 0 * u, observed=np.linspace(-6, 6, 12))
    density = NumpyDensity(lambda x: funnel.function(x[..., ::-1]), 13)
    assert has_infinite_mass(density, search_density(density, spread=1.0, is_unimodal=True).modes[0])


@pytest.mark.parametrize("sd", [1e-2, 1e-4])
def test_small_scale_at_large_offset_has_finite_mass(sd):
    observed = 1e9 + sd * np.array([-1, 0.3, 1.2, -0.5])
    density = NumpyDensity(
        lambda x: -np.sum(x[..., :1] + (observed - x[..., 1:]) ** 2 / np.exp(2 * x[..., :1]) / 2, -1), 2
    )
    result = search_density(density, centre=[np.log(sd), 1e9], spread=np.array([1, sd]), is_unimodal=True)
    assert not has_infinite_mass(density, result.modes[0])


def create_positive(log_density):
    return NumpyDensity(lambda x: log_density(x[..., 0]), 1, positive=[0])


def identity(x):
    return x


@pytest.mark.parametrize(
    ("density", "function", "order", "expected"),
    [
        (NumpyDensity(log_cauchy_mixture, 3), identity, 1, [True] * 3),
        (NumpyDensity(lambda x: log_cauchy_mixture(x[..., :2]) - x[..., 2] ** 2, 3), identity, 1, [True, True, False]),
        (NumpyDensity(lambda x: log_student(x, 2), 1), identity, 2, [True]),
        (NumpyDensity(lambda x: log_student(x, 2), 4), identity, 2, [True] * 4),
        (NumpyDensity(lambda x: log_student(x, 1.5), 1), identity, 1, [False]),
        (NumpyDensity(lambda x: log_student(x, 1.5), 4), identity, 1, [False] * 4),
        (NumpyDensity(lambda x: log_student(x, 30), 1), np.exp, 1, [True]),
        (NumpyDensity(lambda x: -((x[..., 0] / 20) ** 2) / 2, 1), np.exp, 1, [False]),
        (NumpyDensity(lambda x: -x[..., 0] / 1e3, 1, support=lambda x: abs(x[..., 0]) < 600), np.exp, 1, [False]),
        (create_positive(lambda x: -2 * np.log(x) - 1 / x), identity, 1, [True]),
        (create_positive(lambda x: -2.1 * np.log(x) - 1 / x), identity, 1, [False]),
        (create_positive(lambda x: -np.log(x) - np.log(x) ** 2 / 800), identity, 2, [False]),
        (create_positive(lambda x: -0.999 * np.log(x) - x), identity, 2, [False]),
        (create_positive(lambda x: -5000 * (x - 1) ** 2), np.reciprocal, 1, [True]),
        (create_positive(lambda x: 0.1 * np.log(x) - x), np.reciprocal, 1, [False]),
        (create_positive(lambda x: -x), lambda x: 1 / ((2 + x) - 2), 1, [True]),
        (create_positive(lambda x: -x / 2), np.exp, 1, [True]),
        (create_positive(lambda x: -2 * x), np.exp, 1, [False]),
    ],
)
def test_infinite_moments_match_theory(density, function, order, expected):
    mode = search_density(density, spread=1.0, is_unimodal=True).modes[0]
    is_infinite = has_infinite_moment(density, mode, lambda points: function(density.constrain(points)), order)
    assert is_infinite.tolist() == expected
