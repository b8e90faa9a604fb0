"""The JSON and HTML files of a run. Each is replaced atomically."""

import json
import os
import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from ..core.verdict import Verdict, combine_verdicts
from ..report.outcome import JSON_FORMAT, CaseOutcome
from .dispatch import UsageError

_PACKAGES = ("bayesverify", "pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy")


def get_versions() -> dict[str, str]:
    return {name: version(name) for name in _PACKAGES} | {"python": platform.python_version()}


def require_writable(option: str, path: Path | None) -> None:
    """Raise UsageError unless `path` can be written. Called before the run, so that no result is lost."""
    if path is None:
        return
    if path.is_dir():
        raise UsageError(f"{option}: {path} is a directory")
    if path.suffix == ".py":
        raise UsageError(f"{option}: {path} is a Python file, and would be overwritten; give the path to write to")
    if not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"{option}: cannot write {path}: its directory does not exist or is read-only")


def write_atomically(path: Path, text: str) -> None:
    if path.exists() and not path.is_file():  # such as /dev/stdout
        path.write_text(text, encoding="utf-8")
        return
    path = path.resolve()
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        temporary_path.write_text(text, encoding="utf-8", errors="replace")
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def render_json(outcomes: Sequence[CaseOutcome], seed: int) -> str:
    cases = [{"name": outcome.entry.name, "status": outcome.status, **outcome.record} for outcome in outcomes]
    verdict = combine_verdicts(Verdict(case["verdict"]) for case in cases)
    document = {"format": JSON_FORMAT, "verdict": verdict, "seed": seed, "versions": get_versions(), "cases": cases}
    return json.dumps(document, allow_nan=False) + "\n"
