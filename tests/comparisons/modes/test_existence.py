"""Infinite moments of variables with a pole or a heavy tail, against the orders that theory gives."""

import numpy as np
import pymc as pm
import pytest
from bayesverify.comparisons.backend.model import CompiledModel
from bayesverify.comparisons.modes.existence import is_moment_infinite
from bayesverify.comparisons.modes.problem import create_problem


@pytest.fixture(scope="module")
def problem():
    with pm.Model() as model:
        x, cauchy = pm.Normal("normal", 1, 1, shape=2), pm.Cauchy("cauchy", 0, 1)
        pm.StudentT("student", nu=1.5)
        pm.Deterministic("ratio", x[0] / x[1])
        pm.Deterministic("integrable_pole", abs(x[0]) ** -0.7)
        pm.Deterministic("removable_pole", pm.math.sin(x[0]) / x[0])
        pm.Deterministic("bounded", pm.math.tanh(cauchy))
        pm.Deterministic("reciprocal_gamma", 1 / pm.Gamma("gamma", 1.5, 1))
    with np.errstate(all="ignore"):
        return create_problem(CompiledModel(model), [0])


@pytest.mark.parametrize(
    ("name", "least_infinite_order"),
    [
        ("normal", np.inf),
        ("cauchy", 1),
        ("student", 1.5),
        ("ratio", 1),
        ("integrable_pole", 1 / 0.7),
        ("removable_pole", np.inf),
        ("bounded", np.inf),
        ("reciprocal_gamma", 1.5),
    ],
)
@pytest.mark.parametrize("order", [1, 2])
def test_moment_is_infinite_from_the_theoretical_order(problem, name, least_infinite_order, order):
    assert is_moment_infinite(problem, name, order) == (order >= least_infinite_order)
