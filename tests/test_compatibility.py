"""What version 0.1.0 documents still works: the Python examples of its pages, and JSON format 1.

The files in `released/` are copies from that version, and are never updated.
"""

import inspect
import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from numpy.testing import assert_allclose

RELEASED_DIRECTORY = Path(__file__).parent / "released"
RELEASED_RESULT = json.loads((RELEASED_DIRECTORY / "result.json").read_text())
CASE_NAMES = [case["name"] for case in RELEASED_RESULT["cases"]]
CHECK_IDENTIFIERS = ("variable", "estimator", "aspect", "method")
# The posterior sd, which is the unit of the last two, is itself an estimate.
RELATIVE_TOLERANCES = {"claimed": 1e-12, "found": 1e-8, "error": 1e-2, "resolution": 1e-2}


def extract_examples(path):
    return re.findall(r"```python\n(.*?)```", path.read_text(), re.DOTALL)


@pytest.mark.parametrize("path", sorted(RELEASED_DIRECTORY.glob("*.txt")), ids=lambda path: path.stem)
def test_released_examples_run(root, path):
    namespace, examples = {}, extract_examples(path)
    assert examples
    if any(
        extract_examples(page)[: len(examples)] == examples for page in [root / "README.md", *root.glob("docs/*.md")]
    ):
        pytest.skip("a current page starts with the same examples, and test_docs.py runs them")
    for example in examples:
        exec(example, namespace)
    for name, function in list(namespace.items()):
        if name.startswith("test_") and not inspect.signature(function).parameters:
            function()
    plt.close("all")


@pytest.fixture(scope="module")
def current_result(command, tmp_path_factory):
    path = tmp_path_factory.mktemp("json") / "result.json"
    process = command("run", RELEASED_DIRECTORY / "cases.py", "--jobs", 1, "--json", path)
    assert process.returncode == 1, process.stdout + process.stderr
    return json.loads(path.read_text())


def index_checks(case):
    return {tuple(check[key] for key in CHECK_IDENTIFIERS): check for check in case["checks"]}


def list_record_pairs(current_result, name):
    """The released and the current record of the named case, and then of each of its released checks."""
    released, current = (each["cases"][CASE_NAMES.index(name)] for each in (RELEASED_RESULT, current_result))
    current_checks = index_checks(current)
    assert current_checks.keys() >= index_checks(released).keys()
    return [(released, current), *((check, current_checks[key]) for key, check in index_checks(released).items())]


def describe_type(value):
    return [describe_type(each) for each in value[:1]] if isinstance(value, list) else type(value).__name__


def assert_has_keys_and_types(current, released):
    assert {key: describe_type(current[key]) for key in released if key in current} == {
        key: describe_type(value) for key, value in released.items()
    }


def test_top_level_has_the_released_keys_and_types(current_result):
    assert_has_keys_and_types(current_result, RELEASED_RESULT)
    assert_has_keys_and_types(current_result["versions"], RELEASED_RESULT["versions"])


def test_top_level_has_the_released_values(current_result):
    assert [current_result[key] for key in ("format", "verdict", "seed")] == [1, "disagree", RELEASED_RESULT["seed"]]


@pytest.mark.parametrize("name", CASE_NAMES)
def test_case_has_the_released_keys_and_types(current_result, name):
    for released, current in list_record_pairs(current_result, name):
        assert_has_keys_and_types(current, released)


def test_methods_have_the_released_names(current_result):
    released, current = (
        {check["method"] for case in result["cases"] for check in case["checks"]}
        for result in (RELEASED_RESULT, current_result)
    )
    assert current == released


@pytest.mark.parametrize("name", CASE_NAMES)
def test_case_has_the_released_verdicts_and_settings(current_result, name):
    keys = ("name", "status", "verdict", "seed", "margin", "tolerance", "required", "cause")
    for released, current in list_record_pairs(current_result, name):
        assert {key: current[key] for key in keys if key in released} == {
            key: released[key] for key in keys if key in released
        }


@pytest.mark.parametrize("name", CASE_NAMES)
def test_deterministic_checks_have_the_released_values(current_result, name):
    for released, current in list_record_pairs(current_result, name)[1:]:
        for key, tolerance in RELATIVE_TOLERANCES.items():
            if released["method"] != "sampled" and released[key] is not None:
                assert_allclose(current[key], released[key], rtol=tolerance, atol=1e-8, err_msg=f"{key} of {released}")
