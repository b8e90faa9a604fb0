"""Layouts as HTML. The templates escape everything."""

from collections.abc import Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from .layout import Layout
from .outcome import CaseOutcome, format_status_counts, sort_by_severity

_templates = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def format_fragment(layout: Layout) -> str:
    return _templates.get_template("layout.html.jinja").render(layout=layout, status=str(layout.verdict))


def render_page(
    title: str, outcomes: Sequence[CaseOutcome], seed: int, legend: str, versions: Mapping[str, str]
) -> str:
    return _templates.get_template("report.html.jinja").render(
        title=title,
        outcomes=sort_by_severity(outcomes),
        tally=format_status_counts(outcomes),
        seed=seed,
        legend=legend,
        versions=versions,
    )
