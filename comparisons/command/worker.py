"""The worker's side of a run: it loads and runs cases."""

import importlib.util
import sys
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from ...closed_form.validation import InputError, unknown_name
from ..catalog.case import Case
from ..report.outcome import BUILT_IN, DERIVATIONS, CaseEntry, CaseOutcome


def _describe_error(error: BaseException, source: str) -> str:
    """The error, with the last line of the user's file that it passed through."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == source]
    location = f" ({Path(source).name}, line {frames[-1].lineno})" if frames else ""
    return f"{error}{location}" if isinstance(error, InputError) else f"{type(error).__name__}: {error}{location}"


@cache
def _load_cases(source: str) -> Sequence[Any]:
    if source in (BUILT_IN, DERIVATIONS):
        module = "..catalog.cases" if source == BUILT_IN else "..catalog.derivations.cases"
        return importlib.import_module(module, __package__).CASES
    path = Path(source)
    spec = importlib.util.spec_from_file_location(f"bayesverify_cases_{len(sys.modules)}", path)
    assert spec is not None and spec.loader is not None
    loaded = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))  # as for a script, so that it can import modules from its directory
    modules_before = set(sys.modules)
    try:
        spec.loader.exec_module(loaded)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path.name} could not be loaded: {_describe_error(error, source)}") from None
    # A file in another directory may import a different module of the same name.
    for name in set(sys.modules) - modules_before:
        if Path(getattr(sys.modules[name], "__file__", None) or "/").parent == path.parent:
            del sys.modules[name]
    cases = getattr(loaded, "CASES", None)
    if not isinstance(cases, list | tuple) or not cases or not all(isinstance(case, Case) for case in cases):
        raise InputError(f"{path.name} must define CASES, a list of at least one Case")
    return cases


def list_entries(source: str) -> list[CaseEntry]:
    return [CaseEntry(source, i, case.name, case.group, case.description) for i, case in enumerate(_load_cases(source))]


def select_entries(targets: Sequence[str], default_source: str) -> list[CaseEntry]:
    """Each target is a file, or the name of a case or of a model: in the files given, or else built in."""
    files = [target for target in targets if target.endswith(".py")]
    for file in files:
        if not Path(file).is_file():
            raise InputError(f"there is no file {file}")
    file_entries = [entry for file in files for entry in list_entries(str(Path(file).resolve()))]
    names = [target for target in targets if target not in files]
    if not names:
        return list(dict.fromkeys(file_entries or list_entries(default_source)))
    known = [*file_entries, *list_entries(default_source)]
    selected = []
    for name in names:
        matching = [entry for entry in known if entry.name == name] or [entry for entry in known if entry.group == name]
        if not matching:
            raise unknown_name(
                "CASE",
                "case",
                name,
                dict.fromkeys([*(e.name for e in known), *(e.group for e in list_entries(default_source))]),
            )
        selected += matching
    return list(dict.fromkeys(selected if set(selected) & set(file_entries) else file_entries + selected))


def import_dependencies() -> None:
    importlib.import_module("..api.compare", __package__)


def run_case(entry: CaseEntry, *, options: Mapping[str, Any], with_figures: bool) -> CaseOutcome:
    try:
        case = _load_cases(entry.source)[entry.case_index]
        result = case.run(**options)
        outcome = CaseOutcome(entry, str(result.verdict), result.layout(), result.to_dict())
    except InputError as error:
        return CaseOutcome.from_error(entry, "invalid", _describe_error(error, entry.source))
    except BaseException as error:  # a Rust panic and sys.exit() do not derive from Exception
        return CaseOutcome.from_error(entry, "crashed", _describe_error(error, entry.source))
    if not with_figures:
        return outcome

    from ..report.images import render_figure, render_formula

    figures, notes = [], list(outcome.layout.notes)
    plots = [result.plot] if getattr(result, "plottable", False) else []
    for create_figure in [*plots, *case.figures]:
        try:
            figures.append(render_figure(create_figure()))
        except Exception as error:  # the verdict remains valid without the figure
            notes.append(f"A figure could not be drawn: {_describe_error(error, entry.source)}")
    formulas = [(formula, render_formula(formula)) for formula in case.formulas]
    return replace(
        outcome,
        layout=replace(outcome.layout, notes=notes),
        formulas=formulas,
        sources=case.get_sources(),
        figures=figures,
    )
