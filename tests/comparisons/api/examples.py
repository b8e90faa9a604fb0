"""Models with known posteriors, which the tests of `compare` share."""

import numpy as np
import pymc as pm
from bayesverify.comparisons import compare
from scipy import stats

GAMMA = stats.gamma(5, scale=0.2)  # the posterior of the `poisson_model` fixture
MEAN = [1, 2, 3]
COVARIANCE = np.array([[1, 0.6, 0], [0.6, 2, -0.5], [0, -0.5, 1]])
REGRESSION_INPUTS = {
    "design": np.vander(np.linspace(-1, 1, 12), 3),
    "data": np.sin(np.arange(12)),
    "prior_cov": 4,
    "prior_shape": 3,
    "prior_scale": 2,
}


def build_model(define):
    """The model whose variables `define` declares."""
    with pm.Model() as model:
        define()
    return model


def build_gaussian_model():
    return build_model(lambda: pm.MvNormal("x", MEAN, COVARIANCE))


def build_coupled_model():
    """The marginal of rate is GAMMA. Its three coupled unknowns have no deterministic method."""
    return build_model(lambda: pm.Normal("others", pm.Gamma("rate", 5, 5), 1, shape=2))


def compute_verdict(model, *claim, sample=False, **arguments):
    return compare(model, *claim, sample=sample, **arguments).verdict


def is_decided_by_draws(result):
    """Whether some row has a verdict, and every such row rests on draws."""
    return {check.method for check in result.checks if check.verdict != "inconclusive"} == {"sampled"}
