"""Cases that give each deterministic method, a sampled row and a refutation.

`result.json` is the indented output of version 0.1.0 for `bayesverify run cases.py --jobs 1 --json result.json`.
"""

import numpy as np
import pymc as pm
from bayesverify.comparisons import Case
from scipy import stats


def build_poisson_model():
    with pm.Model() as model:
        pm.Poisson("counts", pm.Gamma("rate", alpha=2, beta=1), observed=[0, 1, 2, 0])
    return model


def build_gaussian_model():
    with pm.Model() as model:
        pm.MvNormal("x", [1, 2, 3], np.eye(3) + 0.5)
    return model


def build_categorical_model():
    with pm.Model() as model:
        pm.Categorical("k", [0.2, 0.7, 0.1])
    return model


CASES = [
    Case("distribution", build_poisson_model, {"rate": stats.gamma(5, scale=0.2)}, map={"rate": 0.8}),
    Case("wrong", build_poisson_model, map={"rate": 0.75}, sample=False),
    Case("gaussian", build_gaussian_model, mmse={"x": [1, 2, 3]}, map={"x": [1, 2, 3]}, log_evidence=0, sample=False),
    Case("discrete", build_categorical_model, mmse={"k": 0.9}, map={"k": 1}, sample=False),
]
