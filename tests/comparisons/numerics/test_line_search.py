"""Searches along one coordinate against known maxima."""

import numpy as np
import pytest
from bayesverify.comparisons.numerics.line_search import (
    LOG_SPACED_OFFSETS,
    find_local_maxima,
    find_peaks,
    maximize_discrete,
    maximize_on_line,
)
from hypothesis import given
from hypothesis import strategies as st

from ..numpy_density import NumpyDensity


def test_local_maxima_include_ends_and_are_ordered_by_value():
    assert find_local_maxima(np.array([2, 1, 5, 5, -np.inf, 0, 3])) == [2, 6, 0]


def test_rounding_error_makes_no_local_maximum():
    assert len(find_local_maxima(1e6 + 1e-9 * np.cos(np.arange(50)))) == 1


@given(exponent=st.floats(-10, 10), offset=st.floats(-1e3, 1e3))
def test_scan_finds_position_and_width_of_gaussian(exponent, offset):
    sd = 10.0**exponent
    (peak,) = find_peaks(lambda x: -((x / sd - offset) ** 2) / 2, LOG_SPACED_OFFSETS)
    assert peak.position / sd == pytest.approx(offset, abs=0.8)
    assert peak.width == pytest.approx(sd, rel=0.3)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (-np.cosh(x - 0.3), -np.sinh(x - 0.3)),
        lambda x: (-np.abs(x - 0.3), -np.sign(x - 0.3)),
        lambda x: (np.where(x <= 0.3, x, -np.inf), np.where(x <= 0.3, 1, np.nan)),
    ],
    ids=["smooth", "non-differentiable", "support boundary"],
)
def test_line_maximum_is_accurate(function):
    position, bracket_length = maximize_on_line(function, -2.0, 0.01, 1e-15, 1e-12)
    assert position == pytest.approx(0.3, abs=1e-10)
    assert bracket_length < 1e-10


def test_discrete_ascent_reaches_distant_maximum_within_limits():
    density = NumpyDensity(lambda k: -np.sum((k - [123_456, 12]) ** 2, -1), 2, discrete_limits=[(0, np.inf), (0, 9)])
    assert maximize_discrete(density, np.zeros((1, 2)), jacobian=True).tolist() == [[123_456, 9]]
