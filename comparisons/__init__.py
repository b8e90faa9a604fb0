"""The harness: check Bayes estimators, formulas and samplers against a PyMC model.

Names are imported on first use, so that the command line and the pytest plugin start without PyMC.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..closed_form import InputError as InputError
    from .api.compare import assert_agrees as assert_agrees
    from .api.compare import compare as compare
    from .api.sample import sample_posterior as sample_posterior
    from .catalog.case import Case as Case
    from .core.check import Check as Check
    from .core.verdict import Cause as Cause
    from .core.verdict import Verdict as Verdict
    from .pytest_plugin import case_tests as case_tests
    from .report.filters import plot_frequency_response as plot_frequency_response
    from .report.filters import plot_shrinkage as plot_shrinkage
    from .report.result import Result as Result
    from .studies.calibration import calibrate as calibrate
    from .studies.estimators import check_estimator as check_estimator
    from .studies.estimators import rank_estimators as rank_estimators

_MODULES = {
    "Case": ".catalog.case",
    "Cause": ".core.verdict",
    "Check": ".core.check",
    "InputError": "..closed_form",
    "Result": ".report.result",
    "Verdict": ".core.verdict",
    "assert_agrees": ".api.compare",
    "calibrate": ".studies.calibration",
    "case_tests": ".pytest_plugin",
    "check_estimator": ".studies.estimators",
    "compare": ".api.compare",
    "plot_frequency_response": ".report.filters",
    "plot_shrinkage": ".report.filters",
    "rank_estimators": ".studies.estimators",
    "sample_posterior": ".api.sample",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
