"""`result.plot()`: one row of panels for each variable."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure, SubFigure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from ...closed_form.validation import InputError, unknown_name
from ..core.check import Check, group_by_claim, select_decisive_check
from ..core.verdict import Verdict
from . import element_plots, scalar_plots
from .result_record import ResultRecord
from .style import escape_mathtext

_SCALAR_PLOTS = {
    "density": scalar_plots.plot_density,
    "convergence": scalar_plots.plot_convergence,
    "loss": scalar_plots.plot_loss,
}
_MAX_VARIABLES = 6  # rows of panels that fit on a page
# In inches.
_ELEMENTS_WIDTH, _PANEL_WIDTH, _LABEL_WIDTH, _MIN_WIDTH, _ROW_HEIGHT, _PADDING = 12.6, 3.8, 1.2, 6, 4.3, 0.12


def _select_rows(result: ResultRecord, name: str) -> list[Check]:
    """The decisive row of each estimator, or the sampled one if both agree, since its errors are visible."""
    groups = group_by_claim(
        row for row in result.checks if row.variable == name and row.estimator != "posterior" and not row.labels
    )
    return [
        next(
            (row for row in rows if row.is_sampled and row.verdict and select_decisive_check(rows).verdict),
            select_decisive_check(rows),
        )
        for rows in groups
    ]


def _get_shape(result: ResultRecord, name: str) -> tuple[int, ...]:
    rows = _select_rows(result, name)
    return result.draws[name].shape[2:] if name in result.draws else rows[0].claimed.shape if rows else ()


def _select_kinds(result: ResultRecord, name: str, kind: str | None) -> list[str]:
    many = np.prod(_get_shape(result, name)) > 1
    possible = list(_SCALAR_PLOTS) if name in result.draws else ["density", "loss"] if name in result.curves else []
    if many and kind in (None, "elements"):
        return ["elements"]
    return [each for each in possible if kind in (None, each)]


def _draw_variable(figure: SubFigure, result: ResultRecord, name: str, kinds: list[str]) -> None:
    rows, shape, draws = _select_rows(result, name), _get_shape(result, name), result.draws.get(name)
    if kinds == ["elements"]:
        data = [values for values in result.observed.values() if values.shape == shape and values.dtype.kind == "f"]
        elements = element_plots.Elements(
            name, rows, draws, result.bands.get(name), data[0] if len(data) == 1 else None
        )
        plot = element_plots.plot_image if len(shape) == 2 and min(shape) > 1 else element_plots.plot_vector
        plot(figure, elements)
        return
    worst = min(rows, key=lambda row: bool(row.verdict), default=None)
    element = worst.worst if worst else 0
    scalar = scalar_plots.Scalar(
        worst.get_element_name(element) if worst else name,
        {row.estimator: float(row.claimed.flat[element]) for row in rows},
        None if draws is None else draws.reshape(*draws.shape[:2], -1)[..., element],
        result.curves.get(name),
        result.epsilon,
        is_only_unknown=np.prod(shape) == 1 and len({*result.draws, name}) == 1,
    )
    for axes, kind in zip(np.atleast_1d(figure.subplots(1, len(kinds))), kinds, strict=True):
        _SCALAR_PLOTS[kind](axes, scalar)


def plot_result(result: ResultRecord, kind: str | None, var_names: str | Sequence[str] | None) -> Figure:
    if kind not in (None, *_SCALAR_PLOTS, "elements"):
        raise unknown_name("kind", "plot", kind, [*_SCALAR_PLOTS, "elements"])
    refuted = {row.variable for row in result.checks if row.verdict is Verdict.DISAGREE}
    claimed = [row.variable for row in result.checks if row.estimator != "posterior"]
    known = list(dict.fromkeys([*claimed, *result.curves, *result.draws]))
    if var_names is None:
        names = sorted(dict.fromkeys(claimed) or known, key=lambda name: name not in refuted)[:_MAX_VARIABLES]
    else:
        names = [var_names] if isinstance(var_names, str) else list(var_names)
    for name in set(names) - set(known):
        raise unknown_name("var_names", "variable", name, known)
    panels = {name: kinds for name in names if (kinds := _select_kinds(result, name, kind))}
    if not panels:
        needs = "a vector or matrix variable" if kind == "elements" else "draws (sample=True) or a claimed density"
        raise InputError(f"there is nothing to plot: {kind or 'a plot'} needs {needs}")

    width = max(
        _ELEMENTS_WIDTH if kinds == ["elements"] else _LABEL_WIDTH + _PANEL_WIDTH * len(kinds)
        for kinds in panels.values()
    )
    figure = plt.figure(
        figsize=(max(width, _MIN_WIDTH), _ROW_HEIGHT * len(panels)), layout=ConstrainedLayoutEngine(w_pad=_PADDING)
    )
    with np.errstate(all="ignore"):
        for part, (name, kinds) in zip(
            figure.subfigures(len(panels), squeeze=False)[:, 0], panels.items(), strict=True
        ):
            if len(panels) > 1:
                part.suptitle(escape_mathtext(name), x=0.005, ha="left", fontweight="bold")
            _draw_variable(part, result, name, kinds)
    return figure
