"""What a PyMC user writes today. Run as a script, it does the whole catalogue."""

import warnings

import arviz as az
import pymc as pm

# The fewest draws with which bayesverify's own rule can confirm a median to 0.1 sd in one round.
DRAWS_FOR_ONE_UNKNOWN, DRAWS_FOR_MORE = 2400, 1500


def sample(model, draws, **options):
    return pm.sample(draws, model=model, progressbar=False, quiet=True, random_seed=1, **{"chains": 4} | options)


def check(model, draws):
    with warnings.catch_warnings(action="ignore"):
        summary = az.summary(sample(model, draws))
        return summary, model.continuous_value_vars and pm.find_MAP(model=model, progressbar=False)


if __name__ == "__main__":
    from bayesverify.comparisons.catalog.cases import CASES

    for case in CASES:
        exact = case.claim()
        scalar = sum(value.size for value in exact.mmse.values()) == 1
        check(case.model(), DRAWS_FOR_ONE_UNKNOWN if scalar else DRAWS_FOR_MORE)
