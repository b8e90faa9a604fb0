"""Both halves accept the same input as people write it, and reject the same input with the same words."""

import numpy as np
import pandas as pd
import pytest
from bayesverify import closed_form, models
from bayesverify.comparisons import InputError, assert_agrees
from numpy.testing import assert_allclose

GOOD = {
    "gaussian_linear": {
        "design": [[1, 0], [1, 1], [1, 2]],
        "data": [1, 2, 4],
        "noise_cov": [1, 2, 1],
        "prior_mean": [0, 1],
        "prior_cov": 2,
    },
    "signal_in_noise": {"data": [1, 2], "signal_cov": [2, 1], "noise_cov": 1},
    "wiener": {"data": [1, 2, 4, 0], "kernel": [2, 1], "signal_psd": [4, 2, 1, 2], "noise_psd": 1},
    "beta_binomial": {"successes": [1, 3], "trials": [4, 5], "prior_alpha": 1, "prior_beta": 2},
    "gamma_poisson": {"counts": [1, 0], "prior_shape": 2, "prior_rate": 1},
    "linear_regression": {"design": [1, 1, 1, 1, 1, 1, 1], "data": [1, 2, 4, 3, 0, 2, 5]},
    "dirichlet_multinomial": {"counts": [1, 0, 2], "prior_alpha": [1, 2, 1]},
    "uniform_pareto": {"data": [1, 2], "prior_shape": 2, "prior_scale": 1},
    "gaussian_mixture": {
        "data": [1],
        "noise_var": 1,
        "prior_weights": [0.5, 0.5],
        "prior_means": [0, 2],
        "prior_vars": 1,
    },
    "laplace_prior": {"data": [1, 2], "noise_var": 1, "prior_scale": 1},
    "discrete_symbol": {"data": [1], "symbols": [-1, 2], "noise_var": 4},
}
FORMS = {
    "floats": lambda value: np.asarray(value, dtype=float),
    "float32": lambda value: np.asarray(value, dtype=np.float32),
    "columns": lambda value: np.reshape(value, (len(value), -1)) if np.ndim(value) else value,
    "pandas": lambda value: (
        value if not np.ndim(value) else (pd.Series if np.ndim(value) == 1 else pd.DataFrame)(value)
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("module", GOOD)
def test_input_as_people_write_it(module, form):
    written = {name: FORMS[form](value) for name, value in GOOD[module].items()}
    clean, exact = (getattr(closed_form, module).posterior(**inputs) for inputs in (GOOD[module], written))
    for name, value in clean.mmse.items():
        assert_allclose(exact.mmse[name], value, rtol=1e-14, strict=True)
    assert_agrees(getattr(models, module).model(**written), clean, sample=False)


@pytest.mark.parametrize(
    ("module", "changes"),
    [
        ("wiener", {"signal_psd": [4, 2, 0, 2]}),
        ("wiener", {"noise_psd": [1, 2, 3, 2]}),
        (
            "wiener",
            {"data": np.sin(np.arange(300.0)), "signal_psd": 2 + np.cos(2 * np.pi * np.fft.fftfreq(300))},
        ),
        ("wiener", {"data": np.eye(17, 18), "kernel": [[1, 2]], "signal_psd": np.ones((17, 18))}),
        ("gaussian_linear", {"prior_cov": [0, 1]}),
        ("gaussian_linear", {"prior_cov": [[1e-12, 1e-3], [1e-3, 1e6]]}),
        ("gamma_poisson", {"counts": []}),
        ("beta_binomial", {"successes": 0, "trials": 0, "prior_beta": 1}),
        ("beta_binomial", {"successes": 4 * 10**8, "trials": 10**9}),
        ("dirichlet_multinomial", {"counts": [4, 0, 0], "prior_alpha": 1}),
        ("dirichlet_multinomial", {"counts": [4, 0, 1], "prior_alpha": 0.5}),
        ("linear_regression", {"design": [1, 1, 1], "data": [1, 2, 4]}),
        ("uniform_pareto", {"data": [], "prior_shape": 0.5}),
        ("laplace_prior", {"prior_scale": 1e-4}),
        ("discrete_symbol", {"data": [40], "noise_var": 0.01}),
        ("discrete_symbol", {"data": [-40], "noise_var": 1}),
        ("discrete_symbol", {"symbols": [3, -1, 2], "prior_probs": [0.5, 0.5, 0]}),
    ],
)
def test_the_halves_agree_at_the_edges(module, changes):
    inputs = GOOD[module] | changes
    assert_agrees(
        getattr(models, module).model(**inputs),
        getattr(closed_form, module).posterior(**inputs),
        sample=False,
    )


@pytest.mark.parametrize("half", ["closed_form", "models"])
@pytest.mark.parametrize(
    ("module", "changes", "message"),
    [
        ("gaussian_linear", {"data": [1, 2]}, "design has 3 rows, but data has 2"),
        ("gaussian_linear", {"data": [1, np.nan, 2]}, r"data must be finite.*data\[1\] is nan"),
        ("gaussian_linear", {"data": np.ma.masked_equal([1, 2, 3], 2)}, "data has masked entries"),
        ("gaussian_linear", {"data": np.ones((3, 2))}, "data must be a vector"),
        ("gaussian_linear", {"data": ["1", "2", "3"]}, "data must be real numbers, not text"),
        ("gaussian_linear", {"design": [[1, 0], [1], [1, 2]]}, "design must be a rectangular array"),
        ("gaussian_linear", {"noise_cov": np.inf}, "noise_cov must be finite"),
        ("gaussian_linear", {"noise_cov": [1, 0, 1]}, "noise_cov must be positive definite"),
        ("gaussian_linear", {"noise_cov": np.eye(2)}, "noise_cov must be a scalar, 3 variances"),
        ("gaussian_linear", {"prior_cov": [[1, 0.5], [0.1, 1]]}, "prior_cov is not symmetric"),
        ("gaussian_linear", {"prior_cov": [[1, 2], [2, 1]]}, "prior_cov is not positive semi-definite"),
        (
            "gaussian_linear",
            {"prior_cov": [[1e-20, 1e-9], [1e-9, 1]]},
            "prior_cov is not positive semi-definite",
        ),
        ("gaussian_linear", {"prior_cov": None}, "prior_mean needs prior_cov"),
        (
            "gaussian_linear",
            {"design": [[1, 2]] * 3, "prior_cov": None, "prior_mean": None},
            "design is rank-deficient",
        ),
        ("signal_in_noise", {"signal_cov": -1}, "signal_cov must be zero or more"),
        ("wiener", {"signal_psd": [4, 2, 1]}, "signal_psd must be a scalar or lie on"),
        ("wiener", {"signal_psd": [4, 3, 2, 1]}, "signal_psd is not symmetric"),
        ("wiener", {"kernel": [1] * 5}, "kernel of shape .* is larger"),
        ("wiener", {"data": [1j, 2, 3, 4]}, "data must be real numbers, not complex"),
        ("wiener", {"data": np.broadcast_to(0.0, 2**29)}, "data must have from 1 to"),
        ("beta_binomial", {"successes": [5, 1]}, "successes must be at most trials"),
        ("beta_binomial", {"prior_alpha": 0}, "prior_alpha must be positive"),
        ("gamma_poisson", {"counts": [1.5]}, "counts must be whole numbers"),
        ("linear_regression", {"design": [1], "data": [1]}, "a proper posterior needs more than 1"),
        ("uniform_pareto", {"data": [-1]}, "data must be zero or more"),
        ("gaussian_mixture", {"prior_weights": [0.5, 0.6]}, "prior_weights must add up to 1"),
        ("discrete_symbol", {"symbols": [1, 1]}, "symbols must be .* all different"),
    ],
)
def test_bad_input_names_the_argument_and_the_cause(half, module, changes, message):
    build = getattr(closed_form, module).posterior if half == "closed_form" else getattr(models, module).model
    with pytest.raises(InputError, match=message):
        build(**GOOD[module] | changes)
