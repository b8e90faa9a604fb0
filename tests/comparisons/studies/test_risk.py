"""Bayes risks and biases from rank_estimators."""

import sys

import pymc as pm
import pytest
from bayesverify.comparisons import InputError, rank_estimators


def build_normal_model(y=(0.0, 0.0, 0.0)):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 1, 1), 1, observed=y)
    return model


def estimate_mu(y):
    return {"mu": (1 + y.sum()) / (1 + y.size)}


@pytest.fixture(scope="module")
def ranking():
    estimators = {
        "MMSE": estimate_mu,
        "no prior mean": lambda y: {"mu": y.sum() / 4},
        "least squares": lambda y: {"mu": y.mean()},
    }
    losses = {"quartic": lambda estimate, truth: (estimate["mu"] - truth["mu"]) ** 4}
    return rank_estimators(build_normal_model(), estimators, losses=losses, simulations=600)


@pytest.mark.parametrize("loss", ["squared", "quartic"])
def test_posterior_mean_ranks_first(ranking, loss):
    assert next(row.estimator for row in ranking.risks if row.loss == loss) == "MMSE"


def test_paired_excess_resolves_a_dropped_prior_mean(ranking):
    row = next(row for row in ranking.risks if (row.loss, row.estimator) == ("squared", "no prior mean"))
    assert abs(row.excess - 1 / 16) < 4 * row.excess_se < row.excess


def test_bias_equals_the_dropped_term(ranking):
    row = next(row for row in ranking.biases if row.estimator == "no prior mean")
    assert abs(row.bias + 0.25) < 4 * row.bias_se


def test_ranking_never_agrees(ranking):
    assert not ranking


def test_loss_that_exits_is_rejected():
    with pytest.raises(InputError, match=r"losses.*SystemExit"):
        rank_estimators(
            build_normal_model(), {"MMSE": estimate_mu}, losses={"exits": lambda *_: sys.exit(0)}, simulations=2
        )
