"""A layout for the terminal. All strings go in as `Text`, so none is read as markup."""

import io
import re

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from .layout import Layout, Table

STYLES = {
    "agree": "blue",
    "disagree": "bold red",
    "inconclusive": "yellow",
    "crashed": "bold magenta",
    "invalid": "bold magenta",
}
LEGEND = "a/b: the error, and the smallest error that the check could have seen, in posterior sd."
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")

_TEXT_WIDTH = 200  # columns; no table is wrapped


def escape_text(text: str, style: str = "") -> Text:
    """Control characters in a user's text would drive the terminal."""
    return Text(_CONTROL.sub(lambda match: repr(match.group())[1:-1], text), style=style)


def render_table(table: Table) -> RichTable:
    rendered = RichTable(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="dim"
    )
    for index, column in enumerate(table.columns):
        rendered.add_column(
            escape_text(column), justify="right" if table.is_numeric(index) else "left", overflow="fold"
        )
    for row in table.rows:
        rendered.add_row(*(escape_text(cell, STYLES.get(cell, "")) for cell in row))
    return rendered


def render_layout(layout: Layout, name: str = "", status: str = "") -> RenderableType:
    status = status or str(layout.verdict)
    heading = Text.assemble(escape_text(f"{name}: " if name else "", "bold"), (status, STYLES[status]))
    parts: list[RenderableType] = []
    for table in layout.tables:
        parts += [escape_text(table.title, "italic")] * bool(table.title) + [render_table(table)]
    parts += [escape_text(note) for note in layout.notes]
    return Group(
        heading + escape_text(f" ({layout.headline})" if layout.headline else ""),
        *parts,
    )


def format_text(layout: Layout) -> str:
    """Notes are not wrapped, so that a data set in one can be pasted."""
    buffer = io.StringIO()
    console = Console(file=buffer, width=_TEXT_WIDTH, color_system=None, force_jupyter=False)
    console.print(render_layout(Layout(layout.verdict, layout.headline, layout.tables)))
    lines = [line.rstrip() for line in buffer.getvalue().splitlines()]
    return "\n".join([*lines, *(escape_text(note).plain for note in layout.notes)])
