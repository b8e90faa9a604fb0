"""Plots of vectors and matrices: the estimate, and the error of each element."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from ...closed_form.validation import Array
from ..core.check import Check
from .style import BLACK, GREY, LIGHT_GREY, STYLES, format_axes

_MAX_BAR_COUNT = 12  # longer vectors are drawn as curves
_MAX_LARGE_MARKER_COUNT = 59  # more large markers would overlap
_BAND_PROBABILITIES = [0.025, 0.975]


@dataclass(frozen=True)
class Elements:
    """What is plotted for one array-valued variable."""

    name: str
    rows: Sequence[Check]  # one for each claimed estimator
    draws: Array | None  # (chain, draw, *shape)
    sd: Array | None
    data: Array | None  # observed values of the same shape


class _Panel(NamedTuple):
    title: str
    values: Array
    limits: tuple[float, float | None]
    colour_map: str = "cividis"
    unit: str = ""


def _select_row(elements: Elements) -> Check | None:
    """The first row that does not agree, or else the first row."""
    return min(elements.rows, key=lambda row: bool(row.verdict), default=None)


def _get_marker_size(element_count: int) -> int:
    return 6 if element_count <= _MAX_LARGE_MARKER_COUNT else 2


def _plot_estimate(axes: Axes, elements: Elements, element_count: int) -> None:
    row, index, has_bars = _select_row(elements), np.arange(element_count), element_count <= _MAX_BAR_COUNT
    draws = None if elements.draws is None else elements.draws.reshape(-1, element_count)
    band = None
    if draws is not None:
        band, label = np.quantile(draws, _BAND_PROBABILITIES, axis=0), "95% of the draws"
    elif row and (sd := elements.sd if elements.sd is not None else row.scale) is not None:
        band, label = row.claimed.ravel() + np.outer([-2, 2], sd), "± 2 sd"
    if band is not None and has_bars:
        axes.vlines(index, *band, color=LIGHT_GREY, linewidth=12, label=label)
    elif band is not None:
        axes.fill_between(index, *band, color=LIGHT_GREY, label=label)
    if elements.data is not None:
        axes.plot(index, elements.data.ravel(), ".", color=GREY, label="data")
    if row:
        style = STYLES[row.estimator]
        line_format = style.marker if has_bars else style.line
        axes.plot(index, row.claimed.ravel(), line_format, color=style.colour, label=f"claimed {style.estimator_label}")
    if draws is not None:
        marker_size = _get_marker_size(element_count)
        axes.plot(index, draws.mean(axis=0), "x", color=BLACK, markersize=marker_size, label="sampled mean")
    xlabel = f"index in {elements.name}"
    format_axes(axes, "Estimate and credible band", xlabel, elements.name, legend_columns=4, integer_ticks=True)


def _plot_errors(axes: Axes, elements: Elements, element_count: int) -> None:
    resolution = np.fmax.reduce(
        [np.where(np.isfinite(row.resolution), row.resolution, np.nan).ravel() for row in elements.rows]
    )
    edges, heights = np.arange(element_count + 1) - 0.5, np.append(resolution, 0)
    axes.fill_between(edges, -heights, heights, step="post", color=LIGHT_GREY, label="below the resolution")
    for row in elements.rows:
        style = STYLES[row.estimator]
        axes.plot(
            row.error.ravel(),
            style.marker,
            color=style.colour,
            markersize=_get_marker_size(element_count),
            fillstyle="none",
            label=f"{style.estimator_label} ({row.method})",
        )
    xlabel, ylabel = f"index in {elements.name}", "claimed − found (posterior sd)"
    format_axes(axes, "Error of the formula", xlabel, ylabel, legend_columns=2, integer_ticks=True)


def plot_vector(figure: SubFigure, elements: Elements) -> None:
    """The estimate with its credible band, and the error of each element."""
    left, right = figure.subplots(1, 2)
    if elements.rows:
        element_count = elements.rows[0].claimed.size
        _plot_errors(right, elements, element_count)
    else:
        assert elements.draws is not None
        element_count = prod(elements.draws.shape[2:])
        right.set_axis_off()
    _plot_estimate(left, elements, element_count)


def _list_panels(elements: Elements) -> list[_Panel]:
    """The data and the claim share their colour limits."""
    row = _select_row(elements)
    images = {} if elements.data is None else {"Data": elements.data}
    if row:
        images[f"Claimed {STYLES[row.estimator].estimator_label}"] = row.claimed
    shared_values = list(images.values())
    panels = [_Panel(title, image, (np.min(shared_values), np.max(shared_values))) for title, image in images.items()]
    if elements.draws is not None:
        widths = np.ptp(np.quantile(elements.draws, _BAND_PROBABILITIES, axis=(0, 1)), axis=0)
        panels.append(_Panel("Width of the 95% band", widths, (0, None)))
    if row:
        limit = np.abs(np.nan_to_num([row.error, row.resolution], posinf=0, neginf=0)).max() or 1
        panels.append(_Panel(f"Error ({row.method})", row.error, (-limit, limit), "PuOr", "posterior sd"))
    return panels


def plot_image(figure: SubFigure, elements: Elements) -> None:
    """The data, the claim, the width of the credible band and the error, as far as each is available."""
    panels = _list_panels(elements)
    for axes, panel in zip(np.atleast_1d(figure.subplots(1, len(panels))), panels, strict=True):
        lower, upper = panel.limits
        image = axes.imshow(panel.values, cmap=panel.colour_map, vmin=lower, vmax=upper, aspect="auto")
        figure.colorbar(image, label=panel.unit)
        format_axes(axes, panel.title, "column", "row", legend_columns=0, integer_ticks=True)
