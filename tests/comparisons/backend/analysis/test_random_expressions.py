"""Every flag and bound of the analysis, checked against NumPy on randomly composed expressions."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import special

from .analysis_helpers import compile_model

SEEDS = range(3)
EXPRESSION_COUNT, VARIABLE_COUNT, POINT_COUNT = 30, 3, 400
ROUNDING = 1e-9  # relative to the values that are compared
MAX_MAGNITUDE = 1e6  # larger values are dominated by cancellation or overflow


def softplus(library, x):
    return np.logaddexp(0, x) if library is np else pt.softplus(x)


def sigmoid(library, x):
    return special.expit(x) if library is np else pt.sigmoid(x)


# Each takes NumPy or PyTensor, two operands and a constant. Repeated entries make provable expressions frequent.
OPERATIONS = [
    *[lambda library, x, y, c: x + y, lambda library, x, y, c: x - y, lambda library, x, y, c: c * x] * 3,
    *[lambda library, x, y, c: x + c, lambda library, x, y, c: x**2, lambda library, x, y, c: library.exp(x)] * 2,
    lambda library, x, y, c: x * y,
    lambda library, x, y, c: x**3,
    lambda library, x, y, c: abs(x),
    lambda library, x, y, c: library.sqrt(abs(x)),
    lambda library, x, y, c: library.log(library.exp(x) + abs(c)),
    lambda library, x, y, c: library.log1p(x**2),
    lambda library, x, y, c: 1 / (abs(c) + abs(x)),
    lambda library, x, y, c: library.logaddexp(x, y),
    lambda library, x, y, c: library.maximum(x, y),
    lambda library, x, y, c: library.minimum(x, c),
    lambda library, x, y, c: library.clip(x, -1.0, 1.0),
    lambda library, x, y, c: library.cosh(x),
    lambda library, x, y, c: library.tanh(x),
    lambda library, x, y, c: library.sin(x),
    lambda library, x, y, c: library.floor(x),
    lambda library, x, y, c: softplus(library, x),
    lambda library, x, y, c: sigmoid(library, x),
    lambda library, x, y, c: library.log(sigmoid(library, x)),
    lambda library, x, y, c: library.where(x > c, y, x),
    lambda library, x, y, c: library.where(x < c, y, 0.0),
]


def draw_expression(rng, depth):
    """A function of a library and an array whose first axis holds the variables."""
    if depth == 0:
        index = int(rng.integers(VARIABLE_COUNT))
        return lambda library, x: x[index]
    operation, constant = OPERATIONS[rng.integers(len(OPERATIONS))], float(rng.normal(0, 1.5))
    first, second = draw_expression(rng, depth - 1), draw_expression(rng, rng.integers(depth))
    return lambda library, x: operation(library, first(library, x), second(library, x), constant)


class RandomModel(NamedTuple):
    """Under a flat prior, row i of x has the log density -expressions[i]."""

    analysis: object
    expressions: list
    points: np.ndarray  # shape (3, variable, point)

    def list_blocks(self):
        """The description and the NumPy log density of each row."""
        for index, expression in enumerate(self.expressions):
            block = self.analysis.describe_block(VARIABLE_COUNT * index + np.arange(VARIABLE_COUNT))
            yield block, lambda x, expression=expression: -expression(np, x)


@pytest.fixture(scope="module", params=SEEDS)
def random_model(request):
    rng = np.random.default_rng(request.param)
    expressions = [draw_expression(rng, rng.integers(1, 5)) for _ in range(EXPRESSION_COUNT)]

    def define():
        x = pm.Flat("x", shape=(EXPRESSION_COUNT, VARIABLE_COUNT))
        values = pm.Deterministic("values", pt.stack([each(pt, x[index]) for index, each in enumerate(expressions)]))
        pm.Potential("potential", -values)

    with np.errstate(all="ignore"):
        analysis = compile_model(define).analyze_graph()
    return RandomModel(analysis, expressions, rng.normal(0, 1.5, (3, VARIABLE_COUNT, POINT_COUNT)))


def combine_values(values, weights):
    """Σ weights × values, relative to the values' magnitude, at the points where that is moderate."""
    magnitude = 1 + np.abs(values).sum(axis=0)
    return (np.dot(weights, values) / magnitude)[magnitude < MAX_MAGNITUDE]


def test_gaussian_block_has_zero_third_differences(random_model):
    start, step, _ = random_model.points
    log_densities = [log_density for block, log_density in random_model.list_blocks() if block.is_gaussian]
    assert log_densities
    for log_density in log_densities:
        values = [log_density(start + count * step) for count in range(4)]
        assert_allclose(combine_values(values, [1, -3, 3, -1]), 0, atol=ROUNDING)


def test_concave_block_is_midpoint_concave(random_model):
    """The sign of a Gaussian block's curvature is found numerically, so it is not tested here."""
    first, second, _ = random_model.points
    for block, log_density in random_model.list_blocks():
        if block.is_concave and not block.is_gaussian:
            values = [log_density(x) for x in (first, (first + second) / 2, second)]
            assert combine_values(values, [1, -2, 1]).max(initial=0) < ROUNDING


def test_log_density_is_additive_across_blocks(random_model):
    first, second, _ = random_model.points
    for coordinates in random_model.analysis.independent_blocks:
        (row,) = set(coordinates // VARIABLE_COUNT)
        is_inside = np.isin(np.arange(VARIABLE_COUNT), coordinates % VARIABLE_COUNT)[:, None]
        corners = [np.where(is_inside, inside, outside) for inside, outside in product((first, second), repeat=2)]
        values = [random_model.expressions[row](np, corner) for corner in corners]
        assert_allclose(combine_values(values, [1, -1, -1, 1]), 0, atol=ROUNDING)


def test_affine_element_has_zero_second_differences(random_model):
    start, step, _ = random_model.points
    for row in np.flatnonzero(random_model.analysis.describe_quantity("values").is_affine):
        values = [random_model.expressions[row](np, start + count * step) for count in range(3)]
        assert_allclose(combine_values(values, [1, -2, 1]), 0, atol=ROUNDING)


def test_static_bounds_contain_every_element(random_model):
    properties = random_model.analysis.describe_quantity("values")
    values = np.array([expression(np, random_model.points[0]) for expression in random_model.expressions])
    assert not np.any(values < properties.lower[:, None] - ROUNDING)
    assert not np.any(values > properties.upper[:, None] + ROUNDING)


@pytest.mark.parametrize("width", [1e-3, 1])
def test_cell_bound_exceeds_the_log_density_inside_the_cell(random_model, width):
    """Each cell varies one row, so that the slack in the bounds of the other rows hides nothing."""
    rng = np.random.default_rng(0)
    centre, *edges = random_model.points[..., 0]
    signs = np.array(list(product((-1, 1), repeat=2)))
    offsets = width * np.vstack([signs, rng.uniform(-1, 1, (POINT_COUNT, 2))]) @ edges
    at_centre = np.array([-expression(np, centre) for expression in random_model.expressions])
    corners = np.tile(centre, (EXPRESSION_COUNT, len(signs), EXPRESSION_COUNT, 1))
    corners[np.arange(EXPRESSION_COUNT), :, np.arange(EXPRESSION_COUNT)] += offsets[: len(signs)]
    block = random_model.analysis.describe_block(np.arange(EXPRESSION_COUNT * VARIABLE_COUNT))
    bounds = random_model.analysis.create_cell_assessor(block)(corners.reshape(EXPRESSION_COUNT, len(signs), -1))
    highest = np.array([np.max(-expression(np, (centre + offsets).T)) for expression in random_model.expressions])
    expected = at_centre.sum() - at_centre + highest
    assert not np.any(bounds.max_log_density < expected - ROUNDING * (np.abs(at_centre).sum() + np.abs(highest)))
