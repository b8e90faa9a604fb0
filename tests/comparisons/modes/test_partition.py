"""Panel edges and scans on densities whose interval bounds are written by hand."""

import numpy as np
import pytest
from bayesverify.comparisons.core.structure import CellAssessment
from bayesverify.comparisons.modes.mode import Mode
from bayesverify.comparisons.modes.partition import partition_axes, scan_partition
from bayesverify.comparisons.numerics.axes import create_axes
from hypothesis import given
from hypothesis import strategies as st

from ..numpy_density import NumpyDensity

MAX_RISE = 30  # of any test density above the standard normal, in nats


def compute_normal_log_density(x):
    return -np.sum(x**2, axis=-1) / 2


def create_partition(density, flag, is_flagged):
    """`is_flagged` maps the lower and upper corners of cells to the value of the assessment's field `flag`."""

    def assess(corners):
        lower, upper = corners.min(axis=1), corners.max(axis=1)
        bound = compute_normal_log_density(np.clip(0, lower, upper)) + MAX_RISE
        flags = dict.fromkeys(("is_steep", "has_jump", "has_branch"), np.zeros(len(corners), dtype=bool))
        return CellAssessment(bound, bound, **flags | {flag: is_flagged(lower, upper)})

    origin, basis = np.zeros(density.coordinate_count), np.eye(density.coordinate_count)
    axes = create_axes(origin[None], basis[None], origin[None], density.limits, density.is_transformed, 100)
    return partition_axes(density, assess, axes, Mode(origin, 0.0, basis))


def contains(position):
    return lambda lower, upper: (lower[:, 0] < position) & (position < upper[:, 0])


def crosses_diagonal(lower, upper):
    return (lower.sum(axis=1) < 0.3) & (upper.sum(axis=1) > 0.3)


def get_edges(partition):
    axis = partition.axes.continuous_axes[0]
    return axis.to_values(axis.edges)


def partition_spike(position, width):
    def compute_log_density(x):
        return compute_normal_log_density(x) + MAX_RISE * np.exp(-(((x[..., 0] - position) / width) ** 2))

    def is_steep(lower, upper):
        return np.diff(np.clip((np.hstack([lower, upper]) - position) / width, -7, 7))[:, 0] > 3

    density = NumpyDensity(compute_log_density, 1)
    return density, create_partition(density, "is_steep", is_steep)


@pytest.mark.parametrize("dimension", [1, 2])
@pytest.mark.parametrize("position", [-2.7, 0.123, 5.5])
def test_jump_is_enclosed_between_adjacent_edges(dimension, position):
    partition = create_partition(NumpyDensity(compute_normal_log_density, dimension), "has_jump", contains(position))
    edges = get_edges(partition)
    assert edges[edges >= position].min() - edges[edges <= position].max() < 1e-11
    assert partition.is_bounded


def test_jump_in_a_negligible_tail_adds_no_edge():
    density = NumpyDensity(compute_normal_log_density, 1)
    assert np.abs(get_edges(create_partition(density, "has_jump", contains(100))) - 100).min() > 1


def test_oblique_jump_gives_no_partition():
    assert create_partition(NumpyDensity(compute_normal_log_density, 2), "has_jump", crosses_diagonal) is None


def test_oblique_branch_is_not_bounded():
    assert not create_partition(NumpyDensity(compute_normal_log_density, 2), "has_branch", crosses_diagonal).is_bounded


def test_exceeding_the_work_limit_gives_no_partition():
    density = NumpyDensity(compute_normal_log_density, 1, operation_count=10**5)
    assert create_partition(density, "is_steep", lambda lower, upper: (upper - lower)[:, 0] > 1e-6) is None


@given(st.floats(-5, 5), st.floats(-9, -2))
def test_highest_node_of_a_scan_lies_on_a_spike_of_any_width(position, log_width):
    scan = scan_partition(*partition_spike(position, 10**log_width))
    assert abs(scan.maxima[0, 0] - position) < 10**log_width


def test_scan_lists_each_local_maximum_once_in_descending_order():
    scan = scan_partition(*partition_spike(3, 1e-4))
    assert scan.maxima[:, 0] == pytest.approx([3, 0], abs=1e-4)
