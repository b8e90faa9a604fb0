"""How often `compare` refutes a right formula or passes a wrong one, on real NUTS, beside two common rules.

    uv run python benchmarks/reliability.py [--right 3000] [--wrong 1200] [--seed 0]

The common rules see the same draws: the sampled mean and median, and the refined mode.
"""

import argparse
from collections import Counter, defaultdict

import numpy as np
from bayesverify.comparisons import compare
from bayesverify.comparisons.catalog.cases import CASES, MODELS
from bayesverify.comparisons.execution import workers
from scipy import stats

ESTIMATORS = ("mmse", "mmae", "map")


def draw_problem(model_name, rng):
    built_in = MODELS[model_name]
    inputs = built_in.draw_inputs(rng)
    return built_in.build_model(inputs), built_in.compute_posterior(inputs)


def get_verdicts(result):
    rows = [row for row in result.checks if row.method == "sampled" and row.estimator in ESTIMATORS]
    sampled = {"disagree" if row.overruled else str(row.verdict) for row in rows}
    passes = {
        "allclose": all(np.allclose(row.found, row.claimed, rtol=0.1, atol=0.05) for row in rows),
        "5 MCSE": all(
            np.all(np.abs(row.found - row.claimed).ravel() <= 5 * row.diagnostics["mcse"])
            for row in rows
            if row.estimator != "map"
        ),
    }
    return {
        "bayesverify": str(result.verdict),
        "its sampled rows alone": next(v for v in ("disagree", "inconclusive", "agree") if v in sampled),
    } | {rule: "agree" if passed else "disagree" for rule, passed in passes.items()}


def check_right_formula(seed, index):
    rng, model_name = np.random.default_rng([seed, 0, index]), list(MODELS)[index % len(MODELS)]
    result = compare(*draw_problem(model_name, rng), seed=int(rng.integers(2**32)))
    return "Right formulas", get_verdicts(result), result


def shift_one_estimator(rng, index, model_names, estimators):
    """The density and the other estimators stay right."""
    model, posterior = draw_problem(model_names[index % len(model_names)], rng)
    estimator, name = rng.choice(estimators), rng.choice(list(posterior.mmse))
    reference_row = next(
        row
        for row in compare(model, posterior, sample=False).checks
        if (row.variable, row.estimator) == (name, estimator)
    )
    is_deterministic = reference_row.method != "none"
    scale = (
        reference_row.scale
        if is_deterministic
        else np.minimum(
            posterior.sd[name],
            np.subtract(*posterior.marginals[name].ppf([[0.75], [0.25]])).reshape(np.shape(posterior.sd[name])) / 1.349,
        )
    )
    shifted = np.array(getattr(posterior, estimator)[name])
    element = rng.integers(shifted.size)
    shifted.flat[element] += rng.choice([-1, 1]) * (1e-5 if is_deterministic else 0.15) * np.ravel(scale)[element]
    label = (
        "One estimator off by 1e-5 sd"
        if is_deterministic
        else "One estimator off by 0.15 sd, with no deterministic method"
    )
    return label, model, {"claim": posterior, str(estimator): {str(name): shifted}}


def shift_one_correlation(rng, index):
    model, posterior = draw_problem(("gaussian_linear", "signal_in_noise", "wiener")[index % 3], rng)
    (name,), cov = posterior.mmse, posterior.cov.copy()
    i, j = rng.choice(len(cov), 2, replace=False)
    cov[i, j] = cov[j, i] = cov[i, j] - np.sign(cov[i, j]) * 1e-5 * np.sqrt(cov[i, i] * cov[j, j])
    return (
        "Right marginals, one correlation off by 1e-5",
        model,
        {"claim": {name: stats.multivariate_normal(posterior.mean, cov)}},
    )


def swap_mean_and_median():
    case = next(case for case in CASES if case.name == "placenta-previa")
    posterior = case.claim()
    return "Placenta previa, mean and median swapped", case.model, {"mmse": posterior.mmae, "mmae": posterior.mmse}


def check_wrong_formula(seed, index):
    rng, kind = np.random.default_rng([seed, 1, index]), index % 20
    if kind == 0:
        label, model, claim = swap_mean_and_median()
    elif kind < 3:
        label, model, claim = shift_one_correlation(rng, index // 20)
    elif kind < 11:  # the models that often have more than two non-Gaussian unknowns
        label, model, claim = shift_one_estimator(
            rng, index, ["linear_regression", "dirichlet_multinomial"], ESTIMATORS[:2]
        )
    else:
        label, model, claim = shift_one_estimator(rng, index, list(MODELS), ESTIMATORS)
    result = compare(model, seed=int(rng.integers(2**32)), **claim)
    return label, get_verdicts(result), result


def run_trial(task):
    kind, seed, index = task
    label, outcome, result = {"right": check_right_formula, "wrong": check_wrong_formula}[kind](seed, index)
    expected = "agree" if kind == "right" else "disagree"
    is_unexpected = outcome["bayesverify"] != expected or (
        kind == "right" and outcome["its sampled rows alone"] == "disagree"
    )
    return label, outcome, f"{kind} formula {index}: {result}" if is_unexpected else ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in (("--right", 3000), ("--wrong", 1200), ("--seed", 0)):
        parser.add_argument(option, type=int, default=default)
    options = parser.parse_args()
    tasks = [(kind, options.seed, index) for kind in ("right", "wrong") for index in range(getattr(options, kind))]
    counts = defaultdict(lambda: defaultdict(Counter))
    with workers.start_pool(workers.count_cores()) as pool:
        for label, outcome, details in pool.map(run_trial, tasks, chunksize=10):
            if details:
                print(details, flush=True)
            for rule, verdict in outcome.items():
                counts[label][rule][verdict] += 1
    rules = list(next(iter(counts.values())))
    print(
        "\nagree / disagree / inconclusive\n",
        f"| Claim | Runs | {' | '.join(rules)} |",
        "|---" * (2 + len(rules)) + "|",
        sep="\n",
    )
    for label, by_rule in counts.items():
        cells = [" / ".join(f"{by_rule[rule][v]:,}" for v in ("agree", "disagree", "inconclusive")) for rule in rules]
        print(f"| {label} | {by_rule[rules[0]].total():,} | {' | '.join(cells)} |")
