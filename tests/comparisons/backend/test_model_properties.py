"""What a compiled model reports about its variables and numbers."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from bayesverify.comparisons.backend.model import CompiledModel
from bayesverify.comparisons.backend.precision import is_single_precision
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

INPUTS = np.linspace(0, 1, 4)[:, None]
KERNEL = np.exp(-((INPUTS - INPUTS.T) ** 2) / 2)
DATA = np.array([0.3, -0.1, 0.2, 0.6])


def test_complex_deterministic_has_a_last_axis_of_real_and_imaginary_part():
    with pm.Model() as model:
        x = pm.Normal("x", shape=3)
        pm.Deterministic("z", x + 2j * x)
    compiled = CompiledModel(model)
    points = np.arange(6.0).reshape(2, 3)
    assert set(compiled.space.complex_names) == {"z"}
    assert compiled.get_shape("z") == (3, 2)
    np.testing.assert_allclose(compiled.evaluate_quantities(points, ["z"])["z"], points[..., None] * [1, 2])
    draws = compiled.simulate(np.random.default_rng(0), 2, ["x", "z"])
    np.testing.assert_allclose(draws["z"], draws["x"][..., None] * [1, 2])


def test_angles_are_the_circular_variables_and_fixed_intervals_of_one_turn():
    with pm.Model() as model:
        pm.VonMises("direction", 1, 2)
        phase = pm.Uniform("phase", 0, 2 * np.pi, shape=2)
        pm.Uniform("half_turn", 0, np.pi)
        pm.Uniform("shifted", phase[0], phase[0] + 2 * np.pi)
        pm.TruncatedNormal("positive", 0, 1, lower=0)
    assert CompiledModel(model).space.angles == {"direction": -np.pi, "phase": 0}


def test_transformed_names_map_to_their_variables():
    with pm.Model() as model:
        pm.Normal("mu", 0, pm.HalfNormal("sigma"))
    assert CompiledModel(model).space.transformed_names == {"sigma_log__": "sigma"}


@pytest.mark.parametrize(
    ("float_type", "design", "data", "expected"),
    [
        ("float64", 0.5, DATA, np.float64),
        ("float64", np.float32(0.5), [1.0, 0.25, 1000000.5, 1234567.0], np.float64),
        ("float64", 0.5, DATA.astype("float32"), np.float32),
        ("float64", DATA.astype("float32"), DATA, np.float32),
        ("float32", 0.5, [1.0, 2.0], np.float32),
    ],
)
def test_machine_epsilon_follows_the_least_precise_input(float_type, design, data, expected):
    with pytensor.config.change_flags(floatX=float_type), pm.Model() as model:
        pm.Normal("y", pm.Normal("x") * design, 2, observed=data)
    assert CompiledModel(model).machine_epsilon == np.finfo(expected).eps


@given(st.integers(0, 2**32))
def test_rounding_to_float32_is_detected_after_a_cast_to_float64(seed):
    values = np.random.default_rng(seed).normal(size=8)
    assert is_single_precision(values.astype("float32").astype("float64"))
    assert not is_single_precision(values)


@pytest.mark.parametrize("is_shared", [False, True])
def test_doubling_the_jitter_leaves_the_noise_unchanged(is_shared):
    with pm.Model() as model:
        process = pm.gp.Marginal(mean_func=pm.gp.mean.Constant(pm.Flat("mean")), cov_func=pm.gp.cov.ExpQuad(1, 1.0))
        process.marginal_likelihood("y", pm.Data("inputs", INPUTS) if is_shared else INPUTS, DATA, sigma=1e-3)
    compiled = CompiledModel(model)
    for density, diagonal in ((compiled.with_doubled_jitter(), 3e-6), (compiled, 2e-6)):
        expected = stats.multivariate_normal(cov=KERNEL + diagonal * np.eye(4)).logpdf(DATA)
        assert density.log_density(np.zeros(1)) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    "add_prior",
    [
        lambda kernel: pm.gp.Latent(cov_func=kernel).prior("f", INPUTS),
        lambda kernel: pm.gp.TP(scale_func=kernel, nu=4).prior("f", INPUTS),
        lambda kernel: pm.gp.LatentKron(cov_funcs=[kernel]).prior("f", [INPUTS]),
    ],
)
def test_jitter_of_a_latent_process_is_doubled(add_prior):
    with pm.Model() as model:
        add_prior(pm.gp.cov.ExpQuad(1, 1.0))
    values = CompiledModel(model).with_doubled_jitter().evaluate_quantities(DATA, ["f"])["f"]
    np.testing.assert_allclose(values, np.linalg.cholesky(KERNEL + 2e-6 * np.eye(4)) @ DATA, rtol=1e-9)


@pytest.mark.parametrize("get_noise", [lambda K: 1e-6 * pt.eye(4), lambda K: 1e-6 * pt.identity_like(K)])
def test_noise_term_is_not_a_jitter(get_noise):
    with pm.Model() as model:
        covariance = pm.HalfNormal("amplitude") * KERNEL
        pm.MvNormal("y", 0, covariance + get_noise(covariance), observed=DATA)
    assert CompiledModel(model).with_doubled_jitter() is None


def test_limits_of_discrete_families():
    with pm.Model() as model:
        count = pm.Poisson("count", 3)
        pm.Binomial("binomial", [4, 7], 0.5)
        pm.Binomial("thinned", count, 0.5)
        pm.BetaBinomial("beta_binomial", n=6, alpha=1, beta=2)
        pm.HyperGeometric("hypergeometric", N=10, k=7, n=5)
        pm.Geometric("geometric", 0.5)
        pm.NegativeBinomial("negative_binomial", 2, 3)
        pm.Categorical("categorical", pt.stack([count + 1, 1, 1]) / (count + 3))
        pm.DirichletMultinomial("cells", 9, [1, 1])
    lower, upper = CompiledModel(model).limits
    assert lower.tolist() == [0, 0, 0, 0, 0, 2, 1, 0, 0, 0, 0]
    assert upper.tolist() == [np.inf, 4, 7, np.inf, 6, 5, np.inf, np.inf, 2, 9, 9]
