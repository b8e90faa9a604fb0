import marimo

__generated_with = "0.26.1"
app = marimo.App(width="medium", app_title="The Gaussian linear model")


@app.cell(hide_code=True)
def _():
    import marimo as mo
    import matplotlib.pyplot as plt
    import numpy as np
    from bayesverify import closed_form, models
    from bayesverify.comparisons import compare, plot_shrinkage, sample_posterior

    return (
        closed_form,
        compare,
        mo,
        models,
        np,
        plot_shrinkage,
        plt,
        sample_posterior,
    )


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    # The Gaussian linear model

    $x = H\theta + w$, with $\theta \sim N(\mu, \tau^2 I)$ and $w \sim N(0, I)$. The posterior is Gaussian, so MMSE, MMAE
    and MAP are one estimator.

    ## From the prior to least squares

    A line is fitted to six noisy points. A narrow prior keeps the line where the prior put it, and a wide one lets it
    go to least squares.
    """)


@app.cell
def _(np):
    time = np.linspace(-1, 1, 6)
    H, x, mu = np.c_[np.ones(6), time], np.array([-1.6, -1.9, 0.6, 0.4, 2.6, 2.9]), np.array([1.0, -1.0])
    return H, mu, time, x


@app.cell(hide_code=True)
def _(mo):
    tau = mo.ui.slider(
        steps=[0.03, 0.1, 0.3, 0.6, 1.0, 3.0, 30.0],
        value=0.6,
        label="prior sd τ",
        show_value=True,
        debounce=True,
    )
    tau
    return (tau,)


@app.cell
def _(H, closed_form, models, mu, sample_posterior, tau, x):
    inputs = {"design": H, "data": x, "noise_cov": 1, "prior_mean": mu, "prior_cov": tau.value**2}
    model, exact = models.gaussian_linear.model(**inputs), closed_form.gaussian_linear.posterior(**inputs)
    draws = sample_posterior(model, draws=60, chains=1)["theta"][0]
    return draws, exact, model


@app.cell(hide_code=True)
def _(H, closed_form, draws, exact, mu, plt, time, x):
    _figure, _axes = plt.subplots(figsize=(8, 4), layout="constrained")
    _axes.plot(time, H @ draws.T, color="#c9ced3", linewidth=0.7)[0].set_label("NUTS draws")
    _axes.plot(time, H @ mu, ":", color="#009E73", linewidth=2, label="prior mean")
    _axes.plot(
        time,
        H @ closed_form.gaussian_linear.posterior(H, x, noise_cov=1).mean,
        "--",
        color="#D55E00",
        label="least squares",
    )
    _axes.plot(time, H @ exact.mean, color="#0072B2", linewidth=2.5, label="posterior mean")
    _axes.plot(time, x, "o", color="#222222", label="data")
    _axes.set(xlabel="time", ylabel="x", ylim=(-4, 4.5))
    _axes.legend(frameon=False, ncols=5, loc="upper center")
    _figure


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Shrinkage

    For a signal in white noise, the estimator rotates into the signal's eigenbasis, keeps the share
    $\lambda_s / (\lambda_s + \lambda_w)$ of each component, and rotates back. More noise leaves fewer directions.
    """)


@app.cell(hide_code=True)
def _(mo):
    noise = mo.ui.slider(
        steps=[0.01, 0.1, 0.4, 1.0, 4.0], value=0.4, label="noise variance", show_value=True, debounce=True
    )
    noise
    return (noise,)


@app.cell
def _(noise, np, plot_shrinkage):
    smooth = 0.9 ** np.abs(np.subtract.outer(np.arange(24), np.arange(24)))
    plot_shrinkage(signal_cov=smooth, noise_cov=noise.value)
    return (smooth,)


@app.cell
def _(closed_form, compare, models, noise, np, smooth):
    _noisy = 1.5 * np.sin(np.arange(24) / 3) + np.sqrt(noise.value) * np.random.default_rng(0).normal(size=24)
    _inputs = {"data": _noisy, "signal_cov": smooth, "noise_cov": noise.value}
    result = compare(models.signal_in_noise.model(**_inputs), closed_form.signal_in_noise.posterior(**_inputs))
    result.plot()


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Exercise

    `my_estimate` is ridge regression, which is right only for $\mu = 0$. Repair it for the line above.
    """)


@app.cell
def _(H, compare, model, mu, np, tau, x):
    def my_estimate(H, x, mu, tau):
        return np.linalg.solve(H.T @ H + np.eye(2) / tau**2, H.T @ x)

    exercise = compare(model, mmse={"theta": my_estimate(H, x, mu, tau.value)}, sample=False)
    exercise


if __name__ == "__main__":
    app.run()
