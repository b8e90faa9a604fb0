"""Published values: NIST's certified regressions, posteriordb's reference draws, and worked textbook examples."""

import numpy as np
import pytest
from bayesverify import closed_form, models
from bayesverify.comparisons import assert_agrees, compare
from numpy.testing import assert_allclose

# The worst coefficient's correct digits, for the best of lstsq, SciPy's QR and statsmodels.
BEST_LIBRARY_DIGITS = {"Norris": 12.8, "Pontius": 12.4, "NoInt1": 14.7, "NoInt2": 15, "Filip": 8, "Longley": 11}
BEST_LIBRARY_DIGITS |= {"Wampler1": 9.8, "Wampler2": 13.7, "Wampler3": 9.4, "Wampler4": 7.8, "Wampler5": 5.9}


@pytest.mark.parametrize("name", BEST_LIBRARY_DIGITS)
def test_least_squares_matches_nist_certified_values(read_reference_data, name):
    certified = read_reference_data(f"nist/{name}.json")
    x, y = np.array(certified["x"], dtype=float), np.array(certified["y"], dtype=float)
    first = 0 if certified["intercept"] else 1
    design = (
        np.c_[np.ones(len(y)), x] if certified["degree"] is None else x ** np.arange(first, certified["degree"] + 1)
    )
    noise_sd = float(certified["residual_sd"])
    posterior = closed_form.gaussian_linear.posterior(design, y, noise_cov=noise_sd**2 or 1)
    assert_allclose(
        posterior.mean,
        np.array(certified["certified_estimates"], dtype=float),
        rtol=10 ** (1 - BEST_LIBRARY_DIGITS[name]),
    )
    if noise_sd:  # a fit without residuals has no certified sd to compare with
        assert_allclose(posterior.sd["theta"], np.array(certified["certified_sd"], dtype=float), rtol=1e-7)
    result = compare(models.gaussian_linear.model(design, y, noise_cov=noise_sd**2 or 1), posterior, sample=False)
    assert result.verdict == "agree" or (name == "Filip" and result.verdict == "inconclusive"), result


@pytest.mark.parametrize(
    "name",
    [
        "earnings-logearn_interaction",
        "kidiq_with_mom_work-kidscore_mom_work",
        "mesquite-logmesquite_logvolume",
        "mesquite-mesquite",
    ],
)
def test_regression_matches_posteriordb_reference_draws(read_reference_data, name):
    entry = read_reference_data(f"posteriordb/{name}.json")
    inputs = {"design": entry["X"], "data": entry["y"], "prior_shape": -0.5}
    posterior = closed_form.linear_regression.posterior(**inputs)
    computed = {
        "mean": [
            *posterior.mmse["theta"],
            posterior.marginals["noise_var"].expect(
                np.sqrt, lb=posterior.mmae["noise_var"] / 5, ub=posterior.mmae["noise_var"] * 6
            ),
        ],
        "median": [*posterior.mmae["theta"], np.sqrt(posterior.mmae["noise_var"])],
        "sd": posterior.sd["theta"],
    }
    for summary, values in computed.items():
        selected = slice(len(values))
        assert_allclose(values, entry["closed_form"][summary][selected], rtol=1e-8)
        assert np.all(
            np.abs(np.subtract(values, entry["reference"][summary][selected]))
            < 4 * np.array(entry["reference"][f"mcse_{summary}"][selected])
        )
    assert_agrees(models.linear_regression.model(**inputs), posterior)


@pytest.fixture
def published(read_reference_data):
    return {entry["id"]: entry for entry in read_reference_data("published.json")}


def assert_matches_printed_digits(entry, absolute_tolerance=0, **computed):
    assert set(computed) == set(entry["published"])
    for key, values in computed.items():
        for value, text in zip(np.ravel(values), np.ravel(entry["published"][key]), strict=True):
            rounding_error = 0.5 * 10.0 ** -len(text.partition(".")[2]) * (1 + 1e-9)
            assert abs(value - float(text)) <= max(rounding_error, absolute_tolerance), key


def get_summaries(posterior, entry):
    (name,) = posterior.mmse
    available = {
        "mean": posterior.mmse[name],
        "mode": posterior.map[name],
        "sd": posterior.sd[name],
        "var": posterior.sd[name] ** 2,
    }
    if name in posterior.marginals:
        available["interval95"] = posterior.marginals[name].interval(0.95)
    return {key: available[key] for key in entry["published"]}


def test_conjugate_posteriors_match_textbook_examples(published):
    def compute_beta_posterior(a, b, successes, n):
        return closed_form.beta_binomial.posterior(successes, n, prior_alpha=a, prior_beta=b)

    def compute_normal_posterior(prior_mean, prior_sd, noise_sd, sample_mean, n):
        return closed_form.gaussian_linear.posterior(
            np.ones(n), [sample_mean] * n, noise_cov=noise_sd**2, prior_mean=prior_mean, prior_cov=prior_sd**2
        )

    solvers = {
        "placenta_previa": compute_beta_posterior,
        "bayesrules_beta_binomial": compute_beta_posterior,
        "bayesrules_normal_normal": compute_normal_posterior,
        "hoff_tumour_counts": lambda y, shape, rate: closed_form.gamma_poisson.posterior(
            y, prior_shape=shape, prior_rate=rate
        ),
        "lions_tigers_bears": lambda alpha, counts: closed_form.dirichlet_multinomial.posterior(
            counts, prior_alpha=alpha
        ),
    }
    for name, solve in solvers.items():
        entry = published[name]
        posterior = solve(**entry["inputs"])
        assert_matches_printed_digits(entry, **get_summaries(posterior, entry))
        for key, value in entry.get("recomputed_only", {}).items():
            if computed := {
                "median": posterior.mmae,
                "marginal_medians": posterior.mmae,
                "mode": posterior.map,
                "joint_mode": posterior.map,
            }.get(key):
                assert_allclose(*computed.values(), value, rtol=1e-12)


def test_regression_matches_the_published_newcomb_interval(published):
    y = published["newcomb"]["inputs"]["y"]
    posterior = closed_form.linear_regression.posterior(np.ones(len(y)), y)
    theta = posterior.marginals["theta"]
    sample_sd = np.sqrt(posterior.mmse["noise_var"] * (len(y) - 3) / (len(y) - 1))
    assert_matches_printed_digits(
        published["newcomb"],
        absolute_tolerance=0.1,
        mean=posterior.mmse["theta"],
        sample_sd=sample_sd,
        interval95=theta.interval(0.95),
    )


def test_regression_matches_the_published_midge_wing_posterior(published):
    entry = published["hoff_midge"]
    given, expected = entry["inputs"], entry["recomputed_only"]
    posterior = closed_form.linear_regression.posterior(
        np.ones(len(given["y"])),
        given["y"],
        prior_mean=given["mu0"],
        prior_cov=1 / given["kappa0"],
        prior_shape=given["inverse_gamma_shape"],
        prior_scale=given["inverse_gamma_scale"],
    )
    assert_matches_printed_digits(entry, mu_n=posterior.mmse["theta"], sigma_n_sq=posterior.mmse["noise_var"] * 4 / 5)
    computed = [posterior.mmse["noise_var"], posterior.mmae["noise_var"], posterior.map["noise_var"]]
    assert_allclose(computed, [expected[f"variance_{key}"] for key in ("mean", "median", "joint_mode")])


def test_signal_in_noise_matches_the_published_nile_smoother(published):
    entry = published["nile_local_level"]
    given = entry["inputs"]

    def create_inputs(count):
        walk_cov = given["first_state_var"] + given["step_var"] * np.minimum.outer(np.arange(count), np.arange(count))
        return {"data": given["y"][:count], "signal_cov": walk_cov, "noise_cov": given["noise_var"]}

    posterior = closed_form.signal_in_noise.posterior(**create_inputs(100))
    filtered = [closed_form.signal_in_noise.posterior(**create_inputs(count)).mean[-1] for count in range(1, 6)]
    assert_matches_printed_digits(entry, smoothed_first5=posterior.mean[:5], filtered_first5=filtered)
    assert_allclose(posterior.mean, entry["recomputed_only"]["smoothed_mean"], rtol=1e-9)
    assert_allclose(posterior.sd["signal"] ** 2, entry["recomputed_only"]["smoothed_var"], rtol=1e-8)
    result = assert_agrees(models.signal_in_noise.model(**create_inputs(100)), posterior)
    assert [check.verdict for check in result.checks if check.method == "sampled"] == ["agree"] * 3
