"""What the analysis proves about the usual spellings of a model, and what it must not claim."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.tensor.signal import convolve1d

from .analysis_helpers import add_potential, compile_model, describe_model

DATA = np.array([0.3, -1.2, 0.8, 2.0])
DESIGN = np.vander(np.linspace(-1, 1, 4), 3)


def observe(function, shape=4):
    """A definition with a standard normal x and normal data with the mean function(x)."""
    return lambda: pm.Normal("y", function(pm.Normal("x", shape=shape)), 0.5, observed=DATA)


def run_recursion(step, x):
    return pytensor.scan(step, sequences=[x], outputs_info=[pt.zeros((), "float64")], return_updates=False)


def apply_unknown_operation(x):
    return pytensor.wrap_py([pt.dscalar], [pt.dscalar])(lambda value: np.asarray(-(value**2)))(x)


def parametrize_models(definitions):
    return pytest.mark.parametrize("define", definitions.values(), ids=definitions)


@parametrize_models(
    {
        "regression": observe(lambda x: DESIGN @ x, 3),
        "MvNormal": lambda: pm.MvNormal("x", np.ones(3), np.eye(3) + 0.5),
        "MvNormal precision": lambda: pm.MvNormal("x", np.ones(3), tau=np.eye(3) + 0.5),
        "random walk": lambda: pm.GaussianRandomWalk("x", sigma=2, init_dist=pm.Normal.dist(), shape=5),
        "AR": lambda: pm.AR("x", [0.5, -0.2], sigma=1, init_dist=pm.Normal.dist(shape=2), shape=6),
        "log-normal": lambda: pm.LogNormal("x", 1, 2),
        "quadratic form": add_potential(lambda x: -x @ (np.eye(3) + 0.5) @ x, 3),
        "linear scan": observe(lambda x: run_recursion(lambda shock, state: 0.9 * state + shock, x)),
        "cumsum": observe(pt.cumsum),
        "indexing": observe(lambda x: x[np.array([0, 1, 1, 0])], 2),
        "set_subtensor": observe(lambda x: pt.set_subtensor(pt.ones(4)[1:3], x), 2),
        "inc_subtensor": observe(lambda x: pt.inc_subtensor(x[np.array([0, 0])], x[2:])),
        "convolution": observe(lambda x: convolve1d(x, np.array([1.0, 0.5]), mode="valid"), 5),
    }
)
def test_gaussian_posterior_is_proved(define):
    _, block = describe_model(define)
    assert block.is_gaussian and block.is_concave and block.is_analysed
    assert not block.has_features and not block.has_jumps


@parametrize_models(
    {
        "logistic": lambda: pm.Bernoulli("y", logit_p=DESIGN @ pm.Normal("x", shape=3), observed=DATA > 0),
        "Poisson": lambda: pm.Poisson("y", pt.exp(DESIGN @ pm.Normal("x", shape=3)), observed=[1, 0, 4, 2]),
        "lasso": lambda: pm.Normal("y", DESIGN @ pm.Laplace("x", 0, 1, shape=3), observed=DATA),
        "gamma-Poisson": lambda: pm.Poisson("y", pm.Gamma("x", 2, 1), observed=[1, 0]),
        "beta-binomial": lambda: pm.Binomial("y", 5, pm.Beta("x", 2, 3), observed=2),
        "half space": add_potential(lambda x: pt.switch(x.sum() > -1, 0, -np.inf), 2),
        "quartic": add_potential(lambda x: -(x**4)),
    }
)
def test_concave_log_density_is_proved_and_is_not_gaussian(define):
    _, block = describe_model(define)
    assert block.is_concave and not block.is_gaussian


@parametrize_models(
    {
        "spike": lambda: pm.NormalMixture("x", w=[1e-6, 1 - 1e-6], mu=[3, 0], sigma=[1e-6, 1]),
        "Student t": lambda: pm.StudentT("x", nu=1000),
        "product": observe(lambda x: x[0] * x[1], 2),
        "square": observe(pt.square),
        "cumprod": observe(pt.cumprod),
        "sort": observe(pt.sort),
        "nonlinear scan": observe(lambda x: run_recursion(lambda shock, state: pt.tanh(state) + shock, x)),
        "self-convolution": observe(lambda x: convolve1d(x, x[:2], mode="valid"), 5),
        "one nonlinear element": observe(lambda x: pt.set_subtensor(x[2], pt.sin(x[2]))),
        "remote step": add_potential(lambda x: pt.switch(x > 50, 2000, 0)),
        "excluded interval": add_potential(lambda x: pt.switch(abs(x - 2) < 1e-6, -np.inf, 0)),
        "equality with the absolute value": add_potential(lambda x: 3.0 * pt.eq(abs(x), x)),
        "equality of a rectifier with zero": add_potential(lambda x: 3.0 * pt.eq((x + abs(x)) / 2, 0)),
        "equality of a maximum with zero": add_potential(lambda x: 3.0 * pt.eq(pt.maximum(x, 0), 0)),
        "comparison of an undefined root": add_potential(lambda x: 3.0 * (pt.sqrt(x) >= 0)),
        "positivity of a squared rectifier": add_potential(lambda x: 3.0 * ((x + abs(x)) ** 2 > 0)),
        "equality with the root of a square": add_potential(lambda x: 3.0 * pt.eq(pt.sqrt(x**2), x)),
        "isclose of a saturated sigmoid": add_potential(lambda x: 3.0 * pt.isclose(pt.sigmoid(200 * x), 1.0)),
        "clip with crossed bounds": add_potential(lambda x: pt.clip(x, 1.0, -1.0)),
        "integer cast": add_potential(lambda x: 0.5 * x.astype("int64")),
    }
)
def test_non_concave_log_density_is_neither_concave_nor_gaussian(define):
    _, block = describe_model(define)
    assert not (block.is_gaussian or block.is_concave or block.is_concave_in_each_state)


@parametrize_models(
    {
        "zero weight": add_potential(lambda x: np.zeros(2) @ pt.log(x), 2),
        "minimum": add_potential(lambda x: pt.minimum(pt.sqrt(x), 0)),
    }
)
def test_term_that_is_constant_only_where_it_is_defined_is_not_gaussian(define):
    model, block = describe_model(define)
    assert model.log_density(-np.ones(model.coordinate_count)) == -np.inf
    assert not block.is_gaussian


def define_labelled_mean(transform):
    means = transform(pm.Normal("x", shape=2))
    pm.Normal("y", means[pm.Categorical("k", [0.3, 0.7])], observed=DATA)


def test_log_density_that_is_concave_given_a_label_is_concave_only_in_each_state():
    _, block = describe_model(lambda: define_labelled_mean(lambda x: x))
    assert block.is_concave_in_each_state and not block.is_concave and not block.is_gaussian


def test_one_non_concave_state_prevents_concavity_in_each_state():
    _, block = describe_model(lambda: define_labelled_mean(lambda x: pt.stack([x[0], x[1] ** 2])))
    assert not block.is_concave_in_each_state


@parametrize_models(
    {
        "mixture": lambda: pm.NormalMixture("x", w=[0.5, 0.5], mu=[3, 0], sigma=[1e-6, 1]),
        "Cauchy": lambda: pm.Cauchy("y", pm.Normal("x"), 1e-6, observed=DATA),
        "tone": observe(lambda x: pt.cos(x * np.arange(4)), ()),
        "Gaussian peak": add_potential(lambda x: 20 * pt.exp(-1e8 * (x - 1) ** 2)),
        "sigmoid": add_potential(lambda x: pt.tanh(1e6 * x)),
    }
)
def test_smooth_narrow_structure_is_a_feature_without_a_jump(define):
    _, block = describe_model(define)
    assert block.has_features and not block.has_jumps


def test_normal_with_unknown_mean_and_scale_has_no_features():
    _, block = describe_model(lambda: pm.Normal("y", pm.Normal("x"), pm.HalfNormal("sd"), observed=DATA))
    assert not block.has_features and not block.has_jumps


@parametrize_models(
    {
        "step": add_potential(lambda x: pt.switch(x > 1, 2, 0)),
        "floor": add_potential(pt.floor),
        "sign": add_potential(pt.sign),
        "remainder": add_potential(lambda x: x % 1),
        "support that depends on x": lambda: pm.Uniform("y", 0, pm.Exponential("x", 1), observed=0.5),
    }
)
def test_discontinuous_density_has_jumps(define):
    assert describe_model(define)[1].has_jumps


def test_unknown_operation_is_not_analysed():
    _, block = describe_model(add_potential(apply_unknown_operation))
    assert not (block.is_analysed or block.is_gaussian or block.is_concave)


def test_unknown_operation_does_not_affect_an_independent_block():
    analysis = compile_model(lambda: (add_potential(apply_unknown_operation)(), pm.Normal("other"))).analyze_graph()
    blocks = [analysis.describe_block(coordinates) for coordinates in analysis.independent_blocks]
    assert [(block.is_analysed, block.is_gaussian) for block in blocks] == [(False, False), (True, True)]


@pytest.mark.parametrize(
    ("define", "expected"),
    [
        pytest.param(observe(pt.exp), [[0], [1], [2], [3]], id="elementwise"),
        pytest.param(observe(pt.cumsum), [[0, 1, 2, 3]], id="cumsum"),
        pytest.param(observe(lambda x: np.kron(np.eye(2), np.ones((2, 2))) @ x), [[0, 1], [2, 3]], id="block matrix"),
        pytest.param(observe(lambda x: pt.inc_subtensor(x[0], x[3])), [[0, 3], [1], [2]], id="inc_subtensor"),
        pytest.param(add_potential(lambda x: pt.switch(x[0] < x[2], 0, -np.inf), 3), [[0, 2], [1]], id="constraint"),
        pytest.param(add_potential(lambda x: 1e-12 * x[0] * x[1], 2), [[0, 1]], id="weak coupling"),
        pytest.param(lambda: pm.Dirichlet("x", np.ones(3)), [[0, 1]], id="simplex"),
        pytest.param(lambda: pm.Uniform("x", 0, pm.Exponential("upper", 1)), [[0, 1]], id="dependent transform"),
    ],
)
def test_independent_blocks_are_the_connected_components(define, expected):
    blocks = compile_model(define).analyze_graph().independent_blocks
    assert sorted(block.tolist() for block in blocks) == expected


@pytest.fixture(scope="module")
def quantity_analysis():
    def define():
        x, rate = pm.Normal("x", shape=2), pm.Gamma("rate", 2, 1)
        pm.Deterministic("mixed", pt.stack([2 * x[0] - 1, x[0] * x[1], 3 * rate, 1.0 * (x[1] > 0)]))
        pm.Deterministic("reciprocal", 1 / (x[0] - 2))
        pm.Deterministic("rectified", pt.maximum(x[0], 0))

    with np.errstate(all="ignore"):
        return compile_model(define).analyze_graph()


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("is_affine", [True, False, False, False]),
        ("is_affine_in_variables", [True, False, True, False]),
        ("is_discrete", [False, False, False, True]),
        ("lower", [-np.inf, -np.inf, 0, 0]),
        ("upper", [np.inf, np.inf, np.inf, 1]),
    ],
)
def test_quantity_is_described_by_element(quantity_analysis, field, expected):
    assert getattr(quantity_analysis.describe_quantity("mixed"), field).tolist() == expected


def test_dependence_is_traced_by_element(quantity_analysis):
    assert quantity_analysis.get_dependence("mixed").tolist() == [[1, 1, 0, 0], [0, 1, 0, 1], [0, 0, 1, 0]]


def test_quantity_with_a_point_mass_is_piecewise(quantity_analysis):
    assert quantity_analysis.describe_quantity("rectified").is_piecewise
    assert not quantity_analysis.describe_quantity("reciprocal").is_piecewise


def test_pole_function_vanishes_at_the_pole(quantity_analysis):
    (values,) = quantity_analysis.get_pole_functions("reciprocal")(np.array([[2.0, 0, 0], [3.0, 0, 0]]))
    assert values[0] == 0 != values[1]


def test_quantity_without_a_pole_has_no_pole_functions(quantity_analysis):
    assert quantity_analysis.get_pole_functions("mixed") is None
