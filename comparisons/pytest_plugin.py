"""A seed option, a line that reproduces each failure, and a summary. Imports neither NumPy nor PyMC."""

import os
import shlex
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pytest

from .core import session

_VERDICTS = pytest.StashKey[list[str]]()


def case_tests(cases: Iterable[Any]) -> Callable[[Any], None]:
    """One test for each case. In a test module, write `test_cases = case_tests(CASES)`."""

    @pytest.mark.parametrize("case", [pytest.param(case, id=case.name) for case in cases])
    def test(case: Any) -> None:
        __tracebackhide__ = True
        case.run().assert_agrees()

    return test


def _parse_seed(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def _get_test_id(item: pytest.Item) -> str:
    """The test's id, relative to the directory in which pytest was started."""
    return "::".join([os.path.relpath(item.path, item.config.invocation_params.dir), *item.nodeid.split("::", 1)[1:]])


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("bayesverify").addoption(
        "--bayesverify-seed",
        type=_parse_seed,
        default=session.DEFAULT_SEED,
        metavar="N",
        help="seed for every bayesverify check that is not given its own (default: %(default)s)",
    )


@contextmanager
def _use_runner(runner: session.Runner) -> Iterator[None]:
    previous_runner, session.runner = session.runner, runner
    try:
        yield
    finally:
        session.runner = previous_runner


def _set_default_seed(config: pytest.Config, seed: int) -> None:
    """Until pytest ends, so that it applies to checks that run while a module is imported."""
    stack = ExitStack()
    stack.enter_context(_use_runner(session.Runner(seed)))
    config.add_cleanup(stack.close)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """The first conftest.py files are imported before `pytest_configure`."""
    _set_default_seed(early_config, early_config.known_args_namespace.bayesverify_seed)


def pytest_configure(config: pytest.Config) -> None:
    """A plugin that a conftest.py loads does not receive `pytest_load_initial_conftests`."""
    _set_default_seed(config, config.getoption("bayesverify_seed"))


@pytest.fixture(scope="session")
def bayesverify_seed(pytestconfig: pytest.Config) -> int:
    """The run's seed, for making test data."""
    return int(pytestconfig.getoption("bayesverify_seed"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    seed, verdicts = item.config.getoption("bayesverify_seed"), item.stash.setdefault(_VERDICTS, [])
    runner = session.Runner(
        seed,
        lambda: f"pytest {shlex.quote(_get_test_id(item))} --bayesverify-seed={seed}",
        lambda result: verdicts.append(str(result.verdict)),
    )
    with _use_runner(runner):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if verdicts := item.stash.get(_VERDICTS, []):
        report.bayesverify = list(verdicts)  # type: ignore[attr-defined]  # xdist carries attributes across
        verdicts.clear()
    return report


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    reports = [r for group in terminalreporter.stats.values() for r in group if hasattr(r, "bayesverify")]
    if not reports:
        return
    counts = Counter(verdict for report in reports for verdict in report.bayesverify)
    terminalreporter.section("bayesverify")
    summary = ", ".join(f"{counts[verdict]} {verdict}" for verdict in ("agree", "disagree", "inconclusive"))
    terminalreporter.line(f"{summary} (seed {config.getoption('bayesverify_seed')})")
    for report in sorted(reports, key=lambda report: report.nodeid):
        if report.failed and (others := sorted(set(report.bayesverify) - {"agree"})):
            terminalreporter.line(f"{' and '.join(others)}: {report.nodeid}")
