"""The style of all plots: the Okabe-Ito colours, each with a line style and a marker for colour-blind readers."""

from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

BLACK, GREY, LIGHT_GREY = "#222222", "#777777", "#c9ced3"
_MAX_TICK_INTERVAL_COUNT = 5  # more would make labels with many digits overlap
LEGEND_OPTIONS: dict[str, Any] = {
    "frameon": False,
    "fontsize": 9,
    "loc": "upper center",
    "bbox_to_anchor": (0.5, -0.2),  # below the x label
    "columnspacing": 1,
}


class Style(NamedTuple):
    estimator_label: str
    statistic_label: str  # the statistic of the draws that corresponds to the estimator
    colour: str
    line: str
    marker: str


STYLES = {
    "mmse": Style("MMSE", "mean", "#0072B2", "-", "o"),
    "mmae": Style("MMAE", "median", "#D55E00", "--", "s"),
    "map": Style("MAP", "mode", "#009E73", ":", "^"),
    "mmue": Style("MMUE", "best window", "#CC79A7", "-.", "D"),
}


def escape_mathtext(text: str) -> str:
    """Escape dollar signs, between which Matplotlib would typeset a user's text as TeX."""
    return text.replace("$", r"\$")


def format_axes(
    axes: Axes, title: str, xlabel: str, ylabel: str, *, legend_columns: int = 1, integer_ticks: bool = False
) -> None:
    """Set the title, labels and ticks, and add a legend unless `legend_columns` is 0."""
    axes.set_title(escape_mathtext(title), loc="left", fontsize=11)
    axes.set(xlabel=escape_mathtext(xlabel), ylabel=escape_mathtext(ylabel))
    axes.spines[["top", "right"]].set_visible(False)
    if axes.get_xscale() == "linear" and xlabel:
        axes.xaxis.set_major_locator(MaxNLocator(_MAX_TICK_INTERVAL_COUNT, integer=integer_ticks))
    if legend_columns and axes.get_legend_handles_labels()[0]:
        axes.legend(ncols=legend_columns, **LEGEND_OPTIONS)
