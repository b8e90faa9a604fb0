"""Transient progress displays on standard error, shown only on a terminal or in a notebook."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

# Held by the one display that is active. A nested or concurrent display would overwrite its line, so it shows nothing.
_display_lock = threading.Lock()


def _is_interactive() -> bool:
    """Whether this is the main process, on a terminal or in a notebook. Avoids the import of Rich, about 30 ms."""
    if multiprocessing.parent_process() is not None:
        return False
    try:
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    except AttributeError, ValueError:  # standard error is None or closed
        return False


@contextmanager
def _reserve_display() -> Iterator[bool]:
    """Yield whether the caller may draw."""
    with ExitStack() as stack:
        is_reserved = _is_interactive() and _display_lock.acquire(blocking=False)
        if is_reserved:
            stack.callback(_display_lock.release)
        yield is_reserved


def _create_console() -> Console | None:
    """None where a line cannot be redrawn: on a dumb terminal, or in a notebook without ipywidgets."""
    from importlib.util import find_spec

    from rich.console import Console

    console = Console(stderr=True)
    can_redraw = find_spec("ipywidgets") is not None if console.is_jupyter else console.is_interactive
    return console if can_redraw else None


@contextmanager
def show_progress(description: str, total: int, *, enabled: bool = True) -> Iterator[Callable[[int], None]]:
    """Show a bar of `total` steps, and yield `advance(step_count)`. Even if not `enabled`, it hides nested displays."""
    with _reserve_display() as is_reserved:
        if not (enabled and is_reserved and (console := _create_console())):
            yield lambda step_count: None
            return
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

        columns = (description, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
            task = bar.add_task(description, total=total)
            yield lambda step_count: bar.advance(task, step_count)


class _Status:
    """A spinner with a text and the time since its construction."""

    def __init__(self) -> None:
        self._text = ""
        self._start_time = time.monotonic()
        self.finished = threading.Event()

    def update(self, text: str) -> None:
        self._text = text

    def display_until_finished(self, delay_seconds: float) -> None:
        if self.finished.wait(delay_seconds) or (console := _create_console()) is None:
            return
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("dots")

        def render_spinner() -> Spinner:
            elapsed = f"{time.monotonic() - self._start_time:.0f} s"
            spinner.update(text=Text.assemble(self._text, " ", (elapsed, "dim")))
            return spinner

        # Redirection keeps printed lines above the spinner, but would send a piped standard output to the terminal.
        with Live(console=console, get_renderable=render_spinner, transient=True, redirect_stdout=sys.stdout.isatty()):
            self.finished.wait()


@contextmanager
def show_status(delay_seconds: float = 2.0) -> Iterator[Callable[[str], None]]:
    """Yield `update(text)`. After `delay_seconds`, show a spinner with the latest text and the elapsed time."""
    status = _Status()
    with _reserve_display() as is_reserved:
        if not is_reserved:
            yield status.update
            return
        thread = threading.Thread(target=status.display_until_finished, args=(delay_seconds,), daemon=True)
        thread.start()
        try:
            yield status.update
        finally:
            status.finished.set()
            thread.join()
