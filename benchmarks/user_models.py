"""Small models that are not in the catalogue, as a user would write them. Each gives a model and its claim."""

import numpy as np
import pymc as pm
from scipy import stats


def waiting_times(rng):
    waits = rng.exponential(2, 15)
    with pm.Model() as model:
        pm.Exponential("waits", pm.Gamma("rate", 2, 1.5), observed=waits)
    return model, {"claim": {"rate": stats.gamma(2 + waits.size, scale=1 / (1.5 + waits.sum()))}}


def failures_before_success(rng):
    tries = rng.geometric(0.3, 10)
    with pm.Model() as model:
        pm.Geometric("tries", pm.Beta("p", 2, 2), observed=tries)
    a, b = 2 + tries.size, 2 + (tries - 1).sum()
    return model, {
        "mmse": {"p": a / (a + b)},
        "mmae": {"p": stats.beta(a, b).median()},
        "map": {"p": (a - 1) / (a + b - 2)},
    }


def ridge(rng):
    X, y = rng.normal(size=(40, 5)), rng.normal(size=40)
    with pm.Model() as model:
        pm.Normal("y", X @ pm.Normal("w", 0, 2, shape=5), 1, observed=y)
    estimate = {"w": np.linalg.solve(X.T @ X + np.eye(5) / 4, X.T @ y)}
    return model, {"mmse": estimate, "mmae": estimate, "map": estimate}


SMALL = {
    "gamma-exponential": (waiting_times, 2400),
    "beta-geometric": (failures_before_success, 2400),
    "ridge": (ridge, 1500),
}
