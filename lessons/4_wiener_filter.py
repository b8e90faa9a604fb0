import marimo

__generated_with = "0.26.1"
app = marimo.App(width="medium", app_title="The Wiener filter")


@app.cell(hide_code=True)
def _():
    import marimo as mo
    import matplotlib.pyplot as plt
    import numpy as np
    from bayesverify import closed_form, models
    from bayesverify.comparisons import compare, plot_frequency_response, sample_posterior
    from skimage import data as photographs

    return (
        closed_form,
        compare,
        mo,
        models,
        np,
        photographs,
        plot_frequency_response,
        plt,
        sample_posterior,
    )


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    # The Wiener filter

    A signal is blurred by a kernel $g$ and noise is added. Dividing by the blur's transform $G$ undoes the blur, but
    multiplies the noise wherever $G$ is small. The Wiener filter $H = S_x G^* / (|G|^2 S_x + S_e)$ is the posterior
    mean: it inverts where the signal is strong, and gives up where it is not.

    ## A signal
    """)


@app.cell(hide_code=True)
def _(mo):
    noise = mo.ui.slider(
        steps=[0.001, 0.01, 0.03, 0.1, 0.3], value=0.1, label="noise sd", show_value=True, debounce=True
    )
    noise
    return (noise,)


@app.cell
def _(closed_form, models, noise, np, sample_posterior):
    kernel = np.array([0.3, 0.3, 0.25, 0.15])
    G, S_x = np.fft.fft(kernel, 64), 0.05 / (1.02 - np.cos(2 * np.pi * np.fft.fftfreq(64)))
    truth = np.repeat([0, 1, 1, -0.5, 0.5, 0.5, 0.5, 0], 8)
    y = np.fft.ifft(G * np.fft.fft(truth)).real + noise.value * np.random.default_rng(0).normal(size=64)

    spectra = {"kernel": kernel, "signal_psd": S_x, "noise_psd": noise.value**2}
    model, exact = models.wiener.model(y, **spectra), closed_form.wiener.posterior(y, **spectra)
    draws = sample_posterior(model, draws=200, chains=1)["signal"][0]
    return G, S_x, draws, exact, model, spectra, truth, y


@app.cell(hide_code=True)
def _(G, draws, exact, np, plt, truth, y):
    _figure, _axes = plt.subplots(figsize=(9, 4), layout="constrained")
    _axes.fill_between(
        range(64), *np.quantile(draws, [0.025, 0.975], axis=0), color="#c9ced3", label="95% of NUTS draws"
    )
    _axes.plot(np.fft.ifft(np.fft.fft(y) / G).real, "--", color="#D55E00", linewidth=0.9, label="naive inverse")
    _axes.plot(truth, ":", color="#222222", label="truth")
    _axes.plot(exact.mean, color="#0072B2", linewidth=2, label="Wiener")
    _axes.set(xlabel="sample", ylabel="signal", ylim=(-2, 2.6))
    _axes.legend(frameon=False, ncols=4, loc="upper center")
    _figure


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Frequency by frequency

    As the noise falls, the Wiener response follows the naive inverse to higher frequencies.
    """)


@app.cell
def _(plot_frequency_response, spectra):
    plot_frequency_response(64, **spectra)


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## A photograph

    The same formula, with a quarter of a million unknowns. No sampler is needed, and none would be quick. The photograph
    is scikit-image's `camera` (Lav Varshney, CC0), and its spectrum is modelled as falling with the square of frequency.
    """)


@app.cell(hide_code=True)
def _(mo):
    shake = mo.ui.slider(3, 31, step=2, value=15, label="camera shake in pixels", show_value=True, debounce=True)
    shake
    return (shake,)


@app.cell
def _(closed_form, np, photographs, shake):
    photo = photographs.camera() / 255
    _streak = np.ones((1, shake.value)) / shake.value
    _G = np.fft.fft2(_streak, photo.shape)
    blurred = np.fft.ifft2(_G * np.fft.fft2(photo)).real + 0.01 * np.random.default_rng(0).normal(size=photo.shape)
    _f = np.fft.fftfreq(512) ** 2
    restored = closed_form.wiener.posterior(
        blurred, kernel=_streak, signal_psd=4e-4 / (np.add.outer(_f, _f) + 1e-8), noise_psd=1e-4
    ).mean
    inverted = np.fft.ifft2(np.fft.fft2(blurred) / _G).real
    return blurred, inverted, photo, restored


@app.cell(hide_code=True)
def _(blurred, inverted, np, photo, plt, restored):
    _figure, _panels = plt.subplots(1, 3, figsize=(11, 4), layout="constrained")
    for _axes, _title, _image in zip(
        _panels, ("blurred", "naive inverse", "Wiener"), (blurred, inverted, restored), strict=True
    ):
        _axes.imshow(_image, cmap="gray", vmin=0, vmax=1)
        _axes.set_title(f"{_title}: RMS error {np.sqrt(np.mean((_image - photo) ** 2)):.3f}")
        _axes.set_axis_off()
    _figure


@app.cell(hide_code=True)
def _(mo):
    mo.md(r"""
    ## Exercise

    This filter has the right gain at every frequency, and is still wrong. Look at where it fails, then repair it.
    """)


@app.cell
def _(G, S_x, compare, mo, model, noise, np, y):
    def my_response(G, S_x, S_e):
        return S_x * np.abs(G) / (np.abs(G) ** 2 * S_x + S_e)

    _estimate = np.fft.ifft(my_response(G, S_x, noise.value**2) * np.fft.fft(y)).real
    exercise = compare(model, mmse={"signal": _estimate}, sample=False)
    mo.vstack([exercise, exercise.plot()])


if __name__ == "__main__":
    app.run()
