"""The pytest plugin."""

import shlex

import pytest

TESTS = """
import pymc as pm
from bayesverify.comparisons import Case, case_tests

def model():
    with pm.Model() as built:
        pm.Gamma("rate", 5, 5)
    return built

CLAIMS = {"right": 1, "a slip": 1.1}
test_cases = case_tests([Case(name, model, mmse={"rate": value}, sample=False) for name, value in CLAIMS.items()])
"""


@pytest.mark.parametrize("options", [[], ["-n", "2"]], ids=["serial", "xdist"])
def test_failure_shows_its_table_and_a_command_that_reproduces_it(pytester, options):
    pytester.makepyfile(test_mine=TESTS)
    run = pytester.runpytest_subprocess("--bayesverify-seed=42", *options)
    run.assert_outcomes(passed=1, failed=1)
    run.stdout.fnmatch_lines(
        [
            "*seed 42*",
            "*rate MMSE*1.1*disagree*",
            "*= bayesverify =*",
            "1 agree, 1 disagree, 0 inconclusive (seed 42)",
        ]
    )
    line = next(line for line in run.outlines if "To reproduce: pytest" in line).partition("pytest ")[2]
    repeated_run = pytester.runpytest_subprocess(*shlex.split(line))
    repeated_run.assert_outcomes(failed=1)
    repeated_run.stdout.fnmatch_lines(["*seed 42*"])


def test_unused_plugin_imports_and_prints_nothing(pytester):
    pytester.makepyfile("import sys\ndef test(): assert not {'pymc', 'numpy', 'scipy'} & set(sys.modules)")
    run = pytester.runpytest_subprocess("-q", "-p", "no:zarr", "-p", "no:hypothesispytest")
    run.assert_outcomes(passed=1)
    assert "bayesverify" not in run.stdout.str()


@pytest.mark.parametrize("options", [[], ["-n", "1"]], ids=["serial", "xdist"])
def test_seed_option_applies_during_import(pytester, options):
    source = "from bayesverify.comparisons.core import session\nassert session.runner.seed == 7\n"
    pytester.makeconftest(source)
    pytester.makepyfile(source + "def test(): assert session.runner.seed == 7")
    run = pytester.runpytest_subprocess("--bayesverify-seed=7", "-p", "no:zarr", "-p", "no:hypothesispytest", *options)
    run.assert_outcomes(passed=1)
