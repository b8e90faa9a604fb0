"""The plot of a calibration's rank ECDFs."""

import math
from collections.abc import Mapping

from arviz_base import from_dict
from arviz_plots import plot_ecdf_pit
from matplotlib.figure import Figure

from ...closed_form.validation import Array
from .style import LIGHT_GREY, STYLES, escape_mathtext

_MAX_COLUMNS = 3
_PANEL_WIDTH, _PANEL_HEIGHT = 4.2, 3.2  # inches


def plot_ranks(ranks_by_title: Mapping[str, Array], resolution: float, largest_gap: float) -> Figure:
    """One panel for each array of fractional ranks, with a band of ± `resolution` and an axis beyond `largest_gap`."""
    variables = {f"quantity {index}": ranks[None] for index, ranks in enumerate(ranks_by_title.values())}
    column_count = min(len(variables), _MAX_COLUMNS)
    row_count = math.ceil(len(variables) / column_count)
    plots = plot_ecdf_pit(
        from_dict({"prior_sbc": variables}),
        backend="matplotlib",
        visuals={"ecdf_lines": {"color": STYLES["mmse"].colour}, "p_value_text": False, "suspicious_points": False},
        col_wrap=column_count,
        figure_kwargs={"figsize": (_PANEL_WIDTH * column_count, _PANEL_HEIGHT * row_count), "layout": "constrained"},
    )
    y_limit = 1.2 * max(resolution, largest_gap)
    for name, title in zip(variables, ranks_by_title, strict=True):
        axes = plots.get_target(name, {})
        axes.set_title(escape_mathtext(title), fontsize=11)
        axes.set_xlabel("fractional rank of the truth", fontsize=10)
        axes.set_ylabel("ECDF − diagonal (grey: chance)", fontsize=10)
        axes.axhspan(-resolution, resolution, color=LIGHT_GREY, zorder=0)
        axes.set_ylim(-y_limit, y_limit)
    figure: Figure = plots.viz["figure"].item()
    return figure
