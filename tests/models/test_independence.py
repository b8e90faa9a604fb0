"""A model states its prior and likelihood, and nothing that its closed form derives from them."""

import pymc as pm
import pytest
from bayesverify import models


def test_uniform_pareto_is_defined_on_the_whole_support_of_its_prior():
    model = models.uniform_pareto.model([0.5, 3.0], prior_shape=2, prior_scale=1.5)
    upper = model["upper"]
    lower_bound = model.rvs_to_transforms[upper].backward(-800.0, *upper.owner.inputs)
    assert pm.draw(lower_bound, mode="FAST_COMPILE") == pytest.approx(1.5)


def test_uniform_pareto_starts_at_a_point_of_positive_density():
    model = models.uniform_pareto.model([0.5, 300.0], prior_shape=2, prior_scale=1.5)
    assert model.compile_logp(mode="FAST_COMPILE")(model.initial_point()) > -float("inf")
