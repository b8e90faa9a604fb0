"""A named comparison, for the command line and for pytest."""

import inspect
import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ...closed_form.validation import InputError, unknown_name

if TYPE_CHECKING:
    from ..report.result import Result


def get_source(source_object: Any) -> str:
    """The source of a module, function or partial, or "" if it is not available."""
    try:
        return textwrap.dedent(
            inspect.getsource(source_object.func if isinstance(source_object, partial) else source_object)
        )
    except OSError, TypeError:
        return ""


class Case:
    """A name and the arguments of `compare`.

    Args:
        model, claim: As in `compare`. Either may be a function that builds it, which then runs with the case.
        description, formulas: For the report: plain text, and lines of TeX.
        figures: For the report: functions that each return a Matplotlib figure.
    """

    def __init__(
        self,
        name: str,
        model: Any,
        claim: Any = None,
        *,
        description: str = "",
        formulas: str | Sequence[str] = (),
        figures: Sequence[Callable[[], Any]] = (),
        **arguments: Any,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"name must be a non-empty string, not {name!r}")
        self.name, self.model, self.claim, self.arguments = name, model, claim, arguments
        self.description, self.figures = str(description), figures
        self.formulas = [formulas] if isinstance(formulas, str) else list(formulas)

    def __repr__(self) -> str:
        return f"Case({self.name!r})"

    @property
    def group(self) -> str:
        """Cases of one group are likely to share a compiled model, so they run in the same worker."""
        return getattr(getattr(self.model, "func", self.model), "__qualname__", self.name)

    def get_sources(self) -> dict[str, str]:
        """The claim and the model, as the report shows them side by side."""
        builds_claim = inspect.isfunction(self.claim) or isinstance(self.claim, partial)
        lines = [
            f"{name}={get_source(value).strip() or repr(value)}"
            for name, value in self.arguments.items()
            if name != "idata"
        ]
        if isinstance(self.claim, dict):
            lines[:0] = [f"{name}: {_format_distribution(value)}" for name, value in self.claim.items()]
        elif self.claim is not None:
            lines.insert(0, get_source(self.claim) if builds_claim else repr(self.claim))
        model = self.model.str_repr() if hasattr(self.model, "str_repr") else get_source(self.model)
        return {"Claim": "\n".join(lines), "PyMC model": model}

    def run(self, **overrides: Any) -> Result:
        from ..api.compare import compare

        parameter_names = list(inspect.signature(compare).parameters)[2:]
        for name in self.arguments.keys() - set(parameter_names):
            raise unknown_name(f"case {self.name!r}", "argument of compare", name, parameter_names)
        if "idata" in self.arguments:
            overrides.pop("sample", None)  # supplied draws replace the sampler
        builds_claim = inspect.isroutine(self.claim) or isinstance(self.claim, partial)
        return compare(self.model, self.claim() if builds_claim else self.claim, **(self.arguments | overrides))


def _format_distribution(distribution: Any) -> str:
    if not hasattr(distribution, "dist"):
        return repr(distribution)
    arguments = [
        *map(str, distribution.args),
        *(f"{name}={value}" for name, value in distribution.kwds.items()),
    ]
    return f"scipy.stats.{distribution.dist.name}({', '.join(arguments)})"
