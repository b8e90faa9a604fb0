"""Your own derivations. Run them with: bayesverify run examples/my_cases.py"""

import numpy as np
import pymc as pm
from bayesverify.comparisons import Case
from scipy import stats

waits = np.array([0.8, 2.1, 0.4, 1.3])
shape, rate = 2 + waits.size, 1 + waits.sum()


def waiting_times():
    with pm.Model() as model:
        pm.Exponential("waits", pm.Gamma("rate", alpha=2, beta=1), observed=waits)
    return model


CASES = [
    Case(
        "the whole posterior",
        waiting_times,
        {"rate": stats.gamma(shape, scale=1 / rate)},
        description="Exponential waiting times with a gamma prior on their rate",
        formulas=[r"\lambda \mid t \sim \mathrm{Gamma}(2 + n,\ 1 + \sum t_i)"],
    ),
    Case("two estimators", waiting_times, mmse={"rate": shape / rate}, map={"rate": (shape - 1) / rate}),
]
