"""Draws the README's picture: uv run python docs/make_picture.py"""

from pathlib import Path

from bayesverify import closed_form, models
from bayesverify.comparisons import assert_agrees

inputs = {"successes": 1, "trials": 12, "prior_alpha": 1, "prior_beta": 2}
result = assert_agrees(models.beta_binomial.model(**inputs), closed_form.beta_binomial.posterior(**inputs), margin=0.05)
result.plot().savefig(Path(__file__).with_name("picture.png"), dpi=100)
