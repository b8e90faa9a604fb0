"""The draws of a comparison, and the verdicts that rest on them."""

import numpy as np
import pymc as pm
import pytest
from bayesverify import models
from bayesverify.comparisons import Cause, assert_agrees, compare, sample_posterior
from bayesverify.comparisons.reference.mcmc import sampler
from numpy.testing import assert_allclose, assert_array_equal

from .examples import build_coupled_model, build_model


def test_seed_determines_the_draws(poisson_model):
    first, repeated, other = (compare(poisson_model, mmse={"rate": 1}, seed=seed).draws["rate"] for seed in (3, 3, 4))
    assert_array_equal(first, repeated)
    assert first[0, 0] != other[0, 0]


def test_draws_do_not_depend_on_the_claim(poisson_model):
    right, wrong = (compare(poisson_model, map={"rate": value}).draws["rate"] for value in (0.8, 7))
    assert_array_equal(right, wrong)


def test_sample_mean_is_not_rounded():
    model = build_model(lambda: pm.Deterministic("shifted", 1000 + pm.Gamma("x", 3, 2)))
    (check,) = [check for check in assert_agrees(model, mmse={"shifted": 1001.5}).checks if check.method == "sampled"]
    assert check.found == pytest.approx(1001.5, abs=0.1)


def test_bounded_quadrature_overrules_a_biased_sampler(poisson_model, monkeypatch):
    sample_nuts = sampler.sample_nuts

    def sample_with_bias(*arguments, **options):
        chains = sample_nuts(*arguments, **options)
        chains.points[...] += 0.3
        return chains

    monkeypatch.setattr(sampler, "sample_nuts", sample_with_bias)
    (check,) = [check for check in assert_agrees(poisson_model, mmse={"rate": 1}).checks if check.method == "sampled"]
    assert check.overruled and check.cause is Cause.SAMPLER


def test_too_few_draws_are_inconclusive_with_advice():
    model = build_coupled_model()
    result = compare(model, mmse={"rate": 1}, max_draws=600)
    assert [(check.verdict, check.cause) for check in result.checks] == [("inconclusive", Cause.IMPRECISE)]
    assert "raise max_draws" in str(result)
    assert_agrees(model, mmse={"rate": 1})


@pytest.mark.parametrize(("counts", "shape", "rate"), [([1, 2], 2, 1), ([0, 0, 7], 2.5, 0.3), ([4, 4], 1, 1000)])
def test_models_of_one_structure_are_sampled_with_their_own_numbers(counts, shape, rate):
    draws = sample_posterior(models.gamma_poisson.model(counts, prior_shape=shape, prior_rate=rate))
    assert_allclose(draws["rate"].mean(), (shape + np.sum(counts)) / (rate + len(counts)), rtol=0.1)
