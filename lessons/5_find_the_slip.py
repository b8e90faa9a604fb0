import marimo

__generated_with = "0.26.1"
app = marimo.App(width="medium", app_title="Find the slip")


@app.cell(hide_code=True)
def _():
    import marimo as mo
    import numpy as np
    import pymc as pm
    from bayesverify import models
    from bayesverify.comparisons import compare
    from scipy import stats

    return compare, mo, models, np, pm, stats


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    # Find the slip

    Three derivations are wrong and one is right. Read each table, say what happened, and edit the formula until it agrees.

    ## 1. One small letter

    The mean of $n$ unit-variance measurements, under the prior $N(0, 1)$. Raise $n$ until sampling no longer sees the
    error. Does the deterministic check?
    """)


@app.cell(hide_code=True)
def _(mo):
    n = mo.ui.slider(steps=[3, 30, 300, 3000, 30000], value=3, label="n", show_value=True, debounce=True)
    n
    return (n,)


@app.cell
def _(compare, n, np, pm):
    _x = 1 + np.random.default_rng(0).normal(size=n.value)
    with pm.Model() as _model:
        pm.Normal("x", pm.Normal("mu", 0, 1), 1, observed=_x)

    first = compare(_model, mmse={"mu": _x.sum() / n.value})
    first


@app.cell(hide_code=True)
def _(mo):
    mo.accordion({"Answer": "The prior counts as one more observation: divide by n + 1. The error is about 1 / √n sd."})


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## 2. The wrong peak

    For a normal sample with unknown mean and variance, $\sigma^2 \mid x \sim \mathrm{InvGamma}(a, b)$, whose peak is at
    $b / (a + 1)$. So that is the MAP?
    """)


@app.cell
def _(compare, models, np):
    _x = np.array([1.2, 0.4, 2.2, 1.9, 0.7, 1.1, 2.6, 1.5])
    _a, _b = (_x.size - 1) / 2, _x.size * _x.var() / 2

    second = compare(
        models.linear_regression.model(np.ones(8), _x),
        map={"theta": [_x.mean()], "noise_var": _b / (_a + 1)},
        sample=False,
    )
    second


@app.cell(hide_code=True)
def _(mo):
    mo.accordion(
        {
            "Answer": "That is the marginal mode. The joint density has another factor 1 / σ, so the MAP is b / (a + 3/2)."
        }
    )


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## 3. Every marginal is right

    Only the sum of two numbers is measured. The means and variances below are correct.
    """)


@app.cell
def _(compare, models, stats):
    _model = models.gaussian_linear.model([[1, 1]], [3], noise_cov=1, prior_cov=1)

    third = compare(_model, {"theta": stats.multivariate_normal([1, 1], [[2 / 3, 0], [0, 2 / 3]])}, sample=False)
    third


@app.cell(hide_code=True)
def _(mo):
    mo.accordion({"Answer": "If one number is larger, the other must be smaller: their covariance is -1/3."})


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## 4. When the sampler is at fault

    The mean of this mixture is plainly $0.4\,d$, and the draws come from the random-walk sampler below. Move the modes
    apart and watch the draws lose their weights. Who does the result blame, and how does it know?
    """)


@app.cell(hide_code=True)
def _(mo):
    distance = mo.ui.slider(1, 8, value=6, label="d", show_value=True, debounce=True)
    distance
    return (distance,)


@app.cell
def _(compare, distance, mo, np, pm):
    _d = distance.value
    with pm.Model() as _model:
        pm.NormalMixture("x", w=[0.3, 0.7], mu=[-_d, _d], sigma=1)

    def _compute_density(x):
        return 0.3 * np.exp(-((x + _d) ** 2) / 2) + 0.7 * np.exp(-((x - _d) ** 2) / 2)

    _rng, _states = np.random.default_rng(0), [np.linspace(-_d, _d, 16)]  # 16 chains
    for _ in range(4999):
        _proposal = _states[-1] + 2 * _rng.normal(size=16)
        _is_accepted = _rng.random(16) * _compute_density(_states[-1]) < _compute_density(_proposal)
        _states.append(np.where(_is_accepted, _proposal, _states[-1]))

    fourth = compare(_model, mmse={"x": 0.4 * _d}, idata={"x": np.transpose(_states)})
    mo.vstack([fourth, fourth.plot("density")])


@app.cell(hide_code=True)
def _(mo):
    mo.accordion(
        {
            "Answer": "The formula is right: quadrature confirms it. The chains seldom move between the modes, so the draws mostly show where they started, and R-hat detects that."
        }
    )


if __name__ == "__main__":
    app.run()
