"""MAP verdicts on oblique kinks and walls, against linear programs and dual least squares problems."""

from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from bayesverify.comparisons import compare
from bayesverify.comparisons.backend.analysis.derivatives import pull_back
from bayesverify.comparisons.backend.analysis.expression import FUNCTIONS, Node, Op
from bayesverify.comparisons.modes.map_optimizer import MapOptimizer
from scipy import optimize

from ..numpy_density import NumpyDensity, absolute, search_density


def create_regression(row_count, size):
    rng = np.random.default_rng(11)
    design = rng.normal(size=(row_count, size)) + rng.normal(size=(row_count, 1))
    return design, design.sum(axis=1) + rng.standard_t(2, row_count)


def solve_dual(observed, matrix, bounds):
    """The minimum of |b - observed|² / 2 + Σ max(bounds × (matrix @ b))."""
    return observed - matrix.T @ optimize.lsq_linear(matrix.T, observed, bounds, method="bvls", tol=1e-15).x


def solve_least_deviations(design, observed, bounds=(None, None)):
    (row_count, size), identity = design.shape, np.eye(len(design))
    costs, all_bounds = np.repeat([0, 1], [size, 2 * row_count]), [bounds] * size + [(0, None)] * 2 * row_count
    return optimize.linprog(costs, A_eq=np.hstack([design, identity, -identity]), b_eq=observed, bounds=all_bounds).x[
        :size
    ]


def create_generalized_lasso(matrix, observed):
    pm.Potential("penalty", -abs(matrix @ (b := pm.Flat("b", shape=len(observed)))).sum())
    pm.Normal("y", b, 1, observed=observed)
    return {"b": solve_dual(observed, matrix, (-1, 1))}


def create_total_variation(size=60):
    observed = np.repeat([0, 3, 1], size // 3) + np.random.default_rng(1).normal(size=size) / 2
    return create_generalized_lasso(np.diff(np.eye(size), axis=0), observed)


def create_degenerate_fused_lasso():
    """More kinks are active than there are unknowns, and integer data put multipliers on their bounds."""
    observed = np.array([0.0, 1, 0, 0, 5, 6, 5, 4, 0, -1, 0, 1])
    return create_generalized_lasso(np.vstack([np.diff(np.eye(12), axis=0), np.eye(12)]), observed)


def create_median_regression(row_count=301, size=8):
    design, observed = create_regression(row_count, size)
    pm.Laplace("y", design @ pm.Flat("b", shape=size), 1, observed=observed)
    return {"b": solve_least_deviations(design, observed)}


def create_median_regression_with_scale():
    design, observed = create_regression(31, 3)
    pm.Laplace("y", design @ pm.Flat("b", shape=3), pm.HalfFlat("s"), observed=observed)
    mode = solve_least_deviations(design, observed)
    return {"b": mode, "s": np.abs(observed - design @ mode).mean()}


def create_bounded_median_regression():
    design, observed = create_regression(31, 5)
    pm.Laplace("y", design @ pm.Uniform("b", 0.8, 1.1, shape=5), 1, observed=observed)
    return {"b": solve_least_deviations(design, observed, (0.8, 1.1))}


def create_lasso(size=20):
    design, observed = create_regression(40, size)
    pm.Normal("y", design @ pm.Laplace("b", 0, 1 / 30, shape=size), 1, observed=observed)
    root = np.linalg.cholesky(design.T @ design).T
    inverse = np.linalg.inv(root)
    return {"b": inverse @ solve_dual(inverse.T @ design.T @ observed, inverse, (-30, 30))}


def create_hinge_loss():
    design, observed = create_regression(40, 5)
    signed = np.sign(observed)[:, None] * design
    pm.Potential("hinge", -pt.maximum(0, 1 - signed @ pm.Normal("b", shape=5)).sum())
    # In the dual, Σ a - |signedᵀ a|² / 2 over 0 ≤ a ≤ 1, the support vectors have margin 1.
    dual = optimize.minimize(
        lambda a: (np.sum((a @ signed) ** 2) / 2 - a.sum(), signed @ (a @ signed) - 1),
        np.zeros(40),
        jac=True,
        bounds=[(0, 1)] * 40,
        method="SLSQP",
        tol=1e-15,
    ).x
    base, support = signed[dual > 1 - 1e-6].sum(axis=0), signed[(dual > 1e-6) & (dual < 1 - 1e-6)]
    return {"b": base + np.linalg.lstsq(support, 1 - support @ base)[0]}


def create_minimax_regression():
    design, observed = create_regression(25, 4)
    pm.Potential("loss", -abs(observed - design @ pm.Flat("b", shape=4)).max())
    rows = np.hstack([np.vstack([design, -design]), -np.ones((50, 1))])
    return {"b": optimize.linprog(np.eye(5)[4], rows, np.append(observed, -observed), bounds=(None, None)).x[:4]}


def create_polytope(size=8):
    rng = np.random.default_rng(1)
    normals, mean = rng.normal(size=(3 * size, size)), 4 * rng.normal(size=size)
    pm.Potential("walls", pt.switch((normals @ pm.Normal("b", mean, 1) <= 1).all(), 0, -np.inf))
    system = np.vstack([-normals.T, normals @ mean - 1])  # least distance programming (Lawson and Hanson)
    residual = system @ optimize.nnls(system, np.eye(size + 1)[-1])[0] - np.eye(size + 1)[-1]
    return {"b": mean - residual[:-1] / residual[-1]}


def create_l1_ball():
    pm.Potential("wall", pt.switch(abs(pm.Normal("b", [3, -2.5, 0.5, 1], 1)).sum() <= 1.5, 0, -np.inf))
    return {"b": np.array([1, -0.5, 0, 0])}


def create_lasso_in_ball():
    b = pm.Normal("b", [4, -5, 0.5], 1)
    pm.Potential("penalty", pt.switch((b**2).sum() <= 1, -abs(b).sum(), -np.inf))
    return {"b": np.array([0.6, -0.8, 0])}


CREATORS = [
    create_total_variation,
    create_degenerate_fused_lasso,
    create_median_regression,
    create_median_regression_with_scale,
    create_bounded_median_regression,
    create_lasso,
    create_hinge_loss,
    create_minimax_regression,
    create_polytope,
    create_l1_ball,
    create_lasso_in_ball,
]


@cache
def build_case(create):
    with pm.Model() as model:
        return model, create()


@pytest.mark.parametrize("create", CREATORS)
def test_right_mode_agrees(create):
    model, mode = build_case(create)
    result = compare(model, map=mode, sample=False, seed=0)
    assert result.verdict == "agree", result


@pytest.mark.parametrize("create", CREATORS)
def test_wrong_mode_disagrees(create):
    model, mode = build_case(create)
    result = compare(model, map=mode | {"b": mode["b"] * (1 - 1e-4)}, sample=False, seed=0)
    assert result.verdict == "disagree", result


@pytest.mark.parametrize(("total", "expected"), [(1.2, "agree"), (1.9, "agree"), (2.1, "disagree")])
def test_only_points_of_a_constant_face_agree(total, expected):
    with pm.Model() as model:
        b = pm.Flat("b", shape=2)
        pm.Laplace("y", pt.stack([b.sum(), b.sum(), b[0] - b[1]]), 1, observed=[1, 2, 0])
    assert compare(model, map={"b": [total / 2] * 2}, sample=False, seed=0).verdict == expected


def test_coordinate_ascent_bounds_its_error_on_an_oblique_kink():
    observed = np.array([1, 0.2, 0.6, -0.3])
    density = NumpyDensity(lambda x: -np.sum((x - observed) ** 2, -1) / 2 - 5 * absolute(np.diff(x)).sum(-1), 4)
    optimum = MapOptimizer(density, search_density(density, 0, spread=1.5, is_unimodal=True)).refine(np.ones(4))
    assert np.all(np.abs(optimum.point - observed.mean()) <= np.abs(optimum.step) + 1e-8)


@pytest.mark.parametrize("name", [name for name, function in FUNCTIONS.items() if not function.is_step])
def test_function_derivative_matches_central_difference(name):
    function, x = FUNCTIONS[name], np.array([[-0.4 if name == "Log1mexp" else 0.4]])
    argument = Node(Op.COORDINATE, (), None, x[0], x[0])
    node = Node(Op.FUNCTION, (argument,), function, x[0], x[0])
    (slope,) = pull_back(node, np.ones((1, 1)), {argument: x, node: function.evaluate(x)}, None)
    assert slope == pytest.approx((function.evaluate(x + 1e-6) - function.evaluate(x - 1e-6)) / 2e-6)


@pytest.mark.parametrize(("factor", "expected"), [(1, "agree"), (1.001, "disagree")])
def test_mode_in_a_narrow_support_is_decided(factor, expected):
    design = create_regression(20, 3)[0]
    observed = np.round(design @ [3, -2, 1])
    with pm.Model() as model:
        mean = design @ pm.Exponential("b", 1, shape=3) - 4 * design[:, 1]
        pm.Uniform("y", mean - 0.5, mean + 0.5, observed=observed)
    shifted = observed + 4 * design[:, 1]
    mode = optimize.linprog(np.ones(3), np.vstack([design, -design]), np.append(shifted, -shifted) + 0.5).x
    result = compare(model, map={"b": factor * mode}, sample=False, seed=0)
    assert result.verdict == expected, result
