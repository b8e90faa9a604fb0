"""Plots of a scalar's posterior: its density, the convergence of the sampled statistics, and the expected losses."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from arviz_stats.base import array_stats as az
from matplotlib.axes import Axes

from ...closed_form.validation import Array
from ..numerics.summaries import Summary
from .comparison import format_number
from .style import BLACK, GREY, LEGEND_OPTIONS, LIGHT_GREY, STYLES, format_axes

_PLOTTED_SD_COUNT = 6  # the x range spans about this many sd, and at most this many on each side of the median
_TAIL_PROBABILITY = 0.002  # of the draws beyond each end of the x range
_PADDING_FRACTION = 1 / 30  # of the x range, on each side
_BIN_COUNT = 50
_DENSITY_LIMIT_QUANTILE = 0.97  # of the curve's values, which sets the y limit so that a pole does not dominate it
_LABEL_PRECISION = 0.01  # in sd, unless two estimators are closer
_ROUNDING_DIFFERENCE = 1e-7  # in sd; estimators that are closer are labelled as equal

# The convergence plot divides the draws into batches of several lengths.
_MIN_BATCH_LENGTH, _BATCH_LENGTH_COUNT = 10, 12
_MIN_BATCH_COUNT, _MAX_BATCH_COUNT = 6, 40  # enough for an RMS error, and few enough to be quick
_MODE_CONVERGENCE_RATE = 0.2  # the error of a kernel estimate of a smooth mode is about n^-0.2

_MAX_LOSS_DRAW_COUNT = 8000  # the draws are thinned to this many, which the loss curves do not show
_LOSS_POINT_COUNT = 301
_LOSS_HALF_RANGE = 1.6  # in sd
_DEFAULT_EPSILON = 1 / 3  # in sd
_LOSS_TIE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Scalar:
    """What is plotted for one element."""

    label: str
    claims: Mapping[str, float]  # by estimator
    draws: Array | None  # (chain, draw)
    curve: tuple[Array, Array] | None  # values, and the claimed density at each
    epsilon: float | None
    is_only_unknown: bool  # if so, the joint mode is the marginal mode


def _get_sampled_statistics(summary: Summary) -> dict[str, float]:
    return {"mmse": summary.mean[0], "mmae": summary.median[0], "map": summary.mode[0]}


def _compute_label_precision(values: list[float], scale: float) -> float:
    """The precision that distinguishes close `values` without showing their rounding error."""
    gaps = np.diff(np.sort(values))
    return float(min([_LABEL_PRECISION * scale, *gaps[gaps > _ROUNDING_DIFFERENCE * scale]]))


def _compute_x_limits(scalar: Scalar, summary: Summary | None) -> tuple[float, float]:
    if summary is None:
        assert scalar.curve is not None
        ends = list(scalar.curve[0][[0, -1]])
    else:
        max_limits = summary.median[0] + np.array([-1, 1]) * _PLOTTED_SD_COUNT * (summary.scale[0] or 1)
        ends = list(
            np.clip(
                [summary.get_quantile(_TAIL_PROBABILITY)[0], summary.get_quantile(1 - _TAIL_PROBABILITY)[0]],
                *max_limits,
            )
        )
    low, high = min([*ends, *scalar.claims.values()]), max([*ends, *scalar.claims.values()])
    padding = _PADDING_FRACTION * (high - low) or 0.5
    return low - padding, high + padding


def plot_density(axes: Axes, scalar: Scalar) -> None:
    """The claimed density and estimators, over a histogram of the draws and their statistics."""
    summary = None if scalar.draws is None else Summary(scalar.draws)
    low, high = _compute_x_limits(scalar, summary)
    discrete, max_density = summary is not None and bool(summary.is_discrete[0]), 0.0
    claimed_handles: list[Any] = []  # the two columns of the legend
    sampled_handles: list[Any] = []
    if summary is not None and discrete:
        values, counts = np.unique(summary.sorted, return_counts=True)
        width = 0.4 * np.diff(values).min(initial=high - low)
        sampled_handles.append(axes.bar(values, counts / summary.count, width, color=LIGHT_GREY, label="draws"))
        low, high = low - width, high + width
    elif summary is not None:
        first, last = max(low, summary.sorted[0, 0]), min(high, summary.sorted[0, -1])
        counts, edges = az.histogram(summary.sorted[0], bins=np.linspace(first, last, _BIN_COUNT + 1), density=False)
        densities = counts / summary.count / np.diff(edges)
        sampled_handles.append(axes.stairs(densities, edges, fill=True, color=LIGHT_GREY, label="draws"))
        max_density = densities.max()
    if scalar.curve is not None:
        claimed_handles += axes.plot(*scalar.curve, color=BLACK, label="claimed density")
        axes.set_ylim(0, 1.1 * max(max_density, np.nanquantile(scalar.curve[1], _DENSITY_LIMIT_QUANTILE)))
    elif summary is not None:
        claimed_handles += axes.plot([], [], " ", label=" ")  # aligns the columns

    precision = _compute_label_precision(list(scalar.claims.values()), (high - low) / _PLOTTED_SD_COUNT)
    for estimator, value in scalar.claims.items():
        style = STYLES[estimator]
        name = "joint MAP" if estimator == "map" and not scalar.is_only_unknown else style.estimator_label
        line = axes.axvline(
            value,
            color=style.colour,
            linestyle=style.line,
            linewidth=1.8,
            label=f"{name} {format_number(value, precision)}",
        )
        claimed_handles.append(line)
    if summary is not None:
        for index, (estimator, value) in enumerate(_get_sampled_statistics(summary).items()):
            style = STYLES[estimator]
            sampled_handles += axes.plot(
                value, 0.05 + 0.07 * index, style.marker, color=style.colour, markeredgecolor="white", markersize=8,
                transform=axes.get_xaxis_transform(),
                label=f"sampled {style.statistic_label} {format_number(value, precision)}",
            )  # fmt: skip
    axes.set_xlim(low, high)
    format_axes(
        axes,
        "Formula and draws" if summary else "Formula",
        scalar.label,
        "probability" if discrete else "posterior density",
        legend_columns=0,
        integer_ticks=summary is not None and discrete and bool(np.all(summary.sorted % 1 == 0)),
    )
    axes.legend(handles=claimed_handles + sampled_handles, ncols=2, **LEGEND_OPTIONS)


def plot_convergence(axes: Axes, scalar: Scalar) -> None:
    """The RMS error of each sampled statistic over batches of the draws, against the batch length."""
    assert scalar.draws is not None
    summary, flat = Summary(scalar.draws), scalar.draws.ravel()
    scale = summary.scale[0] or 1
    max_length = max(flat.size // _MIN_BATCH_COUNT, _MIN_BATCH_LENGTH)
    lengths = np.unique(np.geomspace(_MIN_BATCH_LENGTH, max_length, _BATCH_LENGTH_COUNT).astype(int))
    mcse = summary.mcse[0] * np.sqrt(flat.size / lengths) / scale
    axes.fill_between(lengths, mcse / 2, 2 * mcse, color=LIGHT_GREY, label=r"½ to 2 MCSE, $n^{-1/2}$")
    targets = _get_sampled_statistics(summary) | dict(scalar.claims)
    if not scalar.is_only_unknown:  # the sampled mode tends to the marginal one
        targets["map"] = scalar.curve[0][scalar.curve[1].argmax()] if scalar.curve else summary.mode[0]
    for estimator, statistic in (("mmse", az.mean), ("mmae", az.median), ("map", az.mode)):
        if summary.is_discrete[0] and estimator != "mmse":  # the error reaches 0, which a log axis cannot show
            continue
        errors = []
        for length in lengths:
            batches = flat[: min(flat.size // length, _MAX_BATCH_COUNT) * length].reshape(-1, length)
            errors.append(
                np.sqrt(np.mean((statistic(batches, axis=-1, round_to="none") - targets[estimator]) ** 2)) / scale
            )
        style = STYLES[estimator]
        axes.plot(
            lengths,
            errors,
            linestyle=style.line,
            marker=style.marker,
            markersize=4,
            color=style.colour,
            label=f"sampled {style.statistic_label}",
        )
        if estimator == "map":
            reference_errors = np.median(errors * lengths**_MODE_CONVERGENCE_RATE) * lengths**-_MODE_CONVERGENCE_RATE
            axes.plot(lengths, reference_errors, color=GREY, linewidth=0.8, label=r"a smooth peak's $n^{-1/5}$")
    axes.set(xscale="log", yscale="log")
    format_axes(axes, "Sampling converges slowly", "number of draws, n", "RMS error (posterior sd)", legend_columns=2)


def plot_loss(axes: Axes, scalar: Scalar) -> None:
    """The expected loss against the estimate, from the draws, or without draws from the claimed density."""
    summary = None if scalar.draws is None else Summary(scalar.draws)
    if summary is not None:
        values = summary.sorted[0][:: ceil(summary.count / _MAX_LOSS_DRAW_COUNT)]
        weights, scale = np.ones(len(values)), summary.scale[0] or 1
    else:
        assert scalar.curve is not None
        values, weights = scalar.curve[0], np.nan_to_num(scalar.curve[1], posinf=0)
        scale = np.sqrt(np.cov(values, aweights=weights))
    weights = weights / weights.sum()
    epsilon = scalar.epsilon or _DEFAULT_EPSILON * scale
    centre = weights @ values
    estimates = np.linspace(
        min([centre - _LOSS_HALF_RANGE * scale, *scalar.claims.values()]),
        max([centre + _LOSS_HALF_RANGE * scale, *scalar.claims.values()]),
        _LOSS_POINT_COUNT,
    )
    errors = np.abs(estimates[:, None] - values)
    curves = {
        "mmse": ("squared", (errors / scale) ** 2 @ weights),
        "mmae": ("absolute", errors / scale @ weights),
        "mmue" if scalar.epsilon else "map": (
            f"uniform, ε = {epsilon:.2g}",
            np.where(errors > epsilon, weights, 0).sum(axis=1),
        ),
    }
    for estimator, (name, expected) in curves.items():
        style = STYLES[estimator]
        minimisers = np.flatnonzero(expected <= expected.min() + _LOSS_TIE_TOLERANCE)
        best = minimisers[len(minimisers) // 2]
        label = f"{name}: least at {format_number(estimates[best], scale / 10, min_digits=3)}"
        axes.plot(
            estimates,
            expected,
            linestyle=style.line,
            color=style.colour,
            marker=style.marker,
            markevery=[best],
            markersize=8,
            label=label,
        )
    axes.set_ylim(0, 1.6 * max(expected.min() for _, expected in curves.values()))
    format_axes(axes, "Each loss has its own minimum", f"estimate of {scalar.label}", "expected loss (errors in sd)")
