"""Figures and formulas as data URLs. As images, they can neither run nor fetch anything."""

import base64
import io

import matplotlib

matplotlib.use("agg")  # a worker process has no display

import matplotlib.pyplot as plt
from matplotlib import mathtext
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

_DOTS_PER_INCH = 110  # the widest figure then has about 1,400 pixels
_FORMULA_FONT_SIZE = 14


def _encode_data_url(subtype: str, buffer: io.BytesIO) -> str:
    return f"data:image/{subtype};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def render_figure(figure: Figure) -> str:
    """The figure as a PNG data URL. The figure is closed."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=_DOTS_PER_INCH)
    plt.close(figure)
    return _encode_data_url("png", buffer)


def render_formula(tex: str) -> str | None:
    """`tex` as an SVG data URL, or None if Matplotlib cannot typeset it."""
    buffer = io.BytesIO()
    try:
        mathtext.math_to_image(
            f"${tex.strip('$')}$", buffer, FontProperties(size=_FORMULA_FONT_SIZE, math_fontfamily="cm"), format="svg"
        )
    except ValueError, RecursionError:
        return None
    return _encode_data_url("svg+xml", buffer)
