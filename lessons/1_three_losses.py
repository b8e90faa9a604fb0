import marimo

__generated_with = "0.26.1"
app = marimo.App(width="medium", app_title="Three losses, three estimators")


@app.cell(hide_code=True)
def _():
    import marimo as mo
    from bayesverify import closed_form, models
    from bayesverify.comparisons import compare

    return closed_form, compare, mo, models


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    # Three losses, three estimators

    A coin lands heads $k$ times in 12 tosses. With the prior $p \sim \mathrm{Beta}(\alpha, 2)$, the posterior is
    $\mathrm{Beta}(a, b)$ with $a = \alpha + k$ and $b = 2 + 12 - k$. That is a whole curve. Which one number
    should you report?
    """)


@app.cell(hide_code=True)
def _(mo):
    heads = mo.ui.slider(0, 12, value=1, label="heads, k", show_value=True, debounce=True)
    alpha = mo.ui.slider(0.5, 6, step=0.25, value=1, label="prior α", show_value=True, debounce=True)
    mo.hstack([heads, alpha], justify="start", gap=3)
    return alpha, heads


@app.cell
def _(alpha, closed_form, compare, heads, models):
    inputs = {"successes": heads.value, "trials": 12, "prior_alpha": alpha.value, "prior_beta": 2}
    model = models.beta_binomial.model(**inputs)
    result = compare(model, closed_form.beta_binomial.posterior(**inputs), margin=0.2)
    result.plot("density")
    return model, result


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    The lines are formulas, and the markers come from fresh NUTS draws. Move $k$ to 6 and $\alpha$ to 2: on a symmetric
    posterior the three coincide. Move $k$ to 0: the mode reaches the boundary and the mean does not.

    ## The loss picks the estimator

    Each curve is what you expect to lose by reporting the value beneath it. Squared loss fears large errors, so the
    long tail pulls its minimum to the **mean**. Absolute loss only counts the mass on each side, which gives the
    **median**. Uniform loss asks only whether you were within ε, so its minimum is near the **mode**.
    """)


@app.cell
def _(result):
    result.plot("loss")


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Formula against model

    The table holds the same comparison. Sampling sees errors of about a tenth of a posterior sd, and the
    deterministic checks see a millionth.
    """)


@app.cell
def _(result):
    result


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Exercise

    Set the derivative of $(a - 1) \log p + (b - 1) \log(1 - p)$ to zero, and put your MAP in `my_map`. It starts as
    another estimator; the hint under the table says which. Once it agrees, try $k = 0$ with $\alpha = 0.5$.
    """)


@app.cell
def _(alpha, compare, heads, model):
    def my_map(a, b):
        return a / (a + b)

    exercise = compare(model, map={"p": my_map(alpha.value + heads.value, 14 - heads.value)}, sample=False)
    exercise


if __name__ == "__main__":
    app.run()
