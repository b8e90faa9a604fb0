"""What each part of the package imports."""

import subprocess
import sys

import grimp
import pytest


@pytest.mark.parametrize(
    "code",
    [
        "import bayesverify.closed_form",
        "from bayesverify.comparisons import Case, case_tests",
        "from bayesverify.comparisons.cli import app; app(['--help'], standalone_mode=False)",
        "from bayesverify.comparisons.cli import app; app(['list'], standalone_mode=False)",
    ],
)
def test_entry_point_does_not_import_pymc(code):
    check = "; import sys; sys.exit(any(name in sys.modules for name in ('pymc', 'pytensor', 'arviz')))"
    assert subprocess.run([sys.executable, "-c", code + check], capture_output=True).returncode == 0


def test_models_share_only_argument_checks_with_the_closed_forms():
    graph = grimp.build_graph("bayesverify.models", "bayesverify.closed_form", cache_dir=None)
    modules = graph.find_descendants("bayesverify.models")
    imported = {name for module in modules for name in graph.find_modules_directly_imported_by(module)}
    assert {name for name in imported if "closed_form" in name} == {
        "bayesverify.closed_form.inputs",
        "bayesverify.closed_form.validation",
    }
