"""The registration of the Wiener filter."""

from typing import Any

import numpy as np

from ....closed_form import Posterior, wiener
from ....closed_form.validation import Array
from ..case import Case, get_source
from ..example_data import create_fixed_noise
from ..registration import BuiltInModel, Example, Inputs, get_source_without_imports, import_half

_BLUR: Inputs = {
    "kernel": [0.6, 0.3, 0.1],
    "signal_psd": 0.5 / (1.1 - np.cos(2 * np.pi * np.fft.fftfreq(31))),
    "noise_psd": 0.2,
}
_FIR_INPUTS: Inputs = {
    "data": np.array([0.9, 2.1, 1.4, -0.3, -1.2, -0.4, 0.8]),  # y[1], ..., y[7]
    "kernel": np.array([1.0, 0.6]),
    "pole": 0.8,
    "noise_var": 0.3,
    "targets": {"filtered": 7, "smoothed": 4},  # the n of each x[n] that is estimated
}


def _apply_fir_filters(
    data: Array, *, kernel: Array, pole: float, noise_var: float, targets: dict[str, int]
) -> Posterior:
    """The output of an FIR Wiener filter is the posterior mean given the samples that it spans."""

    def R_xx(lags: Array) -> Array:
        return pole ** np.abs(lags)

    def R_xy(lags: Array) -> Array:
        return kernel[0] * R_xx(lags) + kernel[1] * R_xx(lags + 1)

    lags = np.arange(len(data), dtype=float)
    R_yy = kernel[0] * R_xy(lags) + kernel[1] * R_xy(lags - 1)
    R_yy[0] += noise_var
    output, sd = {}, {}
    for name, n in targets.items():
        first_lag = n - len(data)  # negative lags select future samples
        taps = wiener.fir(R_yy, R_xy(lags + first_lag), first_lag=first_lag)
        output[name], sd[name] = taps @ data[::-1], np.sqrt(1 - taps @ R_xy(lags + first_lag))
    return Posterior(mmse=output, mmae=output, map=output, sd=sd)


class _FirCase(Case):
    """`wiener.fir` against a model in the time domain."""

    def __init__(self) -> None:
        super().__init__(
            "wiener-fir",
            lambda: import_half("models", "autoregression").build_blurred_autoregression(**_FIR_INPUTS),
            lambda: _apply_fir_filters(**_FIR_INPUTS),
            description="A causal and a two-sided FIR filter from the Wiener-Hopf equations",
            formulas=[r"\sum_k R_{yy}[j - k]\, h[k] = R_{xy}[j], \quad \hat x[n] = \sum_k h[k]\, y[n - k]"],
        )

    @property
    def group(self) -> str:
        return "wiener"

    def get_sources(self) -> dict[str, str]:
        model_source = get_source_without_imports(import_half("models", "autoregression"))
        return {"Claim": get_source(_apply_fir_filters), "PyMC model": model_source}


def _plot_frequency_response() -> Any:
    from ...report.filters import plot_frequency_response

    return plot_frequency_response(len(_BLUR["signal_psd"]), **_BLUR)


def _draw_inputs(rng: np.random.Generator) -> Inputs:
    kernel, noise = rng.normal(size=3), rng.uniform(0.05, 1)
    psd = 1 / np.abs(np.fft.fft([1, rng.uniform(-0.9, 0.9)], 13)) ** 2
    blurred = np.fft.ifft(np.fft.fft(rng.normal(size=13)) * np.sqrt(psd) * np.fft.fft(kernel, 13)).real
    return {
        "data": rng.normal(blurred, np.sqrt(noise)),
        "kernel": kernel,
        "signal_psd": psd,
        "noise_psd": noise,
    }


MODEL = BuiltInModel(
    name="wiener",
    sort_key=30,
    formulas=[
        r"y[n] = \sum_k g[k]\, x[n - k] + e[n]",
        r"\hat X = H Y, \quad H = \dfrac{S_x G^*}{|G|^2 S_x + S_e}",
    ],
    examples=[
        Example(
            "wiener-signal",
            "Deblurring a coloured signal of odd length",
            {"data": 2 * np.sin(2 * np.pi * np.arange(31) / 15.5) + 0.6 * create_fixed_noise(31), **_BLUR},
            figures=[_plot_frequency_response],
        ),
        Example(
            "wiener-image",
            "Deblurring a small image with an asymmetric kernel",
            {
                "data": np.outer(np.hanning(6), np.hanning(5)) * 3 + 0.3 * create_fixed_noise(30).reshape(6, 5),
                "kernel": [[0.5, 0.25], [0.15, 0.1]],
                "signal_psd": 2,
                "noise_psd": 0.1,
            },
        ),
    ],
    draw_inputs=_draw_inputs,
    extra_cases=[_FirCase()],
)
