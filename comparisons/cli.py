"""The `bayesverify` command."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from .command import files
from .command.dispatch import UsageError, call_worker_function, run_cases, select_cases
from .core.session import DEFAULT_SEED
from .execution.isolation import IsolatedWorkers
from .execution.progress import show_progress
from .execution.workers import count_cores
from .report.layout import Table
from .report.outcome import BUILT_IN, DERIVATIONS, EXIT_CODES, CaseOutcome, format_status_counts, sort_by_severity
from .report.text import LEGEND, escape_text, render_layout, render_table

_SIGNAL_EXIT_CODE_BASE = 128  # shells report termination by signal n as 128 + n
_MIN_PIPED_WIDTH = 130  # columns that hold a result's table without wrapping

app = typer.Typer(
    help="Check Bayes estimators in closed form against the same model in PyMC.",
    epilog=(
        "Exit status: 0 all agree, 1 something disagrees, 2 bad input, 3 something is inconclusive, 4 a case crashed."
    ),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Targets = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[CASE | FILE.py]...",
        help="Cases, models, or files that define CASES. Default: all built-in cases.",
        show_default=False,
    ),
]
Seed = Annotated[
    int | None, typer.Option(min=0, help=f"Seed for every case. Default: {DEFAULT_SEED}.", show_default=False)
]
Jobs = Annotated[int | None, typer.Option(min=1, help="Worker processes. Default: all cores.", show_default=False)]
Json = Annotated[Path | None, typer.Option("--json", help="Write the results here as JSON.", show_default=False)]
Html = Annotated[Path | None, typer.Option("--html", help="Write a self-contained report here.", show_default=False)]


def _create_console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, highlight=False)
    return (
        console
        if console.is_terminal
        else Console(stderr=stderr, highlight=False, width=max(console.width, _MIN_PIPED_WIDTH))
    )


@contextmanager
def _exit_on_usage_error() -> Iterator[None]:
    try:
        yield
    except (UsageError, OSError) as error:
        _create_console(stderr=True).print(escape_text(f"error: {error}", "red"), soft_wrap=True)
        raise typer.Exit(EXIT_CODES["invalid"]) from None


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into SystemExit, so that the workers are stopped and the terminal is restored."""
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_SIGNAL_EXIT_CODE_BASE + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _print_outcomes(outcomes: Sequence[CaseOutcome], seed: int, legend: str) -> None:
    console = _create_console()
    for outcome in sorted(outcomes, key=lambda outcome: outcome.status != "agree"):  # failures next to the prompt
        console.print(render_layout(outcome.layout, outcome.entry.name, outcome.status), "")
    if outcomes:
        console.print(
            escape_text(legend, "dim"), escape_text(f"{format_status_counts(outcomes)} (seed {seed})", "bold"), sep="\n"
        )


def _write_files(
    outcomes: Sequence[CaseOutcome], seed: int, title: str, legend: str, json: Path | None, html: Path | None
) -> None:
    if json:
        files.write_atomically(json, files.render_json(outcomes, seed))
    if html:
        from .report.page import render_page

        if html.is_file() and sort_by_severity(outcomes)[0].status in ("invalid", "crashed"):
            previous_report, html = html, html.with_suffix(f".failed{html.suffix}")
            _create_console(stderr=True).print(
                escape_text(f"The run failed, so {previous_report} is kept, and this report is in {html}."),
                soft_wrap=True,
            )
        files.write_atomically(html, render_page(title, outcomes, seed, legend, files.get_versions()))


def _run_and_exit(
    targets: Sequence[str],
    default_source: str,
    options: dict[str, Any],
    jobs: int | None,
    json: Path | None,
    html: Path | None,
) -> None:
    options = {name: value for name, value in options.items() if value is not None}
    seed = options.get("seed", DEFAULT_SEED)
    title, legend = (
        ("Bayes estimators", LEGEND)
        if default_source == BUILT_IN
        else ("Derivations", "Each statement is tried on random inputs.")
    )
    outcomes: list[CaseOutcome] = []
    with _exit_on_usage_error():
        files.require_writable("--json", json)
        files.require_writable("--html", html)
        if json and html and json.resolve() == html.resolve():
            raise UsageError("--json and --html name the same file")
        try:
            with _exit_on_sigterm(), IsolatedWorkers(jobs or count_cores()) as workers:
                entries = select_cases(workers, targets, default_source)
                with show_progress("cases", len(entries)) as advance:
                    for outcome in run_cases(workers, entries, options, with_figures=html is not None):
                        outcomes.append(outcome)
                        advance(1)
        except KeyboardInterrupt:
            _print_outcomes(outcomes, seed, legend)
            _create_console(stderr=True).print("Interrupted. No file was written.")
            raise typer.Exit(_SIGNAL_EXIT_CODE_BASE + signal.SIGINT) from None
        outcomes.sort(key=lambda outcome: entries.index(outcome.entry))
        _print_outcomes(outcomes, seed, legend)
        _write_files(outcomes, seed, title, legend, json, html)
    raise typer.Exit(EXIT_CODES[sort_by_severity(outcomes)[0].status])


@app.command()
def run(
    targets: Targets = None,
    seed: Seed = None,
    jobs: Jobs = None,
    json: Json = None,
    html: Html = None,
    no_sampling: Annotated[
        bool, typer.Option("--no-sampling", help="Make only the checks that need no sampling.")
    ] = False,
) -> None:
    """Compare closed forms with their PyMC models."""
    _run_and_exit(targets or [], BUILT_IN, {"seed": seed, "sample": False if no_sampling else None}, jobs, json, html)


@app.command()
def derivations(
    names: Annotated[
        list[str] | None, typer.Argument(help="Statements or topics. Default: all.", show_default=False)
    ] = None,
    seed: Seed = None,
    jobs: Jobs = None,
    json: Json = None,
    html: Html = None,
) -> None:
    """Try the theory's statements on random inputs, and refute its common slips."""
    _run_and_exit(names or [], DERIVATIONS, {"seed": seed}, jobs, json, html)


@app.command("list")
def list_cases(targets: Targets = None) -> None:
    """Show the cases, without running them."""
    with _exit_on_usage_error():
        entries = call_worker_function("select_entries", targets or [], BUILT_IN)
    rows = [[entry.name, entry.group if entry.source == BUILT_IN else "", entry.description] for entry in entries]
    _create_console().print(render_table(Table(("case", "model", "description"), rows).without_empty_columns()))
