"""The parent's side of a run: it sends cases to workers, and imports neither NumPy nor PyMC."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from functools import partial
from importlib import import_module
from operator import attrgetter
from typing import Any

from ..execution.isolation import IsolatedWorkers
from ..report.outcome import CaseEntry, CaseOutcome


class UsageError(Exception):
    """Bad input to the command. It replaces InputError, whose module imports NumPy."""


def call_worker_function(name: str, *arguments: Any, **keywords: Any) -> Any:
    """Call a function of the module `worker`, which is imported only in the process that runs this."""
    worker = import_module(".worker", __package__)
    try:
        return getattr(worker, name)(*arguments, **keywords)
    except worker.InputError as error:
        raise UsageError(str(error)) from None


def select_cases(workers: IsolatedWorkers, targets: Sequence[str], default_source: str) -> list[CaseEntry]:
    """The first worker loads the files, while a second imports PyMC."""
    first, *others = workers.start_workers(2)
    for other in others:
        other.submit(call_worker_function, "import_dependencies")
    try:
        return first.submit(call_worker_function, "select_entries", targets, default_source).result()
    except BrokenExecutor:
        raise UsageError("the worker process died while loading the cases") from None


def run_cases(
    workers: IsolatedWorkers, entries: Sequence[CaseEntry], options: Mapping[str, Any], *, with_figures: bool
) -> Iterator[CaseOutcome]:
    """Yield outcomes in the order of completion."""
    task = partial(call_worker_function, "run_case", options=options, with_figures=with_figures)
    for entry, outcome in workers.map_unordered(task, entries, attrgetter("group")):
        yield outcome or CaseOutcome.from_error(
            entry, "crashed", "its worker process died (a crash in native code, or out of memory)"
        )
