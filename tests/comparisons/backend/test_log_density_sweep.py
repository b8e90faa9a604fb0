"""A slice of benchmarks/log_density_sweep.py."""

import runpy
from types import SimpleNamespace

import pymc as pm
import pytest


@pytest.fixture(scope="module")
def sweep(root):
    return SimpleNamespace(**runpy.run_path(str(root / "benchmarks/log_density_sweep.py")))


def test_sweep_lists_every_distribution(sweep):
    assert set(pm.distributions.__all__) - sweep.NOT_SWEPT <= set(sweep.DISTRIBUTIONS)


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("Binomial", "prior"),
        ("CAR sparse", "prior"),
        ("Interpolated", "prior"),
        ("VonMises", "prior"),
        ("GARCH11", "likelihood"),
        ("MvNormal", "likelihood"),
        ("Chain", "transform"),
    ],
)
@pytest.mark.filterwarnings("ignore:SplineWrapper should implement")
def test_log_density_and_gradient_equal_pymc(sweep, name, role):
    errors = sweep.measure_errors(sweep.build_model(name, role), name)
    assert errors.is_within_tolerance, errors
    assert errors.gradient_count == sweep.POINT_COUNT
