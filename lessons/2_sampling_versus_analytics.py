import marimo

__generated_with = "0.26.1"
app = marimo.App(width="medium", app_title="Sampling versus analytics")


@app.cell(hide_code=True)
def _():
    import arviz as az
    import marimo as mo
    import matplotlib.pyplot as plt
    import numpy as np
    from bayesverify import closed_form, models
    from bayesverify.comparisons import compare, sample_posterior

    return az, closed_form, compare, mo, models, np, plt, sample_posterior


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    # Sampling versus analytics

    A formula is exact at once. A sampler only closes in on it. Here the posterior of a Poisson rate is
    $\mathrm{Gamma}(5, 5)$: its mean is 1, its median 0.934 and its mode 0.8.

    ## Monte Carlo error

    Each dot is the mean of one short NUTS chain. Give each chain four times the draws, and the scatter only halves.
    """)


@app.cell
def _(closed_form, models):
    inputs = {"counts": [0, 1, 2, 0], "prior_shape": 2, "prior_rate": 1}
    model, exact = models.gamma_poisson.model(**inputs), closed_form.gamma_poisson.posterior(**inputs)
    return exact, model


@app.cell(hide_code=True)
def _(mo):
    length = mo.ui.slider(
        steps=[25, 100, 400, 1600], value=100, label="draws per chain", show_value=True, debounce=True
    )
    length
    return (length,)


@app.cell(hide_code=True)
def _(exact, length, model, np, plt, sample_posterior):
    chains = sample_posterior(model, draws=length.value, chains=20)["rate"]
    _figure, _axes = plt.subplots(figsize=(8, 3), layout="constrained")
    _axes.axhline(exact.mmse["rate"], color="#222222", label="formula")
    _axes.plot(np.arange(1, 21), chains.mean(axis=1), "o", color="#0072B2", label="one chain's mean")
    _axes.set(
        xlabel="chain",
        ylabel="rate",
        ylim=(0.6, 1.4),
        xticks=[1, 5, 10, 15, 20],
        title=f"scatter {chains.mean(axis=1).std():.3f}",
    )
    _axes.legend(frameon=False, ncols=2)
    _figure


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Autocorrelation

    A chain remembers where it was, so its draws are worth fewer independent ones: the *effective sample size*. This
    random-walk sampler is correct at every step size, but a tiny step crawls and a huge one is rejected.
    """)


@app.cell(hide_code=True)
def _(mo):
    step = mo.ui.slider(steps=[0.05, 0.2, 1.0, 5.0, 20.0], value=0.2, label="step size", show_value=True, debounce=True)
    step
    return (step,)


@app.cell
def _(exact, np, step):
    _rng = np.random.default_rng(0)
    walk = np.ones((4, 3000))
    for _t in range(1, 3000):
        _here = walk[:, _t - 1]
        _there = _here + step.value * _rng.normal(size=4)
        _accept = np.log(_rng.random(4)) < exact.logpdf(rate=_there) - exact.logpdf(rate=_here)
        walk[:, _t] = np.where(_accept, _there, _here)
    return (walk,)


@app.cell(hide_code=True)
def _(az, compare, exact, mo, plt, walk):
    _figure, _axes = plt.subplots(figsize=(8, 3), layout="constrained")
    _axes.plot(walk[0, :600], color="#0072B2")
    _axes.set(
        xlabel="draw",
        ylabel="rate",
        title=f"12,000 draws are worth {az.ess(walk, method='mean'):,.0f} independent ones",
    )
    mo.vstack([_figure, compare(None, mmse=exact.mmse, idata={"rate": walk})])


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Why the mode is hard

    The mean and the median use every draw, and their errors fall as $n^{-1/2}$. The mode uses only the draws near the
    peak, where the density is level, and its error falls about as $n^{-1/5}$. That is why `compare` finds the MAP on the
    model's density, and only shows the mode of the draws.
    """)


@app.cell
def _(compare, exact, model):
    result = compare(model, exact, margin=0.04)
    result.plot("convergence")


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Exercise

    A gamma's median has no elementary formula. $(a - 1/3) / b$ is close: too close for sampling to refute, but not for
    quadrature. Add the next term, $8 / (405 a b)$. How small a `tolerance` does it then pass?
    """)


@app.cell
def _(compare, model):
    def my_median(a, b):
        return (a - 1 / 3) / b

    exercise = compare(model, mmae={"rate": my_median(5, 5)}, tolerance=1e-3)
    exercise


if __name__ == "__main__":
    app.run()
