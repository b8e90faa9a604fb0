"""Variable elimination against enumeration of all states."""

from itertools import combinations

import numpy as np
import pytest
from bayesverify.comparisons.core.structure import Factor
from bayesverify.comparisons.numerics.elimination import (
    compute_log_sum,
    compute_marginals,
    find_elimination_order,
    maximize_factors,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special


@st.composite
def draw_factor_graph(draw):
    """Factors with -inf entries, sizes, an arbitrary order, and the table of all states, of which one is possible."""
    sizes = np.array(draw(st.lists(st.integers(1, 4), min_size=1, max_size=5)))
    scopes = draw(st.lists(st.sets(st.integers(0, len(sizes) - 1), min_size=1, max_size=3), max_size=7))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    possible_state, factors = rng.integers(sizes), []
    for variables in map(sorted, scopes):
        table = np.where(rng.random(sizes[variables]) < 0.3, -np.inf, rng.normal(0, 3, sizes[variables]))
        table[tuple(possible_state[variables])] = rng.normal()
        factors.append(Factor(tuple(variables), table))
    joint = np.zeros(sizes)
    for state in np.ndindex(*sizes):
        joint[state] = sum(table[tuple(state[index] for index in variables)] for variables, table in factors)
    return factors, sizes, draw(st.permutations(range(len(sizes)))), joint


@given(draw_factor_graph())
def test_maximizer_has_the_greatest_sum(graph):
    *arguments, joint = graph
    assert joint[tuple(maximize_factors(*arguments))] == pytest.approx(joint.max())


@given(draw_factor_graph())
def test_marginals_equal_sums_over_all_states(graph):
    *arguments, joint = graph
    probabilities = special.softmax(joint)
    for axis, marginal in enumerate(compute_marginals(*arguments)):
        assert_allclose(marginal, np.moveaxis(probabilities, axis, 0).reshape(len(marginal), -1).sum(axis=1))


@given(draw_factor_graph())
def test_log_sum_is_relative_to_the_given_state(graph):
    *arguments, joint = graph
    state = np.array(np.unravel_index(joint.argmax(), joint.shape))
    assert compute_log_sum(*arguments, state) == pytest.approx(special.logsumexp(joint) - joint.max())


def test_long_chain_does_not_underflow():
    sizes, transitions = np.full(1000, 2), np.log([[0.9, 0.1], [0.3, 0.7]]) - 800
    factors = [Factor((index, index + 1), transitions) for index in range(len(sizes) - 1)]
    marginals = compute_marginals(factors, sizes, find_elimination_order(factors, sizes))
    assert_allclose(marginals[-1], [0.75, 0.25])


def test_order_of_a_star_eliminates_the_centre_late():
    factors = [Factor((0, leaf), np.zeros((2, 2))) for leaf in range(1, 40)]
    assert find_elimination_order(factors, np.full(40, 2)).index(0) >= 38


def test_large_complete_graph_has_no_order():
    factors = [Factor(pair, np.zeros((2, 2))) for pair in combinations(range(30), 2)]
    assert find_elimination_order(factors, np.full(30, 2)) is None
