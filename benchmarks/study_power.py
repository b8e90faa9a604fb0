"""False positive rates and power of `check_estimator`, `calibrate`, and `compare` on supplied draws.

uv run python benchmarks/study_power.py [--runs 30]
"""

import argparse
from collections import Counter

import numpy as np
import pymc as pm
from bayesverify import closed_form, models
from bayesverify.comparisons import calibrate, check_estimator, compare
from bayesverify.comparisons.execution import workers
from scipy import signal, stats


def build_waiting_model():
    with pm.Model() as model:
        pm.Exponential("waits", pm.Gamma("rate", 3, 2), observed=np.ones(4))
    return model


def compute_mean(waits):
    return 7 / (2 + waits.sum())


def compute_rarely_wrong_mean(waits):
    """Off by 1e-4 sd on 1% of data sets, none of which is extreme."""
    relative_error = 1e-4 / np.sqrt(7) if waits[0] * 1000 % 1 < 0.01 else 0
    return compute_mean(waits) * (1 + relative_error)


def check_dirichlet_estimator(error, seed):
    def estimate(counts):
        posterior = closed_form.dirichlet_multinomial.posterior(counts, prior_alpha=2)
        return posterior.mmse["p"] + error * posterior.sd["p"] * np.eye(4)[0]

    model = models.dirichlet_multinomial.model([3, 2, 1, 4], prior_alpha=2)
    return check_estimator(model, mmse=estimate, simulations=5, seed=seed, jobs=1)


def calibrate_sampler(seed, shift=0, spread=1, ignores_data=False):
    def sampler(waits, rng):
        shape, rate = (3, 2) if ignores_data else (7, 2 + waits.sum())
        return {
            "rate": rng.gamma(shape, 1 / rate, 200) ** spread
            * (shape / rate) ** (1 - spread)
            * np.exp(shift / np.sqrt(7))
        }

    return calibrate(build_waiting_model(), sampler=sampler, seed=seed, jobs=1)


def compare_supplied_draws(seed, correlation):
    """Autocorrelated Gaussian chains, against the claim that the correlation is 0.5."""
    white = np.random.default_rng([seed, 1]).multivariate_normal(
        [0, 0], [[1, correlation], [correlation, 1]], (4, 10_100)
    )
    draws = signal.lfilter([np.sqrt(0.75)], [1, -0.5], white, axis=1)[:, 100:]
    return compare(None, {"x": stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]])}, idata={"x": draws}, seed=seed)


# Each with its fraction of --runs, and a function of the seed.
STUDIES = {
    "`check_estimator`: right, 1,000 data sets": (
        0.5,
        lambda seed: check_estimator(build_waiting_model(), mmse=compute_mean, seed=seed, jobs=1),
    ),
    "`check_estimator`: off by 1e-4 sd on 1% of data sets": (
        0.5,
        lambda seed: check_estimator(build_waiting_model(), mmse=compute_rarely_wrong_mean, seed=seed, jobs=1),
    ),
    "`check_estimator` by sampling: right, 5 simulations and the extremes": (
        0.3,
        lambda seed: check_dirichlet_estimator(0, seed),
    ),
    "`check_estimator` by sampling: off by 0.15 sd": (0.2, lambda seed: check_dirichlet_estimator(0.15, seed)),
    "`calibrate`: NUTS": (0.3, lambda seed: calibrate(build_waiting_model(), seed=seed, jobs=1)),
    "`calibrate`: a right sampler": (2, calibrate_sampler),
    "`calibrate`: shifted by 0.25 sd": (0.5, lambda seed: calibrate_sampler(seed, shift=0.25)),
    "`calibrate`: 25% too narrow": (0.5, lambda seed: calibrate_sampler(seed, spread=0.75)),
    "`calibrate`: ignores the data": (0.2, lambda seed: calibrate_sampler(seed, ignores_data=True)),
    "Supplied draws: right": (10, lambda seed: compare_supplied_draws(seed, 0.5)),
    "Supplied draws: correlation 0.4 for 0.5": (1, lambda seed: compare_supplied_draws(seed, 0.4)),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    runs = parser.parse_args().runs
    print("| Study | Runs | agree | disagree | inconclusive |\n|---|---|---|---|---|")
    with workers.start_pool(workers.count_cores()) as pool:
        for label, (run_fraction, study) in STUDIES.items():
            counts = Counter(
                pool.map(lambda seed, study=study: str(study(seed).verdict), range(max(1, round(run_fraction * runs))))
            )
            cells = " | ".join(f"{counts[verdict]:,}" for verdict in ("agree", "disagree", "inconclusive"))
            print(
                f"| {label} | {counts.total():,} | {cells} |",
                flush=True,
            )
